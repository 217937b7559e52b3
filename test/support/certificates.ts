import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

/**
 * Writes `<name>.crt` and `<name>.key` into `folder` for a root, an intermediate under it, and a server and a client
 * under that. The server's certificate is valid for 127.0.0.1 and `api.test`. Returns a function that reads a file.
 */
export function writeCertificates(folder) {
  function issue(name, issuer, ...extensions) {
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`.split(" ");
    args.push("-keyout", `${name}.key`, "-out", `${name}.crt`, ...extensions.flatMap((each) => ["-addext", each]));
    if (issuer) args.push("-CA", `${issuer}.crt`, "-CAkey", `${issuer}.key`);
    execFileSync("openssl", args, { cwd: folder, stdio: "pipe" });
  }
  issue("root", undefined, "basicConstraints=critical,CA:TRUE");
  issue("stranger", undefined, "basicConstraints=critical,CA:TRUE");
  issue("intermediate", "root", "basicConstraints=critical,CA:TRUE");
  issue("server", "intermediate", "basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1,DNS:api.test");
  issue("client", "intermediate", "basicConstraints=CA:FALSE");
  return (name) => readFileSync(join(folder, name), "utf8");
}

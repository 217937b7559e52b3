import { execFile } from "node:child_process";
import { join } from "node:path";

/** Variables of the npm and vitest that run this test, and those that lead to a cluster or an AWS account. */
const WITHHELD =
  /^(npm_(package|lifecycle|config_local_prefix|command)|VITEST|NODE_(ENV|PATH)|AWS_|KUBE|ROUSE_(BUILT|CLUSTER|LOG|REGISTRY))/;

/** Returns a function that runs a program in `cwd` as a user's shell would, and resolves with what it printed. */
export function shellIn(cwd) {
  const nowhere = join(cwd, "nothing-here");
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !WITHHELD.test(name))),
    PATH: process.env.PATH.split(":")
      .filter((folder) => !folder.includes("node_modules"))
      .join(":"),
    KUBECONFIG: nowhere,
    AWS_CONFIG_FILE: nowhere,
    AWS_SHARED_CREDENTIALS_FILE: nowhere,
    AWS_ENDPOINT_URL: "http://127.0.0.1:1",
    AWS_ACCESS_KEY_ID: "local",
    AWS_SECRET_ACCESS_KEY: "local",
    AWS_EC2_METADATA_DISABLED: "true",
  };
  return (program, args, input) =>
    new Promise((resolve, reject) => {
      const done = (error, stdout) => (error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout));
      execFile(program, args, { cwd, env, maxBuffer: 2 ** 26 }, done)
        .stdin.on("error", () => {}) // The program may exit without reading.
        .end(input);
    });
}

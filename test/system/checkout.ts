// A copy of this checkout, and a shell like that of someone who has just cloned it.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "./aws-project.js";

/** As in a user's shell: nothing of the npm or vitest that runs this test, no cluster and no AWS account. */
export function usersEnv(cwd) {
  const own = /^(npm_(package|lifecycle|config_local_prefix|command)|VITEST|NODE_ENV|NODE_PATH|AWS_|KUBE|GIT_)/;
  const nowhere = join(cwd, "nothing-here");
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !own.test(name))),
    PATH: process.env.PATH.split(":")
      .filter((folder) => !folder.includes("node_modules"))
      .join(":"),
    KUBECONFIG: nowhere,
    AWS_CONFIG_FILE: nowhere,
    AWS_SHARED_CREDENTIALS_FILE: nowhere,
    AWS_EC2_METADATA_DISABLED: "true",
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
  };
}

export function shellIn(cwd) {
  return (program, ...args) =>
    promisify(execFile)(program, args, { cwd, env: usersEnv(cwd) }).then(
      ({ stdout }) => stdout,
      (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)),
    );
}

/** The checkout as a fresh clone has it: no dist/ and no node_modules/. */
export async function copyOfCheckout(folder) {
  const files = await shellIn(ROOT)("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0").filter((file) => file && existsSync(join(ROOT, file))))
    cpSync(join(ROOT, file), join(folder, file), { preserveTimestamps: true });
  return shellIn(folder);
}

/** Entry by entry: through one link, an `npm ci` in the copy would empty the checkout's own node_modules. */
export function linkDependencies(folder) {
  mkdirSync(join(folder, "node_modules"));
  for (const entry of readdirSync(join(ROOT, "node_modules")))
    symlinkSync(join(ROOT, "node_modules", entry), join(folder, "node_modules", entry));
}

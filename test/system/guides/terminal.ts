// The shell into which a reader pastes a page's blocks.
import { spawn } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { condaEnvironment } from "../../../infra/sandbox/index.js";
import { findBinaries } from "../../../infra/sandbox/tools/binaries.js";
import { cacheEntry } from "../../../infra/sandbox/tools/cache.js";
import { eventually } from "../../../infra/testing/eventually.js";
import { tempFolder } from "../../support/cli.js";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export const LOOPBACK_ONLY = here("loopback-only.cjs");

/** These need a real cloud or a daemon. */
const REPLACED = ["argocd", "aws", "az", "docker", "eksctl", "flux", "gcloud", "wrangler"];

/** Has none of the developer's clusters, accounts or settings, and Node in it can reach only loopback. */
async function readersEnv(home) {
  const [{ kubectl }, helm] = await Promise.all([findBinaries(), condaEnvironment("helm", ["kubernetes-helm"])]);
  for (const name of REPLACED) symlinkSync(here("bin/stand-in"), join(home, name));
  const inherited = process.env.PATH.split(":").filter((folder) => !folder.includes("node_modules"));
  const forSandboxes = Object.entries(process.env).filter(([name]) => /^(ROUSE_K8S_|GOGC$|TMPDIR$)/.test(name));
  return {
    ...Object.fromEntries(forSandboxes),
    HOME: home,
    PATH: [here("bin"), home, dirname(kubectl), helm, ...inherited].join(":"),
    KUBECONFIG: join(home, "no-cluster"),
    ROUSE_CACHE_DIR: cacheEntry("", process.env),
    NODE_OPTIONS: `--require=${JSON.stringify(LOOPBACK_ONLY)}`,
    NO_COLOR: "1",
    AWS_EC2_METADATA_DISABLED: "true",
    npm_config_offline: "true",
    npm_config_update_notifier: "false",
  };
}

/** The variables and the folder that one block leaves are there for the next. `env.PWD` is that folder. */
export async function openTerminal(context) {
  const home = tempFolder(context);
  const state = join(home, "variables");
  const terminal = { env: { ...(await readersEnv(home)), PWD: home }, run, start };

  function bash(script, env) {
    // In a process group of its own, so that Ctrl-C reaches all that it has started.
    const options = { cwd: terminal.env.PWD, env, detached: true, stdio: ["ignore", "pipe", "pipe"] };
    const child = spawn("bash", ["-u", "-o", "pipefail", "-c", script], options);
    const job = {
      output: "",
      running: true,
      ended: new Promise((resolve) => child.on("close", (code) => ((job.running = false), resolve(code)))),
      /** Waits until the output, from this position on, matches. */
      async printed(pattern, from = 0) {
        const matches = () => pattern.test(job.output.slice(from));
        await eventually(String(pattern), () => matches() || !job.running, 180_000).catch(() => {});
        if (!matches()) throw new Error(`${script}did not print ${pattern}, but:\n${job.output.slice(-4000)}`);
      },
      stop() {
        if (job.running) process.kill(-child.pid, "SIGINT");
        return job.ended;
      },
    };
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (job.output += text));
    context.onTestFinished(job.stop);
    return job;
  }

  /** Resolves with the output. Every command must exit with 0 or with `mayExit`. `env` applies to this block only. */
  async function run(code, { mayExit = 0, env } = {}) {
    const traps = `trap 'code=$?; [ $code = ${mayExit} ] || exit $code' ERR; trap 'env -0 > "${state}"' EXIT`;
    const job = bash(`set -a; ${traps}\n${code}\ntrue`, { ...terminal.env, ...env });
    const exitCode = await job.ended;
    if (exitCode !== 0) throw new Error(`${code}\nexited with ${exitCode}:\n${job.output.slice(-4000)}`);
    const variables = readFileSync(state, "utf8").matchAll(/(\w+)=([^\0]*)\0/g);
    for (const [, name, value] of variables) if (name !== "SHLVL" && !(env && name in env)) terminal.env[name] = value;
    return job.output;
  }

  /** Runs a command that keeps running, as if in another terminal, until it has printed `ready`. */
  async function start(code, ready) {
    const job = bash(code, terminal.env);
    context.onTestFailed(() => console.log(`${code}\n${job.output.slice(-2000)}`));
    await job.printed(ready);
    return job;
  }

  return terminal;
}

// Runs what `rouse build --target` wrote on each platform's own program, on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { eventually } from "rouse/testing";
import { expect } from "vitest";
import { freePort } from "../../infra/sandbox/ports.js";
import { node24 } from "../system/aws-project.js";
import { runCli } from "./cli.js";
import { npmPackages } from "./npm-packages.js";

/** Runs `rouse` in a project whose registry is registry.json, and returns what it printed. */
export async function rouseIn(context, cwd, args, input) {
  const { code, stdout, stderr } = await runCli(context, args, {
    cwd,
    input,
    env: { ROUSE_REGISTRY: "registry.json" },
  });
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Starts a server that ends with the test, and resolves once `probe` answers. */
export async function startServer(
  { onTestFinished, onTestFailed },
  program,
  args,
  { port, probe = "/healthz", ...options },
) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "close").then(([code]) => code);
  const server = {
    url: `http://127.0.0.1:${port}`,
    pid: child.pid,
    output: "",
    logs: () => (server.output.match(/^\{.*\}(?=\n)/gm) ?? []).map((line) => JSON.parse(line)),
    stop: (signal = "SIGTERM") => (child.kill(signal), exited),
  };
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding("utf8").on("data", (text) => (server.output += text));
  onTestFinished(() => server.stop("SIGKILL"));
  onTestFailed(() => console.log(`${program}\n${server.output.slice(-4000)}`));
  await eventually(`${program} to answer`, async () => child.exitCode !== null || (await fetch(server.url + probe)).ok);
  if (child.exitCode !== null) throw new Error(`${program} exited with ${await exited}: ${server.output}`);
  return server;
}

/** The same Worker in workerd's own format, which can send all of its requests to one server on loopback. */
function withOutbound({ main, compatibility_date: date, vars }, address) {
  const bindings = Object.entries(vars).map(([name, text]) => `(name = "${name}", text = ${JSON.stringify(text)})`);
  return `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [(name = "main", worker = .worker), (name = "outside", external = (address = "${address}", http = ()))],
  sockets = [(name = "http", http = (), service = "main")],
);
const worker :Workerd.Worker = (
  modules = [(name = "${main}", esModule = embed "${main}")],
  compatibilityDate = "${date}",
  bindings = [${bindings}],
  globalOutbound = "outside",
);`;
}

/**
 * workerd reads wrangler.json itself. It has no secrets, so a copy of the config holds them as variables. `outbound` is the
 * `host:port` that gets the Worker's own requests.
 */
export async function startWorkerd(context, folder, secrets, { args = [], env = {}, probe, outbound } = {}) {
  const modules = await npmPackages("workerd", { workerd: "1.20261208.1" });
  const workerd = createRequire(join(modules, "/"))("workerd").default;
  const config = { ...JSON.parse(readFileSync(join(folder, "wrangler.json"), "utf8")), vars: secrets };
  const file = outbound ? "with-secrets.capnp" : "with-secrets.json";
  writeFileSync(join(folder, file), outbound ? withOutbound(config, outbound) : JSON.stringify(config));
  const port = await freePort();
  const serve = ["serve", file, `--socket-addr=http=127.0.0.1:${port}`, ...args];
  return startServer(context, workerd, serve, { port, probe, cwd: folder, env });
}

function mounted(folder, secret) {
  const path = join(folder, "..", "mounted-secret");
  writeFileSync(path, secret);
  return { ROUSE_REGISTRY: path };
}

/** Each takes the project's folder, and the output of `rouse registry export` for that platform. */
export const PLATFORMS = {
  cloudflare: (context, folder, secret) => startWorkerd(context, folder, JSON.parse(secret)),

  async google(context, folder, secret, more = mounted(folder, secret)) {
    const { dependencies, scripts } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const oldest = Object.entries(dependencies).map(([name, range]) => [name, range.replace("^", "")]);
    const modules = await npmPackages("functions-framework", Object.fromEntries(oldest));
    const [bin, ...args] = scripts.start.split(" ");
    const preload = `--import=${new URL("loopback-listen.js", import.meta.url)}`;
    const port = await freePort();
    const env = { PORT: String(port), ...more };
    return startServer(context, await node24(), [preload, join(modules, ".bin", bin), ...args], {
      port,
      cwd: folder,
      env,
    });
  },

  /** The image's command, with no image. */
  async container(context, folder, secret, more = mounted(folder, secret)) {
    const port = await freePort();
    const env = { PORT: String(port), ROUSE_HOST: "127.0.0.1", ...more };
    return startServer(context, await node24(), ["index.mjs"], { port, cwd: folder, env });
  },
};

/** Builds the project in `cwd` for a platform, gives it the registry, and starts it. */
export async function deploy(context, cwd, target, functions = []) {
  const flags = [`--target=${target}`, `--functions=${functions}`];
  await rouseIn(context, cwd, ["build", ...flags]);
  const secret = await rouseIn(context, cwd, ["registry", "export", ...flags]);
  return PLATFORMS[target](context, join(cwd, ".rouse", target), secret);
}

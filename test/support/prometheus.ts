// A real Prometheus and promtool, and the dashboard's queries as Grafana would send them.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../../infra/sandbox/tools/cache.js";
import { condaEnvironment } from "../../infra/sandbox/tools/conda.js";
import { findProgram, runProgram } from "../../infra/sandbox/tools/programs.js";
import { freePort } from "../../infra/sandbox/ports.js";
import { eventually } from "../../infra/testing/eventually.js";
import { tempFolder } from "./cli.js";

/** conda-forge's package has only the server. Debian's is unpacked into the tool cache, which needs no root. */
export async function findPromtool() {
  const installed = findProgram("promtool", process.env.PATH);
  if (installed) return installed;
  const entry = await cached(`promtool-${process.arch}`, process.env, async (dir) => {
    const apt = join(dir, "apt");
    mkdirSync(join(apt, "lists/partial"), { recursive: true });
    const own = ["-o", `Dir::State::Lists=${apt}/lists`, "-o", `Dir::Cache=${apt}`];
    await runProgram("apt-get", [...own, "update"], process.env);
    await runProgram("env", ["-C", apt, "apt-get", ...own, "download", "prometheus"], process.env);
    const archive = readdirSync(apt).find((name) => name.endsWith(".deb"));
    await runProgram("dpkg-deb", ["--extract", join(apt, archive), dir], process.env);
    rmSync(apt, { recursive: true });
  }).catch((cause) => {
    throw new Error(`Put promtool on PATH. Unpacking Debian's failed: ${cause.message}`, { cause });
  });
  const unpacked = findProgram("promtool", join(entry, "usr/bin"));
  if (!unpacked) throw new Error("Put promtool on PATH. This system's package of Prometheus does not have it.");
  return unpacked;
}

/** Resolves to all that promtool printed, and rejects with that if it found a problem. */
export async function promtool(args, input = "") {
  const program = await findPromtool();
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, (error, stdout, stderr) =>
      error ? reject(new Error(`promtool ${args.join(" ")}\n${stdout}${stderr}`)) : resolve(stdout + stderr),
    );
    child.stdin.on("error", () => {}).end(input); // It may exit without reading.
  });
}

/** Starts a Prometheus on loopback, until the test ends. Returns a function that calls its API. */
export async function startPrometheus(context, config) {
  const program = join(await condaEnvironment("prometheus", ["prometheus=2.34"]), "prometheus");
  const [cwd, address] = [tempFolder(context), `127.0.0.1:${await freePort()}`];
  writeFileSync(join(cwd, "prometheus.yml"), JSON.stringify(config));
  const server = spawn(program, [`--web.listen-address=${address}`, "--log.level=error"], { cwd, stdio: "inherit" });
  const exited = once(server, "exit");
  context.onTestFinished(() => (server.kill("SIGKILL"), exited));
  async function api(path, parameters = {}) {
    const answer = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json();
    if (answer.status !== "success") throw new Error(`${answer.error}, in ${JSON.stringify(parameters)}`);
    return answer.data;
  }
  await eventually("Prometheus to start", () => api("query", { query: "up" }));
  return api;
}

/** Fills in the dashboard's variables. One that is not `chosen` has its value for "All". */
export function fillIn(dashboard, text, chosen) {
  const all = Object.fromEntries(dashboard.templating.list.map(({ name, allValue }) => [name, allValue]));
  return text.replace(/\$(\w+)/g, (variable, name) => {
    const value = chosen[name] ?? all[name];
    if (value === undefined) throw new Error(`the dashboard does not define ${variable}`);
    return value;
  });
}

/** Each query of each panel, as `{ title, legend, expr }`. */
export const queriesOf = (dashboard, chosen) =>
  dashboard.panels.flatMap(({ title, targets = [] }) =>
    targets.map(({ legendFormat, expr }) => ({ title, legend: legendFormat, expr: fillIn(dashboard, expr, chosen) })),
  );

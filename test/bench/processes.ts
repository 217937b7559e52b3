import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { eventually } from "../../infra/testing/eventually.js";

export const run = promisify(execFile);

/** The unit of CPU time in /proc. */
const TICKS_A_SECOND = 100;

const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill("SIGKILL")));

/** The most that has been resident since the process started. Only Linux has these files. */
export const peakMbOf = (pid) => Number(/^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

/** The time for which its living threads have run. It is finer than `cpuSeconds`, which suits work of a few ms. */
export const cpuMsOf = (pid) =>
  readdirSync(`/proc/${pid}/task`)
    .map((thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")) / 1e6)
    .reduce((sum, ms) => sum + ms);

/** Ends whatever a turn that failed has left running. */
export const stopAll = () => Promise.all([...running].map((child) => (child.kill("SIGKILL"), once(child, "exit"))));

/** Starts Node with nothing of this environment but PATH, and keeps count of the JSON lines that it logs. */
export function startNode(args, env = {}) {
  const child = spawn(process.execPath, args, {
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const exited = once(child, "exit").finally(() => running.delete(child));
  const [totals, tail] = [new Map(), []];
  running.add(child);
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      if (tail.push(line.slice(0, 400)) > 5) tail.shift();
      if (!line.startsWith('{"time"')) return;
      const entry = JSON.parse(line);
      node.onEntry?.(entry);
      const { count = 0, ms = 0 } = totals.get(entry.message) ?? {};
      totals.set(entry.message, { ...entry, count: count + 1, ms: ms + (entry.ms ?? 0) });
    });
  }
  // From outside, so that a process which is too busy to answer can be measured. Only Linux has these files.
  const proc = (file) => readFileSync(`/proc/${child.pid}/${file}`, "utf8");
  const total = (message) => totals.get(message) ?? { count: 0, ms: 0 };
  const logged = (message, times = 1) =>
    eventually(`"${message}" from ${args.slice(0, 3).join(" ")}`, () =>
      total(message).count >= times ? total(message) : Promise.reject(new Error(tail.join("\n"))),
    );
  const node = {
    tail,
    /** If set, it is given each JSON line. */
    onEntry: undefined,
    hasEnded: () => !running.has(child),
    /** The last line with this message, how many had it, and the sum of their `ms`. */
    total,
    logged,
    /** Sends SIGUSR2, and waits for the line that answers it. */
    ask: (message) => (child.kill("SIGUSR2"), logged(message, total(message).count + 1)),
    residentMb: async () => Number((await run("ps", ["-o", "rss=", "-p", String(child.pid)])).stdout) / 1024,
    peakMb: () => peakMbOf(child.pid),
    /** User and system time of all its threads. */
    cpuSeconds() {
      const [user, system] = proc("stat").split(") ").at(-1).split(" ").slice(11);
      return (Number(user) + Number(system)) / TICKS_A_SECOND;
    },
    stop: () => (child.kill("SIGKILL"), exited),
  };
  return node;
}

export async function inParallel(count, width, action) {
  let next = 0;
  const worker = async () => {
    while (next < count) await action(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

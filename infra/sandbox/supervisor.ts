import { spawn, type ChildProcess } from "node:child_process";
import { closeSync, mkdtempSync, openSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { lastLines } from "./tools/programs.js";

// The kernel closes the watchdog's stdin however its parent ends, which no exit or signal handler can match.
// It is inline so that it survives bundling.
const WATCHDOG = `
const pids = new Set();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
require("node:readline").createInterface({ input: process.stdin })
  .on("line", (line) => (line > 0 ? pids.add(+line) : pids.delete(-line)))
  .on("close", () => {
    for (const pid of pids) try { process.kill(pid, "SIGKILL"); } catch {}
    require("node:fs").rmSync(process.argv[1], { recursive: true, force: true, maxRetries: 10 });
  });`;

export interface Daemon {
  name: string;
  /** Set once the process has ended, or has been killed. */
  failure: Error | undefined;
  logTail(): string;
  kill(): Promise<void>;
}

/** Owns a temporary directory and some processes, none of which outlives `stop()` or this process. */
export interface Supervisor {
  dir: string;
  start(program: string, args: string[], env?: NodeJS.ProcessEnv): Daemon;
  stop(): Promise<void>;
}

export function startSupervisor(onFailure: (failure: Error) => void): Supervisor {
  const dir = mkdtempSync(join(tmpdir(), "rouse-sandbox-"));
  // Everything is detached: Ctrl-C must not take the API server from a parent that is still shutting down.
  const watchdog = spawn(process.execPath, ["-e", WATCHDOG, dir], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { ...process.env, NODE_OPTIONS: "" },
  });
  const watchdogEnded = ended(watchdog);
  // If someone kills the watchdog, `stop()` still cleans up.
  watchdog.stdin.on("error", () => {});
  const daemons = new Set<Daemon>();
  let stopping = false;

  function start(program: string, args: string[], env: NodeJS.ProcessEnv = {}): Daemon {
    const name = basename(program);
    if (stopping) throw new Error(`Cannot start ${name}: the sandbox has stopped.`);
    const logPath = join(dir, `${name}.log`);
    const log = openSync(logPath, "w");
    // No inherited environment: a KUBECONFIG, ETCD_* or proxy variable would point these servers elsewhere.
    // GOGC only trades their memory for CPU time.
    const child = spawn(program, args, {
      cwd: dir,
      detached: true,
      stdio: ["ignore", log, log],
      env: { PATH: process.env.PATH, HOME: dir, GOGC: process.env.GOGC, ...env },
    });
    if (child.pid) watchdog.stdin.write(`${child.pid}\n`);
    closeSync(log);

    const daemon: Daemon = {
      name,
      failure: undefined,
      logTail() {
        try {
          return lastLines(readFileSync(logPath, "utf8"));
        } catch {
          return "(its log is gone)";
        }
      },
      kill() {
        daemon.failure ??= new Error(`${name} was stopped.`);
        // A graceful kube-apiserver waits a minute for open watches, and nothing here is worth saving.
        child.kill("SIGKILL");
        return gone;
      },
    };
    const gone = ended(child).then((how) => {
      daemons.delete(daemon);
      if (child.pid) watchdog.stdin.write(`-${child.pid}\n`);
      if (daemon.failure) return;
      daemon.failure = new Error(`${name} ended (${how}):\n${daemon.logTail()}`);
      onFailure(daemon.failure);
    });
    daemons.add(daemon);
    return daemon;
  }

  async function stop(): Promise<void> {
    stopping = true;
    await Promise.all([...daemons].map((daemon) => daemon.kill()));
    watchdog.stdin.end();
    await watchdogEnded;
    await rm(dir, { recursive: true, force: true });
  }

  return { dir, start, stop };
}

function ended(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.once("exit", (code, signal) => resolve(signal ?? `exit code ${code}`));
    child.on("error", (error) => resolve(error.message));
  });
}

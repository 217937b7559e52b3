// The `rouse` processes of a tour.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { printable } from "../../shared/runtime/log.js";
import { packageRoot } from "../build/package-root.js";

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Preloaded into each child: when this process dies, however it dies, the child's standard input ends. */
const EXIT_WITH_PARENT = "data:text/javascript,process.stdin.on('end',()=>process.exit(1)).resume().unref()";

export const cliPath = (): string => join(packageRoot(), "dist", "cli.js");

/** The user's own AWS account and settings must stay out of a tour. */
function envWith(own: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(AWS_|ROUSE_|FORCE_COLOR$)/.test(name));
  return { ...Object.fromEntries(inherited), ...own };
}

/** Runs a command to its end. */
async function runRouse(args: string[], env: NodeJS.ProcessEnv, cwd: string): Promise<Ended> {
  const child = spawn(process.execPath, [cliPath(), ...args], {
    env: envWith(env),
    cwd,
    stdio: ["ignore", "pipe", "pipe"],
  });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code: child.exitCode, stdout, stderr };
}

/** Runs a command, and shows it with its output. It must end with one of `codes`. */
export type ShowRouse = (args: string[], options?: { codes?: number[]; showsOutput?: boolean }) => Promise<Ended>;

export function showingRouse(say: (line: string) => void, kubeconfig: string, cwd: string): ShowRouse {
  return async (args, { codes = [0], showsOutput = true } = {}) => {
    const ended = await runRouse(args, { KUBECONFIG: kubeconfig }, cwd);
    const output = (ended.stdout + ended.stderr).trimEnd();
    if (!codes.includes(ended.code ?? -1))
      throw new Error(`rouse ${args.join(" ")} ended with ${ended.code}: ${output}`);
    say(`   $ rouse ${args.join(" ")}`);
    if (showsOutput) for (const each of output.split("\n")) say(`   │ ${printable(each)}`.trimEnd());
    return ended;
  };
}

/** Commands that run until they are stopped. */
export class Servers {
  /** Rejects when any of them exits without having been stopped. */
  readonly crashed: Promise<never>;
  #crash: (error: Error) => void = () => {};
  readonly #running = new Map<ChildProcess, Promise<unknown>>();

  constructor() {
    this.crashed = new Promise((_resolve, reject) => (this.#crash = reject));
    this.crashed.catch(() => {}); // One may exit before the tour waits on this.
  }

  /** Returns its process id. */
  start(role: string, args: string[], env: NodeJS.ProcessEnv, logFile: string): number | undefined {
    const log = openSync(logFile, "a");
    const child = spawn(process.execPath, ["--import", EXIT_WITH_PARENT, cliPath(), ...args], {
      env: envWith(env),
      stdio: ["pipe", log, log],
    });
    const exited = (): void => {
      if (!child.killed) this.#crash(new Error(`${role} exited`));
    };
    this.#running.set(child, once(child, "exit").then(exited, this.#crash));
    return child.pid;
  }

  /** Stops those that were started so far. */
  async stop(): Promise<void> {
    for (const child of this.#running.keys()) child.kill();
    await Promise.all(this.#running.values());
  }
}

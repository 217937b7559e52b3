import { setTimeout as delay } from "node:timers/promises";
import { eventually } from "rouse/testing";
import { startCli } from "../../support/cli.js";

/** This is longer than the second for which the rate limit holds back the next pass of an endless loop. */
const QUIET_MS = 1200;

/** Starts a command of one version, and waits until it logs `ready`. A failing test prints its log if it still runs. */
export async function startRouse(context, version, args, ready, env) {
  let stopped = false;
  const onTestFailed = (print) => context.onTestFailed(() => stopped || print());
  const { cli, project: cwd } = version;
  const rouse = startCli({ onTestFinished: context.onTestFinished, onTestFailed }, args, { cli, cwd, env });
  const line = await Promise.race([rouse.logged(ready), rouse.exited.then(() => undefined)]);
  if (!line) throw new Error(`the ${version.name} rouse ${args[0]} exited at its start: ${rouse.stderr}`);
  return {
    version,
    line,
    logs: rouse.logs,
    async stop() {
      const { code, stderr } = await rouse.stop();
      stopped = true;
      if (code !== 0) throw new Error(`the ${version.name} rouse ${args[0]} exited with ${code}: ${stderr}`);
    },
  };
}

/** Starts `rouse run` or `rouse forward`. Its `busy` counts the primaries for which a hint is owed or unanswered. */
export async function startForwarder(context, version, args, env) {
  const forwarder = await startRouse(context, version, [...args, "--listen=127.0.0.1:0"], "watching", env);
  const { port } = forwarder.logs().find(({ message }) => message === "serving health and metrics");
  async function busy() {
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    return Number(/^rouse_busy_primaries (\d+)$/m.exec(metrics)[1]);
  }
  return { ...forwarder, busy };
}

export const passesOf = (...processes) =>
  processes.flatMap((each) => each.logs()).filter(({ message }) => ["reconciled", "pass failed"].includes(message));

/**
 * Waits for a stretch in which `passes()` does not grow, and at whose ends no hint is owed. The log alone would not
 * do, since a disagreement that passes never mend is tried again after longer and longer silences.
 */
export function untilQuiet(what, forwarder, passes) {
  async function checkIdle() {
    const busy = await forwarder.busy();
    if (busy > 0) throw new Error(`${busy} primaries await a pass; the last was ${JSON.stringify(passes().at(-1))}`);
  }
  return eventually(`${what} to go quiet`, async () => {
    await checkIdle();
    const before = passes().length;
    for (const ends = Date.now() + QUIET_MS; Date.now() < ends;) {
      await delay(100);
      if (passes().length > before) throw new Error(`passes go on, such as ${JSON.stringify(passes().at(-1))}`);
    }
    await checkIdle();
    return true;
  });
}

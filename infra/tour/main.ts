// `npm start`: the main job, end to end, on a real API server. With `--fleet`, a hub and two members. With `--podless`,
// a cluster in which no Rouse process stays up.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { printable } from "../../shared/runtime/log.js";
import { shutdownSignal, untilAborted } from "../../shared/runtime/shutdown.js";
import { messageOf } from "../../shared/runtime/text.js";
import type { Scenery, Step, Tour, TourFlags } from "./tour.js";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

async function walk<S>(steps: Step<S>[], stage: S): Promise<void> {
  for (const [index, step] of steps.entries()) {
    console.log(`\n${index + 1}. ${step.title}`);
    const started = performance.now();
    const observed = await step.run(stage);
    console.log(`   ✓ ${printable(observed)} (${((performance.now() - started) / 1000).toFixed(1)} s)`);
  }
}

function twoPorts(text: string): [number, number] {
  const [first = 0, second = 0] = /^\d+,\d+$/.test(text) ? text.split(",").map(Number) : [];
  if (first !== second && [first, second].every((port) => port > 0 && port <= 65_535)) return [first, second];
  throw new Error("--metrics-ports takes two different ports, such as 9464,9465");
}

async function tour<S extends Scenery>(
  { title, keepCommand, setStage, steps }: Tour<S>,
  flags: TourFlags,
): Promise<void> {
  console.log(`${title}\n`);
  const stage = await setStage((line) => console.log(line), flags);
  const interrupted = untilAborted(shutdownSignal());
  try {
    const finished = await Promise.race([walk(steps, stage).then(() => true), stage.crashed, interrupted]);
    if (!finished) process.exitCode = 130;
    else if (flags.keep) {
      stage.keep?.();
      console.log(`\nRouse logs to ${stage.logFiles.join(", ")}`);
      console.log(stage.advice);
      await Promise.race([interrupted, stage.crashed]);
    } else console.log(`\nEvery step was observed. "${keepCommand}" leaves it all up to explore.`);
  } catch (error) {
    for (const file of stage.logFiles) console.error(readFileSync(file, "utf8").split("\n").slice(-20).join("\n"));
    throw error;
  } finally {
    await stage.stop();
  }
}

try {
  const flag = { type: "boolean", default: false } as const;
  const options = { keep: flag, fleet: flag, podless: flag, "metrics-ports": { type: "string" } } as const;
  const { keep, fleet, podless, "metrics-ports": ports } = parseArgs({ options }).values;
  if (fleet && podless) throw new Error("--fleet and --podless are two tours; choose one");
  if (ports !== undefined && (fleet || podless)) throw new Error("--metrics-ports is only for the main tour");
  const flags = { keep, metricsPorts: ports === undefined ? undefined : twoPorts(ports) };
  if (fleet) await tour((await import("./fleet-steps.js")).FLEET_TOUR, flags);
  else if (podless) await tour((await import("./podless-steps.js")).PODLESS_TOUR, flags);
  else await tour((await import("./steps.js")).MAIN_TOUR, flags);
} catch (error) {
  console.error(`   ✗ ${printable(messageOf(error))}`);
  process.exitCode = 1;
}
process.exit();

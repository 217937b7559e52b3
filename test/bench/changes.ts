import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { openArena } from "./arena.js";
import { CONTENDERS } from "./contenders.js";
import { here } from "./lab.js";
import { percentile } from "./samples.js";

/** Edits go round this many objects, so that none meets its rate limit. */
const OBJECTS = 40;
export const FUNCTION_MB = parse(readFileSync(here("../../serverless.yml"), "utf8")).provider.memorySize;

async function meter(lab, arena) {
  const sqs = [...lab.sqsRequests.values()].reduce((sum, count) => sum + count, 0);
  const passes = arena.running.passes ? arena.passes() : 0;
  return { ...(await lab.apiCalls()), ...(await arena.running.billed?.()), sqs, passes };
}

async function metered(lab, arena, action) {
  await arena.quiet();
  const before = await meter(lab, arena);
  await action();
  await arena.quiet();
  return Object.fromEntries(Object.entries(await meter(lab, arena)).map(([key, value]) => [key, value - before[key]]));
}

/** Creates the objects to edit, and enough more to warm the code up. */
export const warmUpForEdits = (arena, edits) => arena.timeCreates(OBJECTS + edits);

export async function timeEdits(arena, edits) {
  const times = [];
  for (let i = 0; i < edits; i++) {
    times.push(await arena.timeChange(1 + (i % OBJECTS)));
    // Or the work that follows one status would be billed to the next change.
    await sleep(10);
  }
  return times;
}

/** One change at a time: its latency and its cost. For Rouse also a burst of edits and, once, rest and a restart. */
export async function measureChanges(lab, name, { edits, restSeconds }, record, repeat) {
  const arena = await openArena(lab, name);
  await arena.start();
  await warmUpForEdits(arena, edits);
  let times;
  const used = await metered(lab, arena, async () => (times = await timeEdits(arena, edits)));
  record("latency", percentile(times, 50));
  record("latencyP99", percentile(times, 99));
  record("apiCalls", (used.reads + used.writes) / edits - 1);

  if (arena.running.billed) {
    record("sqsRequests", used.sqs / edits);
    record("invocations", used.invocations / edits);
    record("gbSeconds", ((used.functionMs / 1000) * (FUNCTION_MB / 1024)) / edits);
  }
  if (arena.running.passes) {
    // Or a log line under another name would read as no passes at rest.
    if (used.passes < edits) throw new Error(`only ${used.passes} passes were logged for ${edits} edits`);
    record("passesPerChange", used.passes / edits);
    const burst = await metered(lab, arena, async () => {
      for (let i = 0; i < 99; i++) await arena.change(OBJECTS + 1);
      record("burstLastMs", await arena.timeChange(OBJECTS + 1));
    });
    record("burstPasses", burst.passes);
  }
  if (arena.running.passes && repeat === 0) {
    const rest = await metered(lab, arena, () => sleep(restSeconds * 1000));
    record("atRest", rest.passes + rest.writes);
    await arena.start(CONTENDERS[name], { probe: false });
    await arena.quiet();
    const passes = arena.passes();
    await arena.timeChange(0); // One that does nothing at all would score as well.
    record("afterRestart", passes);
  }
  await arena.close();
}

export async function measureCreates(lab, name, { creates, warmUp }, record) {
  const arena = await openArena(lab, name);
  await arena.start();
  await arena.timeCreates(warmUp);
  record("createsPerSecond", creates / ((await arena.timeCreates(creates)) / 1000));
  await arena.close();
}

// What tracing adds to the time from a change to its status.
import { eventually } from "../../infra/testing/eventually.js";
import { startCollector } from "../support/collector.js";
import { openArena } from "./arena.js";
import { timeEdits, warmUpForEdits } from "./changes.js";
import { CONTENDERS } from "./contenders.js";
import { percentile } from "./samples.js";

/** `local` with every trace kept and with tracing off, in an order that reverses with each repeat. */
export async function measureTracing(lab, { repeats, edits }, record) {
  const collector = await startCollector({ onTestFinished: (close) => lab.closing.addEventListener("abort", close) });
  const settings = Object.entries({ untraced: {}, traced: collector.env });
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const [who, env] of repeat % 2 ? settings.toReversed() : settings) {
      const arena = await openArena(lab, "local");
      await arena.start(CONTENDERS.local, { env });
      await warmUpForEdits(arena, edits);
      await arena.quiet();
      collector.spans.length = collector.requests.length = 0;
      record(who, "tracingLatency", percentile(await timeEdits(arena, edits), 50));
      // Tracing that sent nothing would score well.
      const traces = () => new Set(collector.spans.map(({ traceId }) => traceId)).size;
      if (who === "traced") await eventually("a trace of each edit", () => traces() >= edits);
      await arena.close();
    }
  }
}

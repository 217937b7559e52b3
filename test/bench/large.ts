// The most memory that a forwarder uses when it starts beside large primaries.
import { randomBytes } from "node:crypto";
import { defaultValues } from "../../infra/install/install.js";
import { parseQuantity } from "../../shared/index.js";
import { openCrowd, serve } from "./crowd.js";

export const LARGE_KB = 900;

export async function measureLarge(lab, name, { load: { large } }, record) {
  const crowd = await openCrowd(lab, large);
  await crowd.createAll(() => ({ value: "first", payload: randomBytes(LARGE_KB * 512).toString("hex") }), "first");
  record("limitMb", parseQuantity(defaultValues(name).resources.limits.memory) / 2 ** 20);

  async function recordPeak(measure, running) {
    const gaveUp = !(await crowd.settles());
    if (!gaveUp) await running.quiet();
    record(measure, running.processes[0].peakMb(), { gaveUp });
    await running.stop();
    return !gaveUp;
  }
  if (!(await recordPeak("firstStartMb", await serve(lab, name, crowd)))) return;

  const restarted = await serve(lab, name, crowd);
  await restarted.quiet();
  if (restarted.passCount() > 0) throw new Error("the primaries were not at rest");
  await crowd.edit(large - 1); // One that had listed nothing would score well.
  await recordPeak("restartMb", restarted);
}

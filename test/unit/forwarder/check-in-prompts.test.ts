import { expect, test } from "vitest";
import { CheckIns } from "../../../infra/forwarder/check-in.js";
import { DEFAULT_TUNING } from "../../../infra/forwarder/tuning.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { virtualClock } from "../simulation/virtual-clock.js";

test("a stalled hint prompts a check-in only if it is still stalled when that is due", async () => {
  const clock = virtualClock();
  const installed = { v: 1, name: "test", epoch: "one", controllers: [] };
  let asked = 0;
  const checkIn = async () => (asked++, { epoch: "one", contract: installed });
  const lane = { delivery: { checkIn }, hasStalled: true };
  const runtime = {
    clock,
    random: () => 0,
    log: silentLog,
    tuning: DEFAULT_TUNING,
    signal: new AbortController().signal,
  };
  const checkIns = new CheckIns({ runtime, installed, lane, install() {}, publish() {}, changed() {} });
  checkIns.start();
  await clock.run(1);
  checkIns.suspect();
  await clock.run(1);
  expect(asked).toBe(2);

  checkIns.suspect();
  lane.hasStalled = false;
  await clock.run(9 * 60_000);
  expect(asked).toBe(2);
  await clock.run(60_000);
  expect(asked).toBe(3);
});

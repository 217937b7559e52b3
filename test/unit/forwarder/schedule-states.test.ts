import { expect, test } from "vitest";
import { HOUR, PATIENCE_MS, scheduleRig, SETTING } from "./schedule-rig.js";

test("a new primary is sent a hint, awaits its receipt, and then rests until the resync", async () => {
  const rig = scheduleRig();
  const { schedule, answer } = rig.primary();
  expect(schedule.state).toBe("sending");
  await rig.take();
  expect(schedule.state).toBe("awaiting");
  answer();
  expect(schedule.state).toBe("resting");
  await rig.clock.run(10 * HOUR - 1);
  expect(rig.causes()).toEqual(["new"]);
  await rig.clock.run(1);
  expect(rig.causes()).toEqual(["new", "resync"]);
});

test("nothing is sent until the view has synced", () => {
  const rig = scheduleRig();
  rig.around.active = false;
  const { schedule } = rig.primary();
  expect(rig.sent).toEqual([]);
  rig.around.active = true;
  schedule.evaluate();
  expect(rig.causes()).toEqual(["new"]);
});

test("a hint is due until the lane has room, and is not sent if a receipt comes first", async () => {
  const rig = scheduleRig({ capacity: 1 });
  const [a, b, c] = ["a", "b", "c"].map(rig.primary);
  await rig.take();
  expect([b.schedule.state, c.schedule.state]).toEqual(["due", "due"]);
  b.answer();
  a.answer();
  expect([b.schedule.state, c.schedule.state]).toEqual(["resting", "sending"]);
  expect(rig.sent.map(({ name }) => name)).toEqual(["a", "c"]);
});

const REACH = {
  sending: async () => {},
  awaiting: (rig) => rig.take(),
  stalled: (rig) => rig.fail(),
};

test.for(Object.keys(REACH))("a receipt brings a primary that is %s to rest for good", async (state) => {
  const rig = scheduleRig();
  const { schedule, answer } = rig.primary();
  await REACH[state](rig);
  expect(schedule.state).toBe(state);
  answer();
  await rig.fail();
  await rig.clock.run(HOUR);
  expect([schedule.state, rig.sent.length, rig.readers.size]).toEqual(["resting", 1, 0]);
});

test.for(Object.keys(REACH))("a primary that goes while %s leaves no alarm, reader or place", async (state) => {
  const rig = scheduleRig({ capacity: 1 });
  const { schedule } = rig.primary();
  await REACH[state](rig);
  schedule.drop();
  await rig.clock.run(HOUR);
  rig.primary("b");
  expect([rig.sent.map(({ name }) => name), rig.readers.size]).toEqual([["a", "b"], 0]);
});

test("edits while a hint is outstanding wait for its receipt, and then cost one hint", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  await rig.take();
  a.edit();
  a.edit();
  expect(rig.causes()).toEqual(["new"]);
  a.answer({ self: "as first read" });
  expect(rig.causes()).toEqual(["new", "self"]);
});

test("a hint that is taken and never answered is sent again after delays that double", async () => {
  const rig = scheduleRig();
  rig.primary();
  const gaps = [];
  while (gaps.length < 3) gaps.push(await rig.take().then(() => rig.untilNext()));
  expect(gaps).toEqual([PATIENCE_MS, 2 * PATIENCE_MS, 4 * PATIENCE_MS]);
  expect(rig.causes()).toEqual(["new", "resend", "resend", "resend"]);
});

test("a hint that fails is sent again after a second, doubling, and an edit starts that afresh", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  const gaps = [];
  const failOnce = async () => gaps.push(await rig.fail().then(() => rig.untilNext()));
  while (gaps.length < 3) await failOnce();
  a.edit();
  await failOnce();
  expect(gaps).toEqual([1000, 2000, 4000, 1000]);
});

test("an input that differs from a fresh receipt is given time to catch up", async () => {
  const rig = scheduleRig();
  rig.primary().answer({ inputs: [{ ...SETTING, fingerprint: "ahead" }] });
  expect(await rig.untilNext(50)).toBe(250);
  expect(rig.causes()).toEqual(["new", "input"]);
});

test("a wake-up is counted from the receipt's arrival, whatever the function's clock says", async () => {
  const rig = scheduleRig();
  rig.primary().answer({ wake: "timer", at: 0, wakeAt: 5000 });
  expect(await rig.untilNext()).toBe(5000);
  expect(rig.causes()).toEqual(["new", "timer"]);
});

test("a receipt in the status that mistakes its own write is not yet the answer", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  await rig.take();
  a.answer({ hint: rig.sent[0].id, self: "before pruning" });
  expect(a.schedule.state).toBe("awaiting");
  a.answer({ hint: rig.sent[0].id });
  expect([a.schedule.state, rig.sent.length]).toEqual(["resting", 1]);
});

test("a receipt with an unknown epoch is due, but waits for the check-in that it prompts", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  a.answer({ epoch: "e2" });
  await rig.clock.run(HOUR);
  expect([a.schedule.state, rig.checkIns.asked, rig.sent.length]).toEqual(["due", 1, 1]);
  rig.checkIns.finished = 1;
  a.schedule.evaluate();
  expect(rig.causes()).toEqual(["new", "epoch"]);
});

test("a Receipt object answers a hint, and its loss calls for another", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  a.answerInObject();
  expect(a.schedule.state).toBe("resting");
  a.schedule.updateObject(undefined);
  expect(rig.causes()).toEqual(["new", "new"]);
});

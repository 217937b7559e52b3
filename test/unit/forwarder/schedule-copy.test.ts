import { expect, test } from "vitest";
import { UNSURE } from "../../../shared/protocol/fingerprint.js";
import { scheduleRig, SETTING } from "./schedule-rig.js";

const copied = ({ sent }) => sent.map(({ copy }) => copy?.spec.value);

test("the hints for a new primary and for an edit carry the watch's copy", () => {
  const rig = scheduleRig();
  const a = rig.primary();
  a.answer();
  a.edit();
  expect(copied(rig)).toEqual([0, 1]);
});

test("a resend carries no copy, even if the watch has just shown one", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  await rig.fail();
  await rig.untilNext();
  await rig.fail();
  await rig.clock.run(1500);
  a.edit();
  expect(rig.causes()).toEqual(["new", "resend", "resend"]);
  expect(copied(rig)).toEqual([0, undefined, undefined]);
});

test.for([
  ["met a conflict", (a) => a.answer({ self: UNSURE })],
  ["failed", (a) => (a.answer({ failures: 1 }), a.edit())],
  ["left its receipt in a Receipt object", async (a, rig) => (a.answerInObject(), await rig.clock.run(1000), a.edit())],
])("there is no copy after a pass that %s", async ([, end]) => {
  const rig = scheduleRig();
  await end(rig.primary(), rig);
  expect(rig.causes()).toEqual(["new", "self"]);
  expect(copied(rig)).toEqual([0, undefined]);
});

test("there is no copy of a primary that is being deleted, nor for a change to an input", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  a.answer({ reads: [SETTING] });
  rig.changeInput(SETTING);
  a.answer();
  a.change({ deletionTimestamp: "2030-01-01T00:00:00Z" });
  expect(rig.causes()).toEqual(["new", "input", "self"]);
  expect(copied(rig)).toEqual([0, undefined, undefined]);
});

test("no copy is kept for a delivery that carries only names", () => {
  const rig = scheduleRig({ capacity: 1, namesOnly: true });
  ["a", "b"].forEach(rig.primary);
  expect([copied(rig), rig.around.runtime.copies.bytes]).toEqual([[undefined], 0]);
});

test("waiting hints keep their latest copies as far as the budget allows, and give every byte back", () => {
  const rig = scheduleRig({ capacity: 1, tuning: { copyBytes: 200 } });
  const { copies } = rig.around.runtime;
  const [a, b, c, d] = ["a", "b", "c", "d"].map(rig.primary);
  b.edit();
  expect(copies.bytes).toBeGreaterThan(150);
  expect(copies.bytes).toBeLessThanOrEqual(200);
  for (const each of [a, b, c]) each.answer();
  expect(copied(rig)).toEqual([0, 1, 0, undefined]);
  const [e, f] = ["e", "f"].map(rig.primary);
  e.schedule.drop();
  f.answer();
  expect([d.schedule.state, copies.bytes]).toEqual(["sending", 0]);
});

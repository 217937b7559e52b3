import { expect, test } from "vitest";
import { ReceiptNotStored } from "../../../shared/delivery/delivery.js";
import { CHILDREN, PATIENCE_MS, scheduleRig, SETTING } from "./schedule-rig.js";

const homeless = () => new ReceiptNotStored("no home takes the receipt", [SETTING]);

/** A primary whose next resend is minutes away. */
async function backedOff(error = () => undefined) {
  const rig = scheduleRig();
  const a = rig.primary();
  for (let i = 0; i < 8; i++) await rig.fail(error()).then(() => rig.untilNext(1000));
  await rig.fail(error());
  await rig.clock.run(30_000);
  rig.sent.length = 0;
  return { rig, a };
}

test.for([
  ["an edit", ({ a }) => a.edit()],
  ["a poke", ({ a }) => a.poke()],
  ["a change to a child", ({ rig }) => rig.changeInput(CHILDREN)],
  ["a change to what the unanswered pass read", ({ rig }) => rig.changeInput(SETTING)],
])("%s brings a stalled hint forward", async ([, change]) => {
  const stalled = await backedOff(homeless);
  change(stalled);
  expect(stalled.rig.causes()).toEqual(["resend"]);
});

test("changes bring a hint that is never answered forward only as often as the rate limit allows", async () => {
  const rig = scheduleRig({ tuning: { rateLimits: [{ burst: 2, everyMs: 60_000 }] } });
  const a = rig.primary();
  for (let second = 0; second < 600; second++) {
    await rig.fail(homeless());
    a.poke();
    await rig.clock.run(1000);
  }
  // Ten minutes at that rate, and the resends of the first minute, whose back-off is shorter.
  expect(rig.sent.length).toBeLessThanOrEqual(18);
});

test.for([
  ["whose receipt has no home", (rig) => rig.fail(homeless())],
  ["that failed", (rig) => rig.fail()],
])("a hint %s holds no place in the lane", async ([, end]) => {
  const rig = scheduleRig({ capacity: 1 });
  const [a, b] = ["a", "b"].map(rig.primary);
  await end(rig);
  expect([a.schedule.state, b.schedule.state]).toEqual(["stalled", "sending"]);
});

test("a hint that was taken holds its place until it is overdue", async () => {
  const rig = scheduleRig({ capacity: 1 });
  const [a, b] = ["a", "b"].map(rig.primary);
  await rig.take();
  await rig.clock.run(PATIENCE_MS - 1);
  expect(b.schedule.state).toBe("due");
  await rig.clock.run(1);
  expect([a.schedule.state, b.schedule.state]).toEqual(["stalled", "sending"]);
});

test("another primary's answer revives a stalled hint, but only once", async () => {
  const { rig } = await backedOff();
  rig.primary("b").answer();
  await rig.fail();
  await rig.clock.run(5000);
  rig.primary("c").answer();
  expect(rig.sent.map(({ name }) => name)).toEqual(["b", "a", "c"]);
});

test("a delivery that works again revives a hint that failed, and not one whose receipt had no home", async () => {
  const [failed, unstored] = [await backedOff(), await backedOff(homeless)];
  for (const { rig } of [failed, unstored]) rig.around.lane.recovered();
  expect([failed.rig.causes(), unstored.rig.causes()]).toEqual([["resend"], []]);
});

test("a hint that is still on its way when the delivery works again does not wait for its back-off", async () => {
  const { rig } = await backedOff();
  await rig.untilNext(1000);
  rig.around.lane.recovered();
  await rig.fail();
  expect(await rig.untilNext(1000)).toBe(1000);
});

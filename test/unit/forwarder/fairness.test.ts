import { expect, test } from "vitest";
import { scheduleRig, SETTING } from "./schedule-rig.js";

const namesOf = ({ sent }) => sent.map(({ name }) => name);
const batchSizes = ({ sent }) =>
  [...new Set(sent.map(({ batch }) => batch))].map((one) => sent.filter(({ batch }) => batch === one).length);
const many = (rig, namespace, count, value) =>
  Array.from({ length: count }, (_, i) => rig.primaryIn(namespace, `${namespace}${i}`, value));

/** Primaries at rest that all read one setting, by name. */
function readersIn(rig, counts) {
  const primaries = {};
  for (const [namespace, count] of Object.entries(counts)) {
    for (let i = 0; i < count; i++) {
      const primary = (primaries[namespace + i] = rig.primaryIn(namespace, namespace + i));
      primary.answer({ reads: [SETTING] });
    }
  }
  return primaries;
}

async function fannedOut(options, counts) {
  const rig = scheduleRig(options);
  const primaries = readersIn(rig, counts);
  await rig.clock.run(60_000);
  rig.sent.length = 0;
  rig.changeInput(SETTING, { readers: 1000 });
  const answerEach = (count) => {
    for (let i = 0; i < count; i++) primaries[rig.sent[i].name].answer({ reads: [SETTING] });
  };
  return { rig, primaries, answerEach };
}

test("namespaces take turns in a fan-out", async () => {
  const { rig, answerEach } = await fannedOut({ capacity: 1 }, { a: 20, b: 2, c: 1 });
  answerEach(6);
  expect(namesOf(rig)).toEqual(["a0", "a1", "b0", "c0", "a2", "b1", "a3"]);
});

test.for([
  ["an edit", (primary) => primary.edit()],
  ["a poke", (primary) => primary.change({ annotations: { "rouse.dev/poked": "now" } })],
  ["a change to one primary", (primary) => primary.change({ labels: { a: "b" } })],
])("%s goes before a fan-out in its own namespace", async ([, change]) => {
  const { rig, primaries, answerEach } = await fannedOut({ capacity: 1 }, { a: 20 });
  change(primaries.a19);
  answerEach(1);
  expect(namesOf(rig)).toEqual(["a0", "a19"]);
});

test("a fan-out leaves most places free, and gets one turn in five while edits keep coming", async () => {
  expect((await fannedOut({ capacity: 16 }, { a: 50 })).rig.sent).toHaveLength(4);
  const { rig, primaries, answerEach } = await fannedOut({ capacity: 1 }, { a: 20 });
  for (let i = 10; i < 20; i++) primaries[`a${i}`].edit();
  answerEach(10);
  expect(namesOf(rig).filter((name) => name.length === 2)).toEqual(["a0", "a1", "a2"]);
});

test("a hint whose reason has passed while it waited is not sent", async () => {
  const { rig, answerEach } = await fannedOut({ capacity: 1 }, { a: 3 });
  rig.view.clear();
  for (const reader of rig.readers.keys()) reader.inputChanged({ readers: 1000 });
  answerEach(1);
  expect(namesOf(rig)).toEqual(["a0"]);
});

test("a namespace whose passes hang leaves a place for each of two others", () => {
  const rig = scheduleRig({ capacity: 16 });
  for (const namespace of ["a", "b", "c"]) many(rig, namespace, 30);
  expect(namesOf(rig).slice(13)).toEqual(["a13", "b0", "c0"]);
});

test("a place that comes free goes to the namespace with the fewest under way", () => {
  const rig = scheduleRig({ capacity: 16 });
  const [a] = ["a", "b"].map((namespace) => many(rig, namespace, 30));
  rig.sent.length = 0;
  for (const primary of a.slice(0, 5)) primary.answer();
  expect(namesOf(rig)).toEqual(["b1", "b2", "b3", "b4"]);
});

test("on a queue, a cluster keeps only so many instances busy, however its hints come", async () => {
  const rig = scheduleRig({ capacity: 6, batchSize: 10 });
  const slow = [];
  for (let i = 0; i < 20; i++) await rig.clock.run(10, slow.push(rig.primaryIn("a", `a${i}`)));
  rig.primaryIn("b", "b0");
  expect(batchSizes(rig)).toEqual([1, 1, 1, 1, 1, 1]);
  expect(namesOf(rig).at(-1)).toBe("b0");
  slow.slice(0, 2).forEach((primary) => primary.answer());
  expect(batchSizes(rig).slice(6)).toEqual([10]);
});

test("on a queue, a flood of edits leaves most instances free, and stays out of another namespace's batch", async () => {
  const rig = scheduleRig({ capacity: 6, batchSize: 10 });
  const flood = [];
  for (let i = 0; i < 100; i++) await rig.clock.run(1, flood.push(rig.primaryIn("a", `a${i}`)));
  for (const primary of flood.slice(0, 5)) await rig.clock.run(1, primary.answer());
  rig.primaryIn("b", "b0");
  expect(batchSizes(rig).slice(5)).toEqual([10, 10, 1]);
  expect(namesOf(rig).at(-1)).toBe("b0");
  for (const primary of flood.slice(5, 15)) primary.answer();
  expect(batchSizes(rig).slice(8)).toEqual([]);
});

test("a hint that was sent into an outage gives up its place when the function is back", async () => {
  const rig = scheduleRig({ capacity: 1 });
  many(rig, "a", 2);
  await rig.take();
  rig.around.lane.recovered();
  await rig.clock.run(0);
  expect(namesOf(rig)).toEqual(["a0", "a1"]);
});

test("large primaries get their passes a few at a time, and hold up no other namespace", () => {
  const rig = scheduleRig({ capacity: 16 });
  many(rig, "a", 10, "x".repeat(900_000));
  rig.primaryIn("b", "b0");
  expect(namesOf(rig)).toEqual(["a0", "a1", "b0"]);
});

test("an edit is sent at once, after noise has used up the rate limit", async () => {
  const rig = scheduleRig();
  const a = rig.primary();
  for (let second = 0; second < 300; second++) {
    if (a.schedule.state === "sending") a.answer({ reads: [SETTING] });
    await rig.clock.run(1000);
    rig.changeInput(SETTING);
  }
  if (a.schedule.state === "sending") a.answer({ reads: [SETTING], self: "?" });
  expect(a.schedule.state).toBe("due");
  a.edit();
  expect(a.schedule.state).toBe("sending");
});

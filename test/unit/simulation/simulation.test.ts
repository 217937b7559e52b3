import fc from "fast-check";
import { expect, test } from "vitest";
import { WEBHOOKS } from "./admission.js";
import { FAULTS } from "./chaos.js";
import { CHECK_INS, DELIVERIES } from "./deployment.js";
import { simulate } from "./simulate.js";
import { HOLD, INVALID } from "./system.js";
import { TROUBLES } from "./user.js";

const numRuns = Number(process.env.ROUSE_SIMULATIONS ?? 200);
const seed = Number(process.env.ROUSE_SEED ?? 1);

const name = fc.constantFrom("a", "b");
const target = { kind: fc.constantFrom("Widget", "Widget", "Gadget"), name };
const action = (weight, types, fields) => ({
  weight,
  arbitrary: fc.record({
    type: fc.constantFrom(...types),
    ...fields,
    thenMs: fc.constantFrom(0, 15, 40, 90, 300, 2000, 2000, 70_000),
  }),
});
const spec = fc.record({
  value: fc.constantFrom("1", "2", "3", HOLD, INVALID),
  ref: name,
  names: fc.subarray(["x", "y", "z"]),
  delayMs: fc.constantFrom(0, 0, 0, 0, 5000),
});
const rarely = fc.constantFrom(false, false, false, true);
/** The forwarder or function is one that knows only version 1. */
const old = rarely;
const webhook = fc.constantFrom(undefined, ...WEBHOOKS);
const actions = fc.array(
  fc.oneof(
    action(18, ["write", "write", "set"], { ...target, spec }),
    action(6, ["delete", "delete", "forceDelete", "unset"], target),
    action(4, ["deleteChild", "editChild", "strayChild"], { name, child: fc.constantFrom("x", "y") }),
    action(3, ["editStatus", "stripReceipt", "stripAnnotations", "deleteReceiptObjects"], target),
    action(3, ["stop", "restart", "restart", "secondLeader"], { old }),
    action(4, ["deployCode", "deployCode", "deployBeside", "deployDescription"], { number: fc.nat(2), old }),
    action(3, ["webhook"], { kind: target.kind, webhook }),
    action(1, ["crd", "receiptKind"], { kind: target.kind, on: fc.boolean() }),
    action(8, ["calm"]),
    action(1, ["outage"], { name, spec }),
    action(1, ["trouble"], { name, spec, trouble: fc.constantFrom(...Object.keys(TROUBLES)) }),
  ),
  { minLength: 1, maxLength: 40, size: "max" },
);
const scripts = fc.record({
  seed: fc.noShrink(fc.nat()),
  faults: fc.subarray(FAULTS),
  skewMs: fc.constantFrom(0, -3_600_000, 3_600_000),
  rateLimit: fc.constantFrom(undefined, { burst: 2, everyMs: 3000 }),
  delivery: fc.constantFrom(...DELIVERIES),
  checkIns: fc.constantFrom(...CHECK_INS, "answered", "answered"),
  cluster: fc.record({ prunes: rarely, noReceiptKind: rarely, webhook: fc.oneof(fc.constant(undefined), webhook) }),
  actions,
});

/** What the runs must come upon, or they prove nothing about it. */
const PATHS = [
  ...["status", "annotation", "object", "version 1"].map((home) => `receipt: ${home}`),
  ...["stale copy", "unread write", "busy child", "prefetch", "no home", "code-only deploy"],
  ...["Fighting", "Throttled", "ReceiptNotStored", "OutdatedInstall"].map((reason) => `warning: ${reason}`),
];

// A failure prints the seed, and the fewest faults and actions that still fail.
test(
  `${numRuns} simulated runs under faults each end in the right state, and then in silence`,
  { timeout: Math.max(600_000, numRuns * 2000) },
  async () => {
    const total = { passes: 0, leaks: 0 };
    const reached = {};
    const run = async (script) => {
      const { passes, leaks } = await simulate(script, (path) => (reached[path] = (reached[path] ?? 0) + 1));
      total.passes += passes;
      total.leaks += leaks;
    };
    await fc.assert(fc.asyncProperty(scripts, run), { numRuns, seed, unbiased: true, includeErrorInReport: true });
    console.log(
      `${numRuns} runs from seed ${seed}: ${total.passes} passes; ${total.leaks} outside effects leaked in the known window`,
      reached,
    );
    if (numRuns >= 200) expect(Object.keys(reached).sort()).toEqual([...PATHS].sort());
    expect(total.passes).toBeGreaterThan(numRuns);
  },
);

const write = (names) => ({ type: "write", kind: "Widget", spec: { value: "1", ref: "b", names, delayMs: 0 } });
const passesIn = async (steps, options = {}) => {
  const actions = steps.map((step) => ({ name: "a", thenMs: 60_000, ...step }));
  return (await simulate({ seed: 1, faults: [], skewMs: 0, actions, ...options })).passes;
};

test.for(DELIVERIES)("without faults, each change costs one pass on %s, and a restart none", async (delivery) => {
  const changes = [write(["x", "y", "z"]), { type: "editChild" }, { type: "holdChild" }, write([]), write(["y"])];
  const steps = changes.flatMap((change) => [change, { type: "restart" }]);
  for (const seed of [1, 2, 3, 4, 5])
    expect(await passesIn(steps, { seed, delivery, checkIns: "answered", cluster: { prunes: seed > 3 } })).toBe(
      changes.length,
    );
});

test("code that is deployed without its description gets ever fewer passes, but is not given up", async () => {
  // One for each doubling from 1 s to 15 minutes and a few at that, where the rate limit alone would allow 3,600.
  const passes = await passesIn([
    { type: "deployCode", number: 1 },
    { ...write([]), thenMs: 3_600_000 },
  ]);
  expect(passes).toBeGreaterThan(11);
  expect(passes).toBeLessThanOrEqual(16);
});

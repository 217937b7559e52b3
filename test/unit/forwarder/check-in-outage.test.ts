import { describe, expect, test } from "vitest";
import { pause } from "../../../shared/runtime/clock.js";
import { Gadget } from "../simulation/system.js";
import { forwarderRig, MINUTE } from "./forwarder-rig.js";

/** Edits every Gadget while the function is down, and brings it back after 29 minutes. */
async function afterOutage(options, count) {
  const rig = forwarderRig(options);
  await rig.create(count);
  rig.deployed.up = false;
  for (let i = 0; i < count; i++) rig.patch(Gadget, `${i}`, { spec: { value: "two" } });
  await rig.clock.run(29 * MINUTE);
  Object.assign(rig.seen, { passes: 0, mostAtOnce: 0 });
  rig.deployed.up = true;
  return rig;
}

/** A link that swallows requests while it is down, so that each fails only when its time is up. */
function swallowing(link, clock, deployed) {
  const within =
    (ms, send) =>
    (...given) =>
      deployed.up ? send(...given) : pause(clock, ms).then(() => Promise.reject(new Error("no answer")));
  return { ...link, send: within(30_000, link.send), checkIn: within(15_000, link.checkIn) };
}

describe.for([
  ["a relay that refuses", { delivery: "relay" }],
  ["a relay that swallows requests", { delivery: "relay", wrap: swallowing }],
  ["a queue that loses hints", { delivery: "sqs" }],
])("after 29 minutes of %s", ([, options]) => {
  test.for([1, 2, 3, 4])("all that waited is sent within a minute, and paced (seed %i)", async (seed) => {
    const rig = await afterOutage({ ...options, seed }, 20);
    await rig.clock.run(MINUTE);
    expect([rig.values(), rig.seen.passes]).toEqual([["two"], 20]);
    expect(rig.seen.mostAtOnce).toBeLessThanOrEqual(4);
  });

  test.for([1, 2, 3, 4])("a lone hint, which no other's answer can revive, is sent as soon (seed %i)", async (seed) => {
    const rig = await afterOutage({ ...options, seed }, 1);
    await rig.clock.run(MINUTE);
    expect(rig.values()).toEqual(["two"]);
  });

  test("a poke acts at once, even with check-ins off", async () => {
    const rig = await afterOutage({ ...options, checkIns: "off" }, 1);
    rig.patch(Gadget, "0", { metadata: { annotations: { "rouse.dev/poked": "now" } } });
    await rig.clock.run(1000);
    expect(rig.values()).toEqual(["two"]);
  });
});

test("an outage costs a check-in every 20 seconds or so while hints wait, and no more afterwards", async () => {
  const rig = await afterOutage({ delivery: "relay" }, 20);
  expect(rig.seen.checkIns).toBeLessThan(29 * 4);
  await rig.clock.run(MINUTE);
  rig.seen.checkIns = 0;
  await rig.clock.run(30 * MINUTE);
  expect(rig.seen.checkIns).toBe(3);
});

import { ConfigMap } from "rouse";
import { expect, test } from "vitest";
import { Troubles } from "../../../infra/forwarder/troubles.js";
import { overwritten } from "../../../shared/pass/overwrites.js";
import { deadline, pause } from "../../../shared/runtime/clock.js";
import { Gadget } from "../simulation/system.js";
import { virtualClock } from "../simulation/virtual-clock.js";
import { forwarderRig, MINUTE, version } from "./forwarder-rig.js";

const warningOf = (rig, name = "0") =>
  rig.server.find("gadgets", name).status.conditions.find(({ type }) => type === "gadget.rouse.dev/Settled");
const hasEvent = (rig, name = "0") => rig.server.warnedAt.has(rig.server.find("gadgets", name).metadata.uid);
const meddle = (rig) =>
  rig.server.call({
    verb: "patch",
    resource: ConfigMap.resource,
    name: "0",
    manager: "rival",
    body: { data: { value: "x" } },
  });

/** While `state.refused` has a plural, its lists and watches are forbidden. While `state.deaf` has it, they stay silent. */
function unreliable(state) {
  const refusal = { code: 403, body: { message: "it is forbidden" } };
  return (connection) => ({
    ...connection,
    call: async (call, signal) =>
      call.verb === "list" && state.refused?.includes(call.resource.plural) ? refusal : connection.call(call, signal),
    async watch(request, onEvent, signal) {
      const { plural } = request.resource;
      if (state.refused?.includes(plural)) return refusal;
      return connection.watch(request, (event) => state.deaf === plural || onEvent(event), signal);
    },
  });
}

test("a fight with a writer that comes every ten minutes is shown between its rounds too", async () => {
  const rig = forwarderRig({ delivery: "local" });
  await rig.create();
  const shown = [];
  for (let round = 0; round < 8; round++) {
    meddle(rig);
    await rig.clock.run(10 * MINUTE);
    shown.push(warningOf(rig)?.reason);
  }
  expect(shown).toEqual([...Array(5).fill(undefined), "Fighting", "Fighting", "Fighting"]);
  await rig.clock.run(6 * MINUTE);
  expect([warningOf(rig), rig.seen.passes]).toEqual([undefined, 10]);
});

test("a fight over many fields in turn is shown too", async () => {
  const clock = virtualClock();
  const troubles = new Troubles({ runtime: { clock } });
  for (let round = 0; round < 5 * 8; round++) {
    troubles.overwrote(`field ${round % 8}`);
    await clock.run(15_000);
  }
  expect(troubles.tell()).toEqual({ reason: "Fighting", message: "Passes keep putting back field 0" });
});

test("what the controller's own keeper held is no other writer's change", () => {
  const entry = (manager, fields) => ({ manager, operation: "Apply", fieldsV1: { "f:spec": fields } });
  const child = (...managedFields) => ({
    metadata: { name: "d", annotations: { "rouse.dev/applied": "same" }, managedFields },
  });
  const after = child(entry("rouse-w", { "f:a": {}, "f:b": {} }));
  const own = entry("rouse-w", { "f:a": {} });
  const found = [child(own, entry("rouse-w.keeper", { "f:b": {} })), child(own)].map((before) =>
    overwritten("Deployment", before, after, "rouse-w"),
  );
  expect(found).toEqual([undefined, "what another writer removes from Deployment d: spec.b"]);
});

test("repairs that are hours apart are no fight", async () => {
  const rig = forwarderRig({ delivery: "local" });
  await rig.create();
  for (let round = 0; round < 8; round++) {
    meddle(rig);
    await rig.clock.run(60 * MINUTE);
  }
  expect([hasEvent(rig), rig.seen.passes]).toEqual([false, 9]);
});

test("a rate limit that holds each hint back only briefly is shown too", async () => {
  const clock = virtualClock();
  const troubles = new Troubles({ runtime: { clock } });
  const shown = [];
  for (let hint = 0; hint < 20; hint++) {
    troubles.held(100, "ConfigMap ns/a");
    shown.push(troubles.tell()?.reason);
    await clock.run(1000);
  }
  expect(shown).toEqual([...Array(19).fill(undefined), "Throttled"]);
});

test.for(["local", "sqs"])("a webhook that spoils each receipt is named as the cause on %s", async (delivery) => {
  const rig = forwarderRig({ delivery });
  rig.server.install("receipts", false);
  rig.server.policies.webhooks.set("gadgets", "stamp");
  await rig.create();
  const shown = new Set();
  for (let second = 0; second < 180; second++) await rig.clock.run(1000, shown.add(warningOf(rig)?.reason));
  expect([...shown]).toEqual(["ReceiptNotStored"]);
  expect(warningOf(rig).message).toMatch(/mutating webhook/);
  rig.server.policies.webhooks.clear();
  await rig.clock.run(2 * MINUTE);
  expect(warningOf(rig)).toBeUndefined();
});

test("a view that has fallen behind is named, until it catches up", async () => {
  const state = {};
  const rig = forwarderRig({ delivery: "sqs", alter: unreliable(state) });
  await rig.create();
  state.deaf = "configmaps";
  rig.patch(Gadget, "0", { spec: { value: "two" } });
  await rig.clock.run(MINUTE);
  expect(warningOf(rig)).toMatchObject({ reason: "Repeating", message: expect.stringContaining("ConfigMap ns/0") });
  state.deaf = undefined;
  await rig.clock.run(3 * MINUTE);
  expect(warningOf(rig)).toBeUndefined();
});

test("a kind that can no longer be watched is named on the primaries that read it, at a pass each way", async () => {
  const state = {};
  const rig = forwarderRig({ delivery: "sqs", alter: unreliable(state) });
  await rig.create(2);
  state.refused = ["configmaps"];
  await rig.clock.run(10 * MINUTE);
  const warning = { reason: "NotWatched", message: "The forwarder cannot watch configmaps: it is forbidden" };
  expect([warningOf(rig), warningOf(rig, "1")]).toMatchObject([warning, warning]);
  state.refused = [];
  await rig.clock.run(3 * MINUTE);
  expect([warningOf(rig), warningOf(rig, "1"), rig.seen.passes]).toEqual([undefined, undefined, 6]);
});

test("an outage of the whole API server costs no pass and no warning", async () => {
  const state = {};
  const rig = forwarderRig({ delivery: "sqs", alter: unreliable(state) });
  await rig.create();
  state.refused = ["configmaps", "gadgets"];
  await rig.clock.run(10 * MINUTE);
  state.refused = [];
  await rig.clock.run(5 * MINUTE);
  expect([hasEvent(rig), rig.seen.passes]).toEqual([false, 1]);
});

test("the forwarder records the Event for a function of the first release, which shows no warning", async () => {
  const rig = forwarderRig({ delivery: "sqs", code: version("other", { old: true }) });
  await rig.create();
  await rig.clock.run(5 * MINUTE);
  expect([hasEvent(rig), warningOf(rig)]).toEqual([true, undefined]);
});

test("an outage is told of every waiting primary, and again while it lasts", async () => {
  const rig = forwarderRig({ delivery: "relay" });
  await rig.create(3);
  rig.deployed.up = false;
  for (const name of ["0", "1"]) rig.patch(Gadget, name, { spec: { value: "two" } });
  await rig.clock.run(90 * MINUTE);
  expect(["0", "1", "2"].map((name) => warningOf(rig, name)?.reason)).toEqual([
    "NotAnswered",
    "NotAnswered",
    undefined,
  ]);
  expect(rig.clock.now() - Math.min(...rig.server.warnedAt.values())).toBeLessThan(30 * MINUTE);
  rig.deployed.up = true;
  await rig.clock.run(MINUTE);
  expect([warningOf(rig), rig.values().sort()]).toEqual([undefined, ["one", "two"]]);
});

test("a second outage is shown as soon as the first was", async () => {
  const rig = forwarderRig({ delivery: "relay" });
  await rig.create();
  const shown = [];
  for (const [index, up] of [false, true, false].entries()) {
    rig.deployed.up = up;
    rig.patch(Gadget, "0", { spec: { value: `${index}` } });
    await rig.clock.run(1.5 * MINUTE);
    shown.push(warningOf(rig)?.reason);
  }
  expect(shown).toEqual(["NotAnswered", undefined, "NotAnswered"]);
});

test.for([1, 2, 3])("on a queue that lags by ten minutes, one edit's passes end (seed %i)", async (seed) => {
  const wrap = (link, clock) => ({
    ...link,
    send: async (...given) => void pause(clock, 10 * MINUTE).then(() => link.send(...given)),
  });
  const rig = forwarderRig({ delivery: "sqs", seed, wrap });
  await rig.create();
  await rig.clock.run(60 * MINUTE);
  const { passes } = rig.seen;
  await rig.clock.run(120 * MINUTE);
  expect([rig.seen.passes, warningOf(rig)]).toEqual([passes, undefined]);
});

test("passes run while Events cannot be listed", async () => {
  const alter = (connection) => ({
    ...connection,
    call: async (call, signal) =>
      call.resource.plural === "events" ? { code: 500, body: {} } : connection.call(call, signal),
  });
  const rig = forwarderRig({ delivery: "sqs", alter });
  await rig.create();
  expect(rig.values()).toEqual(["one"]);
});

test("a proxy that cuts a quiet watch every 50 s brings no warning", async () => {
  const alter = (connection) => ({
    ...connection,
    watch(request, onEvent, signal) {
      const cut = deadline(rig.clock, 50_000, "cut", signal);
      return connection.watch(request, onEvent, request.resource.plural === "configmaps" ? cut.signal : signal);
    },
  });
  const rig = forwarderRig({ delivery: "local", alter });
  await rig.create();
  await rig.clock.run(10 * MINUTE);
  expect([hasEvent(rig), rig.seen.passes]).toEqual([false, 1]);
});

import { ConfigMap, Event, Secret } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { startForwarder } from "../../../infra/forwarder/forwarder.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { ALL_DELIVERIES, scenarios } from "../../support/scenarios.js";
import { admitWith } from "../../support/webhook.js";
import { Alien } from "./alien.js";
import { Widget } from "./resources.js";
import { createWidget, editWidget, forget, mirror, widgetController } from "./widget.js";

const SETTLED = "widget.rouse.dev/Settled";
const warningsOf = async (rouse, reason) =>
  (await rouse.list(Event)).filter((event) => event.type === "Warning" && event.reason === reason);

async function expectWarning(rouse, reason, words, kind = Widget) {
  const message = expect.stringMatching(words);
  const primary = await rouse.until(kind, "w", (each) => conditionOf(each, SETTLED)?.reason === reason);
  expect(conditionOf(primary, SETTLED)).toMatchObject({ status: "False", message });
  expect(conditionOf(primary, "Ready")).toMatchObject({ status: "True", reason, message });
  expect(await warningsOf(rouse, reason)).toMatchObject([{ message, involvedObject: { name: "w" } }]);
}

async function expectNoWarning(rouse, kind = Widget) {
  const { status } = await rouse.until(kind, "w", (each) => !conditionOf(each, SETTLED));
  expect(status.conditions).toMatchObject([{ reason: "Ready" }, { reason: "Reconciled" }]);
}

async function repeat(rouse, times, act) {
  for (let round = 0; round < times; round++) {
    await act(round);
    await rouse.settle();
  }
}

/** A forwarder with every right, as it has on `local` and `relay`, over a connection that `alter` may change. */
function forwarderFor({ onTestFinished }, rouse, send, alter = (connection) => connection) {
  const { description } = hostFunction("test", mirror, "test");
  const forwarder = startForwarder({
    ...{ cluster: "test", namespaces: [rouse.namespace], clock: rouse.clock, log: silentLog },
    connection: alter(rouse.admin),
    functions: [{ description, delivery: { capacity: 4, patienceMs: 10_000, send } }],
  });
  onTestFinished(() => forwarder.stop());
  return forwarder;
}

scenarios("a primary that does not come to rest", { controllers: mirror }, (scenario) => {
  scenario("names the object, field and field manager that it fights, until the fight ends", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    const meddle = () => rouse.patch(ConfigMap, "w", { data: { value: "mine" } }, { manager: "rival" });
    await repeat(rouse, 4, meddle);
    await expectNoWarning(rouse);
    await repeat(rouse, 3, meddle);
    await expectWarning(rouse, "Fighting", /field manager 'rival'.* ConfigMap test-\w+\/w: data\.value$/);

    expect(rouse.stats.warned).toBe(1);

    // A forwarder that starts anew keeps the warning up for a while, and then takes it away with one pass.
    await rouse.start();
    forget(rouse);
    await rouse.settle();
    expect(rouse.hints).toEqual([]);
    await rouse.advance(60_000);
    await expectNoWarning(rouse);
    await rouse.advance(3_600_000);
    expect(rouse.hints.map(({ cause }) => cause)).toEqual(["recheck"]);
  });

  const slow = { tuning: { rateLimits: [{ burst: 2, everyMs: 10_000 }] } };
  scenario("says that it is throttled and by whom, until the noise ends", slow, async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    let beats = 0;
    async function makeNoise() {
      const held = rouse.stats.postponed.rate;
      await eventually("a hint to be held back", async () => {
        await rouse.patch(ConfigMap, "w", { data: { beat: `${++beats}` } }, { manager: "heartbeat" });
        return rouse.stats.postponed.rate > held;
      });
    }
    for (let round = 0; round < 3; round++) {
      await makeNoise();
      rouse.clock.advance(10_000);
      await rouse.settle();
    }
    await expectWarning(
      rouse,
      "Throttled",
      /ConfigMap test-\w+\/w keeps being changed by the field manager 'heartbeat'/,
    );

    await rouse.advance(60_000);
    await expectNoWarning(rouse);
  });

  const never = { tuning: { rateLimits: [{ burst: 2, everyMs: 3_600_000 }] } };
  scenario("still gets a pass for an edit at once, while noise is held back", never, async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await eventually("a hint to be held back", async () => {
      await rouse.patch(ConfigMap, "w", { data: { beat: `${Math.random()}` } });
      return rouse.stats.postponed.rate > 0;
    });
    await editWidget(rouse, { value: "two" });
    expect((await rouse.until(Widget, "w", ({ status }) => status.value === "two")).metadata.generation).toBe(2);
  });
});

scenarios("a fight", { deliveries: ["local"], controllers: mirror }, (scenario) => {
  scenario("is found when the other writer removes the field", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await repeat(rouse, 6, () => rouse.patch(ConfigMap, "w", { data: { value: null } }));
    await expectWarning(rouse, "Fighting", /another writer removes from ConfigMap test-\w+\/w: data\.value$/);
  });

  const patcher = widgetController({
    owns: [],
    patches: [Secret],
    async reconcile(_widget, ctx) {
      await ctx.patch(await ctx.get(Secret, "shared"), { data: { token: btoa("ours") } });
    },
  });
  scenario("is found over a patch, and no value is quoted", { controllers: patcher }, async (rouse) => {
    await rouse.create(Secret, { metadata: { name: "shared" } });
    await createWidget(rouse);
    await rouse.settle();
    await repeat(rouse, 6, () => rouse.patch(Secret, "shared", { data: { token: btoa("x") } }, { manager: "rival" }));
    await expectWarning(rouse, "Fighting", /'rival' changes in Secret test-\w+\/shared: data\.token$/);
  });

  scenario("is not found in edits to the spec, or in another writer's own fields", async (rouse) => {
    await createWidget(rouse);
    await repeat(rouse, 7, async (round) => {
      await editWidget(rouse, { value: `${round}` });
      await rouse.until(Widget, "w", ({ status }) => status?.value === `${round}`);
      await rouse.patch(ConfigMap, "w", { data: { theirs: `${round}` } }, { manager: "neighbour" });
    });
    await expectNoWarning(rouse);
    expect(rouse.hints.filter(({ warning }) => warning)).toEqual([]);
  });
});

scenarios("a pass whose receipt has no home", { deliveries: ALL_DELIVERIES }, (scenario) => {
  const controllers = widgetController({ ...mirror.options, for: Alien });
  scenario("gives up its place at once, and shows why passes repeat", { controllers }, async (rouse, context) => {
    let frozen = true;
    await admitWith(context, rouse, Alien, (request) => frozen && !request.subResource && { deny: "frozen" });
    const refusal = { code: 403, body: { message: "no Receipts either" } };
    rouse.intercept = (call, proceed) => (call.resource.plural === "receipts" ? refusal : proceed());
    await rouse.create(Alien, { metadata: { name: "w" }, spec: {} });
    const { status } = await rouse.until(Alien, "w", (alien) => conditionOf(alien, SETTLED));
    const message = expect.stringMatching(/^Passes repeat.*frozen/);
    expect(status.conditions[0]).toMatchObject({ type: "Ready", reason: "ReceiptNotStored", message });
    expect(rouse.stats.failedSends).toBeGreaterThan(0);

    frozen = false;
    await expectNoWarning(rouse, Alien);
  });
});

scenarios("when no pass can show it", { deliveries: ["local"], controllers: mirror }, (scenario) => {
  scenario("the forwarder says that the function does not answer", async (rouse, context) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.stop();
    const forwarder = forwarderFor(context, rouse, () => Promise.reject(new Error("the uplink is down")));
    await editWidget(rouse, { value: "two" });
    await eventually("a failure", () => forwarder.stats().failedSends > 0);
    await expectNoWarning(rouse);
    rouse.clock.advance(31_000);
    await expectWarning(rouse, "NotAnswered", /does not answer: the uplink is down/);

    await forwarder.stop();
    await rouse.start();
    await expectNoWarning(rouse);
  });

  scenario("the forwarder says that it cannot start, for a kind that it may not list", async (rouse, context) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.stop();
    let refusals = 0;
    const refuse = () => (refusals++, { code: 403, body: { message: "configmaps is forbidden" } });
    forwarderFor(context, rouse, undefined, (connection) => ({
      ...connection,
      call: async (call, signal) => (call.resource.plural === "configmaps" ? refuse() : connection.call(call, signal)),
    }));
    await eventually("a few refusals", () => refusals >= 3);
    rouse.clock.advance(61_000);
    await expectWarning(rouse, "NotWatched", /cannot watch configmaps in test-\w+: configmaps is forbidden/);
  });
});

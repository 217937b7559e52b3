import { ConfigMap, Secret, Service } from "rouse";
import { expect } from "vitest";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { formatReceipt } from "../../../shared/protocol/receipt.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { ALL_DELIVERIES, scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import {
  before,
  callsOn,
  configMap,
  createWidget,
  editWidget,
  forget,
  mirror,
  poke,
  summaryOf,
  widgetController,
  widgetReceipt,
} from "./widget.js";

const namesOf = async (rouse) =>
  (await rouse.list(ConfigMap, { labels: { "rouse.dev/primary": "w" } })).map(({ metadata }) => metadata.name);
const numbered = (count) => Array.from({ length: count }, (_, i) => `child-${i}`);

async function applyEach({ spec }, ctx) {
  for (const name of spec.names) await ctx.apply(configMap(name, { value: spec.value }));
  await ctx.prune(ConfigMap);
}
const oneByOne = { controllers: widgetController({ reconcile: applyEach }), timeoutMs: 150_000 };

/** Counts round trips: the longest chain of calls in which each was made after the one before had returned. */
function countTrips(rouse) {
  const trips = { count: 0 };
  rouse.intercept = async (_call, proceed) => {
    const depth = trips.count + 1;
    const reply = await proceed();
    trips.count = Math.max(trips.count, depth);
    return reply;
  };
  return trips;
}

const CALLS_FOR_AN_EDIT = {
  local: ["apply configmaps", "patch widgets/status"],
  sqs: ["get widgets", "get configmaps", "apply configmaps", "patch widgets/status"],
  relay: ["get configmaps", "apply configmaps", "patch widgets/status"],
};

for (const delivery of ALL_DELIVERIES) {
  scenarios("a briefed pass", { controllers: mirror, deliveries: [delivery] }, (scenario) => {
    scenario("makes few calls for an edit", async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      forget(rouse);
      const trips = countTrips(rouse);
      await editWidget(rouse, { value: "two" });
      await rouse.settle();
      expect(summaryOf(rouse.calls)).toEqual(CALLS_FOR_AN_EDIT[delivery]);
      expect(trips.count).toBe(delivery === "local" ? 2 : 3);
      expect(rouse.logs.flatMap(({ fields }) => fields.rounds ?? [])).toEqual(delivery === "relay" ? [2, 2] : []);
    });

    scenario("lists only when there is something to prune", oneByOne, async (rouse) => {
      await createWidget(rouse, { names: ["a", "b"] });
      await rouse.settle();
      await editWidget(rouse, { value: "two", names: ["a", "b", "c"] });
      await rouse.settle();
      expect(summaryOf(rouse.calls)).not.toContain("list configmaps");
      await editWidget(rouse, { names: ["c"] });
      await rouse.settle();
      expect(await namesOf(rouse)).toEqual(["c"]);
      expect(rouse.hints).toHaveLength(3);
    });

    if (delivery === "local") return;

    scenario("fetches 50 unchanged children in one round trip", oneByOne, async (rouse) => {
      await createWidget(rouse, { names: numbered(50) });
      // On the relay the first pass takes 50 rounds, and may use all the time that it is given.
      await rouse.until(Widget, "w", ({ status }) => status, { timeoutMs: oneByOne.timeoutMs });
      await rouse.settle();
      const trips = countTrips(rouse);
      await poke(rouse);
      await rouse.settle();
      expect(trips.count).toBe(2);
      expect(rouse.hints).toHaveLength(2);
    });

    const peeksInOrder = widgetController({
      peeks: [Secret],
      async reconcile(_, ctx) {
        await Promise.all([ctx.peek(Secret, "first"), ctx.peek(ConfigMap)]);
        await ctx.get(ConfigMap, "listed");
        await ctx.peek(Secret, "first");
        await ctx.peek(Secret, "last");
      },
    });

    scenario(
      "prefetches the peeks that it began with, and makes later ones live and in order",
      { controllers: peeksInOrder },
      async (rouse) => {
        await rouse.create(ConfigMap, configMap("listed"));
        await createWidget(rouse);
        await rouse.settle();
        expect(rouse.calls.filter(({ name }) => name === "listed")).toEqual([]);
        const trips = countTrips(rouse);
        forget(rouse);
        await poke(rouse);
        await rouse.settle();
        expect(callsOn(rouse.calls, Secret).map(({ name }) => name)).toEqual(["first", "first", "last"]);
        expect(trips.count).toBe(4);
        await rouse.create(Secret, { metadata: { name: "first" } });
        await rouse.settle();
        expect(rouse.hints).toHaveLength(1);
      },
    );

    const looksTwice = widgetController({
      async reconcile(_, ctx) {
        for (const { metadata } of await ctx.list(ConfigMap)) await ctx.get(ConfigMap, metadata.name);
      },
    });

    scenario("takes a second look at a listed object live", { controllers: looksTwice }, async (rouse) => {
      await rouse.create(ConfigMap, configMap("listed"));
      await createWidget(rouse);
      await rouse.settle();
      await poke(rouse);
      await rouse.settle();
      expect(rouse.calls.filter(({ name }) => name === "listed")).toHaveLength(2);
    });

    const readsRef = widgetController({
      reads: [Secret.named("allowed")],
      reconcile: async ({ spec }, ctx) => void (await ctx.get(ConfigMap, spec.ref)),
    });

    scenario(
      "prefetches only what the description allows, and records only what it used",
      { controllers: readsRef },
      async (rouse) => {
        await createWidget(rouse, { ref: "old" });
        await rouse.settle();
        const receipt = await widgetReceipt(rouse);
        receipt.inputs.push(
          { kind: "Secret", namespace: rouse.namespace, name: "other", fingerprint: null },
          { kind: "ConfigMap", namespace: "kube-system", name: "other", fingerprint: null },
        );
        forget(rouse);
        await rouse.patch(Widget, "w", {
          metadata: { annotations: { "receipt.rouse.dev/widget": formatReceipt(receipt) } },
          spec: { ref: "new" },
        });
        await rouse.settle();
        expect(rouse.calls.filter(({ verb, name }) => verb === "get" && name !== "w").map(({ name }) => name)).toEqual([
          "old",
          "new",
        ]);
        expect((await widgetReceipt(rouse)).inputs).toMatchObject([{ name: "new" }]);
      },
    );

    scenario("gets further each time with more children than one pass has time for", oneByOne, async (rouse) => {
      // The link gives out after 120 writes, as a pass's time would.
      let [pass, writes] = [0, 0];
      rouse.intercept = (call, proceed) => {
        if (rouse.hints.length > pass) [pass, writes] = [rouse.hints.length, 0];
        return call.verb === "apply" && ++writes > 120 ? { code: 0, body: { message: "too slow" } } : proceed();
      };
      await createWidget(rouse, { names: numbered(200) });
      await rouse.until(Widget, "w", ({ status }) => status?.conditions[0].status === "True", {
        timeoutMs: oneByOne.timeoutMs,
      });
      expect(await namesOf(rouse)).toHaveLength(200);
      expect(rouse.hints.length).toBeLessThanOrEqual(4);
    });
  });
}

/** Runs one pass with the harness stopped, from a briefing that the test makes up. */
async function passFrom(rouse, controller, briefing, uid = briefing.primary?.metadata.uid, prefetch = false) {
  const hint = {
    v: 1,
    id: "id",
    cluster: "test",
    controller: "widget",
    namespace: rouse.namespace,
    name: "w",
    uid,
    cause: "self",
    reads: 2,
  };
  const calls = [];
  const transport = { call: (call) => (calls.push(call), rouse.admin.call(call)) };
  await runPass(hostFunction("test", controller, "test"), hint, {
    transport,
    settings: {},
    log: silentLog,
    briefing,
    prefetch,
  });
  return calls;
}

async function knownChild(rouse, name) {
  const { uid, resourceVersion, annotations } = (await rouse.get(ConfigMap, name)).metadata;
  return {
    key: `${rouse.namespace}/${name}`,
    guard: { uid, resourceVersion, applied: annotations["rouse.dev/applied"] },
  };
}

const preserves = widgetController({
  reconcile: async (_, ctx) =>
    void (await ctx.apply(configMap("w", { kept: "first", fixed: "ours" }), { preserve: ["data.kept"] })),
});

scenarios("a child with a preserved path", { controllers: preserves, deliveries: ["local"] }, (scenario) => {
  scenario("is created unread, is not written for a change at that path, and is mended elsewhere", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.patch(ConfigMap, "w", { data: { kept: "theirs" } });
    await rouse.settle();
    expect(summaryOf(callsOn(rouse.calls, ConfigMap))).toEqual(["apply configmaps", "get configmaps"]);
    await rouse.patch(ConfigMap, "w", { data: { fixed: "theirs" } });
    await rouse.settle();
    expect((await rouse.get(ConfigMap, "w")).data).toEqual({ kept: "theirs", fixed: "ours" });
  });
});

scenarios("a child that is being deleted", { controllers: mirror, start: false }, (scenario) => {
  for (const [write, value] of [
    ["apply", "one"],
    ["apply", "two"],
    ["ensure", "one"],
  ]) {
    scenario(`is made anew by an ${write} of "${value}" that does not await the delete`, async (rouse) => {
      let doomed = "";
      const reconcile = async ({ spec }, ctx) => {
        const live = await ctx.get(ConfigMap, "w");
        const deletion = live && live.metadata.uid === doomed && ctx.delete(live);
        const [, child] = await Promise.all([deletion, ctx[write](configMap("w", { value: doomed ? value : "one" }))]);
        if (deletion) ctx.status.value = `${spec.value}: ${child.metadata.uid}`;
      };
      await rouse.start(widgetController({ reconcile }));
      await createWidget(rouse);
      await rouse.settle();
      doomed = (await rouse.get(ConfigMap, "w")).metadata.uid;
      await editWidget(rouse, { value: "replace" });
      await rouse.settle();
      const { metadata, data } = await rouse.get(ConfigMap, "w");
      expect([metadata.uid === doomed, data.value]).toEqual([false, value]);
      expect((await rouse.get(Widget, "w")).status.value).toBe(`replace: ${metadata.uid}`);
    });
  }
});

// The tests run these passes themselves, or look at the copy from the watch, which `sqs` does not carry.
scenarios("a pass from an outdated briefing", { controllers: mirror, deliveries: ["local"] }, (scenario) => {
  const IRREVERSIBLE = {
    delete: async (ctx) => ctx.delete(await ctx.get(ConfigMap, "other")),
    adoption: (ctx) => ctx.apply(configMap("other", { value: "taken" }), { adopt: () => true, retain: true }),
    "adoption by ensure": (ctx) => ctx.ensure(configMap("other"), { adopt: () => true }),
    "retained child": (ctx) => ctx.apply(configMap("kept"), { retain: true }),
    "retained child by ensure": (ctx) => ctx.ensure(configMap("kept"), { retain: true }),
    step: (ctx, effects) => ctx.step("effect", () => void effects.push("step")),
    "POST to a Service": (ctx) => ctx.service("api", { port: 80, method: "POST", path: "/" }),
  };
  for (const [what, act] of Object.entries(IRREVERSIBLE)) {
    scenario(`checks the primary before its first ${what}`, { start: false }, async (rouse) => {
      const effects = [];
      const controller = widgetController({
        deletes: [ConfigMap],
        services: [Service],
        reconcile: async ({ spec }, ctx) => void (spec.value === "act" && (await act(ctx, effects))),
      });
      await rouse.create(ConfigMap, configMap("other"));
      const copy = await createWidget(rouse, { value: "act" });
      await editWidget(rouse, { value: "keep" });
      const calls = await passFrom(rouse, controller, { primary: copy });
      expect([...effects, ...summaryOf(calls.filter(({ verb }) => verb !== "get"))]).toEqual(["patch widgets/status"]);
      expect((await rouse.get(Widget, "w")).status.observedGeneration).toBe(2);
    });
  }

  scenario("sends a delete before the writes that were started after it", { start: false }, async (rouse) => {
    const controller = widgetController({
      deletes: [ConfigMap],
      async reconcile(_, ctx) {
        const old = await ctx.get(ConfigMap, "old");
        await Promise.all([ctx.delete(old), ctx.apply(configMap("new"))]);
      },
    });
    await rouse.create(ConfigMap, configMap("old"));
    const calls = await passFrom(rouse, controller, {
      primary: await createWidget(rouse),
      children: { ConfigMap: [] },
    });
    expect(summaryOf(calls).slice(1, 4)).toEqual(["get widgets", "delete configmaps", "apply configmaps"]);
  });

  scenario("goes on when a child has only been touched since the view saw it", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.stop();
    const children = { ConfigMap: [await knownChild(rouse, "w")] };
    await rouse.patch(ConfigMap, "w", { data: { extra: "theirs" } });
    const calls = await passFrom(rouse, mirror, { primary: await editWidget(rouse, { value: "two" }), children });
    expect(summaryOf(calls)).toEqual([
      "apply configmaps",
      "get configmaps",
      "apply configmaps",
      "patch widgets/status",
    ]);
    expect((await rouse.get(ConfigMap, "w")).data).toEqual({ value: "two", extra: "theirs" });
  });

  for (const from of ["the view", "a read"]) {
    scenario(`does not own a child again after --cascade=orphan, with a guard from ${from}`, async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await rouse.stop();
      const children = from === "a read" ? undefined : { ConfigMap: [await knownChild(rouse, "w")] };
      const primary = await editWidget(rouse, { value: "two" });
      // This is what the garbage collector does for an orphaning delete.
      await rouse.patch(ConfigMap, "w", { metadata: { ownerReferences: null } });
      await rouse.delete(Widget, "w");
      await passFrom(rouse, mirror, { primary, children });
      const { metadata, data } = await rouse.get(ConfigMap, "w");
      expect([metadata.ownerReferences, data.value]).toEqual([undefined, "one"]);
    });
  }

  scenario("does not undo what a pass over a newer spec has applied", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    const children = { ConfigMap: [await knownChild(rouse, "w")] };
    const primary = await editWidget(rouse, { value: "two" });
    await editWidget(rouse, { value: "three" });
    await rouse.settle();
    await rouse.stop();
    const { metadata } = await rouse.get(ConfigMap, "w");
    await passFrom(rouse, mirror, { primary, children });
    expect((await rouse.get(ConfigMap, "w")).metadata.resourceVersion).toBe(metadata.resourceVersion);
  });

  scenario("leaves a receipt that disagrees when it did not know of a child to prune", oneByOne, async (rouse) => {
    await createWidget(rouse, { names: ["a"] });
    await rouse.settle();
    await rouse.stop();
    await passFrom(rouse, oneByOne.controllers, {
      primary: await editWidget(rouse, { names: [] }),
      children: { ConfigMap: [] },
    });
    expect(await namesOf(rouse)).toEqual(["a"]);
    await rouse.start();
    await rouse.settle();
    expect(await namesOf(rouse)).toEqual([]);
  });

  const unpruned = widgetController({
    async reconcile({ spec }, ctx) {
      for (const name of spec.names) await ctx.apply(configMap(name));
    },
  });

  scenario(
    "guesses wrong once at most, and not at all when the receipt names the children",
    { controllers: unpruned },
    async (rouse) => {
      const { metadata } = await createWidget(rouse, { names: numbered(3) });
      await rouse.settle();
      await rouse.stop();
      for (const [prefetch, applies] of [
        [false, 1],
        [true, 0],
      ]) {
        const calls = await passFrom(
          rouse,
          unpruned,
          { children: { ConfigMap: [] }, inputs: [] },
          metadata.uid,
          prefetch,
        );
        expect(calls.filter(({ verb }) => verb === "apply")).toHaveLength(applies);
      }
    },
  );

  const finalizing = widgetController({ reconcile: applyEach, finalize: (_, ctx) => ctx.prune(ConfigMap) });

  scenario("lists live in finalize, whatever the view showed", { controllers: finalizing }, async (rouse) => {
    const { metadata } = await createWidget(rouse, { names: ["a"] });
    await rouse.settle();
    await rouse.stop();
    await rouse.delete(Widget, "w");
    const calls = await passFrom(rouse, finalizing, { children: { ConfigMap: [] } }, metadata.uid);
    expect(summaryOf(calls)).toEqual(["get widgets", "list configmaps", "delete configmaps", "patch widgets"]);
  });

  scenario("reads the primary live after a conflict", async (rouse) => {
    before(
      rouse,
      ({ subresource }) => subresource,
      () => editWidget(rouse, { value: "two" }),
    );
    await createWidget(rouse);
    await rouse.settle();
    expect(summaryOf(callsOn(rouse.calls, Widget))).toEqual([
      "patch widgets/status",
      "get widgets",
      "patch widgets/status",
    ]);
  });
});

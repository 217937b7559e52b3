import { ConfigMap, defineController, defineResource, ReconcileError, Secret, z } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import {
  before,
  createWidget,
  editWidget,
  eventsOf,
  forget,
  isReceiptWrite,
  isStatusWrite,
  mirror,
  poke,
  widgetController,
  widgetReceipt,
} from "./widget.js";

const using = (options, rest) => ({ controllers: widgetController(options), ...rest });
const reconciled = async (rouse) => conditionOf(await rouse.get(Widget, "w"), "Reconciled");
const delayOf = ({ at, wakeAt }) => wakeAt - at;

scenarios("a pass", { controllers: mirror }, (scenario) => {
  scenario("never writes its status to a replacement of the same name", async (rouse) => {
    const written = [];
    let replaced = false;
    rouse.intercept = async (call, proceed) => {
      if (isStatusWrite(call) && !replaced) {
        replaced = true;
        await rouse.delete(Widget, "w");
        await createWidget(rouse, { value: "second" });
      }
      const reply = await proceed();
      if (isStatusWrite(call) && reply.code === 200) written.push([reply.body.spec.value, reply.body.status.value]);
      return reply;
    };
    await createWidget(rouse, { value: "first" });
    await rouse.until(Widget, "w", ({ status }) => status.value === "second");
    expect(written.flat()).not.toContain("first");
  });

  scenario("starts again at once when its status write conflicts", async (rouse) => {
    before(rouse, isStatusWrite, () => editWidget(rouse, { value: "two" }));
    await createWidget(rouse);
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).status.value).toBe("two");
    expect(rouse.hints).toHaveLength(1);
    expect(isReceiptWrite(rouse.calls.at(-1))).toBe(true);
  });

  const Strict = defineResource({ ...Widget.definition, spec: z.object({ names: z.array(z.string().max(3)) }) });

  scenario(
    "names the fields of an invalid spec in the status, and does not retry",
    using({ for: Strict, reconcile() {} }),
    async (rouse) => {
      await createWidget(rouse, { names: ["ok", "too long"] });
      await rouse.settle();
      expect(await reconciled(rouse)).toMatchObject({
        status: "False",
        reason: "InvalidSpec",
        message: expect.stringContaining("spec.names[1]"),
      });
      expect((await widgetReceipt(rouse)).wake).toBe("resync");
    },
  );

  scenario(
    "takes back SpecAccepted while the spec fails its schema",
    using({ for: Strict, reconcile: (_widget, ctx) => ctx.condition("SpecAccepted", true) }),
    async (rouse) => {
      const verdictOn = async (names) => {
        const { metadata } = await rouse.apply(Widget, { metadata: { name: "w" }, spec: { names } });
        const answered = (widget) => conditionOf(widget, "Reconciled")?.observedGeneration === metadata.generation;
        return conditionOf(await rouse.until(Widget, "w", answered), "SpecAccepted");
      };
      expect(await verdictOn(["ok"])).toMatchObject({ status: "True" });
      expect(await verdictOn(["too long"])).toMatchObject({
        status: "False",
        reason: "InvalidSpec",
        message: expect.stringContaining("spec.names[0]"),
      });
      expect(await verdictOn(["ok"])).toMatchObject({ status: "True" });
    },
  );

  const fails = using({
    reconcile({ spec }, ctx) {
      ctx.status.value = "kept";
      if (spec.ref === "later") throw new ReconcileError("slow down", { reason: "Throttled", retryAfterMs: 77_000 });
      if (spec.ref !== "fixed") throw new Error("boom");
    },
  });

  scenario(
    "answers a failure with a condition, an Event and a growing back-off, which a new spec resets",
    fails,
    async (rouse) => {
      await createWidget(rouse);
      await eventually("eight failures", async () => {
        const receipt = await widgetReceipt(rouse);
        if (receipt.failures >= 8) return true;
        await rouse.advance(delayOf(receipt));
      });
      await rouse.settle();
      expect(delayOf(await widgetReceipt(rouse))).toBeGreaterThan(100_000);
      expect((await rouse.get(Widget, "w")).status.value).toBe("kept");
      expect(conditionOf(await rouse.get(Widget, "w"), "Ready")).toMatchObject({ status: "False", message: "boom" });
      const [event, ...others] = await eventsOf(rouse);
      expect([event.type, event.message, event.count >= 8, others]).toEqual(["Warning", "boom", true, []]);

      await editWidget(rouse, { ref: "later" });
      await rouse.settle();
      expect(await widgetReceipt(rouse)).toMatchObject({
        failures: 1,
        error: expect.stringMatching(/^\S+pass.test.ts:\d+: slow down$/),
      });
      expect(delayOf(await widgetReceipt(rouse))).toBe(77_000);

      await editWidget(rouse, { ref: "fixed" });
      await rouse.settle();
      expect(await widgetReceipt(rouse)).toMatchObject({ failures: 0, wake: "resync" });
    },
  );

  scenario(
    "is answered before the deadline when the controller hangs",
    using({ reconcile: () => new Promise(() => {}) }, { timeoutMs: 4000 }),
    async (rouse) => {
      await createWidget(rouse);
      await rouse.until(Widget, "w", (widget) => conditionOf(widget, "Reconciled"));
      expect((await reconciled(rouse)).reason).toBe("DeadlineExceeded");
    },
  );

  scenario("leaves a paused primary alone, says so, and catches up on resuming", async (rouse) => {
    await rouse.create(Widget, { metadata: { name: "w", annotations: { "rouse.dev/paused": "true" } }, spec: {} });
    await rouse.settle();
    expect(await rouse.find(ConfigMap, "w")).toBeUndefined();
    expect(await eventsOf(rouse)).toMatchObject([{ reason: "Paused" }]);
    await rouse.patch(Widget, "w", { metadata: { annotations: { "rouse.dev/paused": null } } });
    await rouse.until(ConfigMap, "w");
  });

  const steps = using({
    async reconcile(widget, ctx) {
      ctx.status.count = (widget.status?.count ?? 0) + 1;
      if (ctx.status.count === 1) ctx.again();
      if (ctx.status.count === 2) await ctx.patch(widget, { spec: { value: "patched" } });
      if (ctx.status.count === 3) for (const hours of [3, 1, 2]) ctx.wakeIn(hours * 3_600_000);
    },
  });

  scenario("runs again when asked, after patching its own spec, and at the earliest wake-up", steps, async (rouse) => {
    await createWidget(rouse);
    await rouse.advance(50 * 60_000);
    expect((await rouse.get(Widget, "w")).status.count).toBe(3);
    await rouse.advance(10 * 60_000);
    expect(rouse.hints.map(({ cause }) => cause)).toEqual(["new", "timer", "timer", "timer"]);
  });

  const strays = using({
    async reconcile({ spec }, ctx) {
      await (spec.ref === "kind" ? ctx.get(Secret, "x") : ctx.get(ConfigMap, spec.value, { namespace: spec.ref }));
    },
  });

  scenario("is refused an undeclared kind, another namespace and a name that is a path", strays, async (rouse) => {
    await createWidget(rouse);
    for (const [spec, message] of [
      [{ ref: "kind" }, /Secret: add it to the controller's "reads"/],
      [{ ref: "kube-system" }, /ConfigMap one in kube-system.*does not reach it.*\.in\(namespace\) or \.anywhere\(\)/],
      [{ ref: null, value: "../secrets/x" }, /not a valid ConfigMap name/],
    ]) {
      await editWidget(rouse, spec);
      await rouse.settle();
      expect((await reconciled(rouse)).message).toMatch(message);
    }
    expect(
      rouse.calls.filter((call) => call.namespace !== rouse.namespace || call.resource.plural === "secrets"),
    ).toEqual([]);
  });

  const configured = {
    config: z.object({ GREETING: z.string().min(5) }),
    reconcile: (widget, ctx) => void (ctx.status.value = `${ctx.config.GREETING} ${ctx.cluster} ${ctx.unknownFields}`),
  };

  scenario(
    "gets its settings, its cluster's name and the spec's unknown fields",
    using(configured, { settings: { GREETING: "hello" } }),
    async (rouse) => {
      await createWidget(rouse, { vlaue: "typo" });
      expect((await rouse.until(Widget, "w", ({ status }) => status)).status.value).toBe("hello test spec.vlaue");
    },
  );

  scenario(
    "names an invalid setting without its value",
    using(configured, { settings: { GREETING: "s3cr" } }),
    async (rouse) => {
      await createWidget(rouse);
      const { status } = await rouse.until(Widget, "w", ({ status }) => status);
      expect(conditionOf({ status }, "Reconciled").message).toContain("config.GREETING");
      expect(JSON.stringify([status, rouse.logs])).not.toContain("s3cr");
    },
  );
});

const CRD = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  resource: { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" },
};

/** A resource whose CRD someone else wrote, with this status schema, or with no status at all. */
function foreign(kind, status) {
  const resource = defineResource({ ...Widget.definition, kind, plural: `${kind.toLowerCase()}s` });
  const { group, plural } = resource.resource;
  const properties = { spec: { type: "object", "x-kubernetes-preserve-unknown-fields": true }, status };
  const version = {
    name: "v1",
    served: true,
    storage: true,
    subresources: status && { status: {} },
    schema: { openAPIV3Schema: { type: "object", properties } },
  };
  const controllers = defineController({
    name: "widget",
    for: resource,
    reconcile({ spec }, ctx) {
      if (spec.ref) ctx.status.value = spec.ref;
      ctx.condition("Fine", spec.value === "one", undefined, `value is ${spec.value}`);
    },
  });
  const create = async (rouse, spec) => {
    await rouse.apply(CRD, {
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: "Namespaced", names: { kind, plural }, versions: [version] },
    });
    await eventually("the CRD", () => rouse.create(resource, { metadata: { name: "w" }, spec }));
    await rouse.settle();
  };
  return { resource, controllers, create };
}

scenarios("under someone else's CRD, installed after the forwarder started, a pass", {}, (scenario) => {
  const text = { type: "string" };
  const condition = {
    type: "object",
    properties: { type: text, status: text, reason: text, message: text, lastTransitionTime: text },
  };
  const pruning = foreign("Pruner", {
    type: "object",
    properties: { conditions: { type: "array", items: condition } },
  });

  scenario("comes to rest although the status is pruned", { controllers: pruning.controllers }, async (rouse) => {
    await pruning.create(rouse, { ref: "pruned" });
    expect(rouse.hints).toHaveLength(1);
    await rouse.patch(pruning.resource, "w", { spec: { ref: null } });
    await rouse.settle();
    forget(rouse);
    await poke(rouse, "w", pruning.resource);
    await rouse.settle();
    expect([rouse.hints.length, rouse.writes.filter(isStatusWrite)]).toEqual([1, []]);
  });

  const bare = foreign("Bare");

  scenario("reports through Events when there is no status", { controllers: bare.controllers }, async (rouse) => {
    await bare.create(rouse, { value: "two" });
    expect(await eventsOf(rouse)).toMatchObject([{ type: "Warning", reason: "NotFine", message: "value is two" }]);
    expect(rouse.hints).toHaveLength(1);
  });
});

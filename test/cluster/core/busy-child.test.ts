import { advanceRollout, Pod, Service, StatefulSet, statefulSetHealth } from "rouse";
import { eventually } from "rouse/testing";
import { expect, inject } from "vitest";
import { connectAs } from "../../../infra/testing/cluster.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { callsOn, createWidget, editWidget, forget, poke, widgetController, widgetReceipt } from "./widget.js";

// Nothing else writes a Service's status, so the test decides when it moves.
const serviceFor = ({ spec }) =>
  Service.of({
    metadata: { name: "w", labels: { app: "w" } },
    spec: { clusterIP: "None", selector: { value: spec.value } },
  });
const using = (reconcile) => ({ controllers: widgetController({ owns: [Service.labelled({ app: "w" })], reconcile }) });
const applies = using((widget, ctx) =>
  ctx.apply(serviceFor(widget), { retain: widget.spec.ref === "retain" }).then(() => {}),
);
const valueOf = async (rouse) => (await rouse.get(Service, "w")).spec.selector.value;

let beats = 0;
function touch(rouse) {
  const conditions = [
    { type: "Beat", status: "True", reason: "Beat", message: `${++beats}`, lastTransitionTime: "2030-01-01T00:00:00Z" },
  ];
  return rouse.patch(Service, "w", { status: { conditions } }, { subresource: "status" });
}

/** Moves the child's status just before each write to it, as a link slower than the status would. */
function touchBeforeEachWrite(rouse, also = () => {}) {
  rouse.intercept = async (call, proceed) => {
    if (call.resource.plural === "services" && call.verb !== "get") await touch(rouse).then(() => also(call));
    return proceed();
  };
}

async function keepBusy(rouse, also) {
  await createWidget(rouse);
  await rouse.settle();
  forget(rouse);
  touchBeforeEachWrite(rouse, also);
}

const isUnversioned = ({ verb, body }) => verb === "apply" && !body.metadata.resourceVersion;

scenarios("a child whose status never holds still", applies, (scenario) => {
  scenario("gets an edit in the first pass, stays owned, and is not written again", async (rouse) => {
    await keepBusy(rouse);
    for (const value of ["two", "three"]) {
      await editWidget(rouse, { value });
      await rouse.settle();
      expect(await valueOf(rouse)).toBe(value);
    }
    expect(rouse.hints).toHaveLength(2);
    expect((await widgetReceipt(rouse)).failures).toBe(0);
    expect((await rouse.get(Service, "w")).metadata.ownerReferences).toMatchObject([{ name: "w", controller: true }]);
    forget(rouse);
    await poke(rouse);
    await rouse.settle();
    expect(callsOn(rouse.writes, Service)).toEqual([]);

    rouse.intercept = undefined;
    await editWidget(rouse, { ref: "retain" });
    await rouse.settle();
    expect((await rouse.get(Service, "w")).metadata.ownerReferences).toBeUndefined();
  });

  scenario("is taken over from a former operator, and adopted, in the first pass", async (rouse) => {
    const { metadata, spec } = serviceFor({ spec: { value: "old" } });
    const labels = { ...metadata.labels, "rouse.dev/controller": "widget", "rouse.dev/primary": "w", stale: "yes" };
    await rouse.create(Service, { metadata: { name: "w", labels }, spec }, { manager: "former" });
    touchBeforeEachWrite(rouse);
    await createWidget(rouse);
    await rouse.settle();
    const adopted = await rouse.get(Service, "w");
    expect([adopted.spec.selector.value, adopted.metadata.labels.stale]).toEqual(["one", undefined]);
    expect(adopted.metadata.ownerReferences).toMatchObject([{ name: "w" }]);
    expect(rouse.hints).toHaveLength(1);
  });

  const preserving = using(async (widget, ctx) => {
    const manifest = serviceFor(widget);
    if (widget.spec.ref !== "drop") manifest.metadata.annotations = { kept: "first", other: "first" };
    const preserve = widget.spec.ref ? [] : ["metadata.annotations.kept", "metadata.annotations.other"];
    await ctx.apply(manifest, { preserve });
  });

  scenario(
    "keeps its preserved fields, even one that changes just before the write, until they are dropped",
    preserving,
    async (rouse) => {
      const change = { metadata: { annotations: { kept: "theirs" } } };
      await keepBusy(rouse, (call) => isUnversioned(call) && rouse.patch(Service, "w", change));
      await editWidget(rouse, { value: "two" });
      await rouse.settle();
      expect(await valueOf(rouse)).toBe("two");
      expect((await rouse.get(Service, "w")).metadata.annotations).toMatchObject({ kept: "theirs", other: "first" });

      await editWidget(rouse, { ref: "drop" });
      await rouse.settle();
      expect((await rouse.get(Service, "w")).metadata.annotations).not.toHaveProperty("other");
    },
  );

  scenario("keeps those and its owner when another pass applies just before the write", preserving, async (rouse) => {
    await keepBusy(rouse);
    const transport = connectAs(inject("cluster"), inject("cluster").adminToken);
    const [touching, written] = [rouse.intercept, []];
    rouse.intercept = async (call, proceed) => {
      if (!isUnversioned(call) || call.resource.plural !== "services") return touching(call, proceed);
      const fn = hostFunction("test", preserving.controllers, "other");
      await runPass(fn, rouse.hints.at(-1), { transport, settings: {}, log: silentLog });
      expect(await valueOf(rouse)).toBe("two");
      const reply = await proceed();
      written.push(reply.body.metadata);
      return reply;
    };
    await editWidget(rouse, { value: "two" });
    await eventually("the write", () => written.length > 0).finally(() => transport.close());
    expect(written[0]).toMatchObject({ annotations: { kept: "first" }, ownerReferences: [{ name: "w" }] });
  });

  scenario("is not owned again if it is orphaned just before the write", async (rouse) => {
    await keepBusy(rouse, async (call) => {
      if (!isUnversioned(call)) return;
      await rouse.patch(Service, "w", { metadata: { ownerReferences: null } });
      await rouse.delete(Widget, "w");
    });
    await editWidget(rouse, { value: "two" });
    await eventually("the write", async () => (await valueOf(rouse)) === "two");
    expect((await rouse.get(Service, "w")).metadata.ownerReferences).toBeUndefined();
  });

  const reports = (options) =>
    using(async (widget, ctx) => {
      ctx.status.value = (await ctx.get(Service, "w"))?.status.conditions?.[0].message ?? "none";
      await ctx.apply(serviceFor(widget), options);
    });

  scenario("gets another pass if the controller saw its older status", reports(), async (rouse) => {
    await keepBusy(rouse);
    await editWidget(rouse, { value: "two" });
    await rouse.settle();
    expect(rouse.hints.map(({ cause }) => cause)).toEqual(["self", "input"]);
    expect((await rouse.get(Widget, "w")).status.value).toBe(
      (await rouse.get(Service, "w")).status.conditions[0].message,
    );
  });

  scenario(
    "is not written on an old status by a manifest that rests on it",
    reports({ restsOnStatus: true }),
    async (rouse) => {
      await keepBusy(rouse);
      await editWidget(rouse, { value: "two" });
      await eventually("a failed pass", async () => (await widgetReceipt(rouse)).failures > 0);
      expect(await valueOf(rouse)).toBe("one");
    },
  );

  const gated = widgetController({
    patches: [StatefulSet],
    reads: [Pod],
    async reconcile(_, ctx) {
      const set = await ctx.get(StatefulSet, "set");
      const update = set.spec.minReadySeconds ? undefined : [{ op: "add", path: "/spec/minReadySeconds", value: 1 }];
      const problem = set.status.conditions ? "it is sick" : undefined;
      await advanceRollout(ctx, [{ ...statefulSetHealth(set, []), problem, update }]);
    },
  });

  scenario(
    "does not pass a rollout's gate on a status that has since changed",
    { controllers: gated },
    async (rouse) => {
      const labels = { app: "set" };
      const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: "example" }] } };
      await rouse.create(StatefulSet, {
        metadata: { name: "set" },
        spec: { replicas: 0, selector: { matchLabels: labels }, template },
      });
      await rouse.until(StatefulSet, "set", ({ status }) => status.observedGeneration);
      const sick = { status: { conditions: [{ type: "Sick", status: "True" }] } };
      rouse.intercept = async (call, proceed) => {
        if (call.verb === "patch" && call.name === "set")
          await rouse.patch(StatefulSet, "set", sick, { subresource: "status" });
        return proceed();
      };
      await createWidget(rouse);
      await rouse.settle();
      expect(callsOn(rouse.writes, StatefulSet)).toHaveLength(1);
      expect((await rouse.get(StatefulSet, "set")).spec.minReadySeconds).toBeUndefined();
    },
  );
});

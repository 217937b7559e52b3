import { ConfigMap, defineResource, z } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { before, configMap, createWidget, editWidget, reasonsOf, widgetController } from "./widget.js";

const Strict = defineResource({ ...Widget.definition, spec: z.object({ value: z.string().max(5) }) });

/** Keeps a record outside the cluster for each primary. Deletion waits while the ConfigMap `hold` exists. */
async function withOutsideWorld(rouse, options) {
  const outside = new Set();
  await rouse.start(
    widgetController({
      for: Strict,
      async reconcile({ metadata }, ctx) {
        await ctx.get(ConfigMap, "first");
        await ctx.step("create", () => void outside.add(metadata.name));
      },
      async finalize({ metadata }, ctx) {
        if (await ctx.get(ConfigMap, "hold")) return ctx.wait("Released", "Held", "the hold is still there");
        await ctx.step("remove", () => void outside.delete(metadata.name));
      },
      ...options,
    }),
  );
  return outside;
}

scenarios("finalize", { controllers: widgetController({ reconcile() {} }), start: false }, (scenario) => {
  scenario("holds the deletion while it waits, and ends without an error when the primary goes", async (rouse) => {
    const outside = await withOutsideWorld(rouse);
    await Promise.all([createWidget(rouse), rouse.create(ConfigMap, configMap("hold"))]);
    await rouse.settle();
    await rouse.delete(Widget, "w");
    await rouse.settle();
    const held = await rouse.get(Widget, "w");
    expect(held.metadata.finalizers).toEqual(["rouse.dev/widget"]);
    expect(conditionOf(held, "Released").reason).toBe("Held");
    expect([...outside]).toEqual(["w"]);

    await rouse.delete(ConfigMap, "hold");
    await eventually("the last pass", () => rouse.logs.some(({ message }) => message === "the primary is gone"));
    expect([await rouse.find(Widget, "w"), outside.size]).toEqual([undefined, 0]);
    expect(rouse.logs.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
  });

  scenario("records the Events of its last pass", async (rouse) => {
    await withOutsideWorld(rouse, { finalize: (_, ctx) => ctx.event("LeftBehind", "The bucket stays") });
    await createWidget(rouse);
    await rouse.settle();
    await rouse.delete(Widget, "w");
    await eventually("the last pass", () => rouse.logs.some(({ message }) => message === "the primary is gone"));
    expect(await reasonsOf(rouse)).toEqual(["LeftBehind"]);
  });

  scenario("runs even if the spec has become invalid", async (rouse) => {
    const outside = await withOutsideWorld(rouse);
    await createWidget(rouse);
    await rouse.settle();
    await editWidget(rouse, { value: "far too long" });
    await rouse.delete(Widget, "w");
    await rouse.untilGone(Widget, "w");
    expect(outside.size).toBe(0);
  });

  scenario("undoes an outside effect made while the primary was being force-deleted", async (rouse) => {
    const outside = await withOutsideWorld(rouse);
    before(
      rouse,
      ({ name }) => name === "first",
      async () => {
        await rouse.patch(Widget, "w", { metadata: { finalizers: null } });
        await rouse.delete(Widget, "w");
      },
    );
    await createWidget(rouse);
    await eventually("the pass", () => rouse.logs.some(({ message }) => message === "the primary is gone"));
    expect([...outside]).toEqual([]);
  });

  scenario("undoes an outside effect made after an overlapping pass had finalized", async (rouse) => {
    const outside = await withOutsideWorld(rouse);
    let reads = 0;
    rouse.intercept = async (call, proceed) => {
      if (call.name === "first") await rouse.delete(Widget, "w");
      const reply = await proceed();
      // The other pass has removed the record already, and drops the finalizer just after this one has looked.
      if (call.verb === "get" && call.name === "w" && ++reads === 2) {
        await rouse.patch(Widget, "w", { metadata: { finalizers: null } });
      }
      return reply;
    };
    await createWidget(rouse);
    await eventually("the pass", () => rouse.logs.some(({ message }) => message === "the primary is gone"));
    expect([...outside]).toEqual([]);
  });

  scenario("leaves a primary alone once it has lost its labels, and finalizes it when it is deleted", async (rouse) => {
    const [labels, name] = [{ managed: "yes" }, "test.rouse.dev/shared"];
    const outside = await withOutsideWorld(rouse, { for: Strict.labelled(labels), finalizer: { name } });
    await rouse.create(Widget, { metadata: { name: "theirs", finalizers: [name] }, spec: {} });
    await rouse.delete(Widget, "theirs");
    await rouse.create(Widget, { metadata: { name: "w", labels }, spec: {} });
    await rouse.settle();
    await rouse.patch(Widget, "w", { metadata: { labels: null }, spec: { value: "two" } });
    await rouse.settle();
    expect([(await rouse.get(Widget, "w")).status.observedGeneration, [...outside]]).toEqual([1, ["w"]]);

    await rouse.delete(Widget, "w");
    await rouse.untilGone(Widget, "w");
    expect(outside.size).toBe(0);
    expect((await rouse.get(Widget, "theirs")).metadata.finalizers).toEqual([name]);
  });

  scenario("adds its finalizer only where it is wanted, and removes no other", async (rouse) => {
    await withOutsideWorld(rouse, {
      finalizer: { name: "test.rouse.dev/ours", when: ({ spec }) => spec.value === "yes" },
    });
    await createWidget(rouse, {}, "plain");
    await rouse.create(Widget, {
      metadata: { name: "w", finalizers: ["test.rouse.dev/theirs"] },
      spec: { value: "yes" },
    });
    await rouse.settle();
    expect((await rouse.get(Widget, "plain")).metadata.finalizers).toBeUndefined();
    expect((await rouse.get(Widget, "w")).metadata.finalizers).toEqual([
      "test.rouse.dev/theirs",
      "test.rouse.dev/ours",
    ]);
    await rouse.delete(Widget, "w");
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).metadata.finalizers).toEqual(["test.rouse.dev/theirs"]);
  });
});

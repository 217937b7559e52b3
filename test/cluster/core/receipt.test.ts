import { ConfigMap, defineController, Secret } from "rouse";
import { expect } from "vitest";
import { MAX_RECEIPT_BYTES } from "../../../shared/protocol/receipt.js";
import { scenarios } from "../../support/scenarios.js";
import { Gadget, Widget } from "./resources.js";
import {
  before,
  configMap,
  createWidget,
  editWidget,
  forget,
  isReceiptWrite,
  mirror,
  poke,
  widgetController,
  widgetReceipt,
} from "./widget.js";

const using = (options) => ({ controllers: widgetController(options) });
const ANNOTATION = "receipt.rouse.dev/widget";

scenarios("a receipt", { controllers: mirror }, (scenario) => {
  scenario("does not vouch for an edit made just before it is written", async (rouse) => {
    before(rouse, isReceiptWrite, () => editWidget(rouse, { value: "late" }));
    await createWidget(rouse);
    await rouse.settle();
    expect((await rouse.get(ConfigMap, "w")).data.value).toBe("late");
  });

  scenario("covers the status, so that one overwritten by someone else is put right", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.patch(Widget, "w", { status: { value: "wrong" } }, { subresource: "status" });
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).status.value).toBe("one");
  });

  const readsOther = (name, own, other) =>
    defineController({
      name,
      for: own,
      reads: [other],
      async reconcile(primary, ctx) {
        ctx.status.value = (await ctx.get(other, primary.metadata.name))?.spec.value ?? "none";
      },
    });
  const pair = [readsOther("widget", Widget, Gadget), readsOther("gadget", Gadget, Widget)];

  scenario(
    "is no change itself, so two primaries that read each other come to rest",
    { controllers: pair },
    async (rouse) => {
      await Promise.all([
        createWidget(rouse),
        rouse.create(Gadget, { metadata: { name: "w" }, spec: { value: "two" } }),
      ]);
      await rouse.settle();
      expect((await rouse.get(Widget, "w")).status.value).toBe("two");
      expect((await rouse.get(Gadget, "w")).status.value).toBe("one");
      expect(rouse.hints.length).toBeLessThan(10);
      forget(rouse);
      await rouse.advance(10 * 3_600_000);
      expect(rouse.hints.map(({ cause }) => cause)).toEqual(["resync", "resync"]);
      expect(rouse.writes).toHaveLength(2);
    },
  );

  const follows = using({
    reads: [Gadget.fields("spec.value")],
    async reconcile(widget, ctx) {
      const gadget = await ctx.get(Gadget, "g");
      if (!gadget) ctx.condition("Available", false);
      if (!gadget) return ctx.wait("GadgetFound", "NotFound", "no Gadget g");
      ctx.status.value = gadget.spec.value;
    },
  });

  scenario(
    "subscribes to an absent object's creation, and then only to its declared fields",
    follows,
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      expect((await rouse.get(Widget, "w")).status.conditions[0]).toMatchObject({ type: "Ready", reason: "NotFound" });
      await rouse.create(Gadget, { metadata: { name: "g" }, spec: { value: "here" } });
      await rouse.settle();
      const { status } = await rouse.get(Widget, "w");
      expect(status.value).toBe("here");
      expect(status.conditions.map(({ type, status }) => `${type}=${status}`)).toEqual([
        "Ready=True",
        "Reconciled=True",
      ]);

      forget(rouse);
      await rouse.patch(Gadget, "g", { spec: { ref: "irrelevant" } });
      await rouse.settle();
      expect(rouse.hints).toEqual([]);
    },
  );

  const counts = using({
    async reconcile(widget, ctx) {
      const before = await ctx.list(ConfigMap, { labels: { team: "a" } });
      await ctx.apply(ConfigMap.of({ metadata: { name: "own", labels: { team: "a" } } }));
      ctx.status.count = before.filter(({ metadata }) => metadata.name !== "own").length;
    },
  });

  scenario(
    "folds the pass's own writes into a list, and follows objects that join or leave it",
    counts,
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await rouse.create(ConfigMap, { metadata: { name: "other", labels: { team: "b" } } });
      await rouse.settle();
      expect(rouse.hints).toHaveLength(1);
      expect((await widgetReceipt(rouse)).inputs).toMatchObject([{ kind: "ConfigMap", selector: "team=a" }]);

      for (const [team, count] of [
        ["a", 1],
        ["c", 0],
      ]) {
        await rouse.patch(ConfigMap, "other", { metadata: { labels: { team } } });
        await rouse.settle();
        expect((await rouse.get(Widget, "w")).status.count).toBe(count);
      }
    },
  );

  const deletes = using({
    deletes: [ConfigMap],
    async reconcile(widget, ctx) {
      const doomed = await ctx.get(ConfigMap, "doomed");
      if (doomed && !doomed.metadata.deletionTimestamp) await ctx.delete(doomed);
      ctx.status.value = doomed ? "going" : "gone";
    },
  });

  scenario("records a deleted object that is still terminating, and so sees it go", deletes, async (rouse) => {
    await rouse.create(ConfigMap, { metadata: { name: "doomed", finalizers: ["test.rouse.dev/hold"] } });
    await createWidget(rouse);
    await rouse.settle();
    expect(rouse.hints).toHaveLength(1);
    await rouse.patch(ConfigMap, "doomed", { metadata: { finalizers: null } });
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).status.value).toBe("gone");
  });

  for (const second of ["get", "list"]) {
    const readsTwice = using({
      reads: [Secret],
      async reconcile(widget, ctx) {
        ctx.status.value = (await ctx.get(ConfigMap, "input")).data.value;
        await ctx.get(Secret, "between");
        await (second === "get" ? ctx.get(ConfigMap, "input") : ctx.list(ConfigMap));
      },
    });

    scenario(`disagrees when a later ${second} saw another version of an object`, readsTwice, async (rouse) => {
      await rouse.create(ConfigMap, configMap("input", { value: "old" }));
      before(
        rouse,
        ({ name }) => name === "between",
        () => rouse.patch(ConfigMap, "input", { data: { value: "new" } }),
      );
      await createWidget(rouse);
      await rouse.settle();
      expect((await rouse.get(Widget, "w")).status.value).toBe("new");
    });
  }

  const readsMany = using({
    async reconcile(widget, ctx) {
      const found = await Promise.all(widget.spec.names.map((name) => ctx.get(ConfigMap, name)));
      ctx.status.count = found.filter(Boolean).length;
    },
  });

  scenario("stays within its limit by collapsing overflow, and still notices each input", readsMany, async (rouse) => {
    const names = Array.from({ length: 70 }, (_, i) => `${"long-".repeat(48)}${i}`);
    await createWidget(rouse, { names });
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).status.receipts.widget.length).toBeLessThanOrEqual(MAX_RECEIPT_BYTES);
    expect((await widgetReceipt(rouse)).inputs).toMatchObject([{ kind: "ConfigMap", selector: "" }]);
    await rouse.create(ConfigMap, configMap(names[69]));
    await rouse.settle();
    expect((await rouse.get(Widget, "w")).status.count).toBe(1);
  });

  scenario("counts as missing when it is malformed or another uid's", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    const copied = { [ANNOTATION]: (await rouse.get(Widget, "w")).status.receipts.widget };
    forget(rouse);
    await rouse.create(Widget, { metadata: { name: "copy", annotations: copied }, spec: {} });
    await rouse.patch(Widget, "w", { status: { receipts: { widget: '{"v":2,' } } }, { subresource: "status" });
    await rouse.settle();
    expect(rouse.hints.map(({ name, cause }) => `${name} ${cause}`).sort()).toEqual(["copy new", "w new"]);
  });

  const copies = using({
    async reconcile({ metadata }, ctx) {
      await ctx.apply(ConfigMap.of({ metadata: { name: "w", annotations: metadata.annotations } }));
    },
  });

  scenario("is never copied to a child", copies, async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await poke(rouse);
    await rouse.settle();
    expect(Object.keys((await rouse.get(ConfigMap, "w")).metadata.annotations).sort()).toEqual([
      "poke",
      "rouse.dev/applied",
    ]);
  });
});

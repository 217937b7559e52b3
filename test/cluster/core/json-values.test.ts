import { ConfigMap, Service } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { configMap, createWidget, widgetController, widgetReceipt } from "./widget.js";

function cycle() {
  const outer = { items: [{}] };
  outer.items[0].owner = outer;
  return outer;
}

/** What a controller does, and the start of the message that it gets. */
const MISTAKES = [
  [(ctx) => (ctx.status.count = 1n), "status.count is a BigInt"],
  [(ctx) => (ctx.status.count = 0 / 0), "status.count is NaN"],
  [(ctx) => (ctx.status.tree = cycle()), "status.tree.items[0].owner is a circular reference"],
  [(ctx) => (ctx.status.seen = new Set(["a"])), "status.seen is a Set"],
  [(ctx) => (ctx.status.at = new Date("never")), "status.at is an invalid Date"],
  [(ctx) => ctx.apply(configMap("a", { n: 1n })), "ConfigMap a: data.n is a BigInt"],
  [(ctx) => ctx.apply(configMap("a", { n: () => "x" })), "ConfigMap a: data.n is a function"],
  [(ctx) => ctx.ensure(configMap("a", { n: Promise.resolve("x") })), "ConfigMap a: data.n is a Promise"],
  [(ctx, widget) => ctx.patch(widget, { spec: { value: 1 / 0 } }), "the patch of Widget w8: spec.value is Infinity"],
  [(ctx) => ctx.service("api", { port: 80, path: "/", json: [1n] }), "the request to Service api: json[0] is a BigInt"],
  [(ctx) => ctx.step("count", () => ({ rows: [1n] })), 'the step "count": result.rows[0] is a BigInt'],
  [(ctx) => ctx.step("tree", cycle), 'the step "tree": result.items[0].owner is a circular reference'],
  [(ctx) => ctx.event("Counted", 1n), "the message of an Event must be text"],
  [(ctx) => ctx.condition("Counted", true, 1n), "the reason of a condition must be text"],
];

const careless = widgetController({
  services: [Service],
  async reconcile(widget, ctx) {
    ctx.status.value = "kept";
    await MISTAKES[widget.spec.value][0](ctx, widget);
  },
});

const converting = widgetController({
  async reconcile(_, ctx) {
    const shared = { n: 1 };
    const made = { at: new Date(0), twice: [shared, shared], none: [undefined], reply: new Map(), close() {} };
    await ctx.apply(configMap("a", { result: JSON.stringify(await ctx.step("make", () => made)), none: undefined }));
    ctx.status.value = new Date(0);
  },
});

scenarios("a value that JSON cannot hold", {}, (scenario) => {
  scenario(
    "fails the pass, which names the field and keeps the rest of the status",
    { controllers: careless },
    async (rouse) => {
      await Promise.all(MISTAKES.map((_, index) => createWidget(rouse, { value: String(index) }, `w${index}`)));
      for (const [index, [, message]] of MISTAKES.entries()) {
        await eventually("a failed pass", async () => (await widgetReceipt(rouse, `w${index}`))?.error);
        const widget = await rouse.get(Widget, `w${index}`);
        expect(conditionOf(widget, "Reconciled")).toMatchObject({
          status: "False",
          reason: "ControllerBug",
          message: expect.stringContaining(message),
        });
        expect(widget.status.value).toBe("kept");
      }
    },
  );

  scenario(
    "is not a Date, a value used twice, or what a step returns beside its data",
    { controllers: converting },
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      const at = "1970-01-01T00:00:00.000Z";
      const { data } = await rouse.get(ConfigMap, "a");
      expect(JSON.parse(data.result)).toEqual({ at, twice: [{ n: 1 }, { n: 1 }], none: [null], reply: {} });
      expect((await rouse.get(Widget, "w")).status.value).toBe(at);
    },
  );
});

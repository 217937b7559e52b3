// No webhook is installed here: the pass alone runs the hooks.
import { ConfigMap, Secret } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, widgetController } from "../core/widget.js";

const controllers = widgetController({
  reads: [Secret],
  default({ spec, metadata }) {
    spec.ref ??= "settings";
    metadata.labels = { tier: "web", ...metadata.labels };
  },
  async validate({ spec }, ctx) {
    const secret = await ctx.get(Secret, spec.ref);
    if (!secret?.keys.includes("token")) ctx.refuse("spec.ref", `${spec.ref} has no token, says the ${ctx.operation}`);
  },
  invalid(_widget, ctx, message) {
    ctx.status.value = message;
  },
  async reconcile({ spec, metadata }, ctx) {
    await ctx.apply(configMap("child", { ref: spec.ref, tier: metadata.labels.tier }));
  },
});

scenarios("with no webhook, a pass", { controllers }, (scenario) => {
  scenario(
    "refuses until what validate read appears, and gives reconcile defaults that it never stores",
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      const refused = await rouse.get(Widget, "w");
      const message = "spec.ref: settings has no token, says the pass";
      expect(conditionOf(refused, "Reconciled")).toMatchObject({ status: "False", reason: "InvalidSpec", message });
      expect([refused.status.value, await rouse.find(ConfigMap, "child")]).toEqual([message, undefined]);

      await rouse.create(Secret, { metadata: { name: "settings" }, stringData: { token: "t" } });
      expect((await rouse.until(ConfigMap, "child")).data).toEqual({ ref: "settings", tier: "web" });
      await rouse.settle();
      const { spec, metadata } = await rouse.get(Widget, "w");
      expect([spec.ref, metadata.labels, metadata.generation]).toEqual([undefined, undefined, 1]);
      expect(rouse.hints.map(({ cause }) => cause)).toEqual(["new", "input"]);
    },
  );
});

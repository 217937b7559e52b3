// No webhook is installed here: the pass alone runs the hooks.
import { ConfigMap, defineController, Secret } from "rouse";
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
  finalize() {},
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

const passwords = defineController({
  name: "passwords",
  for: Secret.labelled({ checked: "yes" }),
  owns: [ConfigMap],
  default({ metadata, keys }) {
    metadata.labels.keys ??= keys.join(".");
  },
  validate({ data }, ctx) {
    if (atob(data.password).length < 12) ctx.refuse("data.password", `${atob(data.password)} is too short`);
  },
  async reconcile({ metadata, data }, ctx) {
    await ctx.apply(configMap("seen", { keys: metadata.labels.keys, length: `${atob(data.password).length}` }));
  },
});

scenarios("with no webhook, a pass over a Secret", { controllers: passwords }, (scenario) => {
  scenario("refuses it without quoting it, and gives reconcile its defaults with its data", async (rouse) => {
    await rouse.create(Secret, {
      metadata: { name: "s", labels: { checked: "yes" } },
      stringData: { password: "hunter2" },
    });
    await rouse.settle();
    const failures = rouse.logs.filter(({ message }) => message === "pass failed");
    expect(failures.map(({ fields }) => fields.error)).toEqual([
      expect.stringContaining("data.password: *** is too short"),
    ]);
    expect(JSON.stringify([rouse.logs, rouse.writes])).not.toContain("hunter2");

    const { metadata } = await rouse.patch(Secret, "s", { stringData: { password: "twelve chars" } });
    expect((await rouse.until(ConfigMap, "seen")).data).toEqual({ keys: "password", length: "12" });
    await rouse.settle();
    expect((await rouse.get(Secret, "s")).metadata).toEqual(metadata);
  });
});

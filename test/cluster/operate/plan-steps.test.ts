import { ConfigMap, defineController, kindsIn, ServiceAccount } from "rouse";
import { expect } from "vitest";
import { plan, planLines } from "../../../infra/cli/plan/plan.js";
import { scenarios } from "../../support/scenarios.js";
import { configMap, createWidget, mirror, widgetController } from "../core/widget.js";
import { scopeFor, text } from "./scope.js";

async function planned(rouse, code, request = {}) {
  const calls = [];
  const connection = { call: (call) => (calls.push(call), rouse.admin.call(call)) };
  const result = await plan(await scopeFor(rouse, code, { connection, needsCode: true }), request);
  expect(calls.filter(({ verb, dryRun }) => !["get", "list", "discover"].includes(verb) && !dryRun)).toEqual([]);
  const actions = result.changes.map(
    ({ action, kind, name }) => `${action} ${kind}${kind === "Receipt" ? "" : ` ${name}`}`,
  );
  return { ...result, actions: actions.sort(), text: text(planLines(result)) };
}

scenarios("a plan with steps", { controllers: mirror, deliveries: ["local"], start: false }, (scenario) => {
  scenario("runs a read-only step once, lists the others, and goes on to the end", async (rouse) => {
    const ran = [];
    await createWidget(rouse);
    const code = widgetController({
      async reconcile(_widget, ctx) {
        const found = await ctx.readStep("look", () => (ran.push("look"), { zone: "north" }));
        await Promise.all(["order", "announce"].map((name) => ctx.step(name, () => ran.push(name))));
        ctx.status.value = (await ctx.apply(configMap(found.zone))).metadata.name;
      },
    });
    const result = await planned(rouse, code);
    expect([ran, result.actions]).toEqual([["look"], ["create ConfigMap north", "update Widget w"]]);
    expect(result.passes).toEqual([expect.objectContaining({ steps: ["order", "announce"] })]);
    expect(result.text).toContain(`The pass over Widget ${rouse.namespace}/w would take the step "announce".`);
    expect(result.text).toContain("1 pass: 1 to create, 1 to update, 0 to delete, 2 steps to take.");
  });

  scenario("stops at the step whose result is needed, and shows nothing that rests on a guess", async (rouse) => {
    await createWidget(rouse);
    const uses = [
      (ctx, order) => ctx.apply(configMap("guess", { id: order.id })),
      (ctx, order) => ctx.apply(configMap("guess", { order })),
      (ctx, order) => ctx.readStep("follow", () => `/orders/${order}`),
      (ctx, order) => (ctx.status.value = order),
      (ctx, order) => order && ctx.apply(configMap("guess")),
      (ctx, order) => order ?? ctx.apply(configMap("guess")),
      (ctx, order) => ctx.condition("Ordered", Boolean(order)),
    ];
    for (const use of uses) {
      const code = widgetController({
        async reconcile(_widget, ctx) {
          await ctx.step("log in", () => {});
          await ctx.apply(configMap("before"));
          await use(ctx, await ctx.step("order", () => "real"));
        },
      });
      const { passes, actions, text } = await planned(rouse, code);
      expect([passes[0].steps, actions], String(use)).toEqual([["log in", "order"], ["create ConfigMap before"]]);
      expect(text, String(use)).toContain('is shown up to the step "order". The rest needs a result');
    }
  });

  scenario("takes a failed read for the pass's failure, unless a step before it was not run", async (rouse) => {
    await createWidget(rouse);
    const reading = (first) =>
      widgetController({
        async reconcile(_widget, ctx) {
          await first(ctx);
          await ctx.readStep("look", () => Promise.reject(new Error("no such order")));
        },
      });
    expect(
      (
        await planned(
          rouse,
          reading(() => {}),
        )
      ).text,
    ).toContain('would fail: the step "look" failed: no such order');
    const { passes } = await planned(
      rouse,
      reading((ctx) => ctx.step("order", () => {})),
    );
    expect(passes[0].error).toBeUndefined();
    expect(passes[0].stoppedAt).toContain(
      '(the step "look" failed: no such order) that may come from the lack of an earlier step',
    );
  });

  const counter = defineController({
    name: "counter",
    for: ServiceAccount.labelled({ counted: "yes" }),
    owns: [kindsIn("")],
    async reconcile({ metadata }, ctx) {
      const name = metadata.annotations.child;
      await ctx.applySet([ConfigMap.of({ metadata: { name } })]);
      ctx.status.first ??= name;
      ctx.status.last = name;
    },
  });

  scenario("shows a built-in primary's set, and its status in the Receipt", { controllers: counter }, async (rouse) => {
    const metadata = { name: "robot", labels: { counted: "yes" }, annotations: { child: "a" } };
    await rouse.create(ServiceAccount, { metadata });
    expect((await planned(rouse, counter)).actions).toEqual(["create ConfigMap a", "create Receipt"]);
    await rouse.start();
    await rouse.until(ConfigMap, "a", () => true);
    await rouse.settle();
    await rouse.stop();
    expect((await planned(rouse, counter)).actions).toEqual([]);
    await rouse.patch(ServiceAccount, "robot", { metadata: { annotations: { child: "b" } } });
    const result = await planned(rouse, counter);
    expect(result.actions).toEqual(["create ConfigMap b", "delete ConfigMap a", "update Receipt"]);
    expect(result.text).toContain("   first: a\n-  last: a\n+  last: b\n");
  });
});

import { ConfigMap, ReconcileError } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { eventually } from "../../../infra/testing/eventually.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, editWidget, mirror, widgetController, widgetReceipt } from "../core/widget.js";
import { failureOf, roundsOf, warningsOf } from "./passes.js";

const running = (reconcile, options) => ({ controllers: widgetController({ reconcile }), ...options });

scenarios("a relayed pass", { controllers: mirror, deliveries: ["relay"] }, (scenario) => {
  scenario(
    "takes one round for calls made together, and none for its closing writes",
    running((widget, ctx) =>
      Promise.all(["a", "b", "c"].map((name) => ctx.apply(configMap(name, { value: widget.spec.value })))),
    ),
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await editWidget(rouse, { value: "two" });
      await rouse.settle();
      expect((await rouse.get(ConfigMap, "c")).data.value).toBe("two");
      expect(roundsOf(rouse)).toEqual([2, 2]);
    },
  );

  scenario("runs each step once, and logs each line once", { start: false }, async (rouse) => {
    const ran = [];
    const step = (ctx, name, effect = () => name) => ctx.step(name, () => (ran.push(name), effect()));
    const reconcile = async (_widget, ctx) => {
      ctx.log.info("said", { where: "top" });
      const ticket = await step(ctx, "alone", () => String(Math.random()));
      const [beside] = await Promise.all([step(ctx, "beside"), ctx.apply(configMap("a", { ticket }))]);
      ctx.log.info("said", { where: "middle" });
      const caught = await step(ctx, "throws", () => Promise.reject(new Error("no"))).catch(({ message }) => message);
      await ctx.apply(configMap("b", { ticket }));
      ctx.status.value = `${beside} ${caught}`;
    };
    await rouse.start(widgetController({ reconcile }));
    await createWidget(rouse);
    await rouse.settle();
    expect(ran).toEqual(["alone", "beside", "throws"]);
    expect((await rouse.get(Widget, "w")).status.value).toBe("beside no");
    expect((await rouse.get(ConfigMap, "b")).data).toEqual((await rouse.get(ConfigMap, "a")).data);
    const said = rouse.logs.filter(({ message }) => message === "said");
    expect(said.map(({ fields }) => fields.where)).toEqual(["top", "middle"]);
  });

  scenario(
    "keeps the reason and permanence of an error that a step threw in an earlier round",
    running((_widget, ctx) => {
      const refuse = () => Promise.reject(new ReconcileError("over quota", { reason: "Quota", permanent: true }));
      return Promise.all([ctx.step("bucket", refuse), ctx.apply(configMap("a"))]);
    }),
    async (rouse) => {
      await createWidget(rouse);
      expect(await failureOf(rouse)).toMatchObject({ reason: "Quota", message: "over quota" });
      expect(await widgetReceipt(rouse)).toMatchObject({ wake: "resync", inputs: [{ name: "a" }] });
    },
  );

  scenario(
    "that puts Math.random() in a manifest fails, names the call, and backs off",
    running((_widget, ctx) => ctx.apply(configMap("dice", { roll: String(Math.random()) }))),
    async (rouse) => {
      await createWidget(rouse);
      const failure = await failureOf(rouse);
      expect(failure.reason).toBe("ReplayDiverged");
      expect(failure.message).toContain(
        `apply configmaps ${rouse.namespace}/dice, but when replayed it asked with other`,
      );
      const { wake, error } = await widgetReceipt(rouse);
      expect([wake, error.replace(/^\S+replay.test.ts:\d+: /, "LINE: ")]).toEqual([
        "retry",
        `LINE: ${failure.message}`,
      ]);
      expect(await warningsOf(rouse)).toContain("ReplayDiverged");
      await eventually("a second pass", () => rouse.hints.length > 1);
      expect(rouse.hints[1].cause).toBe("retry");
    },
  );

  scenario(
    "fails when it needs more rounds than the limit",
    running(
      async (_widget, ctx) => {
        for (;;) await ctx.get(ConfigMap, "again");
      },
      { timeoutMs: 120_000 },
    ),
    async (rouse) => {
      await createWidget(rouse);
      expect(await failureOf(rouse)).toMatchObject({
        reason: "RelayLimitExceeded",
        message: expect.stringContaining("100 rounds"),
      });
      await eventually("the pass to be logged", () => roundsOf(rouse).length > 0);
      expect(roundsOf(rouse)[0]).toBe(101);
    },
  );

  scenario(
    "finishes in the next pass when it ran out of rounds on objects that it can prefetch",
    running(async (_widget, ctx) => {
      for (let i = 0; i < 105; i++) await ctx.get(ConfigMap, `input-${i}`);
      ctx.status.value = "done";
    }),
    async (rouse) => {
      await createWidget(rouse);
      await rouse.until(Widget, "w", ({ status }) => status?.value === "done");
      expect(rouse.hints.map(({ cause }) => cause)).toEqual(["new", "retry"]);
    },
  );

  scenario(
    "fails when it reads more bytes than the limit, and keeps the status that it had set",
    running(async (_widget, ctx) => {
      ctx.status.count = (await ctx.get(ConfigMap, "big")).data.text.length;
      await Promise.all(Array.from({ length: 20 }, () => ctx.get(ConfigMap, "big")));
    }),
    async (rouse) => {
      await rouse.create(ConfigMap, configMap("big", { text: "x".repeat(1_000_000) }));
      await createWidget(rouse);
      expect(await failureOf(rouse)).toMatchObject({
        reason: "RelayLimitExceeded",
        message: expect.stringContaining("16 MiB"),
      });
      expect((await rouse.get(Widget, "w")).status.count).toBe(1_000_000);
    },
  );

  scenario(
    "is answered when a step never returns",
    running((_widget, ctx) => ctx.step("hang", () => new Promise(() => {})), { timeoutMs: 8000 }),
    async (rouse) => {
      await createWidget(rouse);
      expect(await failureOf(rouse)).toMatchObject({ reason: "DeadlineExceeded" });
    },
  );

  scenario("is answered when a call outlasts its time", { timeoutMs: 8000 }, async (rouse) => {
    // Each read is answered only once the pass's time is up, when the real connection refuses it.
    rouse.intercept = async (call, proceed) => {
      if (call.resource.plural !== "configmaps") return proceed();
      let reply;
      await eventually("the call to be cut off", async () => (reply = await proceed()).code === 0);
      return reply;
    };
    await createWidget(rouse);
    expect(await failureOf(rouse)).toMatchObject({ reason: "DeadlineExceeded" });
    rouse.intercept = undefined;
    await rouse.until(Widget, "w", (widget) => conditionOf(widget, "Ready").status === "True");
  });
});

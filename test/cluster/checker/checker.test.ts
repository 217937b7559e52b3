import { randomUUID } from "node:crypto";
import { ClusterRole, ConfigMap, Secret, timestamp } from "rouse";
import { checkConvergence } from "rouse/testing";
import { describe, expect, inject, test } from "vitest";
import { listReceiptObjects } from "../../../infra/forwarder/audit.js";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, editWidget, mirror, widgetController } from "../core/widget.js";

const create = (rouse) => createWidget(rouse);
const edit = (rouse) => editWidget(rouse, { value: "two" });
const remove = (rouse) => rouse.delete(Widget, "w");

const check = (controllers, steps = [create], more = {}) =>
  checkConvergence({ cluster: inject("cluster"), installCrds: false, controllers, steps, ...more });

const verdict = (options, ...rest) =>
  check(widgetController(options), ...rest).then(
    () => "passed",
    (error) => error.message,
  );

/** Keeps a ConfigMap that has no owner, and so must be deleted by `finalize`. */
const keeper = (finalize) => ({
  reconcile: (_widget, ctx) => ctx.apply(configMap("kept"), { retain: true }).then(() => {}),
  finalize,
});

const password = (ctx, name) =>
  Secret.of({ metadata: { name }, stringData: { password: ctx.random("password").toString("hex") } });

describe.concurrent("the checker", () => {
  test("passes a correct controller, having tried three faults at each of its writes and a crash before each receipt", async () => {
    expect(await check(mirror, [create, edit, remove])).toEqual({ writes: 4, runs: 12, faults: 16, unreached: 0 });
  });

  test("passes a generated password that is declared, and makes only a sample of the runs", async () => {
    const controller = widgetController({
      owns: [Secret],
      reconcile: async (_widget, ctx) => void (await ctx.ensure(password(ctx, "a"))),
    });
    const report = await check(controller, [create], { random: [/data\.password/], sample: 3 });
    expect(report.runs).toBe(3);
  });

  test("catches two copies of a password that a crash sets apart, and shows neither", async () => {
    const reconcile = (_widget, ctx) => Promise.all(["a", "b"].map((name) => ctx.ensure(password(ctx, name))));
    const message = await verdict({ owns: [Secret], reconcile }, [create], { random: [/data\.password/] });
    expect(message).toContain("Secret/b data.password: <secret>, but <secret> in the clean run");
    expect(message).not.toContain("no fault");
  });

  test("catches a random name", async () => {
    const message = await verdict({
      async reconcile(_widget, ctx) {
        ctx.status.value ??= `w-${ctx.random("name", 4).toString("hex")}`;
        await ctx.apply(configMap(ctx.status.value));
      },
    });
    expect(message).toMatch(/ConfigMap\/w-\w{8}: present, but absent in the clean run/);
  });

  test("catches a second child whose name, like the first one's, is a UUID", async () => {
    const message = await verdict({
      async reconcile(_widget, ctx) {
        ctx.status.value ??= await ctx.step("name", () => randomUUID());
        await ctx.apply(configMap(ctx.status.value));
      },
    });
    expect(message).toContain("ConfigMap/<uid>: present 2 times, but present in the clean run");
  });

  test("catches status written before the child, and prints the one fault that it takes", async () => {
    async function reconcile({ spec }, ctx) {
      if (ctx.status.value === spec.value) return;
      if (ctx.status.value) ctx.status.value = spec.value;
      await ctx.apply(configMap("w", { value: spec.value }));
      ctx.status.value = spec.value;
    }
    expect((await verdict({ reconcile }, [create, edit])).split("\n").slice(0, 6)).toEqual([
      `With a lost request, then a lost reply, for "apply configmaps w" in step 2, the state differs from the clean run's (step 2):`,
      `  ConfigMap/w data.value: "one", but "two" in the clean run`,
      "",
      "step 1: as in the clean run",
      "step 2:",
      "  widget w: apply configmaps w  <- the request is lost",
    ]);
  });

  test("catches a finalizer dropped early", async () => {
    const entries = new Map();
    const options = {
      reconcile: ({ metadata }, ctx) => void entries.set(metadata.namespace, ctx.cluster),
      async finalize(widget, ctx) {
        await ctx.patch(widget, { metadata: { finalizers: [] } });
        await ctx.step("unregister", () => entries.delete(widget.metadata.namespace));
      },
    };
    const outside = (rouse) => ({ entry: entries.get(rouse.namespace) });
    const message = await verdict(options, [create, remove], { outside });
    expect(message).toContain(`outside entry: "test", but absent in the clean run`);
    expect(message).toMatch(/^With a (crash|lost)[^\n]* in step 2, the state differs/);
  });

  test("catches an old pass that brings back what the finalizer removed", async () => {
    const options = keeper(async (_widget, ctx) => {
      const kept = await ctx.get(ConfigMap, "kept");
      if (kept) await ctx.delete(kept);
    });
    const message = await verdict(options, [create, remove]);
    expect(message).toContain(`With an old pass late with "apply configmaps kept" in step 1`);
    expect(message).toContain("ConfigMap/kept: present, but absent in the clean run");
  });

  test("catches a controller that takes the primary that it is given for the current one", async () => {
    // It makes a child of each difference between the two, and so of none unless it was given a stale copy.
    async function reconcile({ metadata, spec }, ctx) {
      const live = await ctx.peek(Widget, metadata.name);
      if (live.spec.value !== spec.value) await ctx.ensure(configMap("behind"));
      ctx.status.value = spec.value;
    }
    const message = await verdict({ reconcile, reads: [Widget] }, [create, edit]);
    expect(message).toContain("With every pass begun from a stale copy of its primary");
    expect(message).toContain("ConfigMap/behind: present, but absent in the clean run");
  });

  test("makes passes leave receipts in each home and of each version", async () => {
    const seen = new Set();
    async function note(rouse) {
      await rouse.settle();
      const objects = await listReceiptObjects(rouse.admin, rouse.namespace);
      const { home, v } = receiptOf(await rouse.get(Widget, "w"), "widget", [...objects.values()][0]);
      seen.add(`${home} ${v}`);
    }
    await check(widgetController({ reconcile() {} }), [create, (rouse) => edit(rouse).then(() => note(rouse))]);
    expect([...seen].sort()).toEqual(["annotation 1", "annotation 2", "object 2", "status 2"]);
  });

  test("catches a clock read outside ctx, and passes the same read of ctx.now", async () => {
    const stamping = (now) => ({
      reconcile: async (_widget, ctx) => void (await ctx.ensure(configMap("w", { since: timestamp(now(ctx)) }))),
    });
    const [outside, inside] = await Promise.all(
      [() => Date.now(), (ctx) => ctx.now.getTime()].map((now) => verdict(stamping(now), [create], { sample: 1 })),
    );
    expect(outside).toMatch(/Widget w is not deterministic[^]*its call to create configmaps \S+ differs/);
    expect(inside).toBe("passed");
  });

  test("catches a controller that writes on every pass", async () => {
    const reconcile = (_widget, ctx) => ctx.apply(configMap("w", { at: ctx.now.toISOString() }));
    expect(await verdict({ reconcile })).toMatch(/every pass over Widget w writes again.*\n {2}apply configmaps w/);
  });

  test("catches passes that never end", async () => {
    expect(await verdict({ reconcile: (_widget, ctx) => ctx.again() })).toContain("the passes over widget w never end");
  });

  test("refuses what it cannot check", async () => {
    await expect(check(mirror, [])).rejects.toThrow("at least one step");
    await expect(check(mirror, [create], { sample: 0 })).rejects.toThrow("sample must be a whole number above 0");
    await expect(check(mirror, [() => {}])).rejects.toThrow("the controllers wrote nothing");
  });

  test("takes a cluster-scoped controller, whose runs go one at a time and can use the same names", async () => {
    const labels = { "test.rouse.dev/checked": "yes" };
    const controller = widgetController({
      for: ClusterRole.labelled(labels),
      reconcile: async ({ metadata }, ctx) =>
        void (await ctx.apply(ConfigMap.of({ metadata: { namespace: metadata.annotations.home, name: "note" } }))),
    });
    const make = (rouse) =>
      rouse.create(ClusterRole, { metadata: { name: "checked", labels, annotations: { home: rouse.namespace } } });
    expect(await check(controller, [make], { sample: 3 })).toEqual({ writes: 2, runs: 3, faults: 3, unreached: 0 });
  });
});

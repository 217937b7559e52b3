import { ConfigMap, defineController } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { admitWith } from "../../support/webhook.js";
import { Alien } from "./alien.js";
import { Widget } from "./resources.js";
import { forget, poke } from "./widget.js";

const statesOf = ({ status }) => Object.fromEntries(status.conditions.map(({ type, status }) => [type, status]));
const condition = (type, status) => ({
  type,
  status,
  reason: "Set",
  message: "",
  lastTransitionTime: "2030-01-01T00:00:00Z",
});

for (const kind of [Widget, Alien]) {
  const create = (rouse, value = "one") => rouse.create(kind, { metadata: { name: "w" }, spec: { value } });
  const settled = async (rouse) => (await rouse.settle(), rouse.get(kind, "w"));
  const edit = async (rouse, value) => (await rouse.patch(kind, "w", { spec: { value } }), settled(rouse));
  const using = (options) => ({ controllers: defineController({ name: "first", for: kind, ...options }) });
  async function addTo(rouse, status, manager = "third-party") {
    const stored = (await rouse.get(kind, "w")).status?.conditions ?? [];
    const conditions = [...stored, ...(status.conditions ?? [])];
    await rouse.patch(kind, "w", { status: { ...status, conditions } }, { subresource: "status", manager });
  }

  /** It is ready once the ConfigMap of its name exists, and fails while that says so. */
  const waiter = (name, type) =>
    defineController({
      name,
      for: kind,
      reads: [ConfigMap],
      async reconcile(_, ctx) {
        const gate = await ctx.get(ConfigMap, name);
        if (gate?.data?.fail) throw new Error(`${name} failed`);
        ctx.condition(type, gate !== undefined);
      },
    });
  const pair = { controllers: [waiter("first", "Built"), waiter("second", "Signed")] };
  const namesCondition = using({ reconcile: ({ spec }, ctx) => ctx.condition(spec.value, true) });

  scenarios(`the status of a ${kind.kind}, with several writers,`, {}, (scenario) => {
    scenario("keeps two controllers' conditions, is Ready only when both say so, and rests", pair, async (rouse) => {
      const stored = [];
      rouse.intercept = async (call, proceed) => {
        const reply = await proceed();
        if (call.subresource && reply.code === 200) stored.push(statesOf(reply.body));
        return reply;
      };
      await rouse.create(ConfigMap, { metadata: { name: "first" } });
      await create(rouse);
      expect(statesOf(await settled(rouse))).toMatchObject({ Ready: "False", Built: "True", Signed: "False" });
      await rouse.create(ConfigMap, { metadata: { name: "second" } });
      expect(statesOf(await settled(rouse))).toMatchObject({ Ready: "True", Built: "True", Signed: "True" });

      await rouse.patch(ConfigMap, "first", { data: { fail: "yes" } });
      await rouse.until(kind, "w", (object) => conditionOf(object, "Reconciled").status === "False");
      await poke(rouse, "w", kind);
      const failed = await settled(rouse);
      expect(["Ready", "Reconciled"].map((type) => conditionOf(failed, type).message)).toEqual([
        "first failed",
        "first failed",
      ]);
      await rouse.patch(ConfigMap, "first", { data: null });
      expect(statesOf(await settled(rouse))).toMatchObject({ Ready: "True", Reconciled: "True" });

      expect(stored.filter(({ Ready, Signed }) => Ready === "True" && Signed === "False")).toEqual([]);
      forget(rouse);
      await rouse.advance(3_600_000);
      expect(rouse.hints).toEqual([]);
    });

    scenario(
      "keeps a third party's condition, which does not count towards Ready, and drops its own",
      namesCondition,
      async (rouse) => {
        await create(rouse, "One");
        await rouse.settle();
        await addTo(rouse, { conditions: [condition("Audited", "False")] });
        await rouse.settle();
        await edit(rouse, "Two");
        expect(statesOf(await edit(rouse, "Three"))).toEqual({
          Ready: "True",
          Reconciled: "True",
          Three: "True",
          Audited: "False",
        });
        expect(rouse.hints).toHaveLength(4);
      },
    );

    scenario(
      "keeps a third party's condition although the pass that first met it died after writing",
      namesCondition,
      async (rouse) => {
        await create(rouse, "One");
        await rouse.settle();
        await rouse.stop();
        await addTo(rouse, { conditions: [condition("Audited", "True")] });
        await rouse.patch(kind, "w", { spec: { value: "Two" } });
        let dead = false;
        rouse.intercept = (call, proceed) => {
          if (dead) return { code: 0, body: { message: "dead" } };
          dead = call.subresource === "status";
          return proceed();
        };
        await rouse.start();
        await rouse.until(kind, "w", (object) => conditionOf(object, "Two"));
        await rouse.stop();
        rouse.intercept = undefined;
        await rouse.start();
        expect(statesOf(await edit(rouse, "Three"))).toEqual({
          Ready: "True",
          Reconciled: "True",
          Three: "True",
          Audited: "True",
        });
      },
    );

    for (const manager of ["rouse-first", "old-operator"]) {
      const replacing = { ...using({ replaces: ["old-operator"], reconcile() {} }), start: false };
      scenario(`treats what ${manager} left as the controller's own`, replacing, async (rouse) => {
        await create(rouse);
        await addTo(rouse, { conditions: [condition("Stale", "False")] }, manager);
        await rouse.start();
        expect(statesOf(await settled(rouse))).toEqual({ Ready: "True", Reconciled: "True" });
      });
    }

    const track = (name) =>
      defineController({
        name,
        for: kind.labelled({ track: name }),
        reconcile: (_, ctx) => ctx.condition(name === "canary" ? "Tried" : "Built", name !== "canary"),
      });

    scenario(
      "forgets a controller whose labels it has lost",
      { controllers: [track("stable"), track("canary")] },
      async (rouse) => {
        await rouse.create(kind, { metadata: { name: "w", labels: { track: "stable" } }, spec: {} });
        for (const [name, ready] of [
          ["canary", "False"],
          ["stable", "True"],
        ]) {
          await rouse.settle();
          await rouse.patch(kind, "w", { metadata: { labels: { track: name } } });
          expect(statesOf(await settled(rouse)).Ready).toBe(ready);
        }
        expect(conditionOf(await edit(rouse, "two"), "Ready")).toMatchObject({ status: "True", observedGeneration: 2 });
      },
    );

    scenario(
      "keeps a third party's condition while a policy refuses annotations",
      namesCondition,
      async (rouse, context) => {
        await admitWith(context, rouse, kind, ({ subResource }) => !subResource && { deny: "frozen" });
        await create(rouse, "One");
        await rouse.settle();
        await addTo(rouse, { conditions: [condition("Audited", "True")] });
        await rouse.settle();
        await edit(rouse, "Two");
        expect(statesOf(await edit(rouse, "Three"))).toEqual({
          Ready: "True",
          Reconciled: "True",
          Three: "True",
          Audited: "True",
        });
      },
    );

    const clears = using({
      reconcile({ spec }, ctx) {
        for (const key of Object.keys(ctx.status)) delete ctx.status[key];
        if (spec.value !== "none") ctx.status.value = spec.value;
      },
    });

    scenario("loses only the fields that the controller set", clears, async (rouse) => {
      await create(rouse);
      await rouse.settle();
      await addTo(rouse, { count: 7 });
      const { status } = await edit(rouse, "none");
      expect([status.value, status.count]).toEqual([undefined, 7]);
    });
  });
}

const marked = defineController({
  name: "first",
  for: Widget,
  conditions: { Degraded: "bad-when-true", Progressing: "informational" },
  reconcile({ spec }, ctx) {
    ctx.condition("Degraded", spec.value === "bad", spec.value === "bad" ? "DiskFull" : undefined);
    ctx.condition("Progressing", false);
  },
});

scenarios("Ready", { controllers: marked }, (scenario) => {
  scenario("needs a bad-when-true condition to be false, and ignores an informational one", async (rouse) => {
    await rouse.create(Widget, { metadata: { name: "w" }, spec: {} });
    await rouse.settle();
    expect(conditionOf(await rouse.get(Widget, "w"), "Ready").status).toBe("True");
    await rouse.patch(Widget, "w", { spec: { value: "bad" } });
    await rouse.settle();
    expect(conditionOf(await rouse.get(Widget, "w"), "Ready")).toMatchObject({ status: "False", reason: "DiskFull" });
  });
});

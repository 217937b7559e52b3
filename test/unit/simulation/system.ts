import { ConfigMap, defineController, defineResource, z } from "rouse";
import { expect } from "vitest";

const define = (kind, spec) =>
  defineResource({ group: "test.rouse.dev", version: "v1", kind, spec, status: z.object({ value: z.string() }) });

export const INVALID = "invalid";
/** A Gadget with this value holds up the deletion of the Widgets that refer to it. */
export const HOLD = "hold";

const value = z.string().max(4);
export const Widget = define(
  "Widget",
  z.object({ value, ref: z.string(), names: z.array(z.string()), notBefore: z.number() }),
);
export const Gadget = define("Gadget", z.object({ value: z.string() }));

/** The child `z` is made once and never overwritten. The others are applied: `x` after a read, and `y` without one. */
function childOf({ metadata }, name, value) {
  return ConfigMap.of({ metadata: { name: `${metadata.name}-${name}` }, data: { value: name === "z" ? "z" : value } });
}

/**
 * Two kinds of primary that read each other, with children, pruning, a timer, an outside effect and a finalizer that
 * waits. Both also read settings, which no pass writes. `release` shows in all that they write.
 */
export function controllersFor(release, outside) {
  const widgets = defineController({
    name: "widget",
    for: Widget,
    owns: [ConfigMap],
    reads: [Gadget],
    async reconcile(widget, ctx) {
      const { spec } = widget;
      if (ctx.now < spec.notBefore) {
        ctx.wakeAt(new Date(spec.notBefore));
        return ctx.wait("Due", "TooEarly", "its time has not come");
      }
      const [gadget, setting] = await Promise.all([ctx.get(Gadget, spec.ref), ctx.get(ConfigMap, spec.ref)]);
      const value = `${release} ${spec.value} ${gadget?.spec.value} ${setting?.data.value}`;
      const register = () => ctx.step("register", () => void outside.add(widget.metadata.uid));
      // A step confirms the primary, so it comes last for some specs, whose writes then start from an unconfirmed copy.
      const stepsLast = spec.ref === "b";
      if (!stepsLast) await register();
      const write = (name) =>
        name === "z" ? ctx.ensure(childOf(widget, name)) : ctx.apply(childOf(widget, name, value), OPTIONS[name]);
      await Promise.all(spec.names.map(write));
      await ctx.prune(ConfigMap);
      if (stepsLast) await register();
      // A second read, which may show a version that the children do not rest on.
      await ctx.get(ConfigMap, spec.ref);
      ctx.condition("Due", true);
      ctx.status.value = value;
    },
    async finalize({ metadata, spec }, ctx) {
      const held = metadata.deletionTimestamp && (await ctx.get(Gadget, spec.ref))?.spec.value === HOLD;
      if (held) return ctx.wait("Released", "Held", "its Gadget holds it");
      await ctx.step("deregister", () => void outside.delete(metadata.uid));
    },
  });
  const gadgets = defineController({
    name: "gadget",
    for: Gadget,
    reads: [Widget, ConfigMap],
    async reconcile({ metadata: { name } }, ctx) {
      const [widgets, settings] = await Promise.all([ctx.list(Widget), ctx.list(ConfigMap, { labels: { for: name } })]);
      ctx.status.value = summary(release, name, widgets, settings);
    },
  });
  return [widgets, gadgets];
}

const OPTIONS = { x: { preserve: ["data.note"] } };

function summary(release, name, widgets, settings) {
  const users = widgets.filter(({ spec }) => spec.ref === name);
  return `${release}: ${users.map(({ status }) => status?.value).sort()}; ${settings.map(({ data }) => data.value).sort()}`;
}

const named = (objects, name) => objects.find(({ metadata }) => metadata.name === name);
const conditionOf = ({ status }, type) => status?.conditions?.find((each) => each.type === type);
const stateOf = (object) => [object.metadata.name, object.status?.value, conditionOf(object, "Ready")?.status];

/** What the specs call for, worked out without running a controller. */
export function expectConverged(server, release, outside, excusedLeaks) {
  const [widgets, gadgets, configMaps] = ["widgets", "gadgets", "configmaps"].map(server.all);
  const live = configMaps.filter(({ metadata }) => !metadata.deletionTimestamp);
  for (const widget of widgets) {
    const { metadata, spec } = widget;
    const gadget = named(gadgets, spec.ref)?.spec.value;
    if (metadata.deletionTimestamp) {
      expect([gadget, conditionOf(widget, "Released")?.reason], "a deletion waits").toEqual([HOLD, "Held"]);
    } else if (spec.value === INVALID) {
      expect(conditionOf(widget, "Reconciled")?.reason, "an invalid spec").toBe("InvalidSpec");
    } else {
      const value = `${release} ${spec.value} ${gadget} ${named(configMaps, spec.ref)?.data.value}`;
      expect(conditionOf(widget, "widget.rouse.dev/Settled"), "a warning at rest").toBeUndefined();
      expect(stateOf(widget), "a Widget").toEqual([metadata.name, value, "True"]);
      const children = live.filter((child) => child.metadata.ownerReferences?.[0].uid === metadata.uid);
      const contentOf = ({ metadata, data }) => [metadata.name, data.value];
      const expected = spec.names.map((name) => childOf(widget, name, value));
      expect(children.map(contentOf).sort(), "its children").toEqual(expected.map(contentOf).sort());
      expect([outside.has(metadata.uid), metadata.finalizers], "its effect").toEqual([true, ["rouse.dev/widget"]]);
    }
  }
  for (const gadget of gadgets) {
    const { name } = gadget.metadata;
    const settings = configMaps.filter(({ metadata }) => metadata.labels?.for === name);
    expect(stateOf(gadget), "a Gadget").toEqual([name, summary(release, name, widgets, settings), "True"]);
  }
  const accounted = (uid) => excusedLeaks.has(uid) || widgets.some(({ metadata }) => metadata.uid === uid);
  expect(
    [...outside].filter((uid) => !accounted(uid)),
    "leaked effects",
  ).toEqual([]);
}

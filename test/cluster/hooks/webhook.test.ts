import { ClusterRole, ConfigMap, defineController, Namespace } from "rouse";
import { eventually } from "rouse/testing";
import { describe, expect, test } from "vitest";
import { WIRINGS } from "../../../infra/testing/wiring.js";
import { harnessFor } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { defineDial, dialController, readConfiguration } from "./webhook-fixtures.js";

const DEAD = /failed calling webhook "(default|validate)\.\w+\.rouse\.dev"/;

const widgets = defineController({
  name: "widget",
  for: Widget,
  default(widget) {
    widget.metadata.labels = { ...widget.metadata.labels, defaulted: "yes" };
  },
  validate(widget, ctx) {
    if (widget.spec.value === "bad") ctx.refuse("spec.value", "must not be bad");
  },
  reconcile() {},
});

const refusing = (kind) =>
  defineController({ name: "guard", for: kind, validate: (_, ctx) => ctx.refuse("metadata", "no"), reconcile() {} });

const widget = (name, value, metadata) => ({ metadata: { name, ...metadata }, spec: { value } });
const withAdmission = (context, controllers, options) =>
  harnessFor(context, { controllers, admission: true, installCrds: false, ...options });

describe.concurrent("the API server's calls to hooks", () => {
  test("admission is off unless it is asked for, reaches only the harness's namespace, and ends on close", async (context) => {
    const [on, off] = await Promise.all([
      withAdmission(context, widgets),
      withAdmission(context, widgets, { admission: undefined }),
    ]);
    await expect(on.create(Widget, widget("a", "bad"))).rejects.toThrow("must not be bad");
    expect((await on.create(Widget, widget("a", "good"))).metadata.labels).toEqual({ defaulted: "yes" });
    expect((await off.create(Widget, widget("a", "bad"))).metadata.labels).toBeUndefined();

    await on.close();
    for (const type of ["default", "validate"])
      expect(await readConfiguration(off.admin, type, `rouse-${on.namespace}`)).toBeUndefined();
  });

  test("while the server is down an edit is refused, and closing writes, pausing, migration and deletion go through", async (context) => {
    const rouse = await withAdmission(context, widgets);
    await rouse.create(Widget, widget("a", "good", { finalizers: ["example.com/one", "example.com/two"] }));
    await rouse.stop();
    const annotate = (annotations) => rouse.patch(Widget, "a", { metadata: { annotations } });

    await expect(rouse.create(Widget, widget("b", "good"))).rejects.toThrow(DEAD);
    await expect(rouse.patch(Widget, "a", { spec: { value: "other" } })).rejects.toThrow(DEAD);
    await expect(rouse.patch(Widget, "a", { metadata: { labels: { more: "1" } } })).rejects.toThrow(DEAD);
    await expect(annotate({ note: "1" })).rejects.toThrow(DEAD);
    // To drop a finalizer is no way to slip an edit past the hooks.
    const slipped = { metadata: { finalizers: [] }, spec: { value: "bad" } };
    await expect(rouse.patch(Widget, "a", slipped)).rejects.toThrow(DEAD);

    await rouse.patch(Widget, "a", { status: { value: "seen" } }, { subresource: "status" });
    await annotate({ "receipt.rouse.dev/widget": "{}", "receipt.rouse.dev/widget.conditions": "Ready" });
    await annotate({ "rouse.dev/paused": "true", "rouse.dev/poked": "now" });
    await annotate(null);
    await rouse.patch(Widget, "a", {});
    await rouse.patch(Widget, "a", { metadata: { finalizers: ["example.com/two"] } });
    await rouse.delete(Widget, "a");
    await expect(rouse.patch(Widget, "a", { spec: { value: "other" } })).rejects.toThrow(DEAD);
    await rouse.patch(Widget, "a", { metadata: { finalizers: null }, spec: { value: "rewritten" } });
    expect(await rouse.find(Widget, "a")).toBeUndefined();

    await rouse.start();
    await expect(rouse.create(Widget, widget("b", "bad"))).rejects.toThrow("must not be bad");
  });

  test("a function that cannot be reached is named with its cause, once in the log", async (context) => {
    async function wire(...given) {
      const wiring = await WIRINGS.local(...given);
      const hook = () => Promise.reject(new Error("the queue is gone"));
      return { ...wiring, delivery: { ...wiring.delivery, hook } };
    }
    const rouse = await withAdmission(context, widgets, { wire });
    for (const name of ["a", "b"]) {
      await expect(rouse.create(Widget, widget(name, "good"))).rejects.toThrow(
        "Rouse got no answer from the function test: the queue is gone",
      );
    }
    expect(rouse.logs.filter(({ message }) => message === "a hook was not answered")).toHaveLength(1);
  });

  test("of a built-in kind, only objects within the filter are intercepted, and one can always leave it", async (context) => {
    const kind = ConfigMap.labelled({ tier: "gold" }).annotated({ "example.com/check": "on" }).named("guarded");
    const rouse = await withAdmission(context, refusing(kind), { start: false });
    const within = { name: "guarded", labels: { tier: "gold" }, annotations: { "example.com/check": "on" } };
    await rouse.create(ConfigMap, { metadata: within });
    await rouse.start();
    await rouse.stop();

    await expect(rouse.patch(ConfigMap, "guarded", { data: { a: "1" } })).rejects.toThrow(DEAD);
    await rouse.create(ConfigMap, { metadata: { ...within, name: "other" } });
    await rouse.patch(ConfigMap, "guarded", { metadata: { labels: null } });
    await rouse.patch(ConfigMap, "guarded", { metadata: { labels: within.labels, annotations: null } });
    await expect(rouse.patch(ConfigMap, "guarded", { metadata: within })).rejects.toThrow(DEAD);
  });

  test("a dead hook on a built-in kind spares kube-system and the install's namespace, and blocks no cluster-wide kind", async (context) => {
    const labels = { "webhook.test/spared": "yes" };
    const roles = { ...refusing(ClusterRole.labelled(labels)).options, name: "roles" };
    const rouse = await withAdmission(context, [refusing(Namespace.labelled(labels)), defineController(roles)]);
    const tryTo = async (verb, kind, name) => {
      const body = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name, labels } };
      return (await rouse.admin.call({ verb, resource: kind.resource, name, dryRun: true, body })).body.message;
    };
    expect(await tryTo("create", ClusterRole, "some")).toContain("denied the request");
    await rouse.stop();

    expect(await tryTo("apply", Namespace, "some")).toMatch(DEAD);
    expect(await tryTo("apply", Namespace, "kube-system")).toBeUndefined();
    expect(await tryTo("apply", Namespace, "rouse-system")).toBeUndefined();
    expect(await tryTo("create", ClusterRole, "some")).toBeUndefined();
  });

  test("versions are converted with admission off, and while the server is down only the stored one can be used", async (context) => {
    const { Dial, OldDial } = defineDial();
    const rouse = await harnessFor(context, { controllers: dialController(Dial) });
    await rouse.create(OldDial, { metadata: { name: "a" }, spec: { amount: 7 } });
    expect((await rouse.until(Dial, "a", ({ status }) => status.level === 7)).spec).toEqual({ level: 7 });

    await rouse.stop();
    await expect(rouse.get(OldDial, "a")).rejects.toThrow("conversion webhook");
    expect((await rouse.get(Dial, "a")).spec).toEqual({ level: 7 });
    await rouse.start();
    expect((await eventually("a conversion", () => rouse.get(OldDial, "a"))).spec).toEqual({ amount: 7 });
  });
});

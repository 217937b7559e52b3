import { ConfigMap, Event, Secret } from "rouse";
import { expect } from "vitest";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { formatReceipt } from "../../../shared/protocol/receipt.js";
import { relayTo, scripted } from "../../support/relay.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, widgetController } from "../core/widget.js";
import { failureOf } from "./passes.js";

const labels = { team: "ours" };
const labelled = (name, data) => ConfigMap.of({ metadata: { name, labels }, data });
const narrowed = widgetController({
  owns: [ConfigMap.labelled(labels)],
  reads: [Secret.named("allowed")],
  reconcile: (widget, ctx) => ctx.apply(labelled("w", { value: widget.spec.value })),
});
const { description } = hostFunction("test", narrowed, "one");

/** The forwarder has the administrator's credentials here, so whatever is refused, it refused itself. */
const relay = (rouse, context, decide) => relayTo(context, scripted(decide), { description, transport: rouse.admin });

/** Asks for these rounds of calls, and returns the replies to the last. */
async function ask(rouse, context, ...wanted) {
  let replies;
  const send = await relay(rouse, context, (_start, rounds) => {
    replies = rounds.at(-1)?.map(({ result }) => result);
    const calls = wanted[rounds.length]?.map((call) => ({ namespace: rouse.namespace, ...call }));
    if (!calls) return { next: "gone" };
    return { next: "calls", epoch: "one", rounds: [calls.map((call) => ({ key: "k", about: "", call }))] };
  });
  await send(await createWidget(rouse));
  return replies;
}

const on = ({ resource }, verb, name, rest) => ({ verb, resource, name, ...rest });
const codes = (replies) => replies.map(({ code }) => code);

function closing({ hint, primary, now }, receipt) {
  const fixed = { v: 1, generation: 1, epoch: "one", self: "", inputs: [], wake: "resync", failures: 0 };
  return {
    next: "close",
    resourceVersion: primary.metadata.resourceVersion,
    events: [{ type: "Normal", reason: "Done", message: "", involvedObject: { name: "other" } }],
    status: { value: "set" },
    receipt: formatReceipt({ ...fixed, hint: hint.id, uid: hint.uid, at: now, wakeAt: now, ...receipt }),
  };
}

scenarios("the forwarder", { controllers: narrowed, deliveries: ["relay"], start: false }, (scenario) => {
  scenario("refuses kinds, names, namespaces and verbs outside the description", async (rouse, context) => {
    for (const name of ["allowed", "private"]) await rouse.create(Secret, { metadata: { name } });
    await createWidget(rouse, {}, "other");
    const [allowed, ...refused] = await ask(rouse, context, [
      on(Secret, "get", "allowed"),
      on(Secret, "get", "private"),
      on(Secret, "delete", "allowed"),
      on(Secret, "list"),
      on(Secret, "get", "allowed", { namespace: "default" }),
      on(ConfigMap, "list", undefined, { namespace: undefined, labelSelector: "team=ours" }),
      on(Event, "list"),
      on(Widget, "patch", "other", { body: { spec: { value: "x" } } }),
      on(Widget, "patch", "w", { subresource: "status", body: {} }),
      on(Widget, "delete", "w"),
      { verb: "service", name: "web", port: 80, method: "GET", path: "/" },
      { verb: "watch", resource: ConfigMap.resource },
    ]);
    expect(allowed.code).toBe(200);
    expect(codes(refused)).toEqual(refused.map(() => 403));
    expect(refused[0].body.message).toContain(`has not declared that it may get secrets ${rouse.namespace}/private`);
  });

  scenario(
    "shows no content of an object outside a source's labels, and lets nothing write it",
    async (rouse, context) => {
      const theirs = await rouse.create(ConfigMap, configMap("theirs", { value: "private" }));
      const ours = await rouse.create(ConfigMap, labelled("ours", {}));
      const { uid, resourceVersion } = theirs.metadata;
      const claim = (metadata) => ({ body: ConfigMap.of({ metadata: { name: "theirs", labels, ...metadata } }) });
      const read = on(ConfigMap, "get", "theirs");
      const [outline, created, ...refused] = await ask(
        rouse,
        context,
        [read, on(ConfigMap, "get", "ours")],
        [
          read,
          on(ConfigMap, "apply", "theirs", claim({ resourceVersion: "1" })),
          on(ConfigMap, "list"),
          on(ConfigMap, "apply", "theirs", claim({})),
          on(ConfigMap, "apply", "theirs", claim({ resourceVersion })),
          on(ConfigMap, "patch", "theirs", claim({ resourceVersion })),
          on(ConfigMap, "patch", "theirs", claim({ resourceVersion: ours.metadata.resourceVersion })),
          on(ConfigMap, "patch", "theirs", { body: [{ op: "remove", path: "/data" }] }),
          on(ConfigMap, "delete", "theirs", { uid }),
          on(ConfigMap, "delete", "theirs"),
          on(ConfigMap, "create", "bare", { body: configMap("bare") }),
        ],
      );
      expect(outline.body.metadata.uid).toBe(uid);
      expect(JSON.stringify(outline)).not.toContain("private");
      expect(created.code).toBe(409);
      expect(codes(refused)).toEqual(refused.map(() => 403));
      expect(await rouse.get(ConfigMap, "theirs")).toEqual(theirs);
    },
  );

  scenario("lets a pass write what it has listed inside the labels, under its own name", async (rouse, context) => {
    const [a, b] = await Promise.all(["a", "b"].map((name) => rouse.create(ConfigMap, labelled(name, {}))));
    const guard = { op: "replace", path: "/metadata/resourceVersion", value: a.metadata.resourceVersion };
    const replies = await ask(
      rouse,
      context,
      [on(ConfigMap, "list", undefined, { labelSelector: "team=ours" })],
      [
        on(ConfigMap, "patch", "a", {
          manager: "kubectl",
          body: [{ op: "add", path: "/data", value: { a: "1" } }, guard],
        }),
        on(ConfigMap, "delete", "b", { uid: b.metadata.uid }),
      ],
    );
    expect(codes(replies)).toEqual([200, 200]);
    expect(replies[0].body.metadata.managedFields.map(({ manager }) => manager)).toContain("rouse-widget");
  });

  scenario("lets a controller put back its child's labels", { start: true }, async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    await rouse.patch(ConfigMap, "w", { metadata: { labels: { team: null } } });
    const child = await rouse.until(ConfigMap, "w", ({ metadata }) => metadata.labels.team);
    expect(child.metadata.labels).toMatchObject(labels);
  });

  scenario(
    "lets a controller say that its child's name is taken outside the labels",
    { start: true },
    async (rouse) => {
      await rouse.create(ConfigMap, configMap("w"));
      await createWidget(rouse);
      expect(await failureOf(rouse)).toMatchObject({ reason: "NotOwned" });
    },
  );

  scenario("writes a closing only to its primary's status, receipt and Events", async (rouse, context) => {
    const other = await createWidget(rouse, {}, "other");
    const extras = { name: "other", spec: { value: "x" }, metadata: { labels } };
    const send = await relay(rouse, context, (start) => ({ ...closing(start), ...extras }));
    await send(await createWidget(rouse));
    const widget = await rouse.get(Widget, "w");
    expect(widget).toMatchObject({ spec: { value: "one" }, status: { value: "set" } });
    expect(widget.metadata.labels).toBeUndefined();
    expect(Object.keys(widget.metadata.annotations)).toEqual(["receipt.rouse.dev/widget"]);
    expect(await rouse.list(Event)).toMatchObject([{ reason: "Done", involvedObject: { name: "w" } }]);
    expect(await rouse.get(Widget, "other")).toEqual(other);
  });

  scenario("writes nothing of a closing that is unguarded, or for another pass", async (rouse, context) => {
    const widget = await createWidget(rouse);
    for (const [decide, error] of [
      [(start) => closing(start, { uid: "another" }), "not for this pass"],
      [(start) => closing(start, { hint: "another" }), "not for this pass"],
      [(start) => ({ ...closing(start), resourceVersion: "" }), "see resourceVersion"],
    ]) {
      await expect((await relay(rouse, context, decide))(widget)).rejects.toThrow(error);
    }
    expect(await rouse.get(Widget, "w")).toEqual(widget);
  });
});

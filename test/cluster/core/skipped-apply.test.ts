import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { defineKind, Deployment, NetworkPolicy, PodDisruptionBudget, Service } from "rouse";
import { describe, expect, test } from "vitest";
import { installCrd } from "../../../infra/install/crds.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { isRecord } from "../../../shared/runtime/json.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { runs } from "../../support/properties.js";
import { hintFor } from "../../support/relay.js";
import { harnessFor } from "../../support/scenarios.js";
import { MANIFESTS, Sample, sampleCrd } from "./manifests.js";
import { editFromOutside, outsideEdit } from "./outside-edits.js";
import { createWidget, mirror, widgetController } from "./widget.js";

// For some kinds, the server raises the generation at each apply of an empty list, which it does not store.
const contentOf = ({ metadata, status: _status, ...rest }) => ({
  ...rest,
  metadata: { ...metadata, managedFields: undefined, resourceVersion: undefined, generation: undefined },
});

function withoutEmptyObjects(value) {
  if (Array.isArray(value)) return value.map(withoutEmptyObjects);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, each]) => [key, withoutEmptyObjects(each)]);
  return Object.fromEntries(entries.filter(([, each]) => !isRecord(each) || Object.keys(each).length > 0));
}

async function setUp(context, kind) {
  const rouse = await harnessFor(context, { controllers: mirror, installCrds: false, start: false });
  if (kind === Sample) await installCrd(rouse.admin, sampleCrd());
  return { rouse, primary: await createWidget(rouse) };
}

/**
 * Applies the manifest in a pass, and again after each edit. Whenever a pass skips the write, a dry run must change
 * nothing. Whenever it writes, the next pass must skip. Returns whether each edit was followed by a write.
 */
async function play({ rouse, primary }, kind, draft, edits) {
  const target = { resource: kind.resource, namespace: rouse.namespace, name: `c-${randomUUID()}` };
  const manifest = kind.of({ ...draft, metadata: { ...draft.metadata, name: target.name } });
  const fn = hostFunction("test", widgetController({ owns: [kind], reconcile: (_, ctx) => ctx.apply(manifest) }), "e");
  let lastApply;
  let released = false;

  async function pass() {
    let wrote = false;
    const call = (each) => {
      if (each.verb === "apply") [wrote, lastApply] = [true, each];
      return rouse.admin.call(each);
    };
    const input = { hint: { ...hintFor(primary), reads: 2 }, primary, last: false, now: 0, seed: "s" };
    const decision = await fn.decide(input, {
      transport: { call },
      settings: {},
      log: silentLog,
      signal: new AbortController().signal,
    });
    return decision.next === "restart" ? pass() : { wrote, error: decision.receipt.error };
  }

  async function expectNoEffect() {
    const live = await rouse.get(kind, target.name);
    const metadata = { ...lastApply.body.metadata, resourceVersion: live.metadata.resourceVersion };
    const reply = await rouse.admin.call({ ...lastApply, body: { ...lastApply.body, metadata }, dryRun: true });
    if (reply.code === 409) return expectNoEffect(); // Kubernetes has written the status.
    expect(reply.code, reply.body.message).toBe(200);
    // When another applier gives up the last field of an object, the server removes the object, but leaves its managers.
    // In a built-in kind that looks just like an empty map, which the server never stores. The docs name this limit.
    const seen = (object) => (released && kind !== Sample ? withoutEmptyObjects(contentOf(object)) : contentOf(object));
    expect(seen(reply.body), "a skipped apply would have changed the child").toEqual(seen(live));
  }

  const SKIPPED = { wrote: false, error: undefined };
  expect(await pass()).toEqual({ wrote: true, error: undefined });
  expect(await pass(), "a new child was written again").toEqual(SKIPPED);
  const written = [];
  for (const [index, edit] of edits.entries()) {
    const appliedBefore = edits.slice(0, index).some(({ how }) => how === "apply");
    released ||= edit.how === "applyAndRelease" || (edit.how === "apply" && appliedBefore);
    await editFromOutside(rouse.admin, target, await rouse.get(kind, target.name), edit);
    const { wrote, error } = await pass();
    // Two managers' values can be invalid together. The pass then fails, which is no skip.
    if (error) break;
    if (wrote) expect(await pass(), "a repaired child was written again").toEqual(SKIPPED);
    await expectNoEffect();
    written.push(wrote);
  }
  await rouse.admin.call({ verb: "delete", ...target });
  return written;
}

describe.concurrent("a skipped apply", () => {
  for (const [kind, manifest] of MANIFESTS) {
    test(`would have changed nothing in a ${kind.kind}, whatever was done to it`, async (context) => {
      const world = await setUp(context, kind);
      const outcomes = new Set();
      const edits = fc.array(outsideEdit(manifest), { minLength: 1, maxLength: 8, size: "max" });
      const holds = async (draft, each) =>
        (await play(world, kind, draft, each)).forEach((wrote) => outcomes.add(wrote));
      await fc.assert(fc.asyncProperty(manifest, edits, holds), runs(15));
      expect([...outcomes].sort()).toEqual([false, true]);
    });
  }

  const merge = (spec) => ({ how: "merge", at: ["spec"], other: { spec } });
  const remove = (...at) => ({ how: "remove", at: ["spec", ...at] });
  const POD = ["template", "spec"];
  const deployment = (spec) => ({
    replicas: 0,
    selector: { matchLabels: { a: "a" } },
    template: { metadata: { labels: { a: "a" } }, spec: { containers: [{ name: "a", image: "i" }], ...spec } },
  });
  const initContainers = ["a1", "a2"].map((name) => ({ name, image: "i" }));

  test.for([
    [
      "an empty selector is narrowed",
      NetworkPolicy,
      { podSelector: {} },
      merge({ podSelector: { matchLabels: { a: "b" } } }),
    ],
    [
      "init containers are reordered",
      Deployment,
      deployment({ initContainers }),
      { how: "reverse", at: ["spec", ...POD, "initContainers"] },
    ],
    [
      "a selector of empty lists is narrowed",
      NetworkPolicy,
      { podSelector: { matchExpressions: [] } },
      merge({ podSelector: { matchLabels: { a: "b" } } }),
    ],
    [
      "a selector of empty lists is removed",
      PodDisruptionBudget,
      { selector: { matchExpressions: [] } },
      remove("selector"),
    ],
    ["an empty object is removed", Sample, { parts: {} }, remove("parts")],
    ["an empty list is removed", Sample, { keyed: [], list: [] }, remove("keyed")],
    [
      "the only value of a free-form map grows",
      Sample,
      { free: { a: { b: [{}] } } },
      merge({ free: { a: { b: [{ c: 1 }] } } }),
    ],
  ])("does not happen after %s", async ([, kind, spec, edit], context) => {
    expect(await play(await setUp(context, kind), kind, { spec }, [edit])).toEqual([true]);
  });

  const ports = [
    { name: "tcp", port: 53 },
    { name: "udp", port: 53, protocol: "UDP" },
  ];
  test.for([
    ["a default beside an empty value", Deployment, { ...deployment(), strategy: {} }, merge({ minReadySeconds: 1 })],
    [
      "an empty list in a built-in kind that the author defined",
      defineKind()({ ...NetworkPolicy.resource, kind: "NetworkPolicy" }),
      { podSelector: {}, ingress: [] },
      merge({ policyTypes: ["Egress"] }),
    ],
    ["one port under two protocols", Service, { clusterIP: "None", ports }, merge({ selector: { a: "b" } })],
    [
      "another's item in a list that the manifest leaves empty",
      Sample,
      { keyed: [], parts: { a: "x" } },
      merge({ keyed: [{ name: "a" }] }),
    ],
  ])("still happens with %s", async ([, kind, spec, edit], context) => {
    expect(await play(await setUp(context, kind), kind, { spec }, [edit])).toEqual([false]);
  });
});

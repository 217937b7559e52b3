// Sets of children, children in other namespaces, and kinds that are known only at run time.
import {
  allKinds,
  ClusterRole,
  ConfigMap,
  defineController,
  defineKind,
  Deployment,
  Endpoints,
  Event,
  kindsIn,
  Secret,
  Service,
  ServiceAccount,
} from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { deployment, newNamespace, Receipt, receiptName, untilReceipt } from "./fixtures.js";
import { Bundle } from "./resources.js";

const KINDS = "receipt.rouse.dev/bundler.kinds";
const FINALIZER = "children.rouse.dev/bundler";

const bundler = (owns, more) =>
  defineController({
    name: "bundler",
    for: Bundle,
    owns,
    async reconcile({ spec }, ctx) {
      const outcomes = await ctx.applySet(JSON.parse(spec.json));
      ctx.status.outcomes = outcomes.map(({ name, error }) => `${name} ${error?.reason ?? "applied"}`);
    },
    ...more,
  });

const plain = (kind, name, more = {}, namespace = undefined) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, namespace },
  ...more,
});
const map = (name, namespace) => plain("ConfigMap", name, { data: { k: "v" } }, namespace);
const web = (name) => ({ apiVersion: "apps/v1", kind: "Deployment", ...deployment(name) });

const want = (rouse, set, name = "b") =>
  rouse.apply(Bundle, { metadata: { name }, spec: { json: JSON.stringify(set) } });
/** Asks for a set, and gives the Bundle once a pass has seen that. */
async function applied(rouse, set, name = "b") {
  const { metadata } = await want(rouse, set, name);
  return rouse.until(Bundle, name, ({ status }) => status.observedGeneration === metadata.generation);
}
const ready = (bundle) => conditionOf(bundle, "Ready");
const ownNames = async (rouse, kind, where) =>
  (await rouse.list(kind, { labels: { "rouse.dev/controller": "bundler" }, ...where })).map(
    ({ metadata }) => metadata.name,
  );
/** Fails the first call that `matches`, and every write of a receipt after it, as if the pass had died there. */
function dieAfter(rouse, matches) {
  return new Promise((resolve) => {
    let dead = false;
    rouse.intercept = async (call, proceed) => {
      if (dead) return { code: 0, body: { message: "dead" } };
      const reply = await proceed();
      if (matches(call)) resolve((dead = true));
      return reply;
    };
  });
}

scenarios("a set of run-time kinds", { controllers: bundler([kindsIn(""), kindsIn("apps")]) }, (scenario) => {
  scenario("is applied, healed and pruned, and its kinds are watched only while they are in it", async (rouse) => {
    const service = plain("Service", "web", { spec: { ports: [{ port: 80 }] } });
    const list = { apiVersion: "v1", kind: "List", items: [plain("ServiceAccount", "web")] };
    const first = await applied(rouse, [web("web"), service, map("settings"), list]);
    expect(first.status.outcomes).toEqual(["web applied", "web applied", "settings applied", "web applied"]);
    expect(first.metadata.finalizers).toBeUndefined();
    const order = rouse.writes.filter(({ verb }) => verb === "apply").map(({ body }) => body.kind);
    expect(order.slice(0, 2).sort()).toEqual(["ConfigMap", "ServiceAccount"]);

    await rouse.patch(ConfigMap, "settings", { data: { k: "edited" } });
    await rouse.until(ConfigMap, "settings", ({ data }) => data.k === "v");
    await rouse.delete(Service, "web");
    await rouse.until(Service, "web");
    await rouse.settle();
    rouse.calls.length = 0;
    await rouse.patch(Bundle, "b", { metadata: { labels: { nudged: "1" } } });
    await rouse.settle();
    expect(rouse.writes.map(({ resource }) => resource.plural)).toEqual(["bundles"]);

    const second = await applied(rouse, [map("settings")]);
    for (const kind of [Deployment, Service, ServiceAccount]) expect(await ownNames(rouse, kind)).toEqual([]);
    // No list has been empty yet.
    expect(second.metadata.annotations[KINDS]).toContain("Deployment");
    await applied(rouse, [map("settings"), map("more")]);
    expect((await rouse.get(Bundle, "b")).metadata.annotations[KINDS]).toBe("/v1/configmaps/ConfigMap");
    await applied(rouse, [map("more")]);
    await rouse.advance(31_000);
    const dropped = rouse.logs.filter(({ message }) => message.startsWith("no longer watching"));
    expect(dropped.map(({ fields }) => fields.kind.split("/").at(-1)).sort()).toEqual([
      "Deployment",
      "Service",
      "ServiceAccount",
    ]);
  });

  scenario("prunes a kind that a pass made just before it died", async (rouse) => {
    const death = dieAfter(rouse, ({ verb, body }) => verb === "apply" && body.kind === "Deployment");
    await want(rouse, [web("web")]);
    await death;
    await rouse.stop();
    rouse.intercept = undefined;
    expect((await want(rouse, [map("settings")])).status).toBeUndefined();
    await rouse.start();
    await rouse.untilGone(Deployment, "web");
  });

  scenario("prunes a kind although kubectl replace has dropped its record", async (rouse) => {
    await applied(rouse, [web("web")]);
    await rouse.settle();
    await rouse.patch(Bundle, "b", { metadata: { annotations: null }, spec: { json: "[]" } });
    await rouse.untilGone(Deployment, "web");
  });

  scenario("names the cause and deletes nothing if a manifest is bad, and applies the others", async (rouse) => {
    await applied(rouse, [map("old")]);
    const cases = [
      [
        { apiVersion: "v1", kind: "ConfigMap", metadata: {} },
        "InvalidManifest",
        /manifest 2: metadata.name is missing/,
      ],
      ["text", "InvalidManifest", /not an object/],
      [plain("ConfigMapp", "x"), "UnknownKind", /no kind ConfigMapp in v1: check the spelling/],
      [{ ...web("x"), apiVersion: "apps/v1beta1" }, "UnknownKind", /it is served as apps\/v1/],
      [{ ...web("x"), apiVersion: "batch/v1", kind: "Job" }, "ControllerBug", /add kindsIn\("batch"\)/],
      [plain("Namespace", "x"), "OutOfScope", /cluster-scoped, so its group in "owns" needs anywhere/],
      [map("x", "default"), "OutOfScope", /does not reach it/],
      [plain("ConfigMap", "x", { dat: {} }), /./, /\(ConfigMap \S+\/x\).*\.dat: field not declared/],
      [plain("Service", "x", { spec: { ports: [{ port: 0 }] } }), "Invalid", /spec.ports/],
      [map("new"), "InvalidManifest", /it repeats manifest 1/],
    ];
    for (const [manifest, reason, message] of cases) {
      const condition = ready(await applied(rouse, [map("new"), manifest]));
      expect(condition).toMatchObject({
        status: "False",
        reason: expect.stringMatching(reason),
        message: expect.stringMatching(message),
      });
      expect(condition.message).toContain("so it was not pruned");
      expect(await ownNames(rouse, ConfigMap)).toEqual(["new", "old"]);
    }
    await rouse.patch(Bundle, "b", { spec: { json: "{" } });
    await rouse.until(Bundle, "b", (bundle) => /JSON/.test(ready(bundle).message));
    expect(await ownNames(rouse, ConfigMap)).toEqual(["new", "old"]);
  });

  scenario(
    "leaves other children and other sets alone",
    {
      controllers: bundler([kindsIn("")], {
        async reconcile({ spec }, ctx) {
          await ctx.applySet(JSON.parse(spec.json));
          await ctx.applySet([map("second")], { name: "second" });
          await ctx.apply(map("single"));
        },
      }),
    },
    async (rouse) => {
      await applied(rouse, [map("first")]);
      await applied(rouse, []);
      expect(await ownNames(rouse, ConfigMap)).toEqual(["second", "single"]);
      expect(rouse.writes.filter(({ verb }) => verb === "delete").map(({ name }) => name)).toEqual(["first"]);
    },
  );

  scenario(
    "installs a CRD and a Namespace before what needs them, and keeps the CRD",
    { controllers: bundler([allKinds().anywhere()]) },
    async (rouse) => {
      const [group, namespace] = [`${rouse.namespace}.example.com`, `${rouse.namespace}-made`];
      const Crd = defineKind()({
        group: "apiextensions.k8s.io",
        version: "v1",
        kind: "CustomResourceDefinition",
        plural: "customresourcedefinitions",
        scope: "Cluster",
      });
      const Thing = defineKind()({ group, version: "v1", kind: "Thing", plural: "things" });
      const version = (name, served = true) => ({
        name,
        served,
        storage: name === "v1",
        schema: { openAPIV3Schema: { type: "object" } },
      });
      const crd = (...versions) =>
        Crd.of({
          metadata: { name: `things.${group}` },
          spec: { group, scope: "Namespaced", names: { kind: "Thing", plural: "things" }, versions },
        });
      const home = plain("Namespace", namespace);
      await want(rouse, [
        Thing.of({ metadata: { name: "one", namespace } }),
        map("settings", namespace),
        crd(version("v1")),
        home,
      ]);
      await rouse.until(Bundle, "b", (bundle) => ready(bundle).status === "True");
      await rouse.get(Thing, "one", { namespace });
      expect(rouse.logs.filter(({ message }) => message === "pass failed")).toEqual([]);

      // The version at which the kind was recorded is retired before its object leaves the set.
      await rouse.stop();
      await rouse.apply(Crd, crd(version("v1", false), version("v2")));
      const ThingV2 = defineKind()({ group, version: "v2", kind: "Thing", plural: "things" });
      await rouse.until(ThingV2, "one", undefined, { namespace });
      await want(rouse, [home]);
      await rouse.start();
      await rouse.untilGone(ThingV2, "one", { namespace });
      expect((await rouse.get(Crd, `things.${group}`)).metadata.deletionTimestamp).toBeUndefined();
    },
  );

  scenario(
    "puts nothing into a Namespace of the set that turns out to be another's",
    { controllers: bundler([kindsIn("").anywhere()]) },
    async (rouse) => {
      const namespace = await newNamespace(rouse);
      const { status } = await applied(rouse, [map("settings", namespace), plain("Namespace", namespace), map("own")]);
      expect(status.outcomes).toEqual(["settings NamespaceFailed", `${namespace} NotOwned`, "own applied"]);
      expect(await ownNames(rouse, ConfigMap, { namespace })).toEqual([]);
    },
  );

  const anywhere = { controllers: bundler([kindsIn("").anywhere()]) };

  scenario(
    "keeps what has left while its successor names no real namespace, or gets no answer",
    anywhere,
    async (rouse) => {
      await applied(rouse, [map("data")]);
      expect(ready(await applied(rouse, [map("data", `${rouse.namespace}x`)])).reason).toBe("NotFound");
      rouse.intercept = async (call, proceed) =>
        call.verb === "apply" && call.name === "next" ? { code: 500, body: {} } : proceed();
      expect(ready(await applied(rouse, [map("next")])).message).toContain("so it was not pruned");
      expect(await ownNames(rouse, ConfigMap)).toEqual(["data"]);
    },
  );

  scenario(
    "prunes neither a Namespace that holds a member, nor what Kubernetes made of a member's labels",
    anywhere,
    async (rouse) => {
      const namespace = `${rouse.namespace}-made`;
      const service = plain("Service", "web", { spec: { selector: { app: "web" }, ports: [{ port: 80 }] } }, namespace);
      const members = [service, plain("Endpoints", "db", {}, namespace)];
      await applied(rouse, [plain("Namespace", namespace), ...members]);
      await rouse.until(Endpoints, "web", ({ metadata }) => metadata.labels["rouse.dev/set"], { namespace });
      await applied(rouse, members);
      expect(rouse.writes.filter(({ verb }) => verb === "delete")).toEqual([]);
    },
  );

  scenario("waits for a member that is being deleted, and takes a null in stringData as empty", async (rouse) => {
    const secret = (password) => plain("Secret", "s", { stringData: { password } });
    await applied(rouse, [secret("old")]);
    await rouse.patch(Secret, "s", { metadata: { finalizers: ["example.com/hold"] } });
    await rouse.delete(Secret, "s");
    expect(ready(await applied(rouse, [secret(null)]))).toMatchObject({ status: "False", reason: "Terminating" });
    await rouse.patch(Secret, "s", { metadata: { finalizers: null } });
    await rouse.until(Bundle, "b", (bundle) => ready(bundle).status === "True");
    expect((await rouse.get(Secret, "s")).data).toEqual({ password: "" });
    expect(ready(await applied(rouse, [secret({ a: 1 })])).message).toContain("stringData.password must be text");
  });

  scenario("backs off from a CRD that is invalid", { controllers: bundler([allKinds().anywhere()]) }, async (rouse) => {
    const group = `${rouse.namespace}.example.com`;
    const spec = {
      group,
      scope: "Namespaced",
      names: { kind: "Thing", plural: "things" },
      versions: [{ name: "v1", served: true, storage: true }],
    };
    const crd = {
      ...plain("CustomResourceDefinition", `things.${group}`, { spec }),
      apiVersion: "apiextensions.k8s.io/v1",
    };
    const { status } = await applied(rouse, [crd, { ...plain("Thing", "one"), apiVersion: `${group}/v1` }]);
    expect(status.outcomes).toEqual([`things.${group} Invalid`, "one UnknownKind"]);
    expect(JSON.parse(status.receipts.bundler).wake).toBe("retry");
  });

  scenario(
    "keeps a member that moves to a set which is applied later",
    {
      controllers: bundler([kindsIn("")], {
        async reconcile({ spec }, ctx) {
          for (const [index, set] of JSON.parse(spec.json).entries()) await ctx.applySet(set, { name: `set-${index}` });
        },
      }),
    },
    async (rouse) => {
      await applied(rouse, [[map("data")], []]);
      const { uid } = (await rouse.get(ConfigMap, "data")).metadata;
      await applied(rouse, [[], [map("data")]]);
      expect((await rouse.get(ConfigMap, "data")).metadata).toMatchObject({
        uid,
        labels: { "rouse.dev/set": "set-1" },
      });
    },
  );

  scenario(
    "warns when a deleted Receipt object has taken the kinds of far children along",
    {
      controllers: bundler([kindsIn("").anywhere()], {
        for: ConfigMap.annotated("test.rouse.dev/set"),
        reconcile: async (_, ctx) => void (await ctx.applySet([])),
      }),
      start: false,
    },
    async (rouse) => {
      await rouse.create(ConfigMap, {
        metadata: { name: "b", annotations: { "test.rouse.dev/set": "" }, finalizers: [FINALIZER] },
      });
      await rouse.delete(ConfigMap, "b");
      await rouse.start();
      await eventually("the warning", async () =>
        (await rouse.list(Event)).some(({ reason }) => reason === "KindsForgotten"),
      );
    },
  );

  scenario(
    "is recorded in the Receipt object of a foreign primary, and goes when that leaves the filter",
    {
      controllers: bundler([kindsIn("apps")], {
        for: ConfigMap.annotated("test.rouse.dev/set"),
        reconcile: async ({ data }, ctx) => void (await ctx.applySet(JSON.parse(data.json))),
      }),
    },
    async (rouse) => {
      const annotations = { "test.rouse.dev/set": "" };
      const primary = await rouse.create(ConfigMap, {
        metadata: { name: "b", annotations },
        data: { json: JSON.stringify([web("web")]) },
      });
      const receipt = await untilReceipt(rouse, "bundler", primary, (each) => ready(each).status === "True");
      expect(receipt.metadata.annotations[KINDS]).toBe("apps/v1/deployments/Deployment");
      expect(await rouse.get(ConfigMap, "b")).toEqual(primary);
      await rouse.patch(ConfigMap, "b", { metadata: { annotations: null } });
      await rouse.untilGone(Receipt, receiptName("bundler", primary));
      expect(await ownNames(rouse, Deployment)).toEqual([]);
    },
  );
});

scenarios("children in other namespaces", { controllers: bundler([Secret.anywhere(), ClusterRole]) }, (scenario) => {
  const copy = (namespace, name = "copy") => plain("Secret", name, { stringData: { k: "v" } }, namespace);

  scenario("are pruned although another copy fails, and are deleted with their primary", async (rouse) => {
    const [kept, revoked, taken] = await Promise.all([1, 2, 3].map(() => newNamespace(rouse)));
    await rouse.create(Secret, { metadata: { name: "copy", namespace: taken } });
    const role = ClusterRole.of({ metadata: { name: rouse.namespace } });
    const first = await applied(rouse, [copy(kept), copy(revoked), role]);
    expect(first.metadata.finalizers).toEqual([FINALIZER]);
    const { metadata } = await rouse.get(Secret, "copy", { namespace: kept });
    expect([metadata.ownerReferences, metadata.labels["rouse.dev/primary-uid"]]).toEqual([
      undefined,
      first.metadata.uid,
    ]);

    const second = await applied(rouse, [copy(taken), copy(kept), role]);
    expect(second.status.outcomes.slice(0, 2)).toEqual(["copy NotOwned", "copy applied"]);
    expect(ready(second)).toMatchObject({ status: "False", reason: "NotOwned" });
    expect(await ownNames(rouse, Secret, { namespace: revoked })).toEqual([]);

    await rouse.delete(Bundle, "b");
    await rouse.untilGone(Bundle, "b");
    expect(await ownNames(rouse, Secret, { namespace: kept })).toEqual([]);
    expect(await rouse.find(ClusterRole, rouse.namespace)).toBeUndefined();
    await rouse.get(Secret, "copy", { namespace: taken });
  });

  scenario(
    "are pruned by ctx.prune, unless they are retained",
    {
      controllers: bundler([Secret.anywhere()], {
        async reconcile({ spec }, ctx) {
          for (const each of JSON.parse(spec.json))
            await (each.metadata.name === "once"
              ? ctx.ensure(each)
              : ctx.apply(each, { retain: each.metadata.name === "retained" }));
          await ctx.prune(Secret);
        },
      }),
    },
    async (rouse) => {
      const namespace = await newNamespace(rouse);
      expect((await applied(rouse, [copy(namespace, "retained")])).metadata.finalizers).toBeUndefined();
      await applied(rouse, [copy(namespace), copy(namespace, "once"), copy(undefined, "near")]);
      expect(await ownNames(rouse, Secret, { namespace })).toEqual(["copy", "once", "retained"]);
      await applied(rouse, []);
      expect(await ownNames(rouse, Secret, { namespace })).toEqual(["retained"]);
      expect(await ownNames(rouse, Secret)).toEqual([]);
    },
  );

  scenario(
    "are revoked although the one that stays cannot be changed, and although they have gained an owner",
    async (rouse) => {
      const [stays, revoked] = await Promise.all([1, 2].map(() => newNamespace(rouse)));
      await applied(rouse, [copy(stays), copy(revoked)]);
      const { uid } = (await rouse.create(ConfigMap, { metadata: { name: "user", namespace: revoked } })).metadata;
      const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "user", uid }];
      await rouse.patch(Secret, "copy", { metadata: { ownerReferences } }, { namespace: revoked });
      await rouse.patch(Secret, "copy", { immutable: true }, { namespace: stays });
      expect(ready(await applied(rouse, [{ ...copy(stays), stringData: { k: "rotated" } }])).reason).toBe("Invalid");
      expect(await ownNames(rouse, Secret, { namespace: revoked })).toEqual([]);
    },
  );

  scenario("are read by one list, found by their metadata, and written beside a busy writer", async (rouse) => {
    const namespace = await newNamespace(rouse);
    const copies = (k) => Array.from({ length: 10 }, (_, i) => ({ ...copy(namespace, `c-${i}`), stringData: { k } }));
    await applied(rouse, copies("one"));
    await rouse.settle();
    let edits = 0;
    rouse.intercept = async (call, proceed) => {
      if (call.verb === "apply" && call.name === "c-3" && call.body.metadata.resourceVersion)
        await rouse.patch(Secret, "c-3", { metadata: { annotations: { seen: `${edits++}` } } }, { namespace });
      return proceed();
    };
    rouse.calls.length = 0;
    expect(ready(await applied(rouse, copies("two"))).status).toBe("True");
    expect((await rouse.get(Secret, "c-3", { namespace })).data.k).toBe(btoa("two"));
    await rouse.settle();
    const ofSecrets = (verb) => rouse.calls.filter((call) => call.verb === verb && call.resource.plural === "secrets");
    expect([...new Set(ofSecrets("get").map(({ name }) => name))]).toEqual(["c-3"]);

    // The relay carries only so much, and copies that have outgrown it must still be deleted.
    rouse.calls.length = 0;
    await rouse.delete(Bundle, "b");
    await rouse.untilGone(Bundle, "b");
    expect(ofSecrets("list").at(-1)).toMatchObject({ metadataOnly: true });
  });

  scenario("go with a primary that is deleted after its pass died making the first", async (rouse) => {
    const namespace = await newNamespace(rouse);
    const death = dieAfter(rouse, ({ verb, body }) => verb === "apply" && body.kind === "Secret");
    await want(rouse, [copy(namespace)]);
    await death;
    await rouse.stop();
    rouse.intercept = undefined;
    await rouse.delete(Bundle, "b");
    await rouse.start();
    await rouse.untilGone(Secret, "copy", { namespace });
  });

  scenario("are not left behind by a pass whose primary is removed by force meanwhile", async (rouse) => {
    const namespace = await newNamespace(rouse);
    rouse.intercept = async (call, proceed) => {
      if (call.verb !== "apply" || call.body.kind !== "Secret") return proceed();
      await rouse.patch(Bundle, "b", { metadata: { finalizers: null } });
      await rouse.delete(Bundle, "b");
      return proceed();
    };
    await want(rouse, [copy(namespace)]);
    await eventually("the delete", () => rouse.writes.some(({ verb }) => verb === "delete"));
    await rouse.untilGone(Secret, "copy", { namespace });
  });

  scenario(
    "of a restored primary are taken over or pruned, and those of a namesake elsewhere are not",
    async (rouse) => {
      const namespace = await newNamespace(rouse);
      const left = (name, home) => {
        const labels = {
          "rouse.dev/controller": "bundler",
          "rouse.dev/primary": "b",
          "rouse.dev/primary-namespace": home,
          "rouse.dev/primary-uid": "gone",
          "rouse.dev/set": "default",
        };
        return rouse.create(Secret, {
          metadata: { name, namespace, labels, annotations: { "rouse.dev/applied": "a" } },
        });
      };
      await Promise.all([left("copy", rouse.namespace), left("stale", rouse.namespace), left("others", "elsewhere")]);
      const { metadata } = await applied(rouse, [copy(namespace)]);
      expect(await ownNames(rouse, Secret, { namespace })).toEqual(["copy", "others"]);
      expect((await rouse.get(Secret, "copy", { namespace })).metadata.labels["rouse.dev/primary-uid"]).toBe(
        metadata.uid,
      );
    },
  );
});

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { ConfigMap, defineKind, defineResource } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect, inject } from "vitest";
import { audit } from "../../../infra/forwarder/audit.js";
import { installCrd } from "../../../infra/install/crds.js";
import { uninstall } from "../../../infra/install/uninstall.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { listAndWatch } from "../../../shared/kube/watch.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { crdFor } from "../../../shared/schema/crd.js";
import { startProxy } from "../../faults/proxy.js";
import { runs } from "../../support/properties.js";
import { hintFor } from "../../support/relay.js";
import { scenarios } from "../../support/scenarios.js";
import { admitWith } from "../../support/webhook.js";
import { Alien } from "./alien.js";
import { Gadget, Widget } from "./resources.js";
import { before, configMap, createWidget, mirror, widgetController } from "./widget.js";

const variant = (kind, changes) => defineKind()({ ...kind.resource, kind: kind.kind, ...changes });
const reconciled = async (rouse) => conditionOf(await rouse.get(Widget, "w"), "Reconciled");

function passOver(primary, controller, transport, briefing) {
  const hint = { ...hintFor(primary), reads: 2 };
  return runPass(hostFunction("test", controller, "e"), hint, {
    transport,
    settings: {},
    log: silentLog,
    briefing,
    prefetch: !!briefing,
  });
}

/** A connection through a proxy, which answers with its own 404 and `proxy.page` whenever `proxy.loses(request)`. */
async function throughProxy(context) {
  const cluster = inject("cluster");
  const read = (name) => readFileSync(join(dirname(cluster.kubeconfig), name));
  const proxy = { loses: () => false, page: "<h1>Not Found</h1>", requests: [] };
  const handle = async ({ request, response, forward }) => {
    proxy.requests.push(request.url);
    if (proxy.loses(request)) return response.writeHead(404).end(proxy.page);
    const reply = await forward();
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  };
  const tls = { key: read("apiserver.key"), cert: read("apiserver.crt"), ca: cluster.caData };
  const server = await startProxy(context, () => cluster.server, handle, tls);
  const connection = connectAs({ ...cluster, server }, cluster.adminToken);
  context.onTestFinished(() => connection.close());
  return Object.assign(proxy, { connection });
}

const listing = (kind) => ({
  controllers: widgetController({
    reads: [kind],
    reconcile: async (_, ctx) => void (ctx.status.count = (await ctx.list(kind)).length),
  }),
});

scenarios("a kind that gives 404", {}, (scenario) => {
  scenario(
    "fails the pass if it is served at another version",
    listing(variant(Gadget, { version: "v1beta1" })),
    async (rouse) => {
      await rouse.create(Gadget, { metadata: { name: "g" }, spec: {} });
      await createWidget(rouse);
      await rouse.until(Widget, "w", ({ status }) => status);
      const cause = "the cluster serves gadgets.test.rouse.dev at v1, and not at v1beta1";
      expect(await reconciled(rouse)).toMatchObject({
        status: "False",
        reason: "NotServed",
        message: expect.stringContaining(cause),
      });
      expect(rouse.logs.find(({ level }) => level === "warn").fields.error).toBe(cause);
    },
  );

  scenario(
    "is empty if discovery does not know it",
    listing(variant(Gadget, { plural: "nothings" })),
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      expect([(await rouse.get(Widget, "w")).status.count, (await reconciled(rouse)).status]).toEqual([0, "True"]);
    },
  );
});

// These tests run the passes themselves, over a connection of their own. All deliveries share that code.
scenarios("a 404", { controllers: mirror, deliveries: ["local"], start: false }, (scenario) => {
  const PAGES = ["<h1>Not Found</h1>", "404 page not found", "", "{}", '{"kind":"Status","reason":"NotFound"}'];

  scenario("reads as absence only if the object or its kind is absent", async (rouse, context) => {
    const [proxy, primary] = await Promise.all([throughProxy(context), createWidget(rouse)]);
    await Promise.all([
      rouse.create(Gadget, { metadata: { name: "a" }, spec: {} }),
      rouse.create(ConfigMap, configMap("a")),
    ]);
    const cases = fc.record({
      kind: fc.constantFrom(Gadget, ConfigMap),
      changes: fc.constantFrom({}, {}, { version: "v2" }, { plural: "nothings" }, { group: "nothing.rouse.dev" }),
      read: fc.constantFrom("get", "list", "peek", "peekList"),
      name: fc.constantFrom("a", "missing"),
      prefetched: fc.boolean(),
      lost: fc.constantFrom("nothing", "nothing", "the kind", "all but the primary"),
      page: fc.constantFrom(...PAGES),
    });
    const holds = async ({ kind: real, changes, read, name, prefetched, lost, page }) => {
      const kind = variant(real, changes);
      const byName = read === "get" || read === "peek";
      let found;
      const controller = widgetController({
        owns: [],
        reads: [kind],
        async reconcile(_, ctx) {
          const result = await (byName ? ctx[read](kind, name) : ctx[read === "list" ? "list" : "peek"](kind));
          found = [result ?? []].flat().some(({ metadata }) => metadata.name === name);
        },
      });
      const loses = {
        "the kind": ({ url }) => url.includes(kind.resource.plural),
        "all but the primary": ({ url }) => !url.includes("widgets"),
      };
      Object.assign(proxy, { page, loses: loses[lost] ?? (() => false) });
      const input = {
        kind: controller.description.sources[0].id,
        namespace: rouse.namespace,
        ...(byName ? { name } : { selector: "" }),
      };
      const { receipt } = await passOver(
        primary,
        controller,
        proxy.connection,
        prefetched ? { inputs: [input] } : undefined,
      );

      const kindIsAbsent = Boolean(changes.plural ?? changes.group);
      const fails = lost === "all but the primary" || (!kindIsAbsent && (lost === "the kind" || changes.version));
      expect(found).toBe(fails ? undefined : !kindIsAbsent && name === "a");
      if (fails) expect(receipt.error).toMatch(lost === "nothing" ? /at v1, and not at v2/ : /proxy|not at v2/);
    };
    await fc.assert(fc.asyncProperty(cases, holds), runs(60));
  });

  scenario("names a kind that was declared with the wrong scope", async (rouse) => {
    const kind = variant(Gadget, { scope: "Cluster" });
    const controller = widgetController({ reads: [kind], reconcile: (_, ctx) => ctx.get(kind, "a") });
    const { receipt } = await passOver(await createWidget(rouse), controller, rouse.admin);
    expect(receipt.error).toContain("gadgets.test.rouse.dev are namespaced");
  });

  scenario("for a missing object costs no further request", async (rouse, context) => {
    const { connection, requests } = await throughProxy(context);
    for (const { resource } of [Gadget, ConfigMap])
      expect((await connection.call({ verb: "get", resource, namespace: rouse.namespace, name: "a" })).code).toBe(404);
    expect(requests).toHaveLength(2);
  });

  scenario("from a proxy is not taken for a deletion that succeeded", async (rouse, context) => {
    const proxy = await throughProxy(context);
    await rouse.create(ConfigMap, configMap("a"));
    const primary = await createWidget(rouse);
    proxy.loses = ({ method }) => method === "DELETE";
    for (const doomed of [(ctx) => ctx.get(ConfigMap, "a"), () => primary]) {
      const controller = widgetController({
        deletes: [ConfigMap, Widget],
        reconcile: async (_, ctx) => ctx.delete(await doomed(ctx)),
      });
      expect((await passOver(primary, controller, proxy.connection)).receipt.error).toMatch(/cannot delete.*proxy/);
    }
  });

  scenario("from a proxy is not taken for a primary that has gone, at any call", async (rouse, context) => {
    const proxy = await throughProxy(context);
    const controller = widgetController({
      reconcile: (_, ctx) => ctx.step("make", () => {}),
      finalize: () => expect.unreachable(),
      finalizer: false,
    });
    // The calls are the check of the watch's copy or the first read, the read after the step, and the closing writes.
    for (const [index, [briefed, spared]] of [false, true]
      .flatMap((each) => [0, 1, 2].map((n) => [each, n]))
      .entries()) {
      const primary = await createWidget(rouse, {}, `w${index}`);
      let calls = 0;
      proxy.loses = ({ url }) => url.includes("/widgets/") && ++calls > spared;
      const outcome = await passOver(
        primary,
        controller,
        proxy.connection,
        briefed ? { primary, inputs: [] } : undefined,
      );
      if (spared < 2 || calls > spared)
        expect(outcome).toMatchObject({ result: "unanswered", cause: expect.stringContaining("proxy") });
    }
  });

  scenario("from a proxy fails an uninstall, which would leave finalizers behind", async (rouse, context) => {
    const proxy = await throughProxy(context);
    proxy.loses = ({ url }) => url.includes("widgets");
    const { namespace } = rouse;
    const descriptions = [{ name: "test", controllers: [mirror.description] }];
    const options = { namespace, descriptions, served: [namespace], report() {} };
    await expect(uninstall(proxy.connection, options)).rejects.toThrow(/cannot list widgets.*proxy/);
  });

  scenario("from a proxy empties no watch, and fails an audit", async (rouse, context) => {
    const proxy = await throughProxy(context);
    await createWidget(rouse);
    await passOver(await rouse.get(Widget, "w"), mirror, rouse.admin);
    proxy.loses = ({ url }) => url.includes("configmaps");
    const heard = [];
    const sink = {
      put() {},
      remove() {},
      listed: (keys) => heard.push([...keys]),
      failed: (cause) => heard.push(cause),
    };
    const stopping = new AbortController();
    context.onTestFinished(() => stopping.abort());
    void listAndWatch(proxy.connection, { resource: ConfigMap.resource, namespace: rouse.namespace }, sink, stopping);
    expect(await eventually("the watch to report", () => heard[0])).toMatch(/proxy/);
    await expect(audit(proxy.connection, mirror.description, "e", await rouse.get(Widget, "w"))).rejects.toThrow(
      /proxy/,
    );
    proxy.loses = () => false;
    expect(await eventually("the list", () => heard.find(Array.isArray))).toContain(`${rouse.namespace}/w`);
  });
});

scenarios("a refused receipt", { controllers: mirror, deliveries: ["local"], start: false }, (scenario) => {
  const PHRASES = [
    "uid",
    "metadata.uid: Invalid value",
    "spec.template.metadata.uid: Invalid value",
    "UID in precondition",
    "no",
  ];
  const controllers = widgetController({ for: Alien, reconcile() {} });

  scenario("means that the primary is gone only if it is", { controllers }, async (rouse, context) => {
    let denial;
    await admitWith(context, rouse, Alien, ({ subResource }) => !subResource && denial);
    await rouse.start();
    let count = 0;
    const cases = fc.record({
      denied: fc.option(
        fc.record({
          code: fc.constantFrom(400, 403, 409, 422),
          deny: fc.array(fc.constantFrom(...PHRASES), { minLength: 1 }).map(String),
        }),
      ),
      fate: fc.constantFrom("stays", "stays", "edited", "deleted", "replaced"),
    });
    const holds = async ({ denied, fate }) => {
      // A webhook answers before the server compares uids, so its refusal need not show that the name has a new owner.
      fc.pre(!denied || fate !== "replaced");
      const draft = { metadata: { name: `a${count++}` }, spec: {} };
      const { name } = draft.metadata;
      denial = denied;
      let uid;
      const isReceipt = (call) => call.name === name && call.body?.metadata?.annotations?.["receipt.rouse.dev/widget"];
      before(rouse, isReceipt, async () => {
        uid = (await rouse.get(Alien, name)).metadata.uid;
        if (fate === "edited") await rouse.patch(Alien, name, { spec: { value: "two" } });
        if (fate === "deleted" || fate === "replaced") await rouse.delete(Alien, name);
        if (fate === "replaced") await rouse.create(Alien, draft);
      });
      await rouse.create(Alien, draft);
      const ENDINGS = ["reconciled", "the primary is gone", "pass failed", "pass not answered"];
      const { message } = await eventually("the first pass to end", () => {
        const { id } = rouse.hints.find((hint) => hint.uid === uid);
        return rouse.logs.find((line) => line.fields.hint === id && ENDINGS.includes(line.message));
      });
      expect(message).toBe(fate === "deleted" || fate === "replaced" ? "the primary is gone" : "reconciled");
    };
    await fc.assert(fc.asyncProperty(cases, holds), runs(25));
  });
});

const Twin = defineResource({ ...Widget.definition, group: "twins.test.rouse.dev", kind: "Twin", plural: "twins" });
const OldTwin = variant(Twin, { version: "v1beta1" });

scenarios("a primary's own kind", { controllers: mirror, start: false }, (scenario) => {
  scenario("can be listed at another version, and the receipt agrees", async (rouse) => {
    const crd = crdFor(Twin.definition);
    crd.spec.versions.unshift({ ...crd.spec.versions[0], name: "v1beta1", storage: false });
    await installCrd(rouse.admin, crd);
    const reconcile = async (_, ctx) => void (ctx.status.count = (await ctx.list(OldTwin)).length);
    await rouse.start(widgetController({ for: Twin, reads: [OldTwin], reconcile }));
    for (const name of ["a", "b"]) await rouse.create(Twin, { metadata: { name }, spec: {} });
    await rouse.settle();
    expect((await rouse.list(Twin)).map(({ status }) => status.count)).toEqual([2, 2]);
  });
});

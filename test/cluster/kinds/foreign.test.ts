// Primaries of a kind that is not from `defineResource`.
import { randomBytes } from "node:crypto";
import { ClusterRole, ConfigMap, defineController, defineKind, Deployment, Namespace, Secret, Service } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { Gadget } from "../core/resources.js";
import { deployment, Receipt, receiptName, untilReceipt } from "./fixtures.js";

const ON = { "test.rouse.dev/on": "true" };
const OFF = { "test.rouse.dev/on": null };
const unique = () => randomBytes(4).toString("hex");

const noting = (kind, more) =>
  defineController({
    name: "noter",
    for: kind,
    owns: [ConfigMap],
    async reconcile({ metadata }, ctx) {
      ctx.status.passes = (ctx.status.passes ?? 0) + 1;
      await ctx.apply(ConfigMap.of({ metadata: { name: `${metadata.name}-note` }, data: { of: metadata.name } }));
      ctx.condition("Noted", true);
    },
    ...more,
  });

const theirs = (version) => defineKind()({ ...Gadget.resource, version, kind: "Gadget" });
const receiptOf = (rouse, primary, test) => untilReceipt(rouse, "noter", primary, test);
const isReady = (receipt) => conditionOf(receipt, "Ready")?.status === "True";

scenarios("a foreign primary", {}, (scenario) => {
  scenario(
    "keeps its resourceVersion through passes, failures, a poke, a pause, a deploy and its last pass",
    { controllers: noting(Secret.annotated(ON)) },
    async (rouse) => {
      const secret = await rouse.create(Secret, { metadata: { name: "a", annotations: ON }, stringData: { k: "v" } });
      const name = receiptName("noter", secret);
      const ask = (annotations) => rouse.patch(Receipt, name, { metadata: { annotations } });
      expect((await receiptOf(rouse, secret, isReady)).spec.primary).toMatchObject({ kind: "Secret", name: "a" });

      await ask({ "rouse.dev/poked": "1" });
      await receiptOf(rouse, secret, ({ status }) => status.passes === 2);
      await ask({ "rouse.dev/paused": "true" });
      await rouse.delete(ConfigMap, "a-note");
      await rouse.settle();
      expect(await rouse.find(ConfigMap, "a-note")).toBeUndefined();
      await ask({ "rouse.dev/paused": null });
      await rouse.until(ConfigMap, "a-note");

      await rouse.start(noting(Secret.annotated(ON), { reconcile: () => Promise.reject(new Error("broken")) }));
      await receiptOf(rouse, secret, (receipt) => conditionOf(receipt, "Ready").message === "broken");
      expect(await rouse.get(Secret, "a")).toEqual(secret);

      const left = await rouse.patch(Secret, "a", { metadata: { annotations: OFF } });
      await rouse.untilGone(Receipt, name);
      expect(await rouse.find(ConfigMap, "a-note")).toBeUndefined();
      expect(await rouse.get(Secret, "a")).toEqual(left);
      expect(rouse.writes.filter(({ resource }) => resource.plural === "secrets")).toEqual([]);
    },
  );

  scenario(
    "is not woken by its status, unless its fields name it",
    { start: false, controllers: noting(Service) },
    async (rouse) => {
      const spec = { type: "LoadBalancer", allocateLoadBalancerNodePorts: false, ports: [{ port: 80 }] };
      const service = await rouse.create(Service, { metadata: { name: "a" }, spec });
      const assign = (ip) =>
        rouse.patch(Service, "a", { status: { loadBalancer: { ingress: [{ ip }] } } }, { subresource: "status" });
      const hintsAfter = async (change) => {
        await rouse.settle();
        rouse.hints.length = 0;
        await change();
        await rouse.settle();
        return rouse.hints.length;
      };
      await rouse.start();
      await receiptOf(rouse, service, isReady);
      expect(await hintsAfter(() => assign("192.0.2.1"))).toBe(0);
      expect(await hintsAfter(() => rouse.patch(Service, "a", { spec: { selector: { a: "b" } } }))).toBe(1);

      await rouse.start(noting(Service.fields("status.loadBalancer")));
      expect(await hintsAfter(() => assign("192.0.2.2"))).toBe(1);
      expect(await hintsAfter(() => rouse.patch(Service, "a", { spec: { selector: { a: "c" } } }))).toBe(0);
    },
  );

  scenario(
    "gets a status only from a controller that has declared that",
    { start: false, controllers: noting(Service) },
    async (rouse) => {
      const loadBalancer = { ingress: [{ hostname: "lb.example.com" }] };
      const reconcile = (_, ctx) => ctx.patchStatus({ loadBalancer });
      const spec = { type: "LoadBalancer", allocateLoadBalancerNodePorts: false, ports: [{ port: 80 }] };
      await rouse.create(Service, { metadata: { name: "a" }, spec });
      await rouse.start(noting(Service, { reconcile }));
      await rouse.untilReceipt(Service, "a", (receipt) =>
        /needs "patchesStatus: true"/.test(conditionOf(receipt, "Ready").message),
      );

      await rouse.start(noting(Service.fields("spec", "status"), { reconcile, patchesStatus: true }));
      await rouse.untilReceipt(Service, "a", isReady);
      expect((await rouse.get(Service, "a")).status).toEqual({ loadBalancer });
      await rouse.patch(Service, "a", { spec: { selector: { a: "b" } } });
      await rouse.settle();
      expect(rouse.writes.filter(({ subresource }) => subresource === "status")).toHaveLength(1);
    },
  );

  for (const [by, kind] of [
    ["labels", Deployment.labelled(ON)],
    ["annotations", Deployment.annotated(ON)],
  ]) {
    scenario(
      `gets a last pass when it loses its ${by}, also while nothing runs`,
      { controllers: noting(kind) },
      async (rouse) => {
        const make = (name) => rouse.create(Deployment, deployment(name, { [by]: ON }));
        const [seen, unseen, deleted] = await Promise.all(["seen", "unseen", "deleted"].map(make));
        for (const each of [seen, unseen, deleted]) await receiptOf(rouse, each, isReady);

        await rouse.patch(Deployment, "seen", { metadata: { [by]: OFF } });
        await rouse.untilGone(ConfigMap, "seen-note");
        await rouse.untilGone(Receipt, receiptName("noter", seen));
        await rouse.delete(Deployment, "deleted");
        await rouse.untilGone(Receipt, receiptName("noter", deleted));

        await rouse.stop();
        await rouse.patch(Deployment, "unseen", { metadata: { [by]: OFF } });
        await rouse.start();
        await rouse.untilGone(ConfigMap, "unseen-note");
        await rouse.untilGone(Receipt, receiptName("noter", unseen));
        await rouse.settle();
        expect(rouse.stats.primaries).toBe(0);

        await rouse.patch(Deployment, "seen", { metadata: { [by]: ON } });
        await rouse.until(ConfigMap, "seen-note");
      },
    );
  }

  scenario(
    "keeps its finalizer, children and Receipt until its last pass has succeeded",
    {
      controllers: noting(Deployment.labelled(ON), {
        reads: [Secret],
        async finalize(_, ctx) {
          if (!(await ctx.get(Secret, "go"))) return ctx.wait("Released", "Held", "not yet");
        },
      }),
    },
    async (rouse) => {
      const web = await rouse.create(Deployment, deployment("web", { labels: ON }));
      await rouse.until(Deployment, "web", ({ metadata }) => metadata.finalizers.includes("rouse.dev/noter"));
      await receiptOf(rouse, web, isReady);
      await rouse.patch(Deployment, "web", { metadata: { labels: OFF } });
      await receiptOf(rouse, web, (receipt) => conditionOf(receipt, "Released")?.reason === "Held");
      await rouse.settle();
      await rouse.get(ConfigMap, "web-note");

      await rouse.create(Secret, { metadata: { name: "go" } });
      await rouse.untilGone(Receipt, receiptName("noter", web));
      expect((await rouse.get(Deployment, "web")).metadata.finalizers).toBeUndefined();
      expect(await rouse.find(ConfigMap, "web-note")).toBeUndefined();
    },
  );

  for (const [how, finalizer, ms] of [
    ["at once if it bears a finalizer", {}, 0],
    ["within minutes if it bears none", false, 300_000],
  ]) {
    const finalize = ({ data }, ctx) => (data?.drained ? undefined : ctx.wait("Drained", "NotYet", "not yet"));
    const controllers = noting(ConfigMap.labelled(ON).fields("data"), { finalizer, finalize });
    scenario(`that has left the filter is looked at again when it changes, ${how}`, { controllers }, async (rouse) => {
      const primary = await rouse.create(ConfigMap, { metadata: { name: "a", labels: ON } });
      await receiptOf(rouse, primary, isReady);
      await rouse.patch(ConfigMap, "a", { metadata: { labels: OFF } });
      await receiptOf(rouse, primary, (receipt) => conditionOf(receipt, "Drained"));
      await rouse.settle();
      await rouse.patch(ConfigMap, "a", { data: { drained: "yes" } });
      await rouse.advance(ms);
      await rouse.untilGone(Receipt, receiptName("noter", primary));
    });
  }

  scenario(
    "gets a last pass when its own controller takes it out of the filter",
    {
      controllers: noting(Secret.labelled(ON), {
        async reconcile(secret, ctx) {
          await ctx.apply(ConfigMap.of({ metadata: { name: "note" } }));
          await ctx.patch(secret, { metadata: { labels: OFF } });
        },
      }),
    },
    async (rouse) => {
      await rouse.create(Secret, { metadata: { name: "a", labels: ON } });
      await rouse.until(Secret, "a", ({ metadata }) => !metadata.labels);
      await rouse.untilGone(ConfigMap, "note");
      await eventually("no Receipt", async () => (await rouse.list(Receipt)).length === 0);
    },
  );

  scenario(
    "starts its back-off again when it changes, though it has no generation",
    {
      controllers: noting(ConfigMap.labelled(ON), {
        reconcile: () => Promise.reject(new Error("broken")),
      }),
    },
    async (rouse) => {
      const failures = () =>
        rouse.logs.filter(({ message }) => message === "pass failed").map(({ fields }) => fields.failures);
      await rouse.create(ConfigMap, { metadata: { name: "a", labels: ON } });
      for (const ms of [2000, 4000, 8000]) await rouse.advance(ms);
      expect(failures().at(-1)).toBeGreaterThan(3);
      rouse.logs.length = 0;
      await rouse.patch(ConfigMap, "a", { data: { k: "v" } });
      await eventually("a first failure", () => failures().includes(1));
    },
  );

  scenario(
    "is not run, nor its status lost, while its Receipt object cannot be read",
    { controllers: noting(Secret.labelled(ON)) },
    async (rouse) => {
      const secret = await rouse.create(Secret, { metadata: { name: "a", labels: ON } });
      await receiptOf(rouse, secret, isReady);
      let refused = 0;
      rouse.intercept = async (call, proceed) =>
        call.verb === "get" && call.resource.plural === "receipts" && refused++ === 0
          ? { code: 500, body: {} }
          : proceed();
      rouse.calls.length = 0;
      await rouse.patch(Secret, "a", { data: { k: "dg==" } });
      await receiptOf(rouse, secret, ({ status }) => status.passes === 2);
      expect(rouse.writes.filter(({ resource }) => resource.plural === "receipts")).toHaveLength(1);
    },
  );

  scenario(
    "of another project keeps its Receipt while the controller asks for a version that is not served",
    { controllers: noting(theirs("v1")) },
    async (rouse) => {
      const gadget = await rouse.create(Gadget, { metadata: { name: "a" } });
      await receiptOf(rouse, gadget, isReady);
      await rouse.start(noting(theirs("v2")));
      await rouse.start(noting(theirs("v1")));
      await receiptOf(rouse, gadget, ({ status }) => status.passes === 2);
      expect(await rouse.get(Gadget, "a")).toEqual(gadget);
    },
  );

  scenario(
    "may be cluster-scoped, and have a name such as system:node",
    { start: false, controllers: noting(Secret) },
    async (rouse) => {
      const labels = { "test.rouse.dev/run": unique() };
      await rouse.start([
        defineController({
          name: "roles",
          for: ClusterRole.labelled(labels),
          reconcile: (_, ctx) => ctx.event("Seen", "hello"),
        }),
        defineController({
          name: "spaces",
          for: Namespace.labelled(labels),
          owns: [ConfigMap],
          reconcile: async ({ metadata }, ctx) =>
            void (await ctx.apply(ConfigMap.of({ metadata: { namespace: metadata.name, name: "hello" } }))),
        }),
      ]);
      const role = await rouse.create(ClusterRole, { metadata: { name: `system:Test ${unique()}`, labels } });
      await untilReceipt(rouse, "roles", role, isReady);
      const events = { verb: "list", resource: { group: "", version: "v1", plural: "events" }, namespace: "default" };
      const { body } = await rouse.admin.call({ ...events, fieldSelector: `involvedObject.uid=${role.metadata.uid}` });
      expect(body.items.map(({ reason }) => reason)).toEqual(["Seen"]);

      await rouse.patch(Namespace, rouse.namespace, { metadata: { labels } });
      expect((await rouse.until(ConfigMap, "hello")).metadata.ownerReferences).toMatchObject([{ kind: "Namespace" }]);
      await rouse.delete(ClusterRole, role.metadata.name);
      await rouse.untilGone(Receipt, receiptName("roles", role));
    },
  );
});

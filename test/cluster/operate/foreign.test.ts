// The commands, on primaries whose kind is not from `defineResource`.
import { ConfigMap, defineController, Deployment, kindsIn, Secret } from "rouse";
import { expect } from "vitest";
import { annotate } from "../../../infra/cli/operate/annotate.js";
import { releaseFinalizers, releaseLines } from "../../../infra/cli/operate/release.js";
import { statusLines, statusRows, strandedRows } from "../../../infra/cli/operate/status.js";
import { explainAll, why, whyLines } from "../../../infra/cli/operate/why.js";
import { uninstall } from "../../../infra/install/uninstall.js";
import { scenarios } from "../../support/scenarios.js";
import { deployment, newNamespace, Receipt, receiptName, untilReceipt } from "../kinds/fixtures.js";
import { absent, recordInstall, scopeFor, text } from "./scope.js";

const HOUR = 3_600_000;
const ON = { "test.rouse.dev/on": "true" };
const OFF = { "test.rouse.dev/on": null };

const noting = (name, kind, more) =>
  defineController({
    name,
    for: kind,
    owns: [kindsIn("")],
    reads: [Secret],
    async reconcile({ metadata }, ctx) {
      ctx.status.passes = (ctx.status.passes ?? 0) + 1;
      await ctx.get(Secret, "token");
      await ctx.applySet([ConfigMap.of({ metadata: { name: `${metadata.name}-${name}` } })]);
    },
    ...more,
  });

const rowsOf = (rouse, scope) => statusRows(scope, { namespace: rouse.namespace, staleAfter: HOUR });
const passes = (rouse, controller, primary, count) =>
  untilReceipt(rouse, controller, primary, ({ status }) => status.passes === count);

scenarios("operating a foreign primary", { deliveries: ["local"] }, (scenario) => {
  const two = [noting("first", Deployment.labelled(ON)), noting("second", Deployment.annotated(ON))];
  scenario("why, status, pause and poke go by each controller's Receipt", { controllers: two }, async (rouse) => {
    const [web, half] = await Promise.all([
      rouse.create(Deployment, deployment("web", { labels: ON, annotations: ON })),
      rouse.create(Deployment, deployment("half", { labels: ON })),
      rouse.create(Deployment, deployment("plain")),
    ]);
    await Promise.all([passes(rouse, "first", web, 1), passes(rouse, "second", web, 1)]);
    await rouse.settle();
    const writes = [];
    const call = (next) => (next.body && writes.push(next.resource.plural), rouse.admin.call(next));
    const scope = await scopeFor(rouse, two, { connection: { call } });

    const { findings, unselected } = await explainAll(scope, ["deploy/half"], HOUR);
    expect(findings).toMatchObject([{ controller: "first", state: "ready", foreign: { status: { passes: 1 } } }]);
    expect(text(whyLines(scope, findings[0]))).toMatch(
      /Ready +True[^]*\n {2}ConfigMap list in \S+ with \S+ +unchanged/,
    );
    expect(unselected).toEqual([expect.stringMatching(/second .* lacks the annotation test.rouse.dev\/on=true/)]);
    await expect(annotate(scope, "pause", ["deploy/web", "deploy/plain"])).rejects.toThrow(
      "for first, it lacks the label test.rouse.dev/on=true",
    );
    expect((await rowsOf(rouse, scope)).map(({ counts }) => counts.ready)).toEqual([2, 1]);

    await rouse.stop();
    await annotate(scope, "poke", ["deployments.apps/half"]);
    await rouse.delete(ConfigMap, "web-second");
    expect(await why(scope, ["deploy/half", "deploy/web"], HOUR)).toMatchObject([
      { state: "waiting", due: { cause: "poked" } },
      { state: "ready" },
      { state: "waiting", due: { cause: expect.stringMatching(/^ConfigMap list .* changed$/) } },
    ]);
    const late = await rouse.create(Deployment, deployment("late", { labels: ON }));
    expect(await annotate(scope, "pause", ["deploy/web", "deploy/late"])).toMatchObject([
      { result: "paused" },
      { result: "paused" },
    ]);
    await rouse.start();
    await passes(rouse, "first", half, 2);
    await rouse.settle();
    expect([await rouse.find(ConfigMap, "web-second"), await rouse.find(ConfigMap, "late-first")]).toEqual([
      undefined,
      undefined,
    ]);
    expect(text(statusLines(await rowsOf(rouse, scope)))).toMatch(/\/web +paused .*\(first\)\n.*\/web .*\(second\)/);

    const resumed = await annotate(scope, "resume", ["deploy"], { all: true });
    expect(resumed.map(({ name, result }) => `${name} ${result}`)).toEqual([
      "half not paused",
      "late resumed",
      "web resumed",
    ]);
    await Promise.all([rouse.until(ConfigMap, "web-second"), passes(rouse, "first", late, 1)]);

    await rouse.patch(Deployment, "web", { metadata: { annotations: { "rouse.dev/paused": "true" } } });
    expect(await annotate(scope, "resume", ["deploy/web"])).toMatchObject([
      { result: "failed", error: expect.stringContaining(`annotate deployment/web -n ${rouse.namespace}`) },
    ]);
    expect(new Set(writes)).toEqual(new Set(["receipts"]));
  });

  const ofSecrets = noting("secrets", Secret.annotated(ON), { finalize() {} });
  scenario("no command reads or shows a Secret's data", { controllers: ofSecrets }, async (rouse) => {
    const annotations = { ...ON, "kubectl.kubernetes.io/last-applied-configuration": '{"stringData":"hunter2"}' };
    await rouse.create(Secret, { metadata: { name: "token" }, stringData: { password: "hunter2" } });
    const secret = await rouse.create(Secret, { metadata: { name: "a", annotations }, stringData: { k: "hunter2" } });
    await passes(rouse, "secrets", secret, 1);
    await rouse.settle();
    await rouse.stop();
    await rouse.patch(Secret, "token", { stringData: { password: "hunter2", more: "x" } });
    const replies = [];
    async function call(next) {
      const reply = await rouse.admin.call(next);
      replies.push(reply);
      return reply;
    }
    const scope = await scopeFor(rouse, ofSecrets, { connection: { call } });
    const shown = [await explainAll(scope, ["secret/a"], HOUR), await rowsOf(rouse, scope)];
    expect(shown[0].findings).toMatchObject([{ due: { cause: `Secret ${rouse.namespace}/token changed` } }]);
    shown.push(await annotate(scope, "poke", ["secrets"], { all: true }));
    const options = { namespace: rouse.namespace, descriptions: scope.descriptions, served: [rouse.namespace] };
    await uninstall({ call }, { ...options, dryRun: true, report: (line) => shown.push(line) });
    expect(JSON.stringify(shown)).toContain("remove the finalizer rouse.dev/secrets");
    expect(JSON.stringify(shown)).not.toContain("hunter2");
    expect(JSON.stringify(replies)).not.toContain(btoa("hunter2"));
  });

  const leaving = [
    noting("plain", Deployment.labelled(ON)),
    noting("waits", Deployment.labelled(ON), { finalize: (_, ctx) => ctx.wait("Released", "Held", "not yet") }),
  ];
  scenario("a last pass that is stuck is explained, and can be resumed", { controllers: leaving }, async (rouse) => {
    const web = await rouse.create(Deployment, deployment("web", { labels: ON }));
    await Promise.all([passes(rouse, "plain", web, 1), passes(rouse, "waits", web, 1)]);
    const [scope, plain] = await Promise.all([scopeFor(rouse, leaving), scopeFor(rouse, leaving[0])]);
    await annotate(plain, "pause", ["deploy/web"]);
    await rouse.patch(Deployment, "web", { metadata: { labels: OFF } });
    await untilReceipt(rouse, "waits", web, ({ status }) => status.conditions.some(({ reason }) => reason === "Held"));
    const left = "lacks the label test.rouse.dev/on=true";
    expect(await why(scope, ["deploy/web"], HOUR)).toMatchObject([
      { left, state: "paused", summary: expect.stringContaining("its last pass waits") },
      { left, state: "waiting", summary: expect.stringMatching(/left the filter.*Released is False: Held: not yet/) },
    ]);
    expect((await rowsOf(rouse, scope)).map(({ attention }) => attention.length)).toEqual([1, 1]);

    expect(await annotate(plain, "resume", ["deploy"], { all: true })).toMatchObject([{ result: "resumed" }]);
    await rouse.untilGone(Receipt, receiptName("plain", web));
    await expect(why(plain, ["deploy/web"], HOUR)).rejects.toThrow(`for plain, it ${left}`);
  });

  scenario("Receipt objects that are out of reach are named as the cause", { controllers: two[0] }, async (rouse) => {
    await passes(rouse, "first", await rouse.create(Deployment, deployment("web", { labels: ON })), 1);
    const scope = await scopeFor(rouse, two[0]);
    const answering = (reply) => ({
      ...scope,
      connection: { call: async (next) => (next.resource?.plural === "receipts" ? reply : rouse.admin.call(next)) },
    });
    await rouse.stop();
    await rouse.create(Deployment, deployment("new", { labels: ON }));
    for (const [broken, name, cause] of [
      [answering({ code: 404, body: {} }), "web", "the CRD receipts.rouse.dev is not installed"],
      [answering({ code: 403, body: { message: "forbidden" } }), "web", "in Receipt objects, but this command cannot"],
      [{ ...scope, installNamespace: "default" }, "web", `pass --install-namespace ${rouse.namespace}`],
    ]) {
      await expect(why(broken, [`deploy/${name}`], HOUR)).rejects.toThrow(cause);
      await expect(annotate(broken, "pause", [`deploy/${name}`])).rejects.toThrow(cause);
      expect(await rowsOf(rouse, broken)).toMatchObject([{ error: expect.stringContaining(cause) }]);
    }
    await expect(annotate({ ...scope, installNamespace: "nowhere" }, "pause", ["deploy/new"])).rejects.toThrow(
      "there is no namespace nowhere",
    );
  });

  const FAR = "children.rouse.dev/far";
  const THEIRS = "example.test/clean-up";
  const far = noting("far", Deployment.annotated(ON), {
    owns: [ConfigMap.anywhere()],
    finalizer: { name: "example.test/shared" },
    finalize() {},
    reconcile: ({ metadata: { name, annotations } }, ctx) =>
      ctx.applySet([
        ConfigMap.of({ metadata: { name, namespace: annotations.to } }),
        ConfigMap.of({ metadata: { name, finalizers: [THEIRS] } }),
      ]),
  });
  scenario("the finalizer for far children is found, released and uninstalled", { controllers: far }, async (rouse) => {
    const { namespace } = rouse;
    const to = await newNamespace(rouse);
    const finalizersOf = async (kind, name) => (await rouse.get(kind, name)).metadata.finalizers;
    await rouse.create(Deployment, deployment("others", { finalizers: ["example.test/shared"] }));
    for (const name of ["a", "b"]) await rouse.create(Deployment, deployment(name, { annotations: { ...ON, to } }));
    await Promise.all(["a", "b"].map((name) => rouse.until(ConfigMap, name)));
    await rouse.settle();
    await rouse.stop();
    // A restore from backup keeps no record of who added a finalizer.
    await rouse.patch(Deployment, "a", { metadata: { managedFields: [{}] } });
    const stranded = async () => strandedRows(await scopeFor(rouse, absent), { namespace, staleAfter: 1 });
    await recordInstall(rouse, far);
    expect(await stranded()).toEqual([]);
    await recordInstall(rouse, absent);
    expect((await stranded()).map((row) => row.stranded.map(({ name, finalizer }) => `${name} ${finalizer}`))).toEqual([
      [`a ${FAR}`, `b ${FAR}`],
      ["b example.test/shared"],
    ]);

    const released = await releaseFinalizers(await scopeFor(rouse, absent), { words: ["deploy/b"] });
    expect(text(releaseLines(released))).toContain("rouse.dev/controller=far,rouse.dev/primary-uid finds them");
    expect(await finalizersOf(Deployment, "b")).toBeUndefined();

    const lines = [];
    const earlier = { namespace, descriptions: [], served: [namespace], whole: true, dryRun: true };
    await uninstall(rouse.admin, { ...earlier, report: (line) => lines.push(line) });
    expect(lines.filter((line) => line.startsWith("delete Receipt"))).toHaveLength(2);
    expect(lines).toContainEqual(expect.stringMatching(/^keep the children that far made/));

    const descriptions = [{ name: "test", controllers: [far.description] }];
    await uninstall(rouse.admin, { namespace, descriptions, served: [namespace], report() {} });
    expect(await finalizersOf(Deployment, "a")).toBeUndefined();
    expect(await finalizersOf(Deployment, "others")).toEqual(["example.test/shared"]);
    expect(await finalizersOf(ConfigMap, "a")).toEqual([THEIRS]);
    expect(await rouse.list(Receipt)).toEqual([]);
    const kept = await rouse.admin.call({ verb: "list", resource: ConfigMap.resource, namespace: to });
    expect(kept.body.items.map(({ metadata }) => metadata.name)).toEqual(expect.arrayContaining(["a", "b"]));
  });
});

import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ConfigMap, defineResource, Namespace, Secret, Service, z } from "rouse";
import { expect, inject } from "vitest";
import { formatJson } from "../../../infra/cli/operate/output.js";
import { applyFiles } from "../../../infra/cli/plan/files.js";
import { Overlay } from "../../../infra/cli/plan/overlay.js";
import { plan, planLines } from "../../../infra/cli/plan/plan.js";
import { tempFolder } from "../../support/cli.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, editWidget, widgetController } from "../core/widget.js";
import { recordInstall, scopeFor, text, unused } from "./scope.js";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const controllers = widgetController({
  async reconcile({ spec }, ctx) {
    for (const name of spec.names) await ctx.apply(configMap(name, { value: spec.value }));
    await ctx.prune(ConfigMap);
    ctx.status.count = (await ctx.list(ConfigMap, { labels: { "rouse.dev/primary": "w" } })).length;
  },
  finalize() {},
});

const inFile = (kind, name, { metadata, ...rest }) => ({
  file: "in.yaml",
  line: 7,
  object: { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name, ...metadata }, ...rest },
});
const contents = async (rouse) =>
  (await Promise.all([Widget, ConfigMap, Secret].map((kind) => rouse.list(kind))))
    .flat()
    .filter(({ metadata }) => metadata.name !== "kube-root-ca.crt");
const actions = ({ changes }) => changes.map(({ action, kind, name }) => `${action} ${kind} ${name}`).sort();

/** Plans, and checks that nothing was written. */
async function planned(rouse, request, code = controllers) {
  const calls = [];
  const connection = { call: (call) => (calls.push(call), rouse.admin.call(call)) };
  const before = await contents(rouse);
  const result = await plan(await scopeFor(rouse, code, { connection, needsCode: true }), request);
  expect(calls.filter(({ verb, dryRun }) => !["get", "list"].includes(verb) && !dryRun)).toEqual([]);
  expect(await contents(rouse)).toEqual(before);
  return { ...result, text: text(planLines(result)) };
}

scenarios("plan", { controllers, deliveries: ["local"] }, (scenario) => {
  scenario("the receipt in a status is not shown", async (rouse) => {
    await createWidget(rouse, { names: ["a"] });
    await rouse.settle();
    await rouse.stop();
    await editWidget(rouse, { names: ["a", "b"] });
    const result = await planned(rouse, {});
    expect(result.text).toContain("+  count: 2\n");
    expect(result.text).not.toContain("receipts");
  });

  scenario("it shows nothing at rest, and then just what a pass goes on to do", async (rouse) => {
    await createWidget(rouse, { names: ["a", "b"] });
    await rouse.settle();
    await rouse.stop();
    expect((await planned(rouse, {})).text).toBe("1 pass: no changes. Nothing was written.\n");
    expect((await planned(rouse, { words: ["widgets"] })).passes).toHaveLength(1);

    await editWidget(rouse, { value: "two", names: ["b", "c", "d"] });
    await rouse.patch(Widget, "w", { metadata: { annotations: { "rouse.dev/paused": "true" } } });
    const result = await planned(rouse, { words: ["widget/w"] });
    expect(actions(result)).toEqual([
      "create ConfigMap c",
      "create ConfigMap d",
      "delete ConfigMap a",
      "update ConfigMap b",
      "update Widget w",
    ]);
    expect(result.text).toContain("-  value: one\n+  value: two\n");
    expect(result.text).toContain("-  count: 2\n+  count: 3\n");
    expect(result.text).not.toContain("observedGeneration");
    expect(result.text).toContain("This is what resuming would do");
  });

  scenario("a file's primary need not exist, nor its namespace", { start: false }, async (rouse) => {
    const spec = { names: ["a"] };
    const result = await planned(rouse, { manifests: [inFile(Widget, "w", { spec })] });
    expect(actions(result)).toEqual(["create ConfigMap a", "create Widget w"]);
    expect(result.text).toMatch(/\+ {4}- rouse\.dev\/widget\n[^]*\+ {2}count: 1\n/);

    const namespace = `${rouse.namespace}-new`;
    const manifests = [inFile(Widget, "w", { metadata: { namespace }, spec }), inFile(Namespace, namespace, {})];
    expect((await planned(rouse, { manifests })).text).toContain(`create ConfigMap ${namespace}/a (not checked by`);
    expect(await rouse.find(Namespace, namespace)).toBeUndefined();
    await expect(planned(rouse, { manifests, namespace: "other" })).rejects.toThrow(/in\.yaml:7: .* but -n says other/);
    await expect(planned(rouse, { manifests: [inFile(Widget, "w", { spec: { names: 3 } })] })).rejects.toThrow(
      /^in\.yaml:7: cannot apply widgets.*names/,
    );
  });

  scenario("what cannot be planned is never reported as no changes", { start: false }, async (rouse) => {
    const fails = (kind) => expect(planned(rouse, { manifests: [inFile(kind, "w", {})] })).rejects;
    await fails({ ...Widget, kind: "Wigdet" }).toThrow(/^in\.yaml:7: no known controller reads Wigdet/);
    await fails({ ...Widget, apiVersion: "test.rouse.dev/v9" }).toThrow("takes Widget of test.rouse.dev/v1");
    expect((await planned(rouse, {})).text).toContain(`There is nothing to plan in ${rouse.namespace}; see -n and -A`);
    await recordInstall(rouse, controllers);
    const scope = await scopeFor(rouse, controllers, { name: "other", needsCode: true });
    await expect(plan(scope, {})).rejects.toThrow("the cluster runs test, whose code is not here");

    await createWidget(rouse);
    const away = { ...(await scopeFor(rouse, controllers, { needsCode: true })), namespace: "default" };
    expect((await plan(away, { allNamespaces: true })).passes).toMatchObject([{ namespace: rouse.namespace }]);
  });

  scenario("a file drops what kubectl last applied, and keeps what others set", async (rouse) => {
    const annotations = { [LAST_APPLIED]: JSON.stringify(inFile(Widget, "w", { spec: { names: ["a"] } }).object) };
    await rouse.create(Widget, { metadata: { name: "w", annotations }, spec: { names: ["a"], value: "mine" } });
    await rouse.settle();
    await rouse.stop();
    const result = await planned(rouse, { manifests: [inFile(Widget, "w", { spec: {} })] });
    expect(actions(result)).toEqual(["delete ConfigMap a", "update Widget w"]);
    expect(result.changes.find(({ kind }) => kind === "Widget").diff).toContain("   value: mine");
  });

  scenario(
    "a key with no value, or a misspelt one, has the outcome that kubectl apply gives it",
    { start: false },
    async (rouse, context) => {
      const { kubectl, kubeconfig } = inject("cluster");
      const cwd = tempFolder(context);
      const flags = [`--kubeconfig=${kubeconfig}`, "--cache-dir=cache", `--namespace=${rouse.namespace}`];
      const live = { value: "mine", ref: "kept", names: ["a"] };
      const empty = { value: null, names: null };
      const cases = [
        { name: "new", spec: empty },
        { name: "created", live, spec: empty },
        { name: "applied", live, last: { value: "mine" }, spec: empty },
        { name: "applied-empty", live, last: empty, spec: empty },
        { name: "misspelt", live, last: { value: "mine" }, sepc: { value: "x" } },
      ];
      const scope = await scopeFor(rouse, controllers, { needsCode: true });
      const ours = [];
      for (const { name, live, last, ...fields } of cases) {
        const annotations = last && { [LAST_APPLIED]: JSON.stringify(inFile(Widget, name, { spec: last }).object) };
        if (live) await rouse.create(Widget, { metadata: { name, annotations }, spec: live });
        const entry = inFile(Widget, name, fields);
        writeFileSync(join(cwd, `${name}.json`), JSON.stringify(entry.object));
        const applied = applyFiles(scope, new Overlay(rouse.admin), [entry]);
        ours.push(
          await applied.then(
            ({ primaries }) => primaries[0].object.spec,
            ({ message }) => message,
          ),
        );
      }
      const refusal = await promisify(execFile)(kubectl, [...flags, "apply", "-f", "."], { cwd }).catch(
        ({ stderr }) => stderr,
      );
      expect([ours.pop(), refusal]).toEqual([expect.stringContaining("sepc"), expect.stringContaining("sepc")]);
      expect(ours).toEqual(
        await Promise.all(cases.slice(0, -1).map(async ({ name }) => (await rouse.get(Widget, name)).spec)),
      );
    },
  );

  scenario(
    "a change to the CRD is shown, and one that the server would refuse is an error",
    { start: false },
    async (rouse) => {
      const codeWith = (change) =>
        widgetController({ for: defineResource({ ...Widget.definition, ...change }), reconcile() {} });
      await createWidget(rouse);
      for (const request of [{ allNamespaces: true }, { words: ["widget/w"] }]) {
        const result = await planned(rouse, request, codeWith({ version: "v2" }));
        expect(result.text).toMatch(
          /^The CRD widgets.test.rouse.dev would be refused: objects may still be stored as v1, .* versions: \{ v1: \{\} \}.*"rouse migrate widgets.test.rouse.dev".*\nNo pass was planned/,
        );
        expect(result.refusals).toHaveLength(1);
      }
      expect((await planned(rouse, {}, codeWith({ version: "v2", versions: { v1: {} } }))).text).toMatch(
        /\+ .*name: v2\n[^]*Install the CRD widgets.test.rouse.dev to plan its passes: .* at v2, and the cluster serves v1\n/,
      );
      const wider = codeWith({
        spec: Widget.definition.spec.extend({ colour: z.string().optional(), ref: z.int().optional() }),
      });
      expect((await planned(rouse, {}, wider)).text).toMatch(
        /^update CustomResourceDefinition widgets.test.rouse.dev\n[^]*\+ +colour:\n/,
      );
      const manifests = [inFile(Widget, "w", { spec: { ref: 3 } })];
      await expect(planned(rouse, { manifests }, wider)).rejects.toThrow(/spec.ref.* against the installed CRDs/);

      /** Plans while the CRD is read as `change` leaves it. */
      async function withCrd(change, code) {
        const call = async (next) => {
          const reply = await rouse.admin.call(next);
          return next.resource.plural === "customresourcedefinitions" && next.verb === "get" ? change(reply) : reply;
        };
        return text(
          planLines(
            await plan(await scopeFor(rouse, code, { connection: { call }, needsCode: true, more: [unused] }), {}),
          ),
        );
      }
      const foreign = ({ code, body }) => ({
        code,
        body: code === 200 ? { ...body, metadata: { name: body.metadata.name } } : body,
      });
      expect(await withCrd((reply) => reply, wider)).toContain("as this cluster has none of their CRDs: unused.");
      expect(await withCrd(foreign, wider)).not.toContain("CustomResourceDefinition");
      expect(await withCrd(foreign, codeWith({ version: "v2" }))).toContain(
        "does not fit: the code takes Widget at v2",
      );
      expect(await withCrd(() => ({ code: 403, body: {} }), wider)).toContain(
        "CRDs were not planned, as this account may not read",
      );
    },
  );

  scenario(
    "it stops at a step whose result is used and at a mutating Service call, and runs neither",
    { start: false },
    async (rouse) => {
      const ran = [];
      const outside = widgetController({
        services: [Service],
        async reconcile({ spec }, ctx) {
          await ctx.apply(configMap(spec.value));
          if (spec.value === "step")
            await ctx
              .step("order", () => ran.push("order"))
              .then(String)
              .catch(() => {});
          else await ctx.service("api", { port: 80, method: "POST", path: "/orders" });
          await ctx.apply(configMap("after"));
        },
      });
      for (const value of ["post", "step"]) await createWidget(rouse, { value }, value);
      const result = await planned(rouse, {}, outside);
      expect(result.passes.map(({ stoppedAt }) => stoppedAt)).toEqual([
        `POST /orders of Service ${rouse.namespace}/api`,
        'the step "order"',
      ]);
      expect(result.text).toContain(
        "2 passes, 2 shown only in part: 2 to create, 0 to update, 0 to delete, 1 step to take so far.",
      );
      expect([ran, actions(result)]).toEqual([[], ["create ConfigMap post", "create ConfigMap step"]]);
    },
  );

  scenario("no Secret's value is shown, wherever a controller puts it", { start: false }, async (rouse) => {
    const careless = widgetController({
      owns: [ConfigMap, Secret],
      async reconcile(_widget, ctx) {
        const value = atob((await ctx.get(Secret, "token")).data.key);
        await ctx.apply(Secret.of({ metadata: { name: "copy" }, stringData: { key: value, pin: "§" } }));
        await ctx.apply(configMap("url", { url: `db://me:${value}@host` }));
        throw new Error(`${value} was refused`);
      },
    });
    await createWidget(rouse);
    const old = { stringData: { key: "hunter-old", gone: "hunter-gone" } };
    const annotations = { [LAST_APPLIED]: JSON.stringify(inFile(Secret, "token", { stringData: { x: "hunter-x" } })) };
    await rouse.create(Secret, { metadata: { name: "token", annotations }, ...old });
    const manifests = [inFile(Secret, "token", { stringData: { key: "hunter-new" } })];
    const result = await planned(rouse, { manifests }, careless);
    expect(result.text).toContain('-  key: "*** (before)"\n+  key: "*** (after)"\n');
    expect(result.text).toContain("db://me:***@host");
    expect(result.text).toContain("would fail: *** was refused");
    expect(formatJson(result)).not.toMatch(/hunter|aHVudGVy|§|wqc=/);
    await expect(
      planned(rouse, { manifests: [inFile(Secret, "token", { stringData: { pin: 1234 } })] }, careless),
    ).rejects.toThrow(/^in.yaml:7: stringData.pin of the Secret token is not text; put it in quotes$/);
  });

  scenario("a setting is masked, and the rest of the environment is not sought", { start: false }, async (rouse) => {
    const careless = widgetController({
      config: z.object({ API_TOKEN: z.string(), VERIFY: z.string() }),
      async reconcile(_widget, ctx) {
        await ctx.apply(configMap("url", { url: `https://example.test/?key=${ctx.config.API_TOKEN}`, other: "true" }));
        throw new Error(`${ctx.config.API_TOKEN} was refused`);
      },
    });
    await createWidget(rouse);
    const result = await planned(rouse, { env: { API_TOKEN: "hunter2", VERIFY: "true", USER: "example" } }, careless);
    expect(result.text).toContain("https://example.test/?key=***");
    expect(result.text).toContain('other: "true"');
    expect(result.text).toContain("would fail: *** was refused");
    expect(formatJson(result)).not.toContain("hunter2");
  });
});

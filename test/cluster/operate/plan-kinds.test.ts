// Plans for foreign primaries, sets and kinds that are known only at run time.
import { allKinds, ConfigMap, defineController, Namespace, Secret } from "rouse";
import { expect } from "vitest";
import { plan, planLines } from "../../../infra/cli/plan/plan.js";
import { mayWrite } from "../../../shared/kube/transport.js";
import { scenarios } from "../../support/scenarios.js";
import { newNamespace, untilReceipt } from "../kinds/fixtures.js";
import { scopeFor, text } from "./scope.js";

const TO = "test.rouse.dev/to";

const inFile = (kind, metadata, rest) => ({
  file: "in.yaml",
  line: 1,
  object: { apiVersion: kind.apiVersion, kind: kind.kind, metadata, ...rest },
});

async function planned(rouse, code, request) {
  const calls = [];
  const connection = { call: (call) => (calls.push(call), rouse.admin.call(call)) };
  const result = await plan(await scopeFor(rouse, code, { connection, needsCode: true }), request);
  expect(calls.filter((call) => mayWrite(call) && !call.dryRun)).toEqual([]);
  expect(result.passes.flatMap(({ error }) => error ?? [])).toEqual([]);
  const actions = result.changes.map(({ action, kind, checked }) => `${action} ${kind}${checked ? "" : "?"}`);
  return { actions: actions.sort(), text: text(planLines(result)) };
}

scenarios("plan", { deliveries: ["local"] }, (scenario) => {
  const copier = defineController({
    name: "copier",
    for: Secret.annotated(TO),
    owns: [Secret.anywhere()],
    async reconcile({ metadata: { name, annotations }, data }, ctx) {
      await ctx.applySet([Secret.of({ metadata: { name, namespace: annotations[TO] }, data })]);
    },
  });
  scenario("it follows a foreign primary from its first pass to its last", { controllers: copier }, async (rouse) => {
    const [one, two] = await Promise.all([newNamespace(rouse), newNamespace(rouse)]);
    const stringData = { password: "hunter2" };
    const file = (name, to) => inFile(Secret, { name, annotations: { [TO]: to } }, { stringData });
    const first = await planned(rouse, copier, { manifests: [file("a", one), inFile(Secret, { name: "other" })] });
    expect(first.actions).toEqual(["create Receipt?", "create Secret", "create Secret", "create Secret"]);
    expect(first.text).toContain(`Secret ${rouse.namespace}/other gets no pass: for copier, it lacks the annotation`);
    expect(first.text).toContain("children.rouse.dev/copier");
    expect(first.text).not.toMatch(/hunter2|aHVudGVyMg/);

    const secret = await rouse.create(Secret, { metadata: { name: "a", annotations: { [TO]: one } }, stringData });
    await untilReceipt(rouse, "copier", secret);
    await rouse.settle();
    await rouse.stop();
    expect((await planned(rouse, copier, {})).text).toMatch(/^1 pass: no changes/);
    const moved = await planned(rouse, copier, { manifests: [file("a", two)] });
    expect(moved.text).toContain(`delete Secret ${one}/a`);
    expect(moved.text).toContain(`create Secret ${two}/a`);

    const last = await planned(rouse, copier, { manifests: [file("a", null)] });
    expect(last.actions).toEqual(["delete Receipt?", "delete Secret", "update Secret"]);
    expect(last.text).toContain("so this is the last pass of copier");
    await rouse.patch(Secret, "a", { metadata: { annotations: { [TO]: null } } });
    expect((await planned(rouse, copier, { words: ["secrets"] })).actions).toEqual(last.actions);
  });

  const installer = defineController({
    name: "installer",
    for: ConfigMap.annotated(TO),
    owns: [allKinds().anywhere()],
    async reconcile({ metadata, data }, ctx) {
      await ctx.applySet(JSON.parse(data.json), { namespace: metadata.annotations[TO] });
    },
  });
  scenario(
    "it shows what rests on a Namespace or CRD of the same set",
    { start: false, controllers: installer },
    async (rouse) => {
      const to = `${rouse.namespace}-new`;
      const group = `${rouse.namespace}.test.rouse.dev`;
      const schema = { openAPIV3Schema: { type: "object" } };
      const spec = {
        group,
        scope: "Namespaced",
        names: { kind: "Part", plural: "parts" },
        versions: [{ name: "v1", served: true, storage: true, schema }],
      };
      const set = [
        { apiVersion: `${group}/v1`, kind: "Part", metadata: { name: "p", namespace: rouse.namespace } },
        { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "s" } },
        {
          apiVersion: "apiextensions.k8s.io/v1",
          kind: "CustomResourceDefinition",
          metadata: { name: `parts.${group}` },
          spec,
        },
        Namespace.of({ metadata: { name: to } }),
      ];
      await rouse.create(ConfigMap, {
        metadata: { name: "c", annotations: { [TO]: to } },
        data: { json: JSON.stringify(set) },
      });
      const result = await planned(rouse, installer, { words: ["cm/c"] });
      expect(result.actions).toEqual([
        "create CustomResourceDefinition",
        "create Namespace",
        "create Part?",
        "create Receipt?",
        "create ServiceAccount?",
        "update ConfigMap",
      ]);
      expect(result.text).not.toContain("WaitingForCRD");
    },
  );
});

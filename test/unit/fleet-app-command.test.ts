import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readDocuments } from "../../infra/build/yaml/documents.js";
import { withManifests } from "../../infra/cli/fleet/app-file.js";
import { gatherManifests } from "../../infra/cli/fleet/app-manifests.js";
import { selectorFrom, writeApp } from "../../infra/cli/fleet/app.js";
import { toYaml } from "../../infra/install/yaml.js";
import { tempFolder } from "../support/cli.js";

const object = (kind, name, metadata = {}, rest = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, ...metadata },
  ...rest,
});
const conf = object("ConfigMap", "conf", {}, { data: { on: "no", script: "a\n\nb\n" } });
const hook = (name, when) => object("Pod", name, { annotations: { "helm.sh/hook": when } });

/** Gives what was gathered from a folder of these files, or each problem. */
async function gather(context, files, outline = {}) {
  const folder = tempFolder(context);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), Array.isArray(content) ? toYaml(content) : content);
  }
  const tidy = (text) => text.replaceAll(`${folder}/`, "").replaceAll(folder, "FOLDER");
  return gatherManifests([folder], { name: "shop", namespace: "default", secrets: [], ...outline }).then(
    (gathered) => ({ ...gathered, notes: gathered.notes.map(tidy) }),
    (error) => ({ problems: (error.errors ?? [error.message]).map(tidy) }),
  );
}

test("a folder is read in the order of its names, however its files were saved, and a subfolder is mentioned", async (context) => {
  const windows = Buffer.from(`\ufeff${toYaml([conf]).replaceAll("\n", "\r\n")}`, "utf16le");
  const service = object("Service", "web");
  expect(
    await gather(context, { "b.json": JSON.stringify(service), "a.yaml": windows, "more/c.yaml": [conf] }),
  ).toEqual({
    manifests: [conf, service],
    secrets: [],
    notes: [expect.stringContaining("its subfolders are not read (more)")],
  });
});

test("each wrong manifest is refused with its file and line, and a placeholder is not wrong", async (context) => {
  const placed = (key) =>
    object("Service", "web", { namespace: `\${member.values.${key}}`, labels: { shop: "${member.name}" } });
  const files = {
    "a.yaml": [conf, object("Service", "x", { labels: { tier: 1 } })],
    "b.yaml": [conf, placed("a"), placed("b")],
  };
  expect((await gather(context, files)).problems).toEqual([
    'a.yaml:13: Service x is wrong: metadata.labels["tier"] must be text: put quotes around it',
    "b.yaml:2: ConfigMap conf is wrong: metadata.name repeats the ConfigMap at a.yaml:2",
  ]);
});

test("a Secret's value is refused and not quoted, and a reference takes its place", async (context) => {
  const files = {
    "a.yaml": [object("Secret", "db", { namespace: "till" }, { stringData: { password: "hunter2" } }), conf],
  };
  const { problems } = await gather(context, files);
  expect(problems).toEqual([expect.stringMatching(/^a.yaml:2: Secret db has a value .* rouse-fleet.* --secret db/)]);
  expect(problems[0]).not.toContain("hunter2");
  expect(await gather(context, files, { secrets: [{ from: "prod-db", name: "db" }] })).toMatchObject({
    manifests: [conf],
    secrets: [{ from: "prod-db", name: "db", namespace: "till" }],
  });
});

test("what a server added is dropped, with the annotation that can hold a Secret's data", async (context) => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2", mine: "kept" };
  const saved = object(
    "Secret",
    "db",
    { uid: "1", creationTimestamp: null, labels: null, annotations },
    { status: { a: 1 } },
  );
  expect((await gather(context, { "a.yaml": [saved] })).manifests).toEqual([
    object("Secret", "db", { annotations: { mine: "kept" } }),
  ]);
});

test("Helm's tests are left out, its install hooks need a flag, and its delete hooks are always refused", async (context) => {
  const files = { "a.yaml": [hook("test", "test"), hook("migrate", "pre-install, pre-upgrade")] };
  expect((await gather(context, files)).problems).toEqual([
    expect.stringMatching(/Pod migrate is a Helm hook .*--keep-hooks/),
  ]);
  expect(await gather(context, files, { keepHooks: true })).toMatchObject({
    manifests: [{ metadata: { name: "migrate" } }],
    notes: ['a.yaml:2: Pod test is left out, as only "helm test" runs it.'],
  });
  const { problems } = await gather(context, { "a.yaml": [hook("wipe", "pre-delete")] }, { keepHooks: true });
  expect(problems).toEqual([expect.stringMatching(/Pod wipe is a Helm hook .*--no-hooks to helm template$/)]);
});

test.for([
  [{ "a.yaml": "# nothing\n" }, "there are no manifests in FOLDER"],
  [{ "Chart.yaml": "name: x", "values.yaml": "a: b" }, "helm template shop FOLDER"],
  [{ "kustomization.yaml": "resources: [a.yaml]", "a.yaml": [conf] }, "kubectl kustomize FOLDER"],
  [{ "a.yaml": [conf, object("FleetApp", "shop")] }, "FleetApp shop is the app itself"],
  [
    { "a.json": JSON.stringify(object("ConfigMap", "big", {}, { data: { a: "é".repeat(600_000) } })) },
    "come to 1,172 KiB, and an app can hold 1,024 KiB; split them into several apps. The largest: ConfigMap big at a.json:1",
  ],
])("input %# is refused with its cause", async ([files, cause], context) => {
  expect((await gather(context, files)).problems).toEqual([expect.stringContaining(cause)]);
});

test("a selector is read as kubectl reads it, and an empty one is refused", () => {
  expect(selectorFrom(" region == north, tier in (a, b),size!=s,!old,region=south")).toEqual({
    matchLabels: { region: "north" },
    matchExpressions: [
      { key: "tier", operator: "In", values: ["a", "b"] },
      { key: "size", operator: "NotIn", values: ["s"] },
      { key: "old", operator: "DoesNotExist" },
      { key: "region", operator: "In", values: ["south"] },
    ],
  });
  expect(() => selectorFrom(" ")).toThrow("--all-members");
  expect(() => selectorFrom("region: north")).toThrow("write it like");
});

const HEAD =
  "# Ours.\napiVersion: fleet.rouse.dev/v1alpha1\nkind: FleetApp\nmetadata: {name: shop}\nspec:\n    selector: {}  # all\n";
const OLD = "    manifests:\n    - apiVersion: v1\n      kind: Service\n      metadata:\n        name: old\n";
const TAIL = "\n    # Octal.\n    overrides: [{patches: [{mode: 0644, flag: on}]}]\n---\nkind: Other\n";

test.for(["\n", "\r\n"])("an update changes the manifests and no other character, with the line end %j", (end) => {
  const saved = (text) => text.replaceAll("\n", end);
  const updated = withManifests(saved(HEAD + OLD + TAIL), "shop", [conf]);
  expect([updated.startsWith(saved(HEAD)), updated.endsWith(saved(TAIL))]).toEqual([true, true]);
  expect(readDocuments(updated)[0].value.spec.manifests).toEqual([conf]);
  expect(withManifests(updated, "shop", [conf])).toBe(updated);
});

test.for([
  HEAD,
  HEAD.trimEnd(),
  `${HEAD}    manifests:\n`,
  `${HEAD}    manifests: []\n`,
  JSON.stringify(readDocuments(HEAD)[0].value),
  JSON.stringify(readDocuments(HEAD + OLD)[0].value, undefined, 2),
])("an update fills file %#, which is an outline or JSON", (text) => {
  expect(readDocuments(withManifests(text, "shop", [conf]))[0].value.spec).toEqual({ selector: {}, manifests: [conf] });
});

test("an update refuses a selector, and says where to change it", async () => {
  const flags = { filename: ["manifests"], update: "shop.yaml", selector: "role=shop" };
  await expect(writeApp("shop", flags)).rejects.toThrow("leave out --selector, and edit spec.selector in shop.yaml");
});

test("an update that would break an alias is refused", () => {
  const text = `${HEAD}${OLD.replace("name: old", "name: &it old")}    namespace: *it\n`;
  expect(() => withManifests(text, "shop", [conf])).toThrow("it is unchanged");
});

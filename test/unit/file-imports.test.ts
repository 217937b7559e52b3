import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bundleFunction } from "../../infra/build/bundle.js";
import { loadFunction } from "../../infra/build/load.js";
import { sourceStamp } from "../../infra/cli/dev/saves.js";
import { tempFolder } from "../support/cli.js";

const CHART = `---
# Source: shop/templates/disabled.yaml
---
# Source: shop/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  greeting: "Grüße"
  since: 2024-01-02
  script: |
    one
    two
---

---
# Source: shop/templates/pods.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: { name: shop }
    spec:
      hostNetwork: no
      volumes: [{ name: config, configMap: { name: shop, defaultMode: 0644 } }]
`;
const MANIFESTS = [
  {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: "shop" },
    data: { greeting: "Grüße", since: "2024-01-02", script: "one\ntwo\n" },
  },
  {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "shop" },
    spec: { hostNetwork: false, volumes: [{ name: "config", configMap: { name: "shop", defaultMode: 420 } }] },
  },
];
const TEXT = "Grüße\nfrom Rouse\n";

/** A function that imports one file. It shows the value in its RBAC rules, which a built function gives away. */
function importing(context, specifier, content) {
  const project = tempFolder(context);
  const folder = join(project, "functions", "shop");
  const [entry, file] = [join(folder, "index.ts"), join(folder, specifier.replace("?raw", ""))];
  mkdirSync(folder, { recursive: true });
  if (content !== undefined) writeFileSync(file, content);
  writeFileSync(
    entry,
    `import value from "./${specifier}";
     import { defineController, defineResource, z } from "rouse";
     const Shop = defineResource({ group: "test.rouse.dev", version: "v1", kind: "Shop", spec: z.object({}) });
     const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"], resourceNames: [JSON.stringify(value)] }];
     export { value };
     export default defineController({ name: "shop", for: Shop, rules, reconcile() {} });`,
  );
  const source = { name: "shop", entry };
  const built = async () =>
    JSON.parse((await loadFunction(source)).description.controllers[0].rules[0].resourceNames[0]);
  return { project, file, source, built, tested: async () => (await import(entry)).value };
}

const windows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;

test.for([
  ["chart.yaml", CHART, MANIFESTS],
  ["windows.yml", windows(CHART), MANIFESTS],
  ["powershell.yaml", Buffer.from(windows(CHART), "utf16le"), MANIFESTS],
  ["empty.yaml", "# Nothing is enabled.\n", []],
  ["note.txt", windows(TEXT), TEXT],
  ["page.html", Buffer.from(windows(TEXT), "utf16le").swap16(), TEXT],
  ["chart.yaml?raw", windows(CHART), CHART],
  ["style.css?raw", TEXT, TEXT],
])("%s reads alike in a build and in a test", async ([specifier, content, expected], context) => {
  const { built, tested } = importing(context, specifier, content);
  expect(await built()).toEqual(expected);
  expect(await tested()).toEqual(expected);
});

test("a pass cannot change the manifests that the next one gets", async (context) => {
  const [first] = await importing(context, "chart.yaml", CHART).tested();
  expect(() => (first.metadata.namespace = "mine")).toThrow("not extensible");
});

test("the epoch follows a file's values and not its comments, and the bundle holds no parser", async (context) => {
  const { file, source } = importing(context, "chart.yaml", CHART);
  const { code, epoch } = await bundleFunction(source);
  expect(code).not.toContain("tag:yaml.org");
  writeFileSync(file, windows(`# Rendered today.\n${CHART}`));
  expect((await bundleFunction(source)).epoch).toBe(epoch);
  writeFileSync(file, CHART.replace("two", "three"));
  expect((await bundleFunction(source)).epoch).not.toBe(epoch);
});

test.for(["chart.yaml", "Caddyfile?raw", "../../banner.txt"])("rouse dev sees a save of %s", (specifier, context) => {
  const { project, file } = importing(context, specifier, "");
  const before = sourceStamp(project);
  writeFileSync(file, "changed");
  expect(sourceStamp(project)).not.toBe(before);
});

test.for([
  ["tab.yaml", "kind: Secret\ndata:\n\tkey: hunter2\n", /shop\/tab\.yaml:3: a tab is used to indent; use spaces$/],
  ["values.yaml", "# Values\npassword: hunter2\n", /shop\/values\.yaml:2: the document has no kind; .* "\?raw"/],
  ["unnamed.yaml", "---\napiVersion: v1\nkind: hunter2\n", /shop\/unnamed\.yaml:2: .* metadata\.name/],
  ["latin.txt", Buffer.from("hunter2\nGrüße\n", "latin1"), /shop\/latin\.txt:2: this is not UTF-8 text/],
])("the error for %s gives the line, and does not quote the file", async ([specifier, content, message], context) => {
  const { built, tested } = importing(context, specifier, content);
  for (const read of [built, tested]) {
    await expect(read()).rejects.toThrow(message);
    await expect(read()).rejects.not.toThrow("hunter2");
  }
});

test.for([
  ["absent.txt?raw", undefined, /index\.ts:1: Could not resolve "\.\/absent\.txt"/],
  ["rules.rego", "", /index\.ts:1: .*to import its text, end the path with "\?raw"/],
])("a build names the line that imports %s", async ([specifier, content, message], context) => {
  await expect(importing(context, specifier, content).built()).rejects.toThrow(message);
});

import { readdirSync, readFileSync } from "node:fs";
import * as fleet from "rouse/fleet";
import * as kit from "rouse/testing";
import ts from "typescript";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { selects } from "../../shared/protocol/description.js";
import { filesIn } from "../support/guides.js";

const read = (path) => readFileSync(path, "utf8");

test.each(filesIn("docs/examples/functions", ".ts"))("%s uses only the public entry points", (file) => {
  const imports = ts.preProcessFile(read(file)).importedFiles.map(({ fileName }) => fileName);
  expect(imports.filter((name) => !name.startsWith("./") && name !== "rouse/fleet")).toEqual(["rouse"]);
});

test("the page of the fleet pattern names all that rouse/fleet exports", () => {
  const page = read("docs/guides/patterns/fleet.md");
  expect(Object.keys(fleet).filter((name) => !page.includes(`\`${name}`))).toEqual([]);
});

test.each(readdirSync("docs/examples/functions"))("the sample of %s is one of its primaries", async (name) => {
  const { apiVersion, kind, metadata, spec } = parse(read(`docs/examples/functions/${name}/sample.yaml`));
  const { options, description } = (await import(`../../docs/examples/functions/${name}/index.ts`)).default;
  expect(options.for).toMatchObject({ apiVersion, kind });
  expect(selects(description.primary, metadata)).toBe(true);
  if (!description.primary.foreign) expect(options.for.definition.spec.parse(spec)).toMatchObject(spec);
});

test("the test kit's page names every function of it", () => {
  const page = read("docs/guides/testing.md");
  expect(Object.keys(kit).filter((name) => !page.includes(`\`${name}`))).toEqual([]);
});

test("the index of patterns links to each page", () => {
  const index = read("docs/guides/patterns/README.md");
  expect(readdirSync("docs/guides/patterns").filter((file) => !index.includes(`](${file})`))).toEqual(["README.md"]);
});

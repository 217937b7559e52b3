import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readManifests } from "../../infra/cli/manifests.js";
import { tempFolder } from "../support/cli.js";

const HEAD = "apiVersion: v1\nkind: Secret\n";
const secret = (more = {}) => ({ apiVersion: "v1", kind: "Secret", ...more });

async function read(context, content) {
  const path = join(tempFolder(context), "in.yaml");
  writeFileSync(path, content);
  return (await readManifests([path])).map(({ object }) => object);
}

const PLAIN = `# first\n---\n${HEAD}text: |\n  é\n  b\n---\n---\n# nothing\n---\n${HEAD}...\n`;
test.for([
  ["as it is", PLAIN],
  ["with CRLF", PLAIN.replaceAll("\n", "\r\n")],
  ["with a byte-order mark", `\ufeff${PLAIN}`],
  ["as UTF-16 LE", Buffer.from(`\ufeff${PLAIN}`, "utf16le")],
  ["as UTF-16 BE", Buffer.from(`\ufeff${PLAIN}`, "utf16le").swap16()],
  ["by joining marked files", `\ufeff${HEAD}text: "é\\nb\\n"\n---\n\ufeff${HEAD}`],
  ["as a List", JSON.stringify({ apiVersion: "v1", kind: "List", items: [secret({ text: "é\nb\n" }), secret()] })],
  ["as a typed list", JSON.stringify({ apiVersion: "v1", kind: "SecretList", items: [{ text: "é\nb\n" }, {}] })],
  ["as a JSON stream", [secret({ text: "é\nb\n" }), secret()].map((o) => JSON.stringify(o, null, "\t")).join("\n")],
  ["as JSON objects on one line", JSON.stringify(secret({ text: "é\nb\n" })) + JSON.stringify(secret())],
])("documents read the same when saved %s", async ([, content], context) => {
  expect(await read(context, content)).toEqual([secret({ text: "é\nb\n" }), secret()]);
});

test("scalars mean what they mean to kubectl", async (context) => {
  const values = `[yes, Off, n, "yes", 0644, 0x1F, 1_000, -3, 1e3, 1.10, 089, 12:30, 2026-01-02, ~, 1.2.3, !!str 1, !!binary aGk=]`;
  const [object] = await read(context, `${HEAD}values: ${values}\ntwice: 1\ntwice: 2`);
  expect(object).toEqual(
    secret({
      values: [
        true,
        false,
        false,
        "yes",
        420,
        31,
        1000,
        -3,
        1000,
        1.1,
        89,
        "12:30",
        "2026-01-02",
        null,
        "1.2.3",
        "1",
        "hi",
      ],
      twice: 2,
    }),
  );
});

test("anchors and merge keys are expanded, also when used often", async (context) => {
  const [object] = await read(context, `${HEAD}a: &a {p: 1, q: 2}\nb: {<<: *a, q: 3}\nc: [${"*a,".repeat(500)}]`);
  expect(object.b).toEqual({ p: 1, q: 3 });
  expect(object.c).toEqual(Array(500).fill({ p: 1, q: 2 }));
});

const bomb = (use) =>
  Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} ${use(`*a${n},`.repeat(9))}`).join("\n");
test.for([
  ["data:\n  key: hunter2: x", /in\.yaml:4: .*needs quotes/],
  ['data:\n  key: "hunter2', /in\.yaml:4: a closing quote/],
  ['data:\n  key: "\\hunter2"', /in\.yaml:4: a bad escape/],
  ["data:\n\tkey: hunter2", /in\.yaml:4: a tab/],
  ["data:\n  key: *hunter2", /in\.yaml:4: an alias has no anchor/],
  ["data:\n  key: |hunter2\n", /in\.yaml:4: not valid YAML/],
  ["data: &a\n  hunter2: *a", /in\.yaml:4: an anchor contains itself/],
  ["data:\u00a0hunter2\ntype: a", /in\.yaml:3: a no-break space/],
  ["```\n", /in\.yaml:3: remove the Markdown fence/],
  ["data: {<<: hunter2}", /in\.yaml:1: .*not a map/],
  ["---\nhunter2", /in\.yaml:4: the document is not an object/],
  ["---\napiVersion: hunter2", /in\.yaml:4: the document has no kind/],
  ["---\napiVersion: v1\nkind: List\nitems: [{kind: hunter2}]", /in\.yaml:4: item 1 of the list has no apiVersion/],
  [`a0: &a0 [hunter2]\n${bomb((list) => `[${list}]`)}`, /in\.yaml:1: its aliases expand too far/],
  [`a0: &a0 []\n${bomb((list) => `[${list}]`)}`, /in\.yaml:1: its aliases expand too far/],
  [`a0: &a0 {k: hunter2}\n${bomb((list) => `{<<: [${list}]}`)}`, /in\.yaml:1: its aliases expand too far/],
])("a bad file gets its name, line and cause, and is not quoted (%#)", async ([text, expected], context) => {
  const { message } = await read(context, HEAD + text).catch((error) => error);
  expect(message).toMatch(expected);
  expect(message).not.toContain("hunter2");
});

test("a folder gives its YAML and JSON files in order, and no others", async (context) => {
  const folder = tempFolder(context);
  mkdirSync(join(folder, "empty.yaml"));
  for (const name of ["b.yml", "a.yaml", "c.json", "notes.md"]) writeFileSync(join(folder, name), HEAD);
  expect((await readManifests([folder])).map(({ file }) => file)).toEqual(
    ["a.yaml", "b.yml", "c.json"].map((name) => join(folder, name)),
  );
  await expect(readManifests([join(folder, "empty.yaml")])).rejects.toThrow(/empty\.yaml: the folder has no file/);
  await expect(readManifests([join(folder, "d.yaml")])).rejects.toThrow(/d\.yaml: no such file/);
});

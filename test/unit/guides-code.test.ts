// test/system/guides.test.ts runs the commands of the same pages.
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { blocksOf, filesIn, filesWrittenBy, GUIDES } from "../support/guides.js";
import { compile } from "./types-compiler.js";

const STARTER = "docs/examples/starter";
const read = (path) => readFileSync(path, "utf8");
const unindented = (text) => text.replace(/^ +/gm, "");

const blocks = GUIDES.flatMap(blocksOf);
const written = (language) => blocks.filter((block) => block.language === language);
const examples = ["docs/examples", "test/cluster/examples"].flatMap((folder) => filesIn(folder, ".ts").map(read));
const isExcerpt = ({ code }) => examples.some((example) => unindented(example).includes(unindented(code)));

/** The reader's project after each block that holds or writes TypeScript, and the number of files that the block adds. */
function projectsOf(page) {
  const project = new Map(filesIn(STARTER, ".ts").map((file) => [relative(STARTER, file), read(file)]));
  return blocksOf(page).flatMap((block) => {
    const inOwnFolder = (files) =>
      [...files].map(([path, text]) => [join(block.place.replace(/\W/g, "-"), path), text]);
    if (block.language === "ts")
      return isExcerpt(block) ? [] : { added: 1, files: inOwnFolder([["block.ts", `${block.code}\nexport {};`]]) };
    for (const [, path] of block.code.matchAll(/^rm (\S+)$/gm)) project.delete(path);
    const added = filesWrittenBy(block).filter(([path]) => path.endsWith(".ts"));
    for (const [path, text] of added) project.set(path, text);
    return added.length > 0 ? { added: added.length, files: inOwnFolder(project) } : [];
  });
}

test("each ts block is an excerpt of a tested example or compiles, and so does a project after a page writes to it", () => {
  const projects = GUIDES.flatMap(projectsOf);
  const files = projects.flatMap(({ files }) => files);
  const { errorsIn } = compile(Object.fromEntries(files));
  // The starter's own files are among the examples, which `tsc` checks.
  const fromPages = files.filter(([, text]) => !examples.includes(text));
  expect(fromPages.flatMap(([path]) => errorsIn(path).map((message) => `${path}: ${message}`))).toEqual([]);

  // A heredoc in another form would otherwise go unchecked.
  const heredocs = blocks.flatMap(({ code }) => code.match(/^.*(\.ts\b.*<<|<<.*\.ts\b).*$/gm) ?? []);
  const modules = written("ts").filter((block) => !isExcerpt(block));
  expect(projects.reduce((sum, { added }) => sum + added, 0)).toBe(heredocs.length + modules.length);
}, 180_000);

test("each yaml and json block parses", () => {
  for (const { place, code } of written("yaml"))
    expect(
      parseAllDocuments(code).flatMap(({ errors }) => errors.map(String)),
      place,
    ).toEqual([]);
  for (const { place, code } of written("json")) expect(() => JSON.parse(code), place).not.toThrow();
});

test("no block escapes the checks by its language", () => {
  // The last three show other frameworks, in the guide to moving from them.
  const KNOWN = ["sh", "console", "ts", "yaml", "json", "text", "", "go", "python", "js"];
  const isUnchecked = ({ language, code }) =>
    !KNOWN.includes(language) ||
    (!["sh", "console", "ts", "yaml"].includes(language) && /^(\$|npx|npm|kubectl) |from "rouse/m.test(code));
  expect(blocks.filter(isUnchecked).map(({ place }) => place)).toEqual([]);
  expect(blocks).toHaveLength(GUIDES.flatMap((page) => read(page).match(/^[ >]*(```|~~~)/gm) ?? []).length / 2);
});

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

/** For each block of a page that holds or writes TypeScript: those files, and the reader's project at that point. */
function modulesOf(page) {
  const project = Object.fromEntries(filesIn(STARTER, ".ts").map((file) => [relative(STARTER, file), read(file)]));
  return blocksOf(page).flatMap((block) => {
    const folder = block.place.replace(/\W/g, "-");
    if (block.language === "ts") {
      const module = { [join(folder, "test/block.ts")]: `${block.code}\nexport {};` };
      return isExcerpt(block) ? [] : { own: Object.keys(module), files: { ...under(folder, project), ...module } };
    }
    const files = filesWrittenBy(block).filter(([path]) => path.endsWith(".ts"));
    Object.assign(project, Object.fromEntries(files));
    return files.length > 0 ? { own: files.map(([path]) => join(folder, path)), files: under(folder, project) } : [];
  });
}

const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([path, text]) => [join(folder, path), text]));

test("each ts block is an excerpt of a tested example or compiles by itself, as does each file that a page writes", () => {
  const modules = GUIDES.flatMap(modulesOf);
  const own = modules.flatMap(({ own }) => own);
  const { errorsIn } = compile(Object.assign({}, ...modules.map(({ files }) => files)));
  expect(own.flatMap((file) => errorsIn(file).map((message) => `${file}: ${message}`))).toEqual([]);

  // A heredoc in another form would otherwise go unchecked.
  const heredocs = blocks.flatMap(({ code }) => code.match(/^.*(\.ts\b.*<<|<<.*\.ts\b).*$/gm) ?? []);
  expect(own).toHaveLength(heredocs.length + written("ts").filter((block) => !isExcerpt(block)).length);
});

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

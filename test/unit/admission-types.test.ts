import { expect, test } from "vitest";
import { blocksOf, filesWrittenBy } from "../support/guides.js";
import { compile } from "./types-compiler.js";

const IMPORTS = `
  import { ConfigMap, defineController, Deployment, Secret, Service } from "rouse";
  import { Widget } from "../cluster/core/resources.js";`;
const controllerWith = (hook) => `${IMPORTS}
  export default defineController({ name: "a", reads: [ConfigMap, Secret], reconcile() {}, ${hook} });`;

/** What compiles, the one change that makes it a mistake, and what the compiler then says. */
const CASES = [
  ["a default of the wrong type", 'for: Widget, default({ spec }) { spec.ref ??= "a"; }', ['"a"', "1"], /'number'/],
  [
    "a wrong field of a built-in kind",
    "for: Deployment, default({ spec }) { spec?.paused; }",
    ["paused", "pased"],
    /'pased'/,
  ],
  ["a verdict that is returned", "for: Widget, validate() { return; }", ["return", "return false"], /'boolean'/],
  [
    "a refusal in default",
    'for: Widget, validate(_, ctx) { ctx.refuse("a", "b"); }',
    ["validate", "default"],
    /'refuse'/,
  ],
  [
    "an old object taken for granted",
    "for: Widget, validate(_, ctx) { ctx.old?.spec.ref; }",
    ["?.", "."],
    /possibly 'undefined'/,
  ],
  [
    "a read of an undeclared kind",
    "for: Widget, validate(_, ctx) { ctx.list(ConfigMap); }",
    ["ConfigMap", "Service"],
    /add Service to reads/,
  ],
  ["a write", "for: Widget, validate(_, ctx) { ctx.get; }", [".get", ".apply"], /'apply' does not exist/],
  [
    "the data of a Secret that is read",
    'for: Widget, async validate(_, ctx) { (await ctx.get(Secret, "a"))?.keys[0]; }',
    ["keys[0]", "data"],
    /'data' does not exist/,
  ],
  [
    "the data of a Secret in default",
    "for: Secret, validate(secret) { secret.data; }",
    ["validate", "default"],
    /'data' does not exist/,
  ],
];

const example = new Map(blocksOf("docs/guides/admission.md").flatMap(filesWrittenBy)).get("functions/widget/index.ts");
const { errorsIn } = compile({
  example,
  ...Object.fromEntries(
    CASES.flatMap(([name, right, change]) => [
      [`right ${name}`, controllerWith(right)],
      [name, controllerWith(right.replace(...change))],
    ]),
  ),
});
const mistakesIn = (name) => errorsIn(name).filter((message) => !/never (read|used)|unused/.test(message));

test.each(CASES)("%s does not compile", (name, _right, _change, message) => {
  expect(mistakesIn(`right ${name}`)).toEqual([]);
  expect(mistakesIn(name)).toEqual([expect.stringMatching(message)]);
});

test("the example on the admission page compiles", () => {
  expect(example).toMatch(/default\([^]*validate\(/);
  expect(mistakesIn("example")).toEqual([]);
});

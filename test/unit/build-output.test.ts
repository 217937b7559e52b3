import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadDescriptions, loadFunction, loadFunctions } from "../../infra/build/load.js";
import { buildFunctions } from "../../infra/build/output.js";
import { packageRoot } from "../../infra/build/package-root.js";
import { findFunctions } from "../../infra/build/sources.js";
import { writeArtifacts } from "../../infra/clouds/aws/artifacts.js";
import { runCli, tempFolder } from "../support/cli.js";

const controller = (body = "", name = "thing") => `
  import { defineController, defineResource, z } from "rouse";
  const Thing = defineResource({ group: "test.rouse.dev", version: "v1", kind: "Thing", spec: z.object({}) });
  export default defineController({ name: "${name}", for: Thing, reconcile(thing, ctx) { ${body} } });`;

function project(context, functions, folder = "project") {
  const dir = join(tempFolder(context), folder);
  for (const [name, code] of Object.entries(functions)) {
    mkdirSync(join(dir, "functions", name), { recursive: true });
    writeFileSync(join(dir, "functions", name, "index.ts"), code);
  }
  const out = join(dir, "out");
  return { dir, out, build: (names) => buildFunctions(findFunctions(names, dir), out) };
}

test("a function has one description from source, from its bundle and from its JSON", async (context) => {
  const { dir, out, build } = project(context, { a: controller(), b: controller('ctx.log.info("b")', "b") });
  await build();
  const fromSource = await Promise.all(findFunctions(undefined, dir).map(loadFunction));
  const descriptions = fromSource.map(({ description }) => description);
  expect((await loadFunctions(undefined, out)).map(({ description }) => description)).toEqual(descriptions);
  rmSync(join(out, "b", "function.mjs"));
  expect(await loadDescriptions(["b"], out)).toEqual([descriptions[1]]);
});

test("the epoch follows the code, not where Rouse or the project lies, nor how the file was saved", async (context) => {
  const epochOf = async (...args) => (await project(context, ...args).build())[0].description.epoch;
  const epoch = await epochOf({ a: controller() });
  expect(await epochOf({ a: controller('ctx.log.info("new")') })).not.toBe(epoch);

  const saved = `\ufeff${controller().replaceAll("\n", "\r\n")}`;
  const { dir, out } = project(context, { a: saved }, `${"z".repeat(120)} "é"/${"q".repeat(200)}`);
  const copy = join(dir, "node_modules", "rouse");
  for (const part of ["package.json", "dist", "shared", "node_modules/zod"]) {
    cpSync(join(packageRoot(), part), join(copy, part), { recursive: true });
  }
  for (const name of readdirSync(join(packageRoot(), "node_modules"))) {
    if (name !== "zod") symlinkSync(join(packageRoot(), "node_modules", name), join(copy, "node_modules", name));
  }
  const result = await runCli(context, ["build", "--out", out], { cwd: dir, cli: join(copy, "dist", "cli.js") });
  expect(result.stdout).toContain(`epoch ${epoch}`);
});

test("a build removes the functions that it no longer holds, and nothing of the user's", async (context) => {
  const { out, build } = project(context, { a: controller(), b: controller("", "b"), c: controller("", "c") });
  await build();
  writeFileSync(join(out, "c", "notes.txt"), "mine");
  await build(["a"]);
  expect([readdirSync(out), readdirSync(join(out, "c"))]).toEqual([["a", "c"], ["notes.txt"]]);
  await expect(loadFunctions(["c"], out)).rejects.toThrow('holds no function "c"; choose from a');
});

test("when one function does not build, nothing is written and the error says where", async (context) => {
  const { out, build } = project(context, { a: controller(), b: "\nexport default {" });
  await expect(build()).rejects.toThrow(/cannot load the function b: .*index\.ts:2/);
  expect(existsSync(out)).toBe(false);
  await expect(loadDescriptions(undefined, out)).rejects.toThrow('holds no built function; run "rouse build');
});

test.concurrent.for([
  ["no default export", { a: controller().replace("default", "const a =") }, "functions/a/index.ts has no default"],
  ["a throw on loading", { a: controller().replace("z.object", "z.objet") }, /a\/index\.ts:3: \w+\.objet is not/],
  ["a bad declaration", { a: controller("", "Thing") }, /a\/index\.ts:4: the controller name "Thing"/],
  ["no reconcile", { a: controller().replace("reconcile", "reconsile") }, 'thing: "reconcile" must be a function'],
  ["a kind for a list", { a: controller().replace("for:", "owns: Thing, for:") }, '"owns" must be an array of kinds'],
  ["a copied folder", { a: controller(), b: controller() }, 'functions a and b both have a controller "thing"'],
  ["no index.ts", { "a/src": controller() }, "each is a folder with an index.ts"],
])("a project with %s is refused in its author's terms", async ([, functions, cause], context) => {
  const { dir } = project(context, functions, "my (first) project");
  for (const command of functions.b ? ["build", "crds"] : ["build"]) {
    const { code, stderr } = await runCli(context, [command], { cwd: dir });
    context.expect(stderr).toMatch(cause);
    context.expect(code).toBe(1);
  }
});

test("what a function prints stays out of a command's output", async (context) => {
  const { dir } = project(context, { a: `console.log("hello");${controller()}` });
  const { stdout, stderr } = await runCli(context, ["crds"], { cwd: dir });
  expect(stdout).toContain("things.test.rouse.dev");
  expect([stdout.includes("hello"), stderr]).toEqual([false, "hello\n"]);
});

test("two functions may share a resource, but not differ on its schema", async (context) => {
  const crdsFor = (b) => runCli(context, ["crds"], { cwd: project(context, { a: controller(), b }).dir });
  const [same, other] = await Promise.all(
    ["{}", "{ size: z.int() }"].map((shape) => crdsFor(controller("", "b").replace("object({})", `object(${shape})`))),
  );
  expect(same.stdout.match(/^kind: CustomResourceDefinition/gm)).toHaveLength(3);
  expect(same.stdout.match(/^ {2}name: \w+\.rouse\.dev$/gm)).toEqual([
    "  name: checkins.rouse.dev",
    "  name: receipts.rouse.dev",
  ]);
  expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining("things.test.rouse.dev is defined twice") });
});

test("a copied folder is not packaged for Lambda", async (context) => {
  const { dir } = project(context, { a: controller(), b: controller() });
  const units = findFunctions(undefined, dir).map((source) => ({ key: source.name, source, delivery: "relay" }));
  await expect(writeArtifacts(units, dir)).rejects.toThrow('both have a controller "thing"');
});

test("a bundle can import Node's modules in every form, and loads none of their lazy parts", async (context) => {
  const imports = `
    import path, { join } from "node:path";
    import * as posix from "node:path/posix";
    import { randomUUID } from "node:crypto";
    console.log(path.join("a", "b"), join("c", "d"), posix.sep, (await import("node:path")).sep, randomUUID().length);`;
  const { out, build } = project(context, { a: imports + controller() });
  await build();
  const script = `await import(process.argv[1]); console.log(process.moduleLoadList.some((name) => /web.*pto/.test(name)))`;
  const args = ["--input-type=module", "-e", script, join(out, "a", "function.mjs")];
  expect(execFileSync(process.execPath, args, { encoding: "utf8" })).toBe("a/b c/d / / 36\nfalse\n");
});

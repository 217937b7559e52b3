// What a failed pass says, from a function that is bundled and minified as it is for a deploy.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { bundleFunction } from "../../infra/build/bundle.js";
import { tempFolder } from "../support/cli.js";
import { START } from "../support/relay.js";
import { reviewOf } from "../support/reviews.js";

const SECRET = "hunter2-hunter2-hunter2";
const SOURCE = `import { ConfigMap, defineController, defineResource, ReconcileError, Secret, secretText, z } from "rouse";
import { check } from "../../lib/checks é.js";

const Widget = defineResource({
  group: "test.rouse.dev", version: "v1", kind: "Widget", spec: z.object({}),
  versions: { v1alpha1: { spec: { schema: z.object({}), toMain: (old) => old.absent.field, fromMain: (main) => main } } }, // conversion
});
const cases = {
  bug: (ctx) => check(undefined), // caller
  async refused(ctx) {
    await ctx.get(ConfigMap, "forbidden"); // refused
  },
  async hangs(ctx) {
    await ctx.step("quick", () => 1);
    await ctx.step("slow", () => new Promise(() => {})); // hangs
  },
  async text(ctx) {
    await ctx.step("odd", () => Promise.reject("only text")); // text
  },
  async wrapped(ctx) {
    const secret = secretText(await ctx.get(Secret, "s"), "k");
    await ctx.readStep("parse", () => JSON.parse(secret)).catch((cause) => {
      throw new ReconcileError("The token is not JSON", { reason: "BadToken", cause }); // wrapped
    });
  },
  response() {
    throw new Error("HTTP 500", { cause: Object.create(null) });
  },
  async quoted(ctx) {
    await ctx.get(ConfigMap, secretText(await ctx.get(Secret, "s"), "k"));
  },
  async setting(ctx) {
    throw new TypeError("invalid header: Bearer " + ctx.config.API_TOKEN); // setting
  },
};
export default defineController({
  name: "widget", for: Widget, reads: [ConfigMap, Secret], config: z.object({ API_TOKEN: z.string() }),
  validate: (widget) => void (widget.metadata.name === "w" && widget.spec.absent.field), // hook
  reconcile: (widget, ctx) => cases[widget.metadata.name](ctx),
});
`;
const at = (mark) => `functions/w/index.ts:${SOURCE.split("\n").findIndex((line) => line.endsWith(`// ${mark}`)) + 1}`;

/** The bundle runs in a process of its own, as the test runner would transform it. */
const DRIVER = `
const { default: fn } = await import(process.argv[1]);
const { start, names, hooks, secret } = JSON.parse(process.argv[2]);
const logs = [];
const log = Object.fromEntries(["debug", "info", "warn", "error"].map((level) => [level, (message, fields) => logs.push({ message, ...fields })]));
const body = { apiVersion: "v1", kind: "Secret", metadata: { name: "s", uid: "s", resourceVersion: "1" }, data: { k: btoa(secret) } };
const call = async ({ name }) => (name === "s" ? { code: 200, body } : { code: 403, body: { reason: "Forbidden", message: "no" } });
const host = { transport: { call }, settings: { API_TOKEN: secret + "-setting" }, log, now: 0, signal: new AbortController().signal };
const decisions = {};
for (const name of names) {
  const deadline = new AbortController();
  if (name === "hangs") setTimeout(() => deadline.abort(new Error("the pass ran out of time")), 100);
  const primary = { ...start.primary, metadata: { ...start.primary.metadata, name } };
  decisions[name] = await fn.decide({ ...start, primary }, { ...host, signal: deadline.signal });
}
for (const hook of hooks) await fn.hook(hook, host);
console.log(JSON.stringify({ decisions, logs }));`;

async function bundled(context, source = SOURCE) {
  const root = join(tempFolder(context), "my project (1)");
  for (const folder of ["functions/w", "lib"]) mkdirSync(join(root, folder), { recursive: true });
  writeFileSync(
    join(root, "lib/checks é.ts"),
    "// A comment.\r\nexport function check(value) {\r\n  return value.length;\r\n}\r\n",
  );
  const entry = join(root, "functions/w/index.ts");
  writeFileSync(entry, source);
  const { code, epoch } = await bundleFunction({ name: "w", entry });
  const path = join(root, "function.mjs");
  writeFileSync(path, code);
  return { path, code, epoch };
}

function run(path, names, hooks = []) {
  const given = JSON.stringify({ start: START, names, hooks, secret: SECRET });
  const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", DRIVER, path, given], {
    encoding: "utf8",
  });
  expect(stderr).toBe("");
  return { ...JSON.parse(stdout), stdout };
}

test("each kind of failure names the author's line, its step and its causes, and no secret", async (context) => {
  const { decisions, stdout } = run((await bundled(context)).path, [
    "bug",
    "refused",
    "hangs",
    "text",
    "wrapped",
    "response",
    "quoted",
    "setting",
  ]);
  const faults = Object.fromEntries(Object.entries(decisions).map(([name, { fault }]) => [name, fault]));

  expect(faults).toMatchObject({
    bug: { at: "lib/checks é.ts:3", calledFrom: expect.stringContaining(at("caller")) },
    refused: { at: at("refused"), reason: "Forbidden", message: "cannot get configmaps home/forbidden: no" },
    hangs: {
      at: at("hangs"),
      reason: "DeadlineExceeded",
      step: "slow",
      message: 'the pass ran out of time in the step "slow"',
    },
    text: { at: at("text"), step: "odd", message: 'the step "odd" failed: only text' },
    wrapped: { at: at("wrapped"), step: "parse", message: expect.stringMatching(/not JSON: Unexpected token.*\*\*\*/) },
    response: { message: "HTTP 500" },
    quoted: { message: "cannot get configmaps home/***: no" },
    setting: { at: at("setting"), message: "invalid header: Bearer ***" },
  });
  // An author wrote this message for users, so it gains nothing.
  expect(decisions.wrapped.events).toEqual([{ type: "Warning", reason: "BadToken", message: "The token is not JSON" }]);
  expect(stdout).not.toContain("hunter");
});

test("a failed admission hook and a failed conversion name the author's line", async (context) => {
  const old = { ...START.primary, apiVersion: "test.rouse.dev/v1alpha1" };
  const conversion = { request: { uid: "u", desiredAPIVersion: "test.rouse.dev/v1", objects: [old] } };
  const hooks = [
    { type: "validate", cluster: "edge", controller: "widget", review: reviewOf(START.primary) },
    { type: "convert", cluster: "edge", review: conversion },
  ];
  const { logs } = run((await bundled(context)).path, [], hooks);
  expect(logs).toMatchObject([{ at: at("hook") }, { at: at("conversion") }]);
});

test("a new comment moves the line and keeps the epoch, and the bundle is the same in any folder", async (context) => {
  const [first, again, moved] = await Promise.all(
    [SOURCE, SOURCE, `// New.\n${SOURCE}`].map((each) => bundled(context, each)),
  );
  expect(again.code).toBe(first.code);
  expect(moved.epoch).toBe(first.epoch);
  const line = Number(at("refused").split(":")[1]);
  expect(run(moved.path, ["refused"]).decisions.refused.fault.at).toBe(`functions/w/index.ts:${line + 1}`);
});

test("a bundle names its lines below a header, and none rather than wrong ones once it is bundled again", async (context) => {
  const { path, code } = await bundled(context);
  await build({ entryPoints: [path], outfile: `${path}.again.mjs`, format: "esm" });
  writeFileSync(path, `// One.\n// Two.\n${code}`);
  expect(run(path, ["refused"]).decisions.refused.fault.at).toBe(at("refused"));
  expect(run(`${path}.again.mjs`, ["refused"]).decisions.refused.fault).toEqual({
    reason: "Forbidden",
    message: expect.any(String),
  });
});

test("a cold start that throws nothing does not read the table of lines", async (context) => {
  const { path, code } = await bundled(context, SOURCE.replace("const cases = {", "const cases = { fine() {},"));
  writeFileSync(path, code.replace("function __rouseLines(){", "$&process.stdout.write(' ');"));
  expect(run(path, ["fine"]).stdout).toMatch(/^\{/);
  expect(run(path, ["bug"]).stdout).toMatch(/^ /);
});

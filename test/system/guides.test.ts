// Runs the commands of the README and the guides. The plans in guides/ hold what each page assumes.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { commandsOf, GUIDES } from "../support/guides.js";
import { copyOfCheckout, linkDependencies, usersEnv } from "./checkout.js";
import { DEPLOYING } from "./guides/deploying.js";
import { FLEET } from "./guides/fleet.js";
import { copyOfProject, follow, stepsOf } from "./guides/reader.js";
import { MAKE_A_PROJECT, WRITING } from "./guides/writing.js";

const WALKS = { ...DEPLOYING, ...FLEET, ...WRITING };

const outside = mkdtempSync(join(tmpdir(), "rouse-guides-"));
afterAll(() => rmSync(outside, { recursive: true, force: true }));

/** The one step that may leave loopback, since its `npm install` asks the package registry. */
async function makeProject(context) {
  const checkout = join(outside, "rouse");
  await copyOfCheckout(checkout);
  linkDependencies(checkout);
  const env = { NODE_OPTIONS: undefined, npm_config_offline: undefined, ...usersEnv(checkout), PWD: checkout };
  return follow(context, [{ ...MAKE_A_PROJECT, env }], () => checkout);
}
let project;

test("every command of the guides belongs to exactly one plan", () => {
  const planned = [MAKE_A_PROJECT, ...Object.values(WALKS).flat()].flatMap(stepsOf);
  const written = GUIDES.filter((page) => page !== "README.md").flatMap(commandsOf);
  const placesOf = (blocks) => blocks.map(({ place }) => place).sort();
  expect(placesOf(planned)).toEqual(placesOf(written));
});

test("CI runs every command of the README", () => {
  const inCi = readFileSync(".ci/run", "utf8")
    .match(/^(?:step|beside) .*/gm)
    .flatMap((line) => line.match(/\bnpm [^&']*/g) ?? []);
  const commands = commandsOf("README.md").flatMap(({ code }) => code.replace(/#.*/g, "").trim().split("\n"));
  const trimmed = (lines) => lines.map((line) => line.trim());
  expect(commands).toContainEqual(expect.stringContaining("npm start"));
  expect(trimmed(inCi)).toEqual(expect.arrayContaining(trimmed(commands)));
});

test.concurrent.for(Object.keys(WALKS))("the commands work for %s", { timeout: 1_200_000 }, async (name, context) => {
  const made = await (project ??= makeProject(context));
  await follow(context, WALKS[name], () => copyOfProject(context, made));
});

import { execFileSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sourceStamp } from "../../infra/cli/dev/saves.js";
import { tempFolder } from "../support/cli.js";

test("a save in a linked folder is seen, beside links that are broken or lead in a circle", (context) => {
  const [project, library] = [tempFolder(context), tempFolder(context)];
  mkdirSync(join(project, "functions"));
  symlinkSync(library, join(project, "functions", "common"));
  symlinkSync(project, join(library, "back"));
  symlinkSync("absent.ts", join(library, "broken.ts"));
  symlinkSync("itself.ts", join(library, "itself.ts"));
  writeFileSync(join(library, "rule.ts"), "1");

  const before = sourceStamp(project);
  expect(before.split("\n")).toEqual([expect.stringContaining("rule.ts")]);
  expect(sourceStamp(project)).toBe(before);
  writeFileSync(join(library, "rule.ts"), "22");
  expect(sourceStamp(project)).not.toBe(before);
});

test("the file that the log is sent to is not taken for a source", (context) => {
  const project = tempFolder(context);
  writeFileSync(join(project, "banner.txt"), "");
  const log = openSync(join(project, "dev.txt"), "w");
  context.onTestFinished(() => closeSync(log));
  const script = `import { sourceStamp } from "./infra/cli/dev/saves.ts"; console.log(sourceStamp(process.argv[1]));`;
  const args = ["--import", "tsx", "--input-type=module", "--eval", script, project];
  const stamp = execFileSync(process.execPath, args, { stdio: ["ignore", "pipe", log], encoding: "utf8" });
  expect(stamp.trim().split("\n")).toEqual([expect.stringContaining("banner.txt")]);
});

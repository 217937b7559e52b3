import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll } from "vitest";
import { shellIn } from "./shell.js";

export const RELEASE = "f6c5ccd";
export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const PROJECT = fileURLToPath(new URL("project", import.meta.url));

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

/** Whether the checkout has installed every package that the release needs at run time, at the version that it locked. */
function canShareModules(release) {
  const installed = readJson(ROOT, "node_modules", ".package-lock.json").packages;
  return Object.entries(readJson(release, "package-lock.json").packages).every(
    ([path, { version, dev, optional }]) => !path || dev || optional || installed[path]?.version === version,
  );
}

async function buildRelease(folder) {
  const tarball = `${folder}.tar`;
  await shellIn(ROOT)("git", ["archive", `--output=${tarball}`, RELEASE]).catch((cause) => {
    const fix = 'run this test in a clone with its history, which "git fetch --unshallow" restores';
    throw new Error(`cannot read the released commit ${RELEASE} from git; ${fix}`, { cause });
  });
  mkdirSync(folder);
  const shell = shellIn(folder);
  await shell("tar", ["-xf", tarball]);
  if (canShareModules(folder)) symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  else await shell("npm", ["ci", "--omit=dev", "--ignore-scripts", "--prefer-offline"]);
  // The release's own build script would also check its development tools, and might reinstall the shared folder.
  const build = 'await (await import("./infra/build/entry-points.js")).buildEntryPoints()';
  await shell(process.execPath, ["--input-type=module", "--eval", build]);
}

/** The Rouse in `root`, with a copy of the test project that depends on it. */
async function versionAt(name, root, project) {
  cpSync(PROJECT, project, { recursive: true });
  writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
  writeFileSync(join(project, "functions", "peers", "stamp.js"), `export const STAMP = "${name}";\n`);
  mkdirSync(join(project, "node_modules"));
  symlinkSync(root, join(project, "node_modules", "rouse"));
  const cli = join(root, "dist", "cli.js");
  const built = join(project, "built");
  /** Runs a command in the project, and resolves with its output. It rejects unless the exit code is 0. */
  const rouse = (args, input) => shellIn(project)(process.execPath, [cli, ...args], input);
  await rouse(["build", "--out", built]);
  const description = join(built, "peers", "description.json");
  return { name, root, project, cli, built, description, rouse, checksIn: name === "new" };
}

/** The release as `old` and this checkout as `new`, for one test file. Both are there once its tests run. */
export function useVersions() {
  const versions = {};
  let folder;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "rouse-release-"));
    const release = join(folder, "release");
    await buildRelease(release);
    [versions.old, versions.new] = await Promise.all([
      versionAt("old", release, join(folder, "old")),
      versionAt("new", ROOT, join(folder, "new")),
    ]);
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return versions;
}

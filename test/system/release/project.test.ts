import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "../../support/cli.js";
import { shellIn } from "./shell.js";
import { readJson, ROOT, useVersions } from "./versions.js";

const versions = useVersions();

/** Declarations that failed to resolve would let anything compile, and the compiler would then object to this file. */
const WRONG = `
import { Deployment } from "rouse";
// @ts-expect-error
Deployment.of({ metadata: { name: "a" }, spec: { selector: { matchLabels: 7 }, template: {} } });
`;

function link(target, path) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}

/** Packs a copy of the checkout, since packing deletes the dist/ that other tests are running. Returns the tarball. */
async function packCheckout(folder) {
  const files = await shellIn(ROOT)("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of files.split("\0").filter((file) => file && existsSync(join(ROOT, file))))
    cpSync(join(ROOT, file), join(folder, file));
  // Each entry has a link of its own. Through a single link, an `npm ci` here would empty the checkout's node_modules.
  for (const entry of readdirSync(join(ROOT, "node_modules")))
    link(join(ROOT, "node_modules", entry), join(folder, "node_modules", entry));
  await shellIn(folder)("npm", ["pack"]);
  return join(
    folder,
    readdirSync(folder).find((file) => file.endsWith(".tgz")),
  );
}

/**
 * Unpacks the project's Rouse, and links in the checkout's copies of what the two of them declare. That is much quicker
 * than `npm install`, which author-install.test.ts covers.
 */
async function install(project) {
  const { dependencies, devDependencies } = readJson(project, "package.json");
  const modules = join(project, "node_modules");
  mkdirSync(join(modules, "rouse"), { recursive: true });
  const tarball = dependencies.rouse.replace("file:", "");
  await shellIn(project)("tar", ["-xzf", tarball, "-C", join(modules, "rouse"), "--strip-components=1"]);
  const declared = Object.keys({ ...devDependencies, ...readJson(modules, "rouse", "package.json").dependencies });
  for (const name of declared) link(join(ROOT, "node_modules", name), join(modules, name));
  for (const name of ["rouse", ...Object.keys(devDependencies)]) {
    for (const [command, file] of Object.entries(readJson(modules, name, "package.json").bin ?? {}))
      link(join(modules, name, file), join(modules, ".bin", command));
  }
}

test("a project that the release scaffolded builds, type-checks and passes its tests on the new package", async (context) => {
  const folder = tempFolder(context);
  const shop = join(folder, "shop");
  await versions.old.rouse(["init", shop, "--rouse", await packCheckout(join(folder, "source"))]);
  await install(shop);
  const shell = shellIn(shop);
  const read = (...path) => readFileSync(join(shop, ...path), "utf8");

  expect(await shell(join(shop, "node_modules", ".bin", "rouse"), ["build"])).toMatch(/^website +epoch /);
  writeFileSync(join(shop, "test", "wrong.ts"), WRONG);
  await shell("npm", ["run", "typecheck"]);
  expect(await shell("npm", ["test"])).toMatch(/1 passed/);

  // The project keeps the release's serverless.yml and Dockerfile, and the latter names files inside the package.
  await shell("npm", ["run", "package"]);
  expect(read(".serverless", "cloudformation-template-update-stack.json")).toContain("shop-prod-website");
  await shell("sh", ["-c", read("Dockerfile").match(/^RUN (ROUSE=(.*\\\n)*.*)/m)[1]]);
  const crds = await shell("node", [".rouse/image/cli.js", "crds", "--built", ".rouse/image/functions"]);
  expect(crds).toContain("name: websites.example.com");
});

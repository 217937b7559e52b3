import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createProject } from "../../infra/cli/scaffold/project.js";
import { runCli, tempFolder } from "../support/cli.js";

const SOURCE = "git+https://example.com/rouse.git#v0.1.0";

test("a project has a controller of at most 25 lines, and Rouse's own deployment files", async (context) => {
  const folder = tempFolder(context);
  mkdirSync(join(folder, ".git"));
  await createProject(folder, SOURCE);
  const read = (path) => readFileSync(join(folder, path), "utf8");
  expect(read("functions/website/index.ts").trimEnd().split("\n").length).toBeLessThanOrEqual(25);
  expect(JSON.parse(read("package.json")).dependencies).toEqual({ rouse: SOURCE });
  for (const file of ["Dockerfile", ".dockerignore", "serverless.yml"])
    expect(read(file)).toBe(readFileSync(file, "utf8"));
  expect(read(".gitignore")).toContain("node_modules/");
});

test.for([
  ["My Café_v2.0", "my-cafe-v2-0"],
  ["2026 ops", "ops"],
  ["控制器", "controllers"],
  ["rouse", "controllers"],
  ["a-long-name-for-the-folder", "a-long-name-for-the"],
])("the folder %s gives a name that npm and CloudFormation accept", async ([name, expected], context) => {
  const folder = join(tempFolder(context), "new", name);
  await createProject(folder, SOURCE);
  expect(JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).name).toBe(expected);
});

test("a file that is in the way is named, and nothing is written", async (context) => {
  const folder = tempFolder(context);
  const file = join(folder, "Dockerfile");
  writeFileSync(file, "mine");
  await expect(createProject(folder, SOURCE)).rejects.toThrow("already has Dockerfile");
  await expect(createProject(file, SOURCE)).rejects.toThrow("is not a folder");
  expect([readdirSync(folder), readFileSync(file, "utf8")]).toEqual([["Dockerfile"], "mine"]);
});

test("a fresh clone keeps its README, and its .gitignore gains what it lacks", async (context) => {
  const folder = tempFolder(context);
  writeFileSync(join(folder, "README.md"), "mine");
  writeFileSync(join(folder, ".gitignore"), "node_modules/\r\n*.tgz");
  await createProject(folder, SOURCE);
  expect(readFileSync(join(folder, "README.md"), "utf8")).toBe("mine");
  expect(readFileSync(join(folder, ".gitignore"), "utf8")).toBe(
    "node_modules/\r\n*.tgz\n.rouse/\n.serverless/\n.env*\nregistry.json*\n*.key\n*.key.new\n*.pem\n*.kubeconfig\n*.join.yaml\n!vendor/*.tgz\n",
  );
});

test("Git and Docker leave out the registry and the keys that the manual has a user make", async (context) => {
  const cwd = tempFolder(context);
  await createProject(cwd, SOURCE);
  const git = (...args) => execFileSync("git", args, { cwd, encoding: "utf8", stdio: "pipe" });
  git("init");
  const listings = () =>
    ["--exclude-from=.gitignore", "--exclude-from=.dockerignore"].map((rules) => git("ls-files", "--others", rules));
  const before = listings();
  const { stdout } = await runCli(context, ["key", "new", "edge", "--registry", "registry.json"], { cwd });
  for (const name of ["relay.key", "relay.key.new", "registry.json.lock", "shop.kubeconfig", "shop.join.yaml"])
    writeFileSync(join(cwd, name), stdout);
  expect(readdirSync(cwd)).toContain("registry.json");
  expect(listings()).toEqual(before);
  for (const listing of before) expect(listing).toContain("functions/website/index.ts");
});

test("a tarball is put in the project, and one that is missing is named", async (context) => {
  const cwd = tempFolder(context);
  const init = (folder, source) => runCli(context, ["init", folder, "--rouse", source], { cwd });
  const dependencyOf = (folder) => JSON.parse(readFileSync(join(cwd, folder, "package.json"))).dependencies.rouse;
  expect(await init("shop", "rouse #2.tgz")).toMatchObject({ code: 1, stderr: expect.stringContaining("no file") });
  expect(readdirSync(cwd)).toEqual([]);

  writeFileSync(join(cwd, "rouse #2.tgz"), "packed");
  await Promise.all([init("shop", "rouse #2.tgz"), init("other", "git@example.com:team/rouse.git")]);
  expect(dependencyOf("shop")).toBe("file:vendor/rouse-2.tgz");
  expect(readFileSync(join(cwd, "shop/vendor/rouse-2.tgz"), "utf8")).toBe("packed");
  expect(dependencyOf("other")).toBe("git+ssh://git@example.com:team/rouse.git");
});

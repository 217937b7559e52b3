import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Deployment, Namespace } from "rouse";
import { eventually } from "rouse/testing";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { Website } from "../../docs/examples/starter/functions/website/index.js";
import { connectOrExplain } from "../../infra/cli/connect.js";
import { TestClient } from "../../infra/testing/client.js";
import { runCli, startCli, tempFolder } from "../support/cli.js";

async function newProject(context) {
  const cwd = tempFolder(context);
  expect((await runCli(context, ["init", ".", "--rouse", "git+https://example.com/rouse.git"], { cwd })).code).toBe(0);
  return cwd;
}

test("rouse dev runs a new project in a sandbox, reloads on save and outlasts a broken save", async (context) => {
  const cwd = await newProject(context);
  const entry = join(cwd, "functions", "website", "index.ts");
  const original = readFileSync(entry, "utf8");
  // As editors do it: a new file takes the old one's place.
  const save = (text) => (writeFileSync(`${entry}~`, text), renameSync(`${entry}~`, entry));

  const dev = startCli(context, ["dev"], { cwd });
  await eventually("the sandbox", () => dev.stdout.includes("kubectl apply -f functions/website/sample.yaml"), 180_000);
  await dev.logged("running under the generated RBAC");
  await dev.logged("watching");
  const [, kubeconfig] = dev.stdout.match(/KUBECONFIG=(\S+)/);
  const { connection } = await connectOrExplain({ kubeconfig });
  context.onTestFinished(() => connection.close());
  const client = new TestClient(connection, "default");
  const untilContainer = (name) =>
    client.until(Deployment, "hello", ({ spec }) => spec.template.spec.containers[0].name === name);
  await client.create(Website, parse(readFileSync(join(entry, "..", "sample.yaml"), "utf8")));
  await untilContainer("web");
  expect(await client.find(Namespace, "rouse-system")).toBeDefined();

  save(`${original}\nconst = ;`);
  expect((await dev.logged("not loaded; save again when it is fixed")).error).toMatch(/index\.ts:\d+: /);
  await client.patch(Website, "hello", { spec: { replicas: 3 } });
  await client.until(Deployment, "hello", ({ spec }) => spec.replicas === 3);

  save(
    original.replace('name: "web"', 'name: "edited"').replace("image: z.string()", "$&, note: z.string().optional()"),
  );
  await dev.logged("reloaded");
  await untilContainer("edited");

  save(`${readFileSync(entry, "utf8")}\nPromise.reject(new Error("forgotten"));`);
  expect((await dev.logged("a promise was not awaited")).error).toBe("forgotten");
  save(readFileSync(entry, "utf8").replace(/^Promise.*/m, ""));

  const working = readFileSync(entry, "utf8");
  save(working.replace("const labels", "ctx.status.absent.field = 1; $&"));
  const line = working.split("\n").findIndex((text) => text.includes("const labels")) + 1;
  expect(await dev.logged("pass failed")).toMatchObject({
    at: `functions/website/index.ts:${line}`,
    name: "hello",
  });
  save(`// Moves every line.\n${readFileSync(entry, "utf8")}`);
  await eventually("the moved line", () => dev.logs().some(({ at }) => at?.endsWith(`:${line + 1}`)));

  save(working.replace('version: "v1"', 'version: "v2"'));
  await eventually("advice on the refused CRD", () =>
    dev.stderr.includes("keep it in defineResource as versions: { v1: {} }"),
  );
  save(working);

  const types = await runCli(context, ["types", "example.com", "--kubeconfig", kubeconfig]);
  expect(types.stdout).toMatch(/note\?: string;[^]*export const Website = defineKind<WebsiteBody>/);
  const missing = await runCli(context, ["types", "gadgets", "--kubeconfig", kubeconfig]);
  expect(missing).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("only checkins.rouse.dev, receipts.rouse.dev, websites.example.com"),
  });

  const guest = startCli(context, ["dev", "--kubeconfig", kubeconfig, "-n", "kube-public"], { cwd });
  expect((await guest.logged("watching")).server).toBe(connection.server);
  expect(await guest.stop()).toMatchObject({ code: 0, stdout: "" });

  expect((await dev.stop("SIGINT")).code).toBe(0);
  expect(existsSync(kubeconfig)).toBe(false);
});

test("rouse types reads what rouse crds prints, and what it writes builds in a function", async (context) => {
  const cwd = await newProject(context);
  const { stdout: input } = await runCli(context, ["crds", "--functions", "akri"], { cwd });
  const out = join("functions", "website", "kinds", "akri.ts");
  expect((await runCli(context, ["types", "instances", "-f", "-", "--out", out], { cwd, input })).code).toBe(0);
  expect(readFileSync(join(cwd, out), "utf8").match(/^export const \w+/gm)).toEqual(["export const Instance"]);

  const entry = join(cwd, "functions", "website", "index.ts");
  const types = (file) => runCli(context, ["types", "instances", "-f", "-", "--out", file], { cwd, input });
  expect((await types(out)).code).toBe(0);
  expect(await types(entry)).toMatchObject({ code: 1, stderr: expect.stringContaining('not made by "rouse types"') });
  const reading = readFileSync(entry, "utf8").replace("owns:", "reads: [Instance], owns:");
  writeFileSync(entry, `import { Instance } from "./kinds/akri.js";\n${reading}`);
  expect((await runCli(context, ["build"], { cwd })).code).toBe(0);
  expect(readFileSync(join(cwd, ".rouse/functions/website/description.json"), "utf8")).toContain("Instance.akri.sh");
});

test.for([
  [["dev"], 1, "there is no functions/ folder here"],
  [["types"], 2, "name a CRD or a group"],
  [["types", "-f", "-"], 1, "there is no CRD in standard input"],
  [["init", "shop", "--rouse", "^1.0.0"], 2, "It must be a tarball, a git URL"],
])("rouse %j fails with its cause", async ([args, code, cause], context) => {
  const result = await runCli(context, args, { cwd: tempFolder(context) });
  expect(result).toMatchObject({ code, stdout: "", stderr: expect.stringContaining(cause) });
});

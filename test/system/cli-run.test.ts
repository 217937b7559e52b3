import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { grantsFor } from "../../infra/install/rbac.js";
import { freePort } from "../../infra/sandbox/ports.js";
import { createAccount } from "../../infra/testing/cluster.js";
import { eventually } from "../../infra/testing/eventually.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { kubeconfigFor, runCli, startCli, tempFolder } from "../support/cli.js";
import { execute, greet, ownCluster, PROJECT, render } from "./install-cluster.js";
import greeter from "./install-project/functions/greeter/index.js";

const cluster = ownCluster();
const CRD = "crd/greetings.install.rouse.dev";
const removeCrd = () => cluster.kubectl(["delete", CRD, "--ignore-not-found"]);

async function expectOneLine(context, args, kubeconfig, pattern) {
  const result = await runCli(context, args, { cwd: PROJECT, env: { KUBECONFIG: kubeconfig } });
  expect(result).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/^rouse: .*\n$/) });
  expect(result.stderr).toMatch(pattern);
}

test("a missing kubeconfig gets one line with the cause and the fix", (context) =>
  expectOneLine(context, ["run"], "/no/such/file", /no kubeconfig at \/no\/such\/file; set KUBECONFIG/));

test("an unreachable server gets one line with the cause and the fix", async (context) => {
  const kubeconfig = kubeconfigFor(context, { server: `https://127.0.0.1:${await freePort()}` }, "token");
  await expectOneLine(context, ["run"], kubeconfig, /no answer from .*ECONNREFUSED.*; check that the cluster is up/);
});

test("refused credentials get one line with the cause and the fix", (context) =>
  expectOneLine(context, ["run"], kubeconfigFor(context, cluster.sandbox, "expired"), /\(401\); log in again/));

test("a missing CRD gets one line with the cause and the fix", async (context) => {
  await removeCrd();
  const pattern = /the CRD greetings.install.rouse.dev is not installed; use "rouse run --install-crds"/;
  await expectOneLine(context, ["run"], cluster.sandbox.kubeconfig, pattern);
});

test("a 403 gets one line with the cause and the fix", async (context) => {
  const token = await createAccount(cluster.in("default"), "nobody", []);
  const kubeconfig = kubeconfigFor(context, cluster.sandbox, token);
  await expectOneLine(context, ["run"], kubeconfig, /\(403\): this account may not .*; apply the RBAC/);
  await expectOneLine(context, ["run", "--install-crds"], kubeconfig, /\(403\): .*customresourcedefinitions.*; ask/);
});

test.for([["run", "--install-crds"], ["dev"]])(
  "rouse %s works for an account that may install only the function's CRD",
  async (command, context) => {
    const crds = { apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"] };
    const rules = [{ ...crds, verbs: ["get", "create", "patch"], resourceNames: [CRD.slice("crd/".length)] }];
    const grants = grantsFor(
      [hostFunction("greeter", greeter, "").description],
      ["forwarder", "function"],
      ["default"],
    );
    const token = await createAccount(cluster.in("default"), command[0], [...grants, { namespace: undefined, rules }]);
    const flags = ["--kubeconfig", kubeconfigFor(context, cluster.sandbox, token), "-n", "default"];
    const rouse = startCli(context, [...command, ...flags], { cwd: PROJECT });
    await rouse.logged("going on without installing a CRD");
    await rouse.logged("watching");
    await greet(cluster.in("default"), command[0], "you");
    expect(await rouse.stop()).toMatchObject({ code: 0 });
    expect(await runCli(context, ["uninstall", "--functions=greeter"], cluster.asAdmin)).toMatchObject({ code: 0 });
    expect(await cluster.kubectl(["get", "crd,namespace", "-o", "name"])).not.toMatch(/receipts|rouse-system/);
  },
);

test("a CRD that Rouse did not install is never overwritten, and is served as it is", async (context) => {
  await removeCrd();
  const foreign = parseAllDocuments((await runCli(context, ["crds"], { cwd: PROJECT })).stdout)[0].toJS();
  foreign.metadata = { name: foreign.metadata.name };
  foreign.spec.versions[0].schema.openAPIV3Schema.description = "Another project's";
  await cluster.kubectl(["apply", "-f", "-"], JSON.stringify(foreign));
  const stored = async () => JSON.parse(await cluster.kubectl(["get", CRD, "-o", "json"])).spec;
  const before = await stored();

  const rendered = await render(context);
  await expect(cluster.apply(rendered)).rejects.toThrow(/conflict/);
  const registry = `--registry=${join(tempFolder(context), "registry.json")}`;
  const enrol = "cluster add a --server=https://127.0.0.1:1 --token-file=- --any-sender --no-check";
  for (const command of ["key new a", enrol]) {
    const { stderr } = await runCli(context, [...command.split(" "), registry], { input: "token" });
    const [, advised] = /rouse render .* \| kubectl (.*)/.exec(stderr);
    await expect(cluster.kubectl(advised.split(" "), rendered)).rejects.toThrow(/conflict/);
    expect(await stored()).toEqual(before);
  }
  await cluster.apply(await render(context, "--no-crds"));
  const rouse = startCli(context, ["run", "--install-crds"], cluster.asAdmin);
  await rouse.logged("kept a CRD that Rouse did not install");
  await greet(cluster.in("default"), "foreign", "you");
  expect(await stored()).toEqual(before);
  await rouse.stop();
  await runCli(context, ["uninstall"], cluster.asAdmin);
});

test("the output of rouse crds applies, and rouse run then serves the chosen namespace, logging JSON", async (context) => {
  await removeCrd();
  await cluster.apply((await runCli(context, ["crds", "--functions", "greeter"], { cwd: PROJECT })).stdout);
  await cluster.kubectl(["wait", "--for=condition=Established", CRD]);
  const flags = ["--kubeconfig", cluster.sandbox.kubeconfig, "--context", "rouse-sandbox", "-n", "default"];
  const rouse = startCli(context, ["run", ...flags], { cwd: PROJECT });
  await greet(cluster.in("default"), "own", "you");
  expect(await rouse.logged("reconciled")).toMatchObject({ level: "info", controller: "greeter", name: "own" });
  const { code, stdout, stderr } = await rouse.stop("SIGINT");
  expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
  for (const line of stderr.trimEnd().split("\n")) expect(Date.parse(JSON.parse(line).time)).toBeGreaterThan(0);
});

test("rouse sandbox prints a kubeconfig that rouse run works with, and Ctrl-C removes it", async (context) => {
  const sandbox = startCli(context, ["sandbox"]);
  const [, kubeconfig] = await eventually("the advice", () => /export KUBECONFIG=(.*)\n/.exec(sandbox.stdout), 240_000);
  const rouse = startCli(context, ["run", "--install-crds"], { cwd: PROJECT, env: { KUBECONFIG: kubeconfig } });
  await rouse.logged("installed a CRD");
  await rouse.logged("watching");
  const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${kubeconfig}-cache`];
  expect(await execute(cluster.sandbox.kubectl, [...flags, "get", "nodes,crd"])).toMatch(
    /node-a +Ready[^]*greetings[^]*receipts/,
  );
  expect(await execute(cluster.sandbox.kubectl, [...flags, "get", "namespaces"])).toContain("rouse-system");
  expect(await sandbox.stop("SIGINT")).toMatchObject({ code: 0 });
  expect(existsSync(kubeconfig)).toBe(false);
  expect(await rouse.stop()).toMatchObject({ code: 0 });
});

test("a controller for a built-in kind needs --install-crds once, and then runs its sample", async (context) => {
  const cwd = fileURLToPath(new URL("../../docs/examples", import.meta.url));
  const options = { cwd, env: { KUBECONFIG: cluster.sandbox.kubeconfig } };
  const flags = ["--functions", "reloader", "--install-namespace", "reloading"];
  const refused = await runCli(context, ["run", ...flags], options);
  expect(refused.code).toBe(1);
  expect(refused.stderr).toMatch(/each Deployment in Receipt objects, but .*; use "rouse run --install-crds"/);

  await startCli(context, ["run", ...flags, "--install-crds"], options).logged("watching");
  await cluster.kubectl(["apply", "-f", join(cwd, "functions/reloader/sample.yaml")]);
  const why = async () => (await runCli(context, ["why", "deploy/web", ...flags], options)).stdout;
  await eventually("the cause", async () => (await why()).includes("ConfigMap settings is missing"));
});

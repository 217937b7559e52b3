import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ClusterRole, defineKind, Namespace, RoleBinding, ServiceAccount } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect, test } from "vitest";
import { ANY_OWNER } from "../../infra/install/accounts.js";
import { grantsFor } from "../../infra/install/rbac.js";
import { createAccount } from "../../infra/testing/cluster.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { kubeconfigFor, startCli, tempFolder } from "../support/cli.js";
import { greet, ownCluster, PROJECT } from "./install-cluster.js";
import greeter from "./install-project/functions/greeter/index.js";

const cluster = ownCluster();
const Team = defineKind()({ group: "dev.rouse.dev", version: "v1", kind: "Team", plural: "teams" });
const BIND =
  '{ apiGroups: ["rbac.authorization.k8s.io"], resources: ["clusterroles"], resourceNames: ["edit"], verbs: ["bind"] }';
const UNDER_RBAC = "running under the generated RBAC";

/** A project whose controller binds the ClusterRole `edit`. `save` gives it other rules. */
function teamProject(context) {
  const cwd = tempFolder(context);
  mkdirSync(join(cwd, "functions", "team"), { recursive: true });
  const save = (rules) =>
    writeFileSync(
      join(cwd, "functions", "team", "index.ts"),
      `import { defineController, defineResource, RoleBinding, z } from "rouse";
      const Team = defineResource({ group: "dev.rouse.dev", version: "v1", kind: "Team", spec: z.object({}) });
      export default defineController({ name: "team", for: Team, owns: [RoleBinding], rules: [${JSON.stringify(ANY_OWNER.rules[0])}, ${rules}],
        async reconcile({ metadata: { name } }, ctx) {
          const apiGroup = "rbac.authorization.k8s.io";
          const roleRef = { apiGroup, kind: "ClusterRole", name: "edit" };
          await ctx.apply(RoleBinding.of({ metadata: { name }, roleRef, subjects: [{ apiGroup, kind: "Group", name }] }));
        },
      });`,
    );
  save("");
  const dev = (...flags) => startCli(context, ["dev", "--kubeconfig", cluster.sandbox.kubeconfig, ...flags], { cwd });
  return { save, dev };
}

async function devObjects() {
  const kinds = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
  return (await cluster.kubectl(["get", kinds, "-A", "-o", "name"])).match(/.*rouse-dev.*/g) ?? [];
}
const accountOf = async (dev) => (await dev.logged(UNDER_RBAC)).account.split("/")[1];
const untilReloads = (dev, count) =>
  eventually("a reload", () => dev.logs().filter(({ message }) => message === "reloaded").length === count);
const isRefused = (team) => /not currently held/.test(conditionOf(team, "Reconciled")?.message);

test("a missing permission shows with its fix, the roles follow each save, and --admin does without them", async (context) => {
  const { save, dev: start } = teamProject(context);
  const client = cluster.in("default");
  const dev = start("--listen", "127.0.0.1:0");
  await dev.logged("watching");
  await client.create(Team, { metadata: { name: "first" }, spec: {} });
  await client.until(Team, "first", isRefused);
  expect((await dev.logged("the generated RBAC lacks a permission")).fix).toBe(
    `add ${BIND} to the controller's "rules"`,
  );

  save(BIND);
  await client.until(RoleBinding, "first");

  save('{ apiGroups: [], resources: ["pods"], verbs: ["get"] }');
  expect((await dev.logged("not loaded; save again when it is fixed")).error).toMatch(/apiGroups: Required/);

  save("");
  await untilReloads(dev, 2);
  await client.create(Team, { metadata: { name: "second" }, spec: {} });
  await client.until(Team, "second", isRefused);
  // Its metrics outlast a reload: the first Team's pass succeeded under the earlier code.
  const { port } = await dev.logged("serving health and metrics");
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  for (const result of ["succeeded", "failed"])
    expect(metrics).toMatch(new RegExp(`^rouse_passes_total{.*controller="team".*result="${result}".*} [1-9]`, "m"));
  expect(metrics).toMatch(/^rouse_primaries_by_state{.*controller="team"/m);
  expect((await dev.stop("SIGINT")).code).toBe(0);
  expect(await devObjects()).toEqual([]);

  const admin = start("--admin");
  await client.until(RoleBinding, "second");
  expect(await devObjects()).toEqual([]);
  expect((await admin.stop()).code).toBe(0);
});

test("it removes what a killed one left, and leaves a running one and an install alone", async (context) => {
  const { dev: start } = teamProject(context);
  const client = cluster.in("scratch");
  await client.create(Namespace, { metadata: { name: "scratch" } });
  const installed = await client.create(ClusterRole, { metadata: { name: "rouse-system:rouse-function" } });
  const elsewhere = (name, expires) => ({
    metadata: {
      name,
      labels: { "rouse.dev/dev-account": name },
      annotations: { "rouse.dev/dev-process": "another-machine 1", "rouse.dev/dev-expires": expires },
    },
  });
  await client.create(ServiceAccount, elsewhere("expired", "2020-01-01T00:00:00Z"));
  await client.create(ServiceAccount, elsewhere("renewed", "2999-01-01T00:00:00Z"));

  const [killed, running] = [start(), start("-n", "scratch")];
  const [dead, alive] = await Promise.all([accountOf(killed), accountOf(running)]);
  await killed.stop("SIGKILL");
  const owned = async (account) => (await devObjects()).filter((name) => name.endsWith(account)).sort();
  expect(await owned(dead)).toContain(`clusterrole.rbac.authorization.k8s.io/${dead}`);

  const next = start("-n", "scratch");
  await next.logged("watching");
  expect((await next.stop()).code).toBe(0);
  expect(await owned(dead)).toEqual([]);
  expect((await devObjects()).sort()).toEqual(await owned(alive));
  expect((await owned(alive)).map((name) => name.split(/[./]/)[0])).toEqual(["role", "rolebinding", "serviceaccount"]);
  expect(await client.get(ClusterRole, installed.metadata.name)).toEqual(installed);
  expect([await client.find(ServiceAccount, "expired"), await client.find(ServiceAccount, "renewed")]).toEqual([
    undefined,
    expect.anything(),
  ]);
  await running.stop();
});

const rule = (group, resources, verbs = ["*"]) => ({ apiGroups: [group], resources, verbs });
test.for([
  ["roles", [rule("", ["serviceaccounts", "serviceaccounts/token"])]],
  ["tokens", [rule("", ["serviceaccounts"]), rule("rbac.authorization.k8s.io", ["roles", "rolebindings"])]],
])("a user who may not create %s is warned, and goes on with their own permissions", async ([name, rules], context) => {
  const client = cluster.in("default");
  const [own] = grantsFor([hostFunction("greeter", greeter, "").description], ["forwarder", "function"], ["default"]);
  const crds = {
    namespace: undefined,
    rules: [rule("apiextensions.k8s.io", ["customresourcedefinitions"]), ...ANY_OWNER.rules],
  };
  const token = await createAccount(client, name, [{ ...own, rules: [...own.rules, ...rules] }, crds]);
  const flags = ["--kubeconfig", kubeconfigFor(context, cluster.sandbox, token), "-n", "default"];
  const dev = startCli(context, ["dev", ...flags], { cwd: PROJECT });
  const warning = await dev.logged("running with your own permissions, and not under the generated RBAC");
  expect(warning).toMatchObject({ level: "warn", error: expect.stringContaining(name.slice(0, -1)) });
  await dev.logged("watching");
  expect(await devObjects()).toEqual([]);
  await greet(client, name, "you");
  expect((await dev.stop()).code).toBe(0);
});

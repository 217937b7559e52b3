// The `rouse fleet` commands on a real hub. The test writes what each member's link would.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineResource, Namespace, RoleBinding, Secret, ServiceAccount } from "rouse";
import { FleetApp, fleetStatus, hubNamespaceOf, Member, MEMBER_OBJECT, MemberReport, Parcel } from "rouse/fleet";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { installCrd } from "../../infra/install/crds.js";
import { toYaml } from "../../infra/install/yaml.js";
import { startSandbox } from "../../infra/sandbox/index.js";
import { TestClient } from "../../infra/testing/client.js";
import { connectAs, createAccount } from "../../infra/testing/cluster.js";
import { conditionOf } from "../../infra/testing/condition.js";
import { crdFor } from "../../shared/schema/crd.js";
import { kubeconfigFor, runCli, startCli, tempFolder } from "../support/cli.js";

const APPROVED = "fleet.rouse.dev/approved";
const FACTS = {
  kubernetes: "v1.34.3",
  rouse: "1.2.3",
  functions: [],
  counts: { primaries: 1, failing: 0 },
  problems: [],
  orphans: [],
};
const Menu = defineResource({
  group: "example.test",
  version: "v1",
  kind: "Menu",
  spec: z.object({}),
  status: fleetStatus,
});
const conf = (text) => ({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "conf" }, data: { text } });
const home = (member) => ({ namespace: hubNamespaceOf(member) });
const asLink = (member) => ({ ...home(member), subresource: "status", manager: "rouse-link" });

let sandbox, hub;
const cleanups = [];
const rouse = (context, line, options) =>
  runCli(context, line.split(" "), { env: { KUBECONFIG: sandbox.kubeconfig }, ...options });
const report = (member, status) => hub.patch(MemberReport, MEMBER_OBJECT, { status }, asLink(member));
const untilApp = (name, check) =>
  hub.until(
    FleetApp,
    name,
    ({ metadata, status }) => status.observedGeneration === metadata.generation && check(status),
  );

async function addMember(name, labels, facts) {
  await hub.create(Member, { metadata: { name, labels }, spec: { silentAfter: "1h" } });
  await hub.until(MemberReport, MEMBER_OBJECT, undefined, home(name));
  await report(name, { clusterId: `id-${name}`, facts: { ...FACTS, ...facts } });
  await hub.until(Member, name, (member) => conditionOf(member, "Connected").status === "True");
}

async function answer(member, app, status = { health: "Healthy" }) {
  const { revision, digest } = (await hub.until(Parcel, app, undefined, home(member))).spec;
  await hub.patch(Parcel, app, { status: { revision, digest, ...status } }, asLink(member));
}

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [] });
  const admin = connectAs(sandbox, sandbox.adminToken);
  cleanups.push(admin.close);
  hub = new TestClient(admin, "default");
  await Promise.all(
    [FleetApp, Member, MemberReport, Parcel, Menu].map((kind) => installCrd(admin, crdFor(kind.definition))),
  );
  const context = { onTestFinished: (stop) => cleanups.push(stop), onTestFailed() {} };
  startCli(context, ["run", "--functions=fleet"], { env: { KUBECONFIG: sandbox.kubeconfig } });
  await hub.apply(Namespace, { metadata: { name: "rouse-fleet" } });
  await hub.create(Secret, { metadata: { name: "db", namespace: "rouse-fleet" }, stringData: { password: "hunter2" } });
  await Promise.all([
    addMember("a", { shop: "yes", ring: "first" }),
    addMember("b", { shop: "yes" }),
    addMember("c", { shop: "yes" }, { orphans: ["forgotten"] }),
  ]);
});
afterAll(async () => {
  for (const cleanup of cleanups) await cleanup();
  await sandbox?.stop();
});

test("an app goes from manifests through a plan and a gate to every member", async (context) => {
  const written = await rouse(context, "fleet app shop -f - -l shop=yes --secret db", { input: toYaml([conf("one")]) });
  const stages = "[{name: first, selector: {matchLabels: {ring: first}}}, {name: rest, selector: {}, approval: true}]";
  const file = join(tempFolder(context), "shop.yaml");
  writeFileSync(file, `${written.stdout}  rollout: {maxUnavailable: 100%, stages: ${stages}}\n`);

  const plan = await rouse(context, `plan --functions fleet -f ${file}`);
  expect(plan.stdout).toContain(
    "rollout of FleetApp shop\n  + gained by 3 members: a, b, c\n  sent at once to 1 member: a\n  the stage rest waits for approval, with 2 members: b, c\n",
  );
  expect(plan.stdout).not.toMatch(/Parcel|create Secret|hunter2|aHVudGVyMg/);
  expect([plan.code, await hub.list(FleetApp)]).toEqual([3, []]);

  await hub.create(FleetApp, parse(readFileSync(file, "utf8")));
  await answer("a", "shop");
  const { status } = await untilApp("shop", ({ gates }) => gates.length > 0);
  const seen = await rouse(context, "fleet status");
  expect(seen.stdout).toMatch(/^a +Connected +\d{4}-.* v1.34.3 +1.2.3 +1\/1 +1\/1/m);
  expect(seen.stdout).toMatch(
    /stage first +1 Healthy \(a\)\n +stage rest +2 Waiting \(b, c\)\n.*rouse fleet approve shop --stage rest/,
  );
  expect(seen.code).toBe(3); // For the orphan on c.

  await hub.patch(FleetApp, "shop", { metadata: { annotations: { [APPROVED]: "stage:older:rest" } } });
  const approved = await rouse(context, "fleet approve shop");
  expect(approved.stdout).toBe(
    `Approved revision ${status.revision} of shop for the stage rest, with 2 members: b, c.\n`,
  );
  expect((await hub.get(FleetApp, "shop")).metadata.annotations[APPROVED]).toBe(`stage:${status.revision}:rest`);
  await Promise.all(["b", "c"].map((member) => answer(member, "shop")));
  await untilApp("shop", ({ members }) => members.every(({ state }) => state === "Healthy"));
});

test("a plan for a Member's labels shows the app that it would lose", async (context) => {
  const input = toYaml([Member.of({ metadata: { name: "b", labels: { shop: "no" } }, spec: { silentAfter: "1h" } })]);
  const { code, stdout } = await rouse(context, "plan --functions fleet -f - -o json", { input });
  expect([code, JSON.parse(stdout).rollouts]).toMatchObject([
    3,
    [{ name: "shop", gains: [], changes: [], loses: ["b"] }],
  ]);
});

test("why explains a divergence with a member's text made harmless, and approve lets the hub's revision replace it", async (context) => {
  const applied = "later\x1b[2J";
  const { revision } = (await hub.get(Parcel, "shop", home("b"))).spec;
  await answer("b", "shop", { diverged: { refused: revision, applied } });
  const why = await rouse(context, "fleet why b");
  expect([why.code, why.stdout]).toEqual([
    3,
    expect.stringContaining("Diverged: shop: it keeps revision later\\u001b[2J"),
  ]);

  expect((await rouse(context, "fleet approve shop --diverged --all-members")).stdout).toMatch(
    /^Approved shop on b: .*\n$/,
  );
  expect((await hub.get(Parcel, "shop", home("b"))).metadata.annotations["fleet.rouse.dev/replaces"]).toBe(applied);
  await answer("b", "shop", { diverged: null });
});

test("an author's own resource is approved as KIND/NAME, but not while its status is behind", async (context) => {
  await hub.create(Menu, { metadata: { name: "lunch" }, spec: {} });
  expect(await rouse(context, "fleet approve menu/lunch -n default")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no pass yet"),
  });
  const gates = [{ type: "Stage", stage: "all", members: ["a"], approvals: ["stage:r1:all"] }];
  await hub.patch(
    Menu,
    "lunch",
    { status: { observedGeneration: 1, revision: "r1", gates } },
    { subresource: "status" },
  );
  await rouse(context, "fleet approve menu/lunch -n default");
  expect((await hub.get(Menu, "lunch")).metadata.annotations).toEqual({ [APPROVED]: "stage:r1:all" });
});

test("a mass removal needs its own flag, and a member is not removed before it confirms", async (context) => {
  await hub.patch(FleetApp, "shop", { spec: { selector: { matchLabels: { ring: "first" } } } });
  await untilApp("shop", ({ gates }) => gates.some(({ type }) => type === "Removal"));
  expect(await rouse(context, "fleet approve shop")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("(b, c) needs --removal"),
  });
  expect((await rouse(context, "fleet approve shop --removal")).stdout).toBe(
    "Approved the removal of shop from 2 members: b, c.\n",
  );
  await hub.until(Parcel, "shop", ({ spec }) => spec.remove, home("c"));
  expect(await rouse(context, "fleet remove c")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/not confirmed the removal of shop.*rouse fleet abandon c/),
  });
});

test("abandon lists what is left on a member before it deletes anything, and the app then stops waiting", async (context) => {
  const left = /shop \(its removal is not confirmed\).*\n +ConfigMap conf\n +Secret db\n +forgotten \(an orphan/;
  const rules = [
    {
      apiGroups: ["fleet.rouse.dev"],
      resources: ["members", "memberreports", "parcels", "fleetapps"],
      verbs: ["list"],
    },
  ];
  const reader = kubeconfigFor(
    context,
    sandbox,
    await createAccount(hub, "reader", [
      { rules: rules.flatMap((rule) => rule.resources.map((each) => ({ ...rule, resources: [each] }))) },
    ]),
  );
  expect(await rouse(context, "fleet abandon c")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("c is connected"),
  });
  // The first delete fails for this account, so a list that came after it would never be seen.
  expect(await rouse(context, `fleet abandon c --force --kubeconfig ${reader}`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(left),
    stderr: expect.stringContaining("cannot delete"),
  });

  expect(await rouse(context, "fleet abandon c --force")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(left),
    stderr: expect.stringContaining("If c has relay keys, they still work"),
  });
  await untilApp("shop", ({ members }) => members.every(({ name }) => name !== "c"));
});

test("remove revokes the account and the relay keys itself, and says which workloads stay", async (context) => {
  // With a second owner, the garbage collector leaves them alone.
  const { uid } = (await hub.get(Namespace, "default")).metadata;
  const owner = [
    {
      op: "add",
      path: "/metadata/ownerReferences/-",
      value: { apiVersion: "v1", kind: "Namespace", name: "default", uid },
    },
  ];
  await hub.patch(Namespace, hubNamespaceOf("a"), owner);
  const kinds = [RoleBinding, ServiceAccount];
  const before = await Promise.all(kinds.map((kind) => hub.patch(kind, MEMBER_OBJECT, owner, home("a"))));
  const registry = join(tempFolder(context), "registry.json");
  const key = (await rouse(context, `key new a --registry ${registry}`)).stdout.trim();
  expect(key).not.toBe("");

  const { code, stdout, stderr } = await rouse(context, `fleet remove a --registry ${registry}`);
  expect([code, stdout, stderr]).toEqual([
    0,
    expect.stringMatching(/shop \(applied\).*\n +ConfigMap conf/),
    expect.stringContaining("Its relay keys are gone"),
  ]);
  const after = await Promise.all(kinds.map((kind) => hub.find(kind, MEMBER_OBJECT, home("a"))));
  expect(after.filter((object, index) => object?.metadata.uid === before[index].metadata.uid)).toEqual([]);
  expect(await hub.find(Member, "a")).toBeUndefined();
  expect(JSON.parse(readFileSync(registry, "utf8")).keys ?? {}).toEqual({});
});

test("removing a member with no app says that kept objects stay, and counts no workloads", async (context) => {
  await hub.create(Member, { metadata: { name: "bare" }, spec: {} });
  const { stdout, stderr } = await rouse(context, "fleet remove bare");
  expect(stdout).toMatch(/no app that is left on bare.*\n.*keeps the kinds Namespace/);
  expect(stderr).toContain("Removed bare, and revoked its credential for the hub.\n");
});

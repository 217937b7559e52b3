import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigMap, Namespace, Secret } from "rouse";
import { hubNamespaceOf, Member, MemberReport } from "rouse/fleet";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { issueToken } from "../../infra/cli/fleet/join-credential.js";
import { connectAs } from "../../infra/testing/cluster.js";
import { CLI, runCli, tempFolder } from "../support/cli.js";
import { ownCluster } from "../system/install-cluster.js";
import { canaryStory } from "./canary-story.js";

const cluster = ownCluster({ nodes: [{ name: "node", zone: "zone" }] });
const tryRouse = (context, ...args) => runCli(context, args, cluster.asAdmin);
async function rouse(context, ...args) {
  const { code, stdout, stderr } = await tryRouse(context, ...args);
  expect(code, stderr).toBe(0);
  return stdout;
}
const claimsOf = (token) => JSON.parse(Buffer.from(token.split(".")[1], "base64url").toString());

let hubProcess;
function startHub() {
  const args = ["run", "--functions=fleet", "--install-crds", "--install-namespace=hub"];
  hubProcess = spawn(process.execPath, [CLI, ...args, `--kubeconfig=${cluster.sandbox.kubeconfig}`], {
    stdio: "ignore",
  });
}
beforeAll(() => cluster.in("apps").create(Namespace, { metadata: { name: "apps" } }));
afterAll(() => hubProcess?.kill() && once(hubProcess, "exit"));

/** Joins with a file, and returns the member's own way to its report. */
async function joinAs(context, name, ...flags) {
  const file = join(tempFolder(context), "hub file");
  const { code, stderr } = await tryRouse(context, "fleet", "join", name, `--hub-file=${file}`, ...flags);
  expect(code, stderr).toBe(0);
  const config = parse(readFileSync(file, "utf8"));
  const { token } = config.users[0].user;
  const connection = connectAs(cluster.sandbox, token);
  context.onTestFinished(() => connection.close());
  const target = { resource: MemberReport.resource, namespace: hubNamespaceOf(name), name: "rouse-member" };
  const report = async (clusterId) => {
    const write = { subresource: "status", manager: "rouse-link", body: { status: { clusterId } } };
    return (await connection.call({ verb: "patch", ...target, ...write })).code;
  };
  return { file, config, token, report, stderr };
}

test("a join says when the cluster is no hub, and when its fleet function does not run", async (context) => {
  const file = join(tempFolder(context), "file");
  const attempt = () => tryRouse(context, "fleet", "join", "early", `--hub-file=${file}`, "--timeout=1");
  expect(await attempt()).toMatchObject({ code: 1, stderr: expect.stringContaining("is not a hub") });
  await cluster.apply(await rouse(context, "crds", "--functions=fleet"));
  await cluster.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
  expect(await attempt()).toMatchObject({ code: 1, stderr: expect.stringContaining("does not seem to be running") });
  expect(existsSync(file)).toBe(false);
  startHub();
  await joinAs(context, "early");
});

test.concurrent(
  "a managed member takes a canary and its rollback, and outlives upgrades that break its link",
  (context) => canaryStory(context, cluster, (...args) => rouse(context, ...args)),
  600_000,
);

test.concurrent(
  "joining again is harmless, and only --rebuilt lets in another cluster and ends the old credential",
  async (context) => {
    const hub = cluster.in("default");
    const old = await joinAs(context, "shop", "--label=region=north", "--value=greeting=a: $(b), c=d");
    const { iat, exp } = claimsOf(old.token);
    expect([statSync(old.file).mode & 0o777, (exp - iat) / 86_400]).toEqual([0o600, 90]);
    expect(old.config.contexts[0].context.namespace).toBe("rouse-member-shop");
    expect(await old.report("old-box")).toBe(200);
    await hub.until(Member, "shop", ({ status }) => status.clusterId === "old-box");

    const relabel = await tryRouse(context, "fleet", "join", "shop", "--label=region=south", `--hub-file=${old.file}`);
    expect(relabel).toMatchObject({ code: 1, stderr: expect.stringContaining("would change the label region") });
    const again = await joinAs(context, "shop", "--hub-url=https://hub.example.test:6443/", "--hub-ca=system");
    expect(again.config.clusters[0].cluster).toEqual({ server: "https://hub.example.test:6443" });
    expect([await old.report("old-box"), await again.report("old-box")]).toEqual([200, 200]);

    const rebuilt = await joinAs(context, "shop", "--rebuilt");
    expect([await old.report("old-box"), await again.report("old-box")]).toEqual([401, 401]);
    expect(rebuilt.config.clusters).toEqual(again.config.clusters);
    expect(rebuilt.stderr).toContain("It will reach the hub at https://hub.example.test:6443.");
    const reset = await joinAs(context, "shop", "--forget=hub-url,hub-ca");
    expect(reset.config.clusters).toEqual(old.config.clusters);
    expect(await hub.find(ConfigMap, "rouse-hub-address", { namespace: hubNamespaceOf("shop") })).toBeUndefined();
    expect(await rebuilt.report("new-box")).toBe(200);
    expect(await hub.until(Member, "shop", ({ status }) => status.clusterId === "new-box")).toMatchObject({
      metadata: { labels: { region: "north" } },
      spec: { values: { greeting: "a: $(b), c=d" } },
    });
  },
);

test.concurrent("a hub that caps its tokens at a day gives a member one that never ends", async (context) => {
  await joinAs(context, "capped");
  const capping = {
    call: (call) =>
      cluster.admin.call(
        call.subresource === "token" ? { ...call, body: { spec: { expirationSeconds: 86_400 } } } : call,
      ),
  };
  const { token, note } = await issueToken(capping, "capped");
  expect(note).toMatch(/only 24 h.*never ends/);
  expect(claimsOf(token)).toMatchObject({ sub: "system:serviceaccount:rouse-member-capped:rouse-member" });
  expect(claimsOf(token)).not.toHaveProperty("exp");
  expect((await issueToken(capping, "capped")).token).toBe(token);
});

test.concurrent("a join that cannot succeed creates no Member, and overwrites no file", async (context) => {
  const notes = join(tempFolder(context), "notes");
  writeFileSync(notes, "mine");
  for (const [message, ...flags] of [
    ["is not a kubeconfig of the member", `--hub-file=${notes}`],
    ["holds no PEM certificate", `--hub-file=${notes}.new`, `--hub-ca=${notes}`],
    ["there is no Member never", `--hub-file=${notes}.new`, "--rebuilt"],
    ["--image would do nothing", `--hub-file=${notes}.new`, "--image=x"],
    ["cannot write", "--image=x", "--relay-url=https://example.test", "--relay-key", `--registry=${notes}/r.json`],
  ]) {
    const { code, stdout, stderr } = await tryRouse(context, "fleet", "join", "never", ...flags);
    expect([code > 0, stdout, stderr]).toEqual([true, "", expect.stringContaining(message)]);
  }
  expect([await cluster.in("default").find(Member, "never"), readFileSync(notes, "utf8")]).toEqual([undefined, "mine"]);
});

test.concurrent(
  "the manifest of a confined member applies whole, and its account reaches only those namespaces",
  async (context) => {
    const flags = ["--image=x", "--functions=parcel", "--install-namespace=tools", "--parcel-namespace=tills"];
    const { stdout, stderr } = await tryRouse(context, "fleet", "join", "confined", ...flags);
    expect(stderr).toMatch(/Warning: the hub's address is https:\/\/127\.0\.0\.1/);
    expect(stderr).not.toContain("may change anything");
    const unconfined = await tryRouse(context, "fleet", "join", "whole", "--image=x", "--functions=parcel");
    expect(unconfined.stderr).toMatch(/The hub may change anything in this member\..*--parcel-namespace/);
    await cluster.apply(stdout);
    const { token } = parse(atob((await cluster.in("tools").get(Secret, "rouse-hub")).data.kubeconfig)).users[0].user;
    expect([claimsOf(token).sub, stderr.includes(token)]).toEqual([expect.stringContaining("member-confined"), false]);
    expect(parseAllDocuments(stdout).filter((each) => each.get("kind") === "Secret")).toHaveLength(1);

    const may = (...action) =>
      cluster
        .kubectl(["auth", "can-i", ...action, "--as=system:serviceaccount:tools:rouse-forwarder"])
        .then(Boolean, () => false);
    const asked = [
      ["create", "deployments", "-n=tills"],
      ["create", "deployments", "-n=default"],
      ["patch", "deployments", "-n=tools"],
      ["create", "pods", "-n=rouse-parcels"],
      ["get", "secrets", "-n=kube-system"],
      ["create", "clusterrolebindings"],
    ];
    expect(await Promise.all(asked.map((action) => may(...action)))).toEqual([true, false, false, false, false, false]);
  },
);

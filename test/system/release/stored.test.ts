import { GetQueueAttributesCommand } from "@aws-sdk/client-sqs";
import { ConfigMap, Deployment } from "rouse";
import { eventually, replayPass } from "rouse/testing";
import { beforeAll, describe, test } from "vitest";
import { useCluster } from "./cluster.js";
import { createPeer, createPeers, exercise, untilConverged } from "./peers.js";
import { shellIn } from "./shell.js";
import { openSite } from "./site.js";
import { useVersions } from "./versions.js";
import { deleteAndAwaitRepair } from "./workloads.js";
import peers, { Peer } from "./project/functions/peers/index.js";

const versions = useVersions();
const cluster = useCluster();
beforeAll(async () => cluster.applyCrds(await versions.old.rouse(["crds"])));

/** A site at which the release has served the Peers, and has come to rest. */
async function releasedSite(context, delivery, ...flags) {
  const site = await openSite(context, cluster, versions, delivery);
  await site.startHost(versions.old);
  await site.startForwarder(versions.old, versions.old, ...flags);
  await createPeers(site.client, versions.old);
  await site.untilQuiet();
  return site;
}

describe.concurrent("what the release stored", () => {
  test("its receipts and its description cost the new forwarder no pass, and still name their inputs", async (context) => {
    const site = await releasedSite(context, "relay");
    await site.stopForwarder();
    const passes = site.passes();
    await site.startForwarder(versions.new, versions.old);
    await site.untilQuiet();
    context.expect(site.passes()).toEqual(passes);
    await deleteAndAwaitRepair(site.client, ConfigMap, "idle");
  });

  test("a hint that it left in the queue is answered by the new function, in a way that it can read", async (context) => {
    const site = await openSite(context, cluster, versions, "sqs");
    await site.startForwarder(versions.old, versions.new);
    await createPeer(site.client, "queued");
    const count = new GetQueueAttributesCommand({ QueueUrl: site.queueUrl, AttributeNames: ["All"] });
    await eventually(
      "a hint in the queue",
      async () => (await cluster.sqs.client.send(count)).Attributes.ApproximateNumberOfMessages === "1",
    );
    await site.stopForwarder();

    await site.startHost(versions.new);
    await untilConverged(site.client, "queued", { by: "new" });
    await eventually("the pass to end", () => site.passes().length > 0);
    await site.startForwarder(versions.old, versions.new);
    await site.untilQuiet();
    context.expect(site.passes()).toHaveLength(1);
  });

  test("its registry entries are listed, and a key is added beside them that it can read", async (context) => {
    const { registry } = await openSite(context, cluster, versions, "sqs");
    const at = `--registry=${registry}`;
    const list = async ({ rouse }) => JSON.parse(await rouse(["cluster", "list", at, "--output=json"])).clusters;
    await versions.old.rouse(["key", "new", "edge", at]);
    const [entry] = await list(versions.old);
    context.expect(await list(versions.new)).toMatchObject([entry]);

    await versions.new.rouse(["key", "new", "edge", at]);
    const relayKeys = [...entry.relayKeys, context.expect.any(String)];
    context.expect(await list(versions.old)).toEqual([{ ...entry, relayKeys }]);
  });

  test("its install is understood by status, doctor and why, and removed by uninstall", async (context) => {
    const { expect } = context;
    const site = await releasedSite(context, "local", "--leader-elect");
    const { client, system } = site;
    await cluster.apply(await site.render(versions.old));
    await client.until(Deployment, "rouse-forwarder", ({ status }) => status.availableReplicas === 2, {
      namespace: system,
    });
    const where = [`--kubeconfig=${cluster.sandbox.kubeconfig}`, `--install-namespace=${system}`];
    const rouse = (...args) => versions.new.rouse([...args, ...where]);

    expect(await rouse("status", "--output=json")).toMatch(/"ready": ?4\b/);
    expect(await rouse("doctor")).toMatch(/^ok +install .* runs peers by local/m);
    expect(await rouse("why", "peer/a", `--namespace=${client.namespace}`)).toMatch(/^Peer \S+\/a is ready/);

    await site.stopForwarder();
    await rouse("uninstall");
    const kinds = "deploy,cm,sa,role,rolebinding";
    expect(await cluster.kubectl(["get", kinds, "-n", system, "-l", "rouse.dev/install", "-o", "name"])).toBe("");
    const { metadata } = await client.get(Peer, "a");
    expect([metadata.finalizers, metadata.annotations]).toEqual([undefined, undefined]);
    expect((await client.get(Deployment, "a")).metadata.deletionTimestamp).toBeUndefined();
  });

  test.for(["local", "sqs", "relay"])(
    "its build folder is served by the new commands on %s",
    async (delivery, context) => {
      const site = await openSite(context, cluster, versions, delivery);
      await site.startHost(versions.new, versions.old);
      await site.startForwarder(versions.new, versions.old);
      await createPeers(site.client, versions.old);
      await exercise(site.client, 1, versions.old);
      await site.untilQuiet();
    },
  );

  test("its build folder gives the new crds and render commands the function's CRD", async ({ expect }) => {
    for (const command of [["crds"], ["render", "--image=example.test/rouse:1"]]) {
      const manifests = await versions.new.rouse([...command, `--built=${versions.old.built}`]);
      expect(manifests).toContain("name: peers.release.rouse.dev");
    }
  });

  test("a transcript that it recorded replays to the status that it stored", async ({ expect }) => {
    const { server, caData, adminToken } = cluster.sandbox;
    const address = JSON.stringify({ server, caData, adminToken });
    const output = await shellIn(versions.old.project)(process.execPath, ["record.js", address]);
    const { transcript, status } = JSON.parse(output);

    const pass = await replayPass(peers, transcript);
    expect(pass).toMatchObject({ error: undefined, status, unused: [] });
    const applied = pass.writes.filter(({ verb }) => verb === "apply").map(({ body }) => body.kind);
    expect(applied).toEqual(["ConfigMap", "Deployment"]);
  });
});

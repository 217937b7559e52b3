import { Pod, Service, StatefulSet, StorageClass } from "rouse";
import { addNode, conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { exposePod } from "../../../infra/sandbox/steering.js";
import { DELIVERIES, scenarios } from "../../support/scenarios.js";
import { upstreamSample } from "../../support/upstream.js";
import {
  annotate,
  controllers,
  coordinatorFor,
  create,
  edit,
  M3DBCluster,
  P,
  podUids,
  untilGreen,
  untilSays,
  UPDATE,
} from "./cluster.js";
import { leaveAsUpstream } from "./leftovers.js";

const SAMPLES = ["simple-cluster", "m3db-local", "m3db-cluster", "m3db-cluster-per-zone-storageclass"];
const ZONE = "failure-domain.beta.kubernetes.io/zone";
const ZONES = ["us-east1-b", "us-east1-c", "us-east1-d"];

/** Only a toleration is added, for the nodes in the samples' zones, and a name changed that two samples share. */
async function runSample(rouse, coordinator, file) {
  const documents = upstreamSample("m3db", `${file}.yaml`);
  const { metadata, spec } = documents.pop();
  for (const storageClass of documents) await rouse.apply(StorageClass, storageClass);
  const name = file === "m3db-local" ? file : metadata.name;
  const tolerations = [{ key: rouse.namespace, operator: "Exists" }];
  await rouse.create(M3DBCluster, { metadata: { name }, spec: { ...spec, tolerations } });
  for (const [index, group] of spec.isolationGroups.entries()) {
    const pod = await rouse.until(Pod, `${name}-rep${index}-0`, ({ spec }) => spec.nodeName);
    await exposePod(rouse.admin, { ...pod.metadata, localPort: coordinator.port });
    if (group.nodeAffinityTerms) expect(pod.spec.nodeName).toBe(`${rouse.namespace}-${ZONES[index]}`);
    const set = await rouse.get(StatefulSet, `${name}-rep${index}`);
    expect(set.spec.volumeClaimTemplates?.[0].spec.storageClassName).toBe(group.storageClassName);
  }
  await untilGreen(rouse, name);
  expect(coordinator.of(name).hosts).toEqual([0, 1, 2].map((index) => `${name}-rep${index}-0`));
  expect(coordinator.of(name).namespaces).toMatchObject({ "metrics-10s:2d": { stagingState: { status: "READY" } } });
}

async function placeAsUpstream(rouse, coordinator) {
  const instances = [];
  for (const [index, isolationGroup] of ["west", "east"].entries()) {
    const { name, uid } = (await rouse.until(Pod, `db-rep${index}-0`)).metadata;
    const [id, hostname] = [JSON.stringify({ name, uid }), `${name}.m3dbnode-db`];
    await rouse.patch(Pod, name, { metadata: { annotations: { [`${P}/pod-identity`]: id } } });
    instances.push({
      id,
      isolationGroup,
      zone: "embedded",
      weight: 100,
      hostname,
      endpoint: `${hostname}:9000`,
      port: 9000,
    });
  }
  coordinator.of().answer("POST /placement/init", { instances, numShards: 8, replicationFactor: 2 });
  const conditions = [{ type: "PlacementInitialized", status: "True", reason: "PlacementCreated", message: "" }];
  conditions[0].lastTransitionTime = "2022-08-21T00:00:00Z";
  await rouse.patch(M3DBCluster, "db", { status: { conditions } }, { subresource: "status" });
}

export function compatibilityScenarios(crds) {
  scenarios(`under ${crds}, M3DB`, { controllers, upstream: true, deliveries: DELIVERIES }, (scenario) => {
    scenario("brings upstream's samples to green", async (rouse, context) => {
      const coordinator = await coordinatorFor(rouse, context);
      const taints = [{ key: rouse.namespace, effect: "NoSchedule" }];
      const nodes = ZONES.map((zone) => ({ name: `${rouse.namespace}-${zone}`, labels: { [ZONE]: zone }, taints }));
      await Promise.all(nodes.map((node) => addNode(rouse.admin, node)));
      await Promise.all(SAMPLES.map((file) => runSample(rouse, coordinator, file)));
    });
  });

  scenarios(`under ${crds}, M3DB`, { controllers, start: false, upstream: crds !== "Rouse's CRD" }, (scenario) => {
    scenario(
      "adopts what upstream's operator left, and restarts no pod even when annotated",
      async (rouse, context) => {
        const coordinator = await coordinatorFor(rouse, context);
        const cluster = await create(rouse, {
          annotations: coordinator.annotations,
          labels: { team: "a" },
          containerResources: { requests: { cpu: "1000m" } },
          tolerations: [{ key: "spare", operator: "Exists" }],
        });
        await leaveAsUpstream(rouse, cluster);
        await placeAsUpstream(rouse, coordinator);
        const before = await podUids(rouse);
        const { clusterIP } = (await rouse.get(Service, "m3coordinator-db")).spec;

        await rouse.start();
        await untilGreen(rouse);
        await annotate(rouse, UPDATE, 0);
        await rouse.until(StatefulSet, "db-rep0", ({ metadata }) => !metadata.annotations[`${P}/update`]);
        await eventually("Kubernetes to see the write", async () =>
          (await rouse.list(StatefulSet)).every((set) => set.status.observedGeneration === set.metadata.generation),
        );
        await untilGreen(rouse);
        for (const { status } of await rouse.list(StatefulSet))
          expect(status.updateRevision).toBe(status.currentRevision);
        expect(await podUids(rouse)).toEqual(before);
        expect(coordinator.changes).toEqual([]);
        expect((await rouse.get(Service, "m3coordinator-db")).spec.clusterIP).toBe(clusterIP);

        await edit(rouse, { tolerations: null, labels: { team: "b" } });
        const edited = await untilSays(rouse, "db-rep1 is out of date");
        expect(conditionOf(edited, "SpecAccepted").message).toContain("spec.labels cannot change in the existing set");
      },
    );
  });
}

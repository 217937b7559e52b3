// Tries every one of upstream's manifests. Each gets the name of its file, as several share a name, and a toleration for
// the nodes that are made for it.
import { Pod, ServiceAccount, StatefulSet, StorageClass } from "rouse";
import { addNode, conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { exposePod } from "../../../infra/sandbox/steering.js";
import { PriorityClass } from "../../support/kinds.js";
import { upstreamSamples } from "../../support/upstream.js";
import { coordinatorFor, M3DBCluster, untilGreen } from "./cluster.js";

const nodeFor = (rouse, { values }) => `${rouse.namespace}-${values[0]}`;

async function addNodes(rouse, specs) {
  const terms = specs.flatMap(({ isolationGroups }) => isolationGroups).flatMap((g) => g.nodeAffinityTerms ?? []);
  const taints = [{ key: rouse.namespace, effect: "NoSchedule" }];
  const nodes = new Map(terms.map((term) => [nodeFor(rouse, term), { [term.key]: term.values[0] }]));
  await Promise.all([...nodes].map(([name, labels]) => addNode(rouse.admin, { name, labels, taints })));
}

async function supplyReferences(rouse, spec, storageClasses) {
  const { serviceAccountName, priorityClassName, dataDirVolumeClaimTemplate: claim } = spec;
  const name = claim?.spec.storageClassName;
  if (name && storageClasses.length === 0)
    await rouse.apply(StorageClass, { metadata: { name }, provisioner: "example.test/disks" });
  for (const storageClass of storageClasses) await rouse.apply(StorageClass, storageClass);
  if (serviceAccountName) await rouse.apply(ServiceAccount, { metadata: { name: serviceAccountName } });
  if (priorityClassName) await rouse.apply(PriorityClass, { metadata: { name: priorityClassName }, value: 0 });
}

async function tryManifest(rouse, coordinator, { file, documents }) {
  const { spec } = documents.at(-1);
  const name = file.replace(/\.yaml$/, "");
  await supplyReferences(rouse, spec, documents.slice(0, -1));
  const tolerations = [...(spec.tolerations ?? []), { key: rouse.namespace, operator: "Exists" }];
  await rouse.create(M3DBCluster, { metadata: { name }, spec: { ...spec, tolerations } });
  const hosts = [];
  for (const [index, group] of spec.isolationGroups.entries()) {
    for (let ordinal = 0; ordinal < group.numInstances; ordinal++) {
      const pod = await rouse.until(Pod, `${name}-rep${index}-${ordinal}`, ({ spec }) => spec.nodeName);
      await exposePod(rouse.admin, { ...pod.metadata, localPort: coordinator.port });
      if (group.nodeAffinityTerms) expect(pod.spec.nodeName).toBe(nodeFor(rouse, group.nodeAffinityTerms[0]));
      hosts.push(pod.metadata.name);
    }
    const set = await rouse.get(StatefulSet, `${name}-rep${index}`);
    expect(set.spec.volumeClaimTemplates?.[0].spec.storageClassName).toBe(
      group.storageClassName ?? spec.dataDirVolumeClaimTemplate?.spec.storageClassName,
    );
  }
  const cluster = await untilGreen(rouse, name);
  expect(coordinator.of(name).hosts).toEqual(hosts);
  for (const namespace of spec.namespaces)
    expect(coordinator.of(name).namespaces[namespace.name].stagingState.status).toBe("READY");
  const [accepted, serves] = ["SpecAccepted", "ServesMetrics"].map((type) => conditionOf(cluster, type));
  expect(accepted.reason).toBe("SpecAccepted");
  if (spec.namespaces.every(({ preset }) => preset)) expect(serves.reason).toBe("NoUnaggregatedNamespace");
  return `${file}: served${serves.status === "True" ? "" : `, and ServesMetrics says ${serves.reason}`}`;
}

export function manifests(scenario) {
  scenario("brings each of upstream's manifests to green", async (rouse, context) => {
    const coordinator = await coordinatorFor(rouse, context);
    const samples = upstreamSamples("m3db");
    expect(samples).not.toEqual([]);
    await addNodes(
      rouse,
      samples.map(({ documents }) => documents.at(-1).spec),
    );
    const verdicts = await Promise.all(samples.map((sample) => tryManifest(rouse, coordinator, sample)));
    console.log(verdicts.join("\n"));
  });
}

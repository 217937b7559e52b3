import { certificate, clientProfile, serverProfile, serviceAccountProfile } from "./cert-manager.js";
import type { Plan } from "./plan.js";
import { baseHost, baseUrl, externalUrl, labelsOf, serviceHost } from "./names.js";
import type { RootShard, Shard } from "./resources.js";
import { kubeconfigFile, leafPath, shardKubeconfig, shardPod, shardService } from "./shard-workload.js";

/** With `namesake`, a RootShard of the same name has the usual names of the leaves that both kinds need. */
export function shardPlan(shard: Shard, root: RootShard, { namesake }: { namesake: boolean }): Plan {
  const { name } = shard.metadata;
  const secretOf = (leaf: string): string =>
    namesake && leaf !== "client" ? `${name}-shard-${leaf}` : `${name}-${leaf}`;
  const leaves = {
    server: serverProfile(root, "localhost", serviceHost(shard), baseHost(shard)),
    "virtual-workspaces": serverProfile(root, serviceHost(shard), baseHost(shard)),
    "service-account": serviceAccountProfile(root, secretOf("service-account")),
    client: clientProfile(root, "client", `shard-${name}`, "system:masters"),
  };
  return {
    children: [
      ...Object.entries(leaves).map(([leaf, profile]) => certificate(secretOf(leaf), profile, labelsOf(shard))),
      shardKubeconfig(shard, "client", baseUrl(root)),
      shardService(shard),
    ],
    pod: shardPod(shard, root, {
      clients: ["client"],
      secretOf,
      args: [
        `--shard-name=${name}`,
        `--external-hostname=${baseHost(shard)}`,
        ...(shard.spec.shardBaseURL ? [`--shard-base-url=${baseUrl(shard)}`] : []),
        `--shard-external-url=${externalUrl(root)}`,
        `--shard-client-cert-file=${leafPath("client")}/tls.crt`,
        `--shard-client-key-file=${leafPath("client")}/tls.key`,
        `--root-shard-kubeconfig-file=${kubeconfigFile("client")}`,
        `--cache-kubeconfig=${kubeconfigFile("client")}`,
      ],
    }),
  };
}

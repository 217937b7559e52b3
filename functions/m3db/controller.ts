import {
  ConfigMap,
  defineController,
  Node,
  ReconcileError,
  reportSpec,
  Service,
  StatefulSet,
  type Unvalidated,
  type Waiting,
} from "rouse";
import { configMapFor } from "./config-map.js";
import { attempt, CoordinatorError, coordinatorOf } from "./coordinator.js";
import { declinedFields } from "./declined.js";
import { ensureGroups, readWorkloads } from "./groups.js";
import { identifyPods } from "./identity.js";
import { FINALIZER, hasUsableName } from "./names.js";
import { deleteEtcdData, syncNamespaces } from "./namespaces.js";
import { M3DBCluster, NodePod, podIdentityConfig, type Cluster, type Ctx } from "./resource.js";
import { servicesFor } from "./services.js";
import { poll, report, summarize } from "./status.js";
import { takeStep } from "./steps.js";

function stop(ctx: Ctx, type: string, reason: string, message: string): Waiting {
  summarize(ctx, "yellow", message);
  return ctx.wait(type, reason, message);
}

const frozen = (ctx: Ctx) => stop(ctx, "Ready", "Frozen", "spec.frozen is set, so only pod identities are written");

/** A pod that restarts cannot come up without an identity, whatever else is wrong with the cluster. */
async function keepIdentifying(cluster: Unvalidated<typeof M3DBCluster>, ctx: Ctx): Promise<void> {
  const identity = podIdentityConfig.safeParse(cluster.spec.podIdentityConfig);
  if (!identity.success || !hasUsableName(cluster)) return;
  await identifyPods((await readWorkloads(cluster, ctx)).pods, identity.data, ctx);
}

async function reconcile(cluster: Cluster, ctx: Ctx): Promise<Waiting | void> {
  if (!hasUsableName(cluster)) {
    const message = "The name goes into those of Services and StatefulSets: use at most 47 characters and no dot";
    reportSpec(ctx, { refused: { reason: "InvalidName", message } });
    throw new ReconcileError(message, { reason: "InvalidName", permanent: true });
  }
  const { sets, pods: found } = await readWorkloads(cluster, ctx);
  const pods = await identifyPods(found, cluster.spec.podIdentityConfig, ctx);
  if (cluster.spec.frozen) return frozen(ctx);

  await Promise.all([
    cluster.spec.configMapName ?? ctx.apply(configMapFor(cluster)),
    ...servicesFor(cluster).map((service) => ctx.apply(service)),
  ]);
  const coordinator = coordinatorOf(cluster, ctx);
  const [groups, answer, listed] = await Promise.all([
    ensureGroups(cluster, { sets, pods }, ctx),
    attempt(coordinator.placement()),
    attempt(coordinator.namespaces()),
  ]);
  const [failure, placement] = answer instanceof CoordinatorError ? [answer, undefined] : [undefined, answer];
  const observed = { cluster, groups, placement, reachable: !failure };

  const outcome = await takeStep(observed, coordinator, ctx);
  const [registry, unlisted] = listed instanceof CoordinatorError ? [undefined, [listed.message]] : [listed, []];
  const namespaces = placement && registry ? await syncNamespaces(cluster, registry, coordinator, ctx) : unlisted;
  const declined = declinedFields(observed, registry, ctx.unknownFields);
  report(observed, { failure, outcome, namespaces, declined }, ctx);
}

export const m3dbCluster = defineController({
  name: "m3db",
  for: M3DBCluster,
  replaces: ["m3db-operator"],
  owns: [ConfigMap, Service, StatefulSet],
  patches: [NodePod],
  deletes: [NodePod],
  peeks: [Node],
  services: [Service],
  finalizer: { name: FINALIZER, when: (cluster) => !cluster.spec.keepEtcdDataOnDelete && hasUsableName(cluster) },

  reconcile: (cluster, ctx) =>
    reconcile(cluster, ctx).catch((error: unknown) => {
      summarize(ctx, "red", error instanceof Error ? error.message : String(error));
      throw error;
    }),

  invalid(cluster, ctx, message) {
    summarize(ctx, "red", message);
    reportSpec(ctx, { refused: { reason: "InvalidSpec", message } });
    return keepIdentifying(cluster, ctx);
  },

  async finalize(cluster, ctx) {
    if (!cluster.metadata.finalizers?.includes(FINALIZER) || !hasUsableName(cluster)) return;
    await keepIdentifying(cluster, ctx); // The coordinator runs in these pods.
    if (cluster.spec.frozen) return frozen(ctx);
    if (cluster.spec.keepEtcdDataOnDelete) return;

    const failure = await attempt(deleteEtcdData(coordinatorOf(cluster, ctx)));
    if (!failure) return;
    poll(cluster, "EtcdDataDeleted", ctx);
    const advice = "To delete the cluster and leave its data in etcd, set spec.keepEtcdDataOnDelete";
    return stop(ctx, "EtcdDataDeleted", failure.reason, `${failure.message}. ${advice}`);
  },
});

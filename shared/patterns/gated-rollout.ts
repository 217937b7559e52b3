import type { Context, JsonPatchOperation } from "../author/context.js";
import type { Pod, StatefulSet } from "../kube/builtin-kinds.js";
import type { Live } from "../kube/kind.js";
import { isControlledBy } from "../kube/object.js";

type LivePod = Live<typeof Pod>;
type LiveSet = Live<typeof StatefulSet>;

const FENCE_ANNOTATION = "rouse.dev/rollout-fence";

export interface StatefulSetHealth {
  set: LiveSet;
  /** The pods that it controls, lowest ordinal first. */
  pods: LivePod[];
  /** Those that are terminating or not ready. */
  unready: LivePod[];
  /** Those that run an earlier template than the set's. */
  outdated: LivePod[];
  /** Why it is not healthy at its present generation, as a sentence that names it. */
  problem: string | undefined;
}

export interface RolloutMember extends StatefulSetHealth {
  /** Set when the set asks for its turn: one JSON patch that both updates it and withdraws the request. */
  update?: readonly JsonPatchOperation[];
  /** The update is a repair. It needs no healthy gate if this set is unhealthy, and no `hold` stops it. */
  repair?: boolean;
  /** A repair was written: pods that are both outdated and unready are deleted without waiting. */
  repairing?: boolean;
  /** Under `OnDelete`, how many outdated pods to delete at a time. None are deleted without it. */
  batch?: number;
}

export interface RolloutStep<Member> {
  member: Member;
  /** The pods that were deleted. Empty when the step was the member's `update`. */
  restarted: LivePod[];
}

const isReady = ({ metadata, status }: LivePod): boolean =>
  !metadata.deletionTimestamp && (status?.conditions ?? []).some((c) => c.type === "Ready" && c.status === "True");
const isObserved = (set: LiveSet): boolean => set.status?.observedGeneration === set.metadata.generation;
const isOnDelete = (set: LiveSet): boolean => set.spec?.updateStrategy?.type === "OnDelete";

function problemOf({ set, pods, unready, outdated }: Omit<StatefulSetHealth, "problem">): string | undefined {
  const { name, generation, deletionTimestamp } = set.metadata;
  const wanted = set.spec?.replicas ?? 1;
  if (deletionTimestamp) return `${name} is being deleted`;
  if (!isObserved(set)) return `${name} is not yet observed at generation ${generation}`;
  const ready = Math.min(pods.length - unready.length, set.status?.readyReplicas ?? 0);
  if (ready < wanted) return `${name} has ${ready} of ${wanted} pods ready`;
  if (pods.length > wanted) return `${name} has ${pods.length} pods and wants ${wanted}`;
  const updated = Math.min(wanted - outdated.length, set.status?.updatedReplicas ?? 0);
  if (!isOnDelete(set) && updated < wanted) return `${name} has ${updated} of ${wanted} pods updated`;
  return undefined;
}

/** Judges a StatefulSet by its status and by its pods, as the status lags a deletion. Other pods are ignored. */
export function statefulSetHealth(set: LiveSet, candidates: readonly LivePod[]): StatefulSetHealth {
  const ordinal = ({ metadata: { name } }: LivePod): number => Number(name.slice(name.lastIndexOf("-") + 1));
  const pods = candidates.filter((pod) => isControlledBy(pod, set)).sort((a, b) => ordinal(a) - ordinal(b));
  const revision = set.status?.updateRevision;
  const outdated = pods.filter(
    ({ metadata }) => revision && metadata.labels?.["controller-revision-hash"] !== revision,
  );
  const facts = { set, pods, outdated, unready: pods.filter((pod) => !isReady(pod)) };
  return { ...facts, problem: problemOf(facts) };
}

function nextStep<Member extends RolloutMember>(
  members: readonly Member[],
  hold: boolean,
): RolloutStep<Member> | undefined {
  const updating = (member: Member | undefined) => member && { member, restarted: [] };
  const broken = members.find(({ update, repair, problem }) => update && repair && problem);
  if (broken) return updating(broken);
  // Kubernetes never replaces these under OnDelete, nor under OrderedReady, where it waits for them to be ready.
  for (const member of members.filter(({ repairing, set }) => repairing && isObserved(set))) {
    const stuck = member.outdated.filter((pod) => member.unready.includes(pod) && !pod.metadata.deletionTimestamp);
    if (stuck.length > 0) return { member, restarted: stuck };
  }

  if (members.some(({ problem }) => problem)) return undefined;
  const mayUpdate = ({ update, repair }: Member): boolean => update !== undefined && (repair === true || !hold);
  const begun = members.find(({ set, batch, outdated }) => isOnDelete(set) && batch && outdated.length > 0);
  if (!begun) return updating(members.find(mayUpdate));
  if (mayUpdate(begun)) return updating(begun);
  return hold && !begun.repairing ? undefined : { member: begun, restarted: begun.outdated.slice(0, begun.batch) };
}

/**
 * Takes at most one step of a rollout over StatefulSets that must not be degraded together, and returns it. Call it
 * in every pass with all the sets, from one list, in the order in which they should go.
 *
 * **Guarantees.** A set is updated, or a batch of its pods deleted, only if every set was healthy at its present
 * generation when read. A set that has begun finishes before another starts. This holds if a pass dies at any point,
 * and if two overlap. Repairs are the exception.
 *
 * **Assumes** that each request is stored on its set, that nothing else changes the templates, and that a ready pod
 * can serve. Pass `hold` while the application knows better. `batch` and `repairing` need `deletes: [Pod]`.
 *
 * **Gets stuck** while any set is unhealthy, the one that an update broke included. A `repair` is the way out.
 */
export async function advanceRollout<Member extends RolloutMember>(
  ctx: Pick<Context, "patch" | "delete">,
  members: readonly Member[],
  { hold = false }: { hold?: boolean } = {},
): Promise<RolloutStep<Member> | undefined> {
  const step = nextStep(members, hold);
  if (!step) return undefined;
  if (step.restarted.length > 0) {
    await Promise.all(step.restarted.map((pod) => ctx.delete(pod)));
    return step;
  }
  // A slower pass may have chosen another set, before this one asked. Moving that set's version makes one of us fail.
  const rivals = members.filter((other) => other !== step.member && other.update).map(({ set }) => set);
  await Promise.all(
    rivals.map((set) =>
      ctx.patch(set, { metadata: { annotations: { [FENCE_ANNOTATION]: set.metadata.resourceVersion } } }),
    ),
  );
  const { set, update = [] } = step.member;
  const unfence: JsonPatchOperation[] = set.metadata.annotations?.[FENCE_ANNOTATION]
    ? [{ op: "remove", path: `/metadata/annotations/${FENCE_ANNOTATION.replace("/", "~1")}` }]
    : [];
  await ctx.patch(set, [...unfence, ...update]);
  return step;
}

import type { Context, Waiting } from "../author/context.js";
import { parseDuration } from "../kube/duration.js";
import { isControlledBy, type KubeObject } from "../kube/object.js";
import { formatSelector } from "../kube/selector.js";
import { inBatches } from "../runtime/batches.js";
import { APPROVED_ANNOTATION } from "./names.js";
import type { Keeping, Packed } from "./packing.js";
import { KEPT_KINDS } from "./parcel.js";
import { Post, type Writer } from "./post.js";
import { nextRemovals, REMEMBERED_MS, type Removals } from "./removals.js";
import type { FleetStatus, MemberState } from "./rollout-schema.js";
import { selectsMember } from "./selection.js";
import { Sender } from "./sending.js";
import { nextTurn } from "./stages.js";
import { isConfirmed, isPlaced, stateOf, type Candidate, type Standing, type Timing } from "./standing.js";
import { removalVerdict, report } from "./verdicts.js";
import { packAll, type FleetOptions, type LiveMember } from "./wanted.js";

type FleetContext = Writer & Pick<Context, "condition" | "wait" | "wakeAt"> & { readonly status: FleetStatus };

/** When so many turns in a row are refused, the fault is the hub's, and no member's. */
const MOST_ROUNDS = 10;
const SEND_AGAIN_MS = 60_000;

const approvalsOn = ({ metadata }: KubeObject): Set<string> =>
  new Set(metadata.annotations?.[APPROVED_ANNOTATION]?.split(/\s+/));

function silenceOf({ status }: LiveMember): string | undefined {
  const connected = status?.conditions?.find(({ type }) => type === "Connected");
  return connected?.status === "True" ? undefined : connected?.message || "It has not been heard from yet";
}

function standingsOf(post: Post, candidates: readonly Candidate[], timing: Timing): Standing[] {
  return candidates.flatMap((each) => {
    const candidate = { ...each, parcel: post.parcels.get(each.name) };
    const now = stateOf(candidate, timing);
    const isOver = now?.state === "Removed" && timing.now.getTime() >= Date.parse(now.since ?? "") + REMEMBERED_MS;
    return now && (candidate.parcel || !isOver) ? { ...candidate, now } : [];
  });
}

function candidatesOf({ status }: FleetContext, members: readonly LiveMember[]): Candidate[] {
  const records = new Map(status.members?.map((record) => [record.name, record]));
  return members.map((member) => {
    const { name } = member.metadata;
    return { name, silence: silenceOf(member), before: records.get(name) };
  });
}

function removalsOf(ctx: FleetContext, primary: KubeObject, standings: readonly Standing[]): Removals {
  const gated = ctx.status.gates?.find(({ type }) => type === "Removal")?.members ?? [];
  const isWhole = primary.metadata.deletionTimestamp !== undefined;
  return nextRemovals(standings, { approvals: approvalsOn(primary), gated, now: ctx.now.getTime(), isWhole });
}

/** Makes one member's writes, unless it is sent something new. */
async function tend(post: Post, member: Standing, removals: Removals, packed?: Packed): Promise<void> {
  const { name, parcel, now, wanted, silence } = member;
  if (!parcel) return;
  if (now.state === "Removed") return post.forget(name, parcel);
  if (removals.remove.includes(member)) return post.remove(name, parcel);
  const isCurrent = packed?.digest === parcel.spec.digest && !parcel.spec.remove;
  // The member would otherwise fetch it whenever it returns, whatever has become of the rollout by then.
  const isOutdated = wanted !== undefined && (!isCurrent || silence !== undefined);
  if (isOutdated && !isConfirmed(parcel) && !parcel.spec.held) return post.hold(name, parcel);
  return post.maintain(name, parcel, isCurrent ? packed : undefined);
}

function record(ctx: FleetContext, members: MemberState[], gates: FleetStatus["gates"] = []): void {
  const selected = members.filter(isPlaced);
  const summary = `${selected.filter(({ state }) => state === "Healthy").length}/${selected.length} healthy`;
  Object.assign(ctx.status, { summary, members, gates: gates.length > 0 ? gates : undefined });
}

/**
 * Sends each selected Member its own manifests, in stages, and removes them from members that are no longer selected.
 * It sets the conditions `Ready`, `RolledOut` and `Healthy`. Spread `fleetKinds` into the controller, use `fleetStatus`
 * as the resource's status, and call `removeFromFleet` in `finalize`.
 *
 * **Guarantees.** The rollout moves on only when a member reports that what it was sent is healthy. A member is told to
 * remove something only if its Member exists and the selector does not match it. A Secret's data is written only to
 * Secrets.
 *
 * **Assumptions.** The function `fleet` runs on this cluster. `manifestsFor` returns the same manifests for the same
 * Member and the same `source`.
 *
 * **Limits.** The rollout stops when more members fail than `failureBudget` allows, when it needs an approval, and at a
 * member that has diverged from the hub. The condition `Ready` says which.
 *
 * @example
 * await rollOutToFleet(ctx, app, {
 *   selector: app.spec.selector,
 *   rollout: app.spec.rollout,
 *   source: app.spec.greeting,
 *   manifestsFor: ({ metadata }) => [
 *     ConfigMap.of({ metadata: { name: "greeting" }, data: { text: `${app.spec.greeting}, ${metadata.name}` } }),
 *   ],
 *   namespace: "shop",
 *   secrets: [{ from: (member) => `tls-${member.metadata.name}`, name: "tls", namespace: "ingress" }],
 *   keep: ["Namespace", "PersistentVolumeClaim"],
 *   keepOnRemoval: false,
 *   adopt: true,
 * });
 */
export async function rollOutToFleet(ctx: FleetContext, primary: KubeObject, options: FleetOptions): Promise<void> {
  const { rollout = {} } = options;
  const timing = { now: ctx.now, deadlineMs: parseDuration(rollout.deadline ?? "10m") };
  const stages = (rollout.stages ?? []).map(({ name, selector }) => ({ name, has: selectsMember(selector) }));
  const post = new Post(ctx, primary, { keep: options.keep ?? KEPT_KINDS, keepOnRemoval: options.keepOnRemoval });
  const members = await post.open();
  const { packed, revision } = await packAll(post, members, options);
  const selector = formatSelector(options.selector);
  const stageOf = new Map(members.map((each) => [each.metadata.name, stages.find(({ has }) => has(each))?.name]));
  const candidates = candidatesOf(ctx, members).map((each) => ({
    ...each,
    wanted: packed.get(each.name),
    stage: stageOf.get(each.name),
  }));

  const standings = standingsOf(post, candidates, timing);
  const wasCompleted = ctx.status.completedRevision === revision;
  const course = { rollout, revision, wasCompleted, approvals: approvalsOn(primary), now: ctx.now.getTime() };
  let turn = nextTurn(standings, course);
  const removals = removalsOf(ctx, primary, standings);
  const sender = new Sender(post, packed);
  const afterWrites = (): Standing[] =>
    standingsOf(
      post,
      standings.map((each) => ({ ...each, before: each.now, wanted: sender.refusals.get(each.name) ?? each.wanted })),
      timing,
    );
  try {
    await inBatches(standings, (member) =>
      turn.send.includes(member)
        ? sender.send(member.name)
        : tend(post, member, removals, sender.contentFor(member.name)),
    ).finally(() => inBatches(members, ({ metadata }) => post.revoke(metadata.name)));
    // A member whose Parcel cannot be written would otherwise have the turn for ever.
    for (let known = 0, round = 0; sender.refusals.size > known && round < MOST_ROUNDS; round++) {
      known = sender.refusals.size;
      turn = nextTurn(afterWrites(), course);
      await inBatches(turn.send, ({ name }) => sender.send(name));
    }
    if (sender.refusals.size > 0) ctx.wakeAt(new Date(course.now + SEND_AGAIN_MS));
  } finally {
    const after = afterWrites();
    const settles = ({ now }: Standing): boolean => !turn.waitsFor && now.state === "Healthy";
    const states = after.map((each) =>
      settles(each) ? { ...each.now, settled: true, lastGood: each.parcel?.spec.digest } : each.now,
    );
    ctx.status.revision = revision;
    if (after.some(settles)) ctx.status.completedRevision = revision;
    record(ctx, states, [turn.gate ?? [], removals.gate ?? []].flat());
    report(ctx, states, turn, removalVerdict(after, removals.gate), selector);

    const limits: Partial<Record<string, number>> = { Progressing: timing.deadlineMs, Removed: REMEMBERED_MS };
    const times = states.map(({ state, since = "" }) => Date.parse(since) + (limits[state] ?? NaN));
    for (const time of [turn.wakeAt, removals.wakeAt, ...times]) if (time) ctx.wakeAt(new Date(time));
  }
}

/**
 * Tells every member to remove what `rollOutToFleet` sent, and waits until each has confirmed the removal. Return its
 * result from `finalize`. Without it, the workloads outlive the primary. If more than one member has the app, the
 * removal waits for approval.
 *
 * If `keep` or `keepOnRemoval` can change, pass their current values, because a member may not have been sent them yet.
 *
 * @example
 * return removeFromFleet(ctx, app, { keep: ["PersistentVolumeClaim"], keepOnRemoval: false });
 */
export async function removeFromFleet(
  ctx: FleetContext,
  primary: KubeObject,
  keeping: Keeping = {},
): Promise<Waiting | undefined> {
  const post = new Post(ctx, primary, keeping);
  const members = await post.open();
  // `--cascade=orphan` asks to leave the workloads. Kubernetes shows that by this finalizer, and then disowns the Parcels.
  if (primary.metadata.finalizers?.includes("orphan")) return undefined;
  for (const [member, parcel] of post.parcels)
    if (!primary.metadata.namespace && !isControlledBy(parcel, primary)) post.parcels.delete(member);

  const timing = { now: ctx.now, deadlineMs: Infinity };
  const standings = standingsOf(post, candidatesOf(ctx, members), timing);
  const removals = removalsOf(ctx, primary, standings);
  await inBatches(standings, async (member) => {
    await tend(post, member, removals);
    if (member.parcel) await post.revoke(member.name);
  });
  const after = standingsOf(post, standings, timing);
  const states = after.map(({ now }) => now);
  record(ctx, states, removals.gate && [removals.gate]);
  const verdict = removalVerdict(after, removals.gate);
  if (verdict) ctx.condition("Ready", false, verdict.reason, verdict.message);
  return verdict && ctx.wait("RolledOut", verdict.reason, verdict.message);
}

// What a write to a child is guarded by when that is not simply the version that was just read: what the forwarder's
// view shows, or only the uid of a child whose status never holds still.
import { isDeepStrictEqual } from "node:util";
import type { EnsureOptions } from "../author/context.js";
import { isControlledBy, objectKey, statusOf, type KubeObject, type ManagedFieldsEntry } from "../kube/object.js";
import { ONLY_IF_ABSENT, succeeded, type Call } from "../kube/transport.js";
import { childList } from "../protocol/briefing.js";
import { APPLIED_ANNOTATION } from "../protocol/identity.js";
import { receiptOf } from "../protocol/receipt-homes.js";
import { targetKey, type Attempt, type Target } from "./attempt.js";
import { takenOverFields } from "./ownership.js";
import { fetchObject, getTracked } from "./reads.js";
import { manifestDigest, type Body } from "./unchanged.js";
import { patchTarget } from "./writes.js";

export interface Guard {
  uid?: string;
  resourceVersion?: string;
  /** The digest of the manifest that was last applied. */
  applied?: string;
}

export const ABSENT: Guard = { resourceVersion: ONLY_IF_ABSENT };

/** Without the uid, an apply would bring back an object that was deleted since it was read. */
export function applyCall(
  attempt: Attempt,
  target: Target,
  body: Body,
  { uid, resourceVersion }: Guard,
  leaveOut: object = {},
): Call {
  const annotations = Object.assign({}, body.metadata.annotations, { [APPLIED_ANNOTATION]: manifestDigest(body) });
  const metadata = { ...body.metadata, annotations, uid, resourceVersion, ...leaveOut };
  const { source, namespace, name } = target;
  return {
    verb: "apply",
    resource: source.resource,
    namespace,
    name,
    manager: attempt.manager,
    body: { ...body, metadata },
  };
}

/** The guard with which a child can be written unread, if the view gives one and the pass has nothing better. */
export function guardFromView(attempt: Attempt, target: Target, { retain }: EnsureOptions): Guard | undefined {
  const { source, namespace = "" } = target;
  const members = attempt.known?.[source.id];
  // Nothing would collect a retained child that was made for a primary which has gone.
  if (!members || retain) return undefined;
  if (attempt.children.has(targetKey(target)) || attempt.prefetched.has(source.resource, target)) return undefined;
  const list = childList(attempt.controller.name, source, attempt.primaryPlace);
  if (!list || (list.namespace !== "" && list.namespace !== namespace)) return undefined;
  const member = members.find(({ key }) => key === objectKey(target));
  if (member) return member.guard;
  // A primary with a status and no receipt was another operator's, and the view does not know that one's children.
  const { primary, receiptObject } = attempt.input;
  const inherited =
    Object.keys(statusOf(primary)).length > 0 && !receiptOf(primary, attempt.controller.name, receiptObject);
  return inherited ? undefined : ABSENT;
}

/** Makes a write that is guarded by the view. If the view was out of date, it reads the child and gives `undefined`. */
export async function writeUnread(
  attempt: Attempt,
  target: Target,
  guard: Guard,
  call: Call,
): Promise<KubeObject | undefined> {
  const reply = await attempt.transport.call(call);
  if (succeeded(reply)) {
    const written = reply.body as KubeObject; // A successful create or apply returns the object.
    attempt.wrote(target, written);
    return written;
  }
  // Any refusal may come of a wrong guess: a quota refuses a create before the name is found to be taken.
  const live = await getTracked(attempt, target, false);
  if (reply.code === 0 || (live?.metadata.resourceVersion ?? ONLY_IF_ABSENT) === guard.resourceVersion)
    throw attempt.refused(call, reply);
  const same =
    live !== undefined &&
    live.metadata.uid === guard.uid &&
    isControlledBy(live, attempt.input.primary) &&
    live.metadata.annotations?.[APPLIED_ANNOTATION] === guard.applied;
  // Otherwise the primary may have been deleted with `--cascade=orphan`, or a pass over a newer spec has been here.
  if (!same) await attempt.checkPrimary();
  return undefined;
}

function apartFromStatus({ metadata, ...content }: KubeObject): object {
  return {
    ...content,
    status: undefined,
    metadata: { ...metadata, resourceVersion: undefined, managedFields: undefined },
  };
}

/**
 * Reads a child again after a conflict, and gives it if nothing but its status has changed. If the controller was
 * `shown` the older status, the receipt is marked to disagree, so that another pass follows.
 */
export async function ifOnlyStatusMoved(
  attempt: Attempt,
  target: Target,
  before: KubeObject,
  shown: boolean,
): Promise<KubeObject | undefined> {
  const live = await (shown ? getTracked : fetchObject)(attempt, target, false);
  const moved = live && live.metadata.resourceVersion !== before.metadata.resourceVersion;
  if (!moved || !isDeepStrictEqual(apartFromStatus(before), apartFromStatus(live))) return undefined;
  attempt.wrote(target, live);
  return live;
}

/** This field manager keeps a busy child's owner reference in place. No controller's manager has a dot in its name. */
const keeperOf = ({ manager }: Attempt): string => `${manager}.owner`;

function keeperEntry(attempt: Attempt, { apiVersion }: KubeObject): ManagedFieldsEntry {
  const key = `k:${JSON.stringify({ uid: attempt.input.primary.metadata.uid })}`;
  const fieldsV1 = { "f:metadata": { "f:ownerReferences": { [key]: {} } } };
  return { manager: keeperOf(attempt), operation: "Apply", apiVersion, fieldsType: "FieldsV1", fieldsV1 };
}

const hasKeeper = (attempt: Attempt, { metadata }: KubeObject): boolean =>
  metadata.managedFields?.some(({ manager }) => manager === keeperOf(attempt)) ?? false;

/**
 * Applies to a child whose status changes faster than a write can follow a read, guarded by its uid alone. With the
 * owner reference in it, such a write would own the child again if it had just been orphaned. So a second field manager
 * is made to hold the reference, and the write leaves it out: it stays if it is there, and is not put back if it is not.
 */
export async function applyToBusyChild(
  attempt: Attempt,
  target: Target,
  body: Body,
  live: KubeObject,
): Promise<KubeObject> {
  const { source, namespace, name } = target;
  const { uid, ownerReferences } = live.metadata;
  const { primary } = attempt.input;
  // A child that is being adopted has no reference to lose, and its primary has just been checked.
  const keepsOwner = body.metadata.ownerReferences !== undefined && isControlledBy(live, primary);
  const takenOver = takenOverFields(attempt, live);
  const keepers = keepsOwner && !hasKeeper(attempt, live) ? [keeperEntry(attempt, live)] : [];
  if (takenOver || keepers.length > 0) {
    const patch = [
      { op: "test", path: "/metadata/uid", value: uid },
      ...(ownerReferences ? [{ op: "test", path: "/metadata/ownerReferences", value: ownerReferences }] : []),
      ...(takenOver ? [{ op: "replace", path: "/metadata/managedFields", value: takenOver }] : []),
      ...keepers.map((value) => ({ op: "add", path: "/metadata/managedFields/-", value })),
    ];
    const call: Call = {
      verb: "patch",
      resource: source.resource,
      namespace,
      name,
      manager: attempt.manager,
      body: patch,
    };
    const reply = await attempt.transport.call(call);
    // A failed test is a 422, and means here what a conflict does.
    if (!succeeded(reply)) throw attempt.refused(call, reply.code === 422 ? { ...reply, code: 409 } : reply);
  }
  const applied = await attempt.write(
    applyCall(attempt, target, body, { uid }, keepsOwner ? { ownerReferences: undefined } : {}),
  );
  attempt.wrote(target, applied);
  // The loss of the reference has been folded into the receipt with this write, so only a wake-up would mend it.
  if (keepsOwner && !isControlledBy(applied, primary)) attempt.wakeAt = attempt.input.now;
  return applied;
}

/** Takes off the owner reference of a once busy child that is now to be retained. An apply could not. */
export async function withoutKeptOwner(attempt: Attempt, target: Target, live: KubeObject): Promise<KubeObject> {
  if (!hasKeeper(attempt, live)) return live;
  const ownerReferences = live.metadata.ownerReferences?.filter(
    ({ uid }) => uid !== attempt.input.primary.metadata.uid,
  );
  return patchTarget(attempt, target, live, { metadata: { ownerReferences } });
}

// Writing a child without reading it first, guarded by what the forwarder's view shows of it.
import type { EnsureOptions } from "../author/context.js";
import { isControlledBy, objectKey, statusOf, type KubeObject } from "../kube/object.js";
import { ONLY_IF_ABSENT, succeeded, type Call } from "../kube/transport.js";
import { childList } from "../protocol/briefing.js";
import { APPLIED_ANNOTATION } from "../protocol/identity.js";
import { receiptOf } from "../protocol/receipt-homes.js";
import { targetKey, type Attempt, type Target } from "./attempt.js";
import { getTracked } from "./reads.js";
import { manifestDigest, type Body } from "./unchanged.js";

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
  digest = manifestDigest(body),
): Call {
  const annotations = Object.assign({}, body.metadata.annotations, { [APPLIED_ANNOTATION]: digest });
  const metadata = { ...body.metadata, annotations, uid, resourceVersion };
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
  // Nothing would collect a retained child that was made for a primary which has gone, so that is checked first.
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

/**
 * Makes a write that is guarded by the view. If the view was out of date, it reads the child and gives
 * `undefined`, and the view is not used again.
 */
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
  attempt.known = undefined;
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

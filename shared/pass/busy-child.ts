// Applying to a busy child: one whose status changes faster than a write can follow a read.
import { isDeepStrictEqual } from "node:util";
import { holdsOnly } from "../kube/managed-fields.js";
import { appliedEntry, isControlledBy, type KubeObject } from "../kube/object.js";
import { succeeded, type Call } from "../kube/transport.js";
import { keeperOf } from "../protocol/identity.js";
import { parsePath, readPath, withPath } from "../runtime/json-path.js";
import type { Attempt, Target } from "./attempt.js";
import { applyCall } from "./child-guards.js";
import { heldFields, takenOverFields } from "./ownership.js";
import { fetchObject, getTracked } from "./reads.js";
import { manifestDigest, withoutPaths, type Body } from "./unchanged.js";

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

function ownerPath({ input }: Attempt): string[] {
  return ["f:metadata", "f:ownerReferences", `k:${JSON.stringify({ uid: input.primary.metadata.uid })}`];
}

/**
 * Whether the child has a keeper that holds only what this apply would leave to it again. It then stays, since another
 * pass may be about to write without those fields.
 */
export function keeperStays(attempt: Attempt, body: Body, live: KubeObject, preserve: readonly string[] = []): boolean {
  const paths = preserve.map((path) => parsePath(path).map((segment) => `f:${segment}`));
  if (body.metadata.ownerReferences) paths.push(ownerPath(attempt));
  return holdsOnly(appliedEntry(live, keeperOf(attempt.manager))?.fieldsV1, paths);
}

/** The preserved paths as paths in managedFields, or `undefined` if one is in a list, or in a value that is held whole. */
function fieldPathsOf(preserve: readonly string[], held: unknown): string[][] | undefined {
  const paths = preserve.map(parsePath);
  if (!paths.every((path) => path.every((segment) => typeof segment === "string"))) return undefined;
  const fields = paths.map((path) => path.map((segment) => `f:${segment}`));
  const isLeaf = (path: string[]): boolean => isDeepStrictEqual(readPath(held, path), {});
  return fields.some((path) => path.some((_, length) => length > 0 && isLeaf(path.slice(0, length))))
    ? undefined
    : fields;
}

/**
 * Applies with only the uid as its guard. Such a write must carry nothing that was copied from a read: the owner
 * reference would own the child again if it had just been orphaned, and a preserved value could undo another's change.
 * So a second field manager, the keeper, is made to hold these, and the write leaves them out, which leaves them as they
 * are. It gives `undefined`, and writes nothing, if a path cannot be left out.
 */
export async function applyToBusyChild(
  attempt: Attempt,
  target: Target,
  body: Body,
  live: KubeObject,
  preserve: readonly string[] = [],
): Promise<KubeObject | undefined> {
  const { source, namespace, name } = target;
  const { uid, ownerReferences } = live.metadata;
  const { manager, input } = attempt;
  const managedFields = takenOverFields(attempt, live) ?? live.metadata.managedFields ?? [];
  const held = heldFields({ ...live, metadata: { ...live.metadata, managedFields } }, manager);
  const paths = fieldPathsOf(preserve, held);
  if (!paths) return undefined;
  // A child that is being adopted has no reference to lose, and its primary has just been checked.
  const keepsOwner = body.metadata.ownerReferences !== undefined && isControlledBy(live, input.primary);
  const kept = paths.reduce(
    (all, path) => withPath(all, path, readPath(held, path)),
    withPath({}, ownerPath(attempt), keepsOwner ? {} : undefined),
  );
  const keeper = {
    manager: keeperOf(manager),
    operation: "Apply",
    apiVersion: live.apiVersion,
    fieldsType: "FieldsV1",
    fieldsV1: kept,
  };

  const patch = [
    { op: "test", path: "/metadata/uid", value: uid },
    ...(ownerReferences ? [{ op: "test", path: "/metadata/ownerReferences", value: ownerReferences }] : []),
    { op: "add", path: "/metadata/managedFields", value: [...managedFields, keeper] },
  ];
  const call: Call = { verb: "patch", resource: source.resource, namespace, name, manager, body: patch };
  const reply = await attempt.transport.call(call);
  // A failed test is a 422, and means here what a conflict does.
  if (!succeeded(reply)) throw attempt.refused(call, reply.code === 422 ? { ...reply, code: 409 } : reply);

  const leftOut = [...preserve.map(parsePath), ...(keepsOwner ? [["metadata", "ownerReferences"]] : [])];
  const applied = await attempt.write(
    applyCall(attempt, target, withoutPaths(body, leftOut), { uid }, manifestDigest(body)),
  );
  attempt.wrote(target, applied);
  // The loss of the reference has been folded into the receipt with this write, so only a wake-up would mend it.
  if (keepsOwner && !isControlledBy(applied, input.primary)) attempt.wakeAt = input.now;
  return applied;
}

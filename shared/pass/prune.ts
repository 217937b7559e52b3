import type { InNamespace } from "../author/context.js";
import type { AnyKind } from "../kube/kind.js";
import { isControlledBy, objectKey, type Labels } from "../kube/object.js";
import { childList } from "../protocol/briefing.js";
import type { Source } from "../protocol/description.js";
import { targetKey, type Attempt } from "./attempt.js";
import { identityLabels } from "./ownership.js";
import { listTracked } from "./reads.js";
import { resolve } from "./resolve.js";
import { deleteTarget } from "./writes.js";

/**
 * Records the children's list without making it, if neither the view nor the pass has seen a child that might have to
 * go. If there is one after all, the recorded digest disagrees, and the view shows that child to the next pass.
 */
function assumeNothingToPrune(attempt: Attempt, source: Source, namespace = ""): boolean {
  const members = attempt.known?.[source.id];
  const list = childList(attempt.controller.name, source, attempt.primaryPlace);
  if (!members || list?.namespace !== namespace) return false;
  const seen = attempt.recorder.seenIn(source, namespace, list.selector);
  const seenKeys = new Set(seen.map(objectKey));
  if (!members.every(({ key }) => seenKeys.has(key))) return false;
  if (!seen.every((place) => attempt.kept.has(targetKey({ source, ...place })))) return false;
  attempt.recorder.assumeListed(source, namespace, list.selector);
  return true;
}

export async function pruneChildren(
  attempt: Attempt,
  kind: AnyKind,
  options: InNamespace & { labels?: Labels } = {},
): Promise<void> {
  const { source, namespace } = resolve(attempt, kind, "apply", { namespace: options.namespace });
  if (!options.labels && assumeNothingToPrune(attempt, source, namespace)) return;
  const labels = options.labels ?? identityLabels(attempt, attempt.namespace);
  const candidates = await listTracked(attempt, source, namespace, { labels });
  const deletions = candidates.map(async (child) => {
    const target = { source, namespace: child.metadata.namespace, name: child.metadata.name };
    if (attempt.kept.has(targetKey(target)) || child.metadata.deletionTimestamp) return;
    if (isControlledBy(child, attempt.input.primary)) await deleteTarget(attempt, target, child);
  });
  for (const result of await Promise.allSettled(deletions)) if (result.status === "rejected") throw result.reason;
}

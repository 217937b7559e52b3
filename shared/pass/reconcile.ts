import { causeOf, isMissingObject } from "../kube/errors.js";
import { isKubeObject, type KubeObject } from "../kube/object.js";
import { accept, unvalidated } from "./accept.js";
import type { Attempt } from "./attempt.js";
import { authorCopy } from "./author-copy.js";
import { draftCondition } from "./conditions.js";
import { withContext, type Status } from "./with-context.js";
import { patchPrimary } from "./writes.js";

function runFinalize(attempt: Attempt, primary: KubeObject, status: Status): Promise<void> {
  const { options } = attempt.controller;
  attempt.beginFinalizing();
  return withContext(attempt, status, [], (ctx) => options.finalize?.(unvalidated(attempt, primary), ctx));
}

async function finalize(attempt: Attempt, status: Status): Promise<void> {
  const { finalizer } = attempt.controller.description;
  attempt.conditions.set("Ready", draftCondition("Ready", false, "Deleting", "The resource is being deleted"));
  await runFinalize(attempt, attempt.input.primary, status);
  const finalizers = attempt.primary?.metadata.finalizers ?? [];
  if (attempt.waitingFor !== undefined || !finalizer || !finalizers.includes(finalizer)) return;
  // If this meets a 404 the pass starts again, and finds the primary gone.
  await patchPrimary(attempt, { metadata: { finalizers: finalizers.filter((each) => each !== finalizer) } });
}

/**
 * While a pass makes something outside the cluster, its primary can be force-deleted, or finalized by a pass that
 * overlaps it. No hint would follow.
 */
async function finalizeIfGone(attempt: Attempt, status: Status): Promise<void> {
  const { description } = attempt.controller;
  const reply = await attempt.transport.call({
    verb: "get",
    resource: description.primary.resource,
    ...attempt.primaryPlace,
  });
  const now = isKubeObject(reply.body) && reply.code === 200 ? reply.body.metadata : undefined;
  const gone = isMissingObject(reply) || (now && now.uid !== attempt.input.primary.metadata.uid);
  if (!gone && !now)
    attempt.host.log.warn("cannot tell whether the primary outlived an outside effect", { error: causeOf(reply) });
  if (gone) attempt.primary = undefined;
  if (!gone && !now?.deletionTimestamp) return;
  await runFinalize(attempt, attempt.input.primary, status);
}

async function reconcile(attempt: Attempt, status: Status): Promise<void> {
  const { options, description } = attempt.controller;
  const { primary, unknownFields } = await accept(attempt, status);

  const { finalizers = [] } = primary.metadata;
  const wanted = options.finalizer ? (options.finalizer.when?.(primary) ?? true) : true;
  if (description.finalizer && wanted && !finalizers.includes(description.finalizer)) {
    const patched = await patchPrimary(attempt, { metadata: { finalizers: [...finalizers, description.finalizer] } });
    primary.metadata = authorCopy(patched).metadata;
  }
  try {
    await withContext(attempt, status, unknownFields, (ctx) => options.reconcile(primary, ctx));
  } finally {
    if (attempt.hadOutsideEffect && options.finalize) await finalizeIfGone(attempt, status);
  }
}

/** The controller's share of a pass. It changes `status` in place, so that what it learnt survives a failure. */
export function runController(attempt: Attempt, status: Status): Promise<void> {
  return attempt.input.primary.metadata.deletionTimestamp ? finalize(attempt, status) : reconcile(attempt, status);
}

import type { Context } from "../author/context.js";
import { ReconcileError } from "../author/errors.js";
import type { Unvalidated } from "../author/options.js";
import { SPEC_ACCEPTED } from "../author/spec-accepted.js";
import { storedConditions } from "../kube/conditions.js";
import { causeOf, isMissingObject } from "../kube/errors.js";
import type { Live } from "../kube/kind.js";
import { isKubeObject, statusOf, type KubeObject } from "../kube/object.js";
import type { CustomResource } from "../schema/resource.js";
import type { Attempt } from "./attempt.js";
import { authorCopy, describeProblems, droppedPaths, specOf } from "./author-copy.js";
import { draftCondition } from "./conditions.js";
import { createContext } from "./context.js";
import { patchPrimary } from "./writes.js";

type Status = Context["status"];

function configOf({ controller, host }: Attempt): unknown {
  const result = controller.options.config?.safeParse(host.settings);
  if (result?.error) {
    // It is not permanent, because a forwarder that does not check in would never learn of the fix.
    throw new ReconcileError(`the function's settings are invalid: ${describeProblems("config", result.error)}`, {
      reason: "InvalidConfig",
    });
  }
  return result?.data;
}

async function withContext(
  attempt: Attempt,
  status: Status,
  unknownFields: string[],
  run: (ctx: Context) => unknown,
): Promise<void> {
  const { ctx, close } = createContext(attempt, { status, unknownFields, config: configOf(attempt) });
  try {
    await run(ctx);
  } catch (error) {
    await close().catch(() => {}); // The first error is the cause.
    throw error;
  }
  await close();
}

function unvalidated({ controller }: Attempt, primary: KubeObject): Unvalidated<CustomResource> {
  const shown = authorCopy(primary, controller.options.for);
  return { ...shown, spec: specOf(shown) };
}

function runFinalize(attempt: Attempt, primary: KubeObject, status: Status): Promise<void> {
  const { options } = attempt.controller;
  attempt.beginFinalizing();
  return withContext(attempt, status, [], (ctx) => options.finalize?.(unvalidated(attempt, primary), ctx));
}

async function refuseSpec(attempt: Attempt, status: Status, message: string): Promise<never> {
  const { options } = attempt.controller;
  // A failed pass keeps the conditions that it did not set, and this one would go on approving of the spec.
  if (storedConditions(statusOf(attempt.input.primary)).some(({ type }) => type === SPEC_ACCEPTED))
    attempt.conditions.set(SPEC_ACCEPTED, draftCondition(SPEC_ACCEPTED, false, "InvalidSpec", message));
  if (options.invalid) {
    const primary = unvalidated(attempt, attempt.input.primary);
    await withContext(attempt, status, [], (ctx) => options.invalid?.(primary, ctx, message));
  }
  throw new ReconcileError(message, { reason: "InvalidSpec", permanent: true });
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
  const shown = authorCopy(attempt.input.primary);
  const parsed = options.for.definition.spec.safeParse(specOf(shown));
  if (!parsed.success) return refuseSpec(attempt, status, describeProblems("spec", parsed.error));
  const primary: Live<CustomResource> = { ...shown, spec: parsed.data };

  const { finalizers = [] } = primary.metadata;
  const wanted = options.finalizer ? (options.finalizer.when?.(primary) ?? true) : true;
  if (description.finalizer && wanted && !finalizers.includes(description.finalizer)) {
    const patched = await patchPrimary(attempt, { metadata: { finalizers: [...finalizers, description.finalizer] } });
    primary.metadata = authorCopy(patched).metadata;
  }
  try {
    await withContext(attempt, status, droppedPaths(specOf(shown), parsed.data, "spec"), (ctx) =>
      options.reconcile(primary, ctx),
    );
  } finally {
    if (attempt.hadOutsideEffect && options.finalize) await finalizeIfGone(attempt, status);
  }
}

/** The controller's share of a pass. It changes `status` in place, so that what it learnt survives a failure. */
export function runController(attempt: Attempt, status: Status): Promise<void> {
  return attempt.input.primary.metadata.deletionTimestamp ? finalize(attempt, status) : reconcile(attempt, status);
}

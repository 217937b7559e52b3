// Checks a primary before `reconcile` is given it.
import { ReconcileError } from "../author/errors.js";
import { SPEC_ACCEPTED } from "../author/spec-accepted.js";
import { storedConditions } from "../kube/conditions.js";
import { statusOf, type KubeObject } from "../kube/object.js";
import { isCustomResource } from "../schema/resource.js";
import type { Attempt } from "./attempt.js";
import { authorCopy, describeProblems, droppedPaths, specOf } from "./author-copy.js";
import { draftCondition } from "./conditions.js";
import { withContext, type Status } from "./with-context.js";

/** The primary as `finalize` and `invalid` see it. */
export function unvalidated({ controller }: Attempt, primary: KubeObject): KubeObject {
  const shown = authorCopy(primary, controller.options.for);
  return isCustomResource(controller.options.for) ? Object.assign(shown, { spec: specOf(shown) }) : shown;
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

/** The primary as `reconcile` sees it. Throws if its spec is refused. */
export async function accept(
  attempt: Attempt,
  status: Status,
): Promise<{ primary: KubeObject; unknownFields: string[] }> {
  const kind = attempt.controller.options.for;
  const shown = authorCopy(attempt.input.primary);
  if (!isCustomResource(kind)) return { primary: shown, unknownFields: [] };
  const parsed = kind.definition.spec.safeParse(specOf(shown));
  if (!parsed.success) return refuseSpec(attempt, status, describeProblems("spec", parsed.error));
  const unknownFields = droppedPaths(specOf(shown), parsed.data, "spec");
  return { primary: Object.assign(shown, { spec: parsed.data }), unknownFields };
}

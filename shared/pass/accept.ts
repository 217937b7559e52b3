// Checks a primary before `reconcile` is given it.
import { ReconcileError } from "../author/errors.js";
import { SPEC_ACCEPTED } from "../author/spec-accepted.js";
import { listProblems } from "../hooks/review.js";
import { storedConditions } from "../kube/conditions.js";
import type { KubeObject } from "../kube/object.js";
import { isCustomResource } from "../schema/resource.js";
import type { Attempt } from "./attempt.js";
import { authorCopy, describeProblems, droppedPaths, specOf } from "./author-copy.js";
import { draftCondition } from "./conditions.js";
import { storedStatus } from "./status.js";
import { withContext, type Status } from "./with-context.js";

/** The primary as `finalize` and `invalid` see it. */
export function unvalidated({ controller }: Attempt, primary: KubeObject): KubeObject {
  const shown = authorCopy(primary, controller.options.for);
  return isCustomResource(controller.options.for) ? Object.assign(shown, { spec: specOf(shown) }) : shown;
}

async function refuseSpec(attempt: Attempt, status: Status, message: string): Promise<never> {
  const { options } = attempt.controller;
  // A failed pass keeps the conditions that it did not set, and this one would go on approving of the spec.
  if (storedConditions(storedStatus(attempt)).some(({ type }) => type === SPEC_ACCEPTED))
    attempt.conditions.set(SPEC_ACCEPTED, draftCondition(SPEC_ACCEPTED, false, "InvalidSpec", message));
  if (options.invalid) {
    const primary = unvalidated(attempt, attempt.input.primary);
    await withContext(attempt, status, [], (ctx) => options.invalid?.(primary, ctx, message));
  }
  throw new ReconcileError(message, { reason: "InvalidSpec", permanent: true });
}

/** The stored primary with what `default` adds, once `validate` has accepted it. What they read is an input of the pass. */
async function admitted(attempt: Attempt, status: Status): Promise<KubeObject> {
  const { judge, withDefaults } = await import("./admit.js");
  const object = await withDefaults(attempt, { operation: "pass", object: attempt.input.primary });
  const { problems } = await judge(attempt, { operation: "pass", object });
  return problems.length > 0 ? refuseSpec(attempt, status, listProblems(problems)) : object;
}

/** The primary as `reconcile` sees it. Throws if its spec is refused. */
export async function accept(
  attempt: Attempt,
  status: Status,
): Promise<{ primary: KubeObject; unknownFields: string[] }> {
  const { options, description } = attempt.controller;
  const shown = authorCopy(attempt.input.primary);
  const parsed = isCustomResource(options.for) ? options.for.definition.spec.safeParse(specOf(shown)) : undefined;
  if (parsed?.error) return refuseSpec(attempt, status, describeProblems("spec", parsed.error));
  const unknownFields = parsed ? droppedPaths(specOf(shown), parsed.data, "spec") : [];
  if (description.admission)
    return { primary: authorCopy(await admitted(attempt, status), options.for), unknownFields };
  return { primary: parsed ? Object.assign(shown, { spec: parsed.data }) : shown, unknownFields };
}

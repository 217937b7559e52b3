import type { ReconcileError } from "../author/errors.js";
import { storedConditions, type Condition } from "../kube/conditions.js";
import { statusOf, type KubeObject } from "../kube/object.js";
import { formatSelector } from "../kube/selector.js";
import { withoutStatusReceipts } from "../protocol/fingerprint.js";
import { managerOf } from "../protocol/identity.js";
import { asJson, mergePatch } from "../runtime/json.js";
import type { Attempt } from "./attempt.js";
import { Authorship } from "./authorship.js";
import { departedVoters, draftCondition, settleConditions, type Settled, type Settling } from "./conditions.js";
import type { Closing } from "./decision.js";

/** The status as the attempt found it: the primary's or, if that is foreign, its Receipt object's. */
export function storedStatus({ controller, input }: Attempt): Record<string, unknown> {
  if (controller.description.primary.foreign) return input.receiptObject?.live?.status ?? {};
  return statusOf(withoutStatusReceipts(input.primary));
}

/** The part of the stored status that is the controller's to change, as a copy. */
export function editableStatus(attempt: Attempt): Record<string, unknown> {
  const { conditions: _conditions, observedGeneration: _generation, ...rest } = storedStatus(attempt);
  return structuredClone(rest);
}

/**
 * The merge patch for `status`, or `undefined` if the CRD would store the same. Another project's CRD may prune the
 * generations that Rouse adds; a status that Rouse wrote and that lacks them shows it. Any other pruned field costs a
 * write in each pass, and no further pass, since the receipt records the server's reply.
 */
function changesTo(
  primary: KubeObject,
  edited: object,
  conditions: Condition[],
  generation: number | undefined,
): object | undefined {
  const stored = statusOf(withoutStatusReceipts(primary));
  const whole = asJson({ ...edited, conditions, observedGeneration: generation });
  const ours = storedConditions(stored).find(({ type }) => type === "Reconciled");
  if (!ours) return mergePatch(stored, whole);
  const storable = asJson({
    ...whole,
    observedGeneration: "observedGeneration" in stored ? generation : undefined,
    conditions: conditions.map((each) =>
      "observedGeneration" in ours ? each : { ...each, observedGeneration: undefined },
    ),
  });
  return mergePatch(stored, storable) && mergePatch(stored, whole);
}

/** A controller that has been alone votes as soon as it sees another's vote, so this is only for one that is gone. */
const PEER_WAIT_MS = 5000;

function settle(
  attempt: Attempt,
  stored: readonly Condition[],
  authorship: Settling["authorship"],
  failure: ReconcileError | undefined,
): Settled {
  const { options, description } = attempt.controller;
  const { waitingFor, input, warning } = attempt;
  attempt.conditions.set("Reconciled", draftCondition("Reconciled", !failure, failure?.reason, failure?.message));
  return settleConditions(stored, attempt.conditions, {
    ending: failure ? "failed" : waitingFor === undefined ? "completed" : "waiting",
    marks: options.conditions,
    serves: formatSelector({ matchLabels: description.primary.labels }),
    warning,
    waitingFor,
    generation: input.primary.metadata.generation,
    now: input.now,
    authorship,
  });
}

/** The whole status of a foreign primary's Receipt object, which has no other writer. */
export function statusAside(attempt: Attempt, edited: object, failure: ReconcileError | undefined): object {
  const alone = {
    controller: attempt.controller.name,
    hasPeer: false,
    speaksFor: () => true,
    ownsCondition: () => true,
  };
  const { conditions } = settle(attempt, storedConditions(storedStatus(attempt)), alone, failure);
  return asJson({ ...edited, conditions, observedGeneration: attempt.input.primary.metadata.generation });
}

/** Works out what the attempt leaves in the primary's status, given the fields as the controller edited them. */
export function closingStatus(
  attempt: Attempt,
  primary: KubeObject,
  edited: object,
  failure: ReconcileError | undefined,
): Pick<Closing, "status" | "authorship" | "summary"> {
  const { name, options } = attempt.controller;
  const { now, primary: asRead, receiptObject } = attempt.input;
  const { generation } = asRead.metadata;
  const stored = storedConditions(statusOf(primary));
  // A controller serves a primary again while it is being deleted, whatever its labels.
  const departed = primary.metadata.deletionTimestamp ? [] : departedVoters(stored, primary.metadata.labels);
  const replaced = [...(options.replaces ?? []), ...departed.map(managerOf)];
  const authorship = new Authorship(primary, name, replaced, receiptObject?.authorship);
  const { conditions, own, others, deferred } = settle(attempt, stored, authorship, failure);
  if (deferred) attempt.wakeAt = Math.min(attempt.wakeAt, now + PEER_WAIT_MS);

  const changes = changesTo(primary, edited, conditions, generation);
  const ready = conditions.find(({ type }) => type === "Ready");
  const type = ready?.status === "True" && !attempt.warning ? "Normal" : "Warning";
  return {
    status: changes && authorship.withoutOthersRemovals(changes),
    authorship: attempt.version === 1 ? undefined : authorship.recordOf(own, others),
    summary:
      ready && !failure
        ? { type, reason: ready.reason, message: ready.message || `Ready is ${ready.status}` }
        : undefined,
  };
}

import type { Controller } from "../author/controller.js";
import { ReconcileError } from "../author/errors.js";
import { storedConditions } from "../kube/conditions.js";
import { ApiError } from "../kube/errors.js";
import { statusOf } from "../kube/object.js";
import { fingerprint, UNSURE } from "../protocol/fingerprint.js";
import { PAUSED_ANNOTATION } from "../protocol/identity.js";
import { failuresOf, jitterOf, retryDelay, type Receipt } from "../protocol/receipt.js";
import { messageOf } from "../runtime/text.js";
import { Attempt, type PassHost, type PassInput } from "./attempt.js";
import type { Decision } from "./commit.js";
import { draftCondition, settleConditions } from "./conditions.js";
import { boundedInputs } from "./overflow.js";
import { work } from "./reconcile.js";
import { editableStatus, statusPatch } from "./status.js";

function asFailure(error: unknown, { signal, log }: PassHost): ReconcileError {
  if (signal.reason instanceof ReconcileError) return signal.reason;
  if (signal.aborted) return new ReconcileError(messageOf(signal.reason), { reason: "DeadlineExceeded" });
  if (error instanceof ReconcileError) return error;
  if (error instanceof ApiError)
    return new ReconcileError(error.message, { reason: error.reason.replace(/\W/g, "") || undefined });
  if (error instanceof Error) log.debug("the controller threw", { stack: error.stack });
  return new ReconcileError(messageOf(error) || "the controller threw");
}

/** Settles with `working`, or rejects when `signal` aborts, even if the controller's code never returns. */
function until(signal: AbortSignal, working: Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(signal.reason);
    if (signal.aborted) stop();
    signal.addEventListener("abort", stop, { once: true });
    working.then(resolve, reject).finally(() => signal.removeEventListener("abort", stop));
  });
}

function nextWake(
  attempt: Attempt,
  failure: ReconcileError | undefined,
  failures: number,
): Pick<Receipt, "wakeAt" | "wake"> {
  const { now, hint } = attempt.input;
  const resync = now + Math.round(attempt.controller.description.resyncMs * (1 - jitterOf(hint.id) / 10));
  const named = failure?.retryAfterMs;
  const delay = named !== undefined && named >= 0 ? Math.ceil(named) : retryDelay(failures, hint.id);
  const retry = failure && !failure.permanent ? now + delay : Infinity;
  const wakeAt = Math.min(attempt.wakeAt, retry, resync);
  return { wakeAt, wake: wakeAt === attempt.wakeAt ? "timer" : wakeAt === retry ? "retry" : "resync" };
}

/** One attempt at a pass, up to its closing writes. A failure of the controller is part of the answer, never thrown. */
export async function decide(
  controller: Controller,
  epoch: string,
  input: PassInput,
  host: PassHost,
): Promise<Decision> {
  const attempt = new Attempt(controller, input, host);
  const { uid, generation, annotations } = input.primary.metadata;
  const paused = (annotations?.[PAUSED_ANNOTATION] ?? "false") !== "false";
  const status = editableStatus(input.primary);

  let failure: ReconcileError | undefined;
  if (paused)
    attempt.events.push({ type: "Normal", reason: "Paused", message: `Remove ${PAUSED_ANNOTATION} to resume` });
  else await until(host.signal, work(attempt, status)).catch((error: unknown) => (failure = asFailure(error, host)));

  const { primary, events } = attempt;
  if (!primary) {
    if (failure) host.log.error("the primary is gone and its last pass failed", { error: failure.message });
    return { next: "gone" };
  }
  if (attempt.conflict && !input.last && !host.signal.aborted) return { next: "restart", events, at: input.now };
  if (attempt.conflict) failure = asFailure(attempt.conflict, host);

  const { inputs, whole } = await boundedInputs(attempt);
  const failures = failure ? failuresOf(input.primary, controller.name) + 1 : 0;
  const receipt: Receipt = {
    hint: input.hint.id,
    uid,
    generation: generation ?? 0,
    epoch,
    self: whole ? fingerprint(controller.description.primary, primary) : UNSURE,
    inputs,
    at: input.now,
    ...nextWake(attempt, failure, failures),
    failures,
    error: failure?.message,
  };
  const closing = { next: "close", resourceVersion: primary.metadata.resourceVersion, events, receipt } as const;
  if (paused) return closing;

  attempt.conditions.set("Reconciled", draftCondition("Reconciled", !failure, failure?.reason, failure?.message));
  if (failure) events.push({ type: "Warning", reason: failure.reason, message: failure.message });
  const conditions = settleConditions(storedConditions(statusOf(primary)), attempt.conditions, {
    ending: failure ? "failed" : attempt.waitingFor === undefined ? "completed" : "waiting",
    waitingFor: attempt.waitingFor,
    generation,
    now: input.now,
  });
  const [ready] = conditions;
  const type = ready?.status === "True" ? "Normal" : "Warning";
  return {
    ...closing,
    status: statusPatch(primary, status, conditions, generation),
    summary:
      ready && !failure
        ? { type, reason: ready.reason, message: ready.message || `Ready is ${ready.status}` }
        : undefined,
  };
}

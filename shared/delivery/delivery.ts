import type { Outcome } from "../pass/decision.js";
import type { Briefing } from "../protocol/briefing.js";
import type { CheckInAnswer } from "../protocol/check-in.js";
import type { Hint } from "../protocol/hint.js";
import type { HookRequest } from "../protocol/hooks.js";
import type { InputName } from "../protocol/receipt.js";

/** How one function's hints reach it. */
export interface Delivery {
  /** How many hints, or batches of them, may be under way at once. */
  readonly capacity: number;
  /** How many hints one instance of the function takes together. Left out: each travels alone. */
  readonly batchSize?: number;
  /** How long to wait for the receipt, once `send` has resolved, before the first resend. */
  readonly patienceMs: number;
  /** It carries the names in a briefing and nothing else, so the forwarder need keep no more. */
  readonly namesOnly?: boolean;
  /** `send` cannot tell how the pass ended, so the function leaves a notice in the cluster if it ended unanswered. */
  readonly oneWay?: boolean;
  /** The function is in this process, so its code and settings change only with a restart. */
  readonly inProcess?: boolean;
  /** Rejects when the hint is known not to be answered. `signal` aborts when the forwarder stops or is deposed. */
  send(hint: Hint, signal: AbortSignal, briefing?: Briefing): Promise<void>;
  /**
   * Gives the function's answer, or `ignored` if it was reached and knows no check-ins, or `queued` if it will write its
   * answer into the cluster. Rejects if the function cannot be reached.
   */
  checkIn?(hint: Hint, signal: AbortSignal): Promise<CheckInAnswer | "ignored" | "queued">;
  /** Gives the function's review for the API server. Rejects if the function cannot be reached. */
  hook?(request: HookRequest, signal: AbortSignal): Promise<object>;
}

/** The delivery worked and the pass ran, but its receipt could not be stored. */
export class ReceiptNotStored extends Error {
  constructor(
    message: string,
    readonly inputs: readonly InputName[],
  ) {
    super(message);
  }
}

/** Ends `send` for a delivery that sees how the pass ended. */
export function requireAnswered(outcome: Outcome): void {
  if (outcome.result !== "unanswered") return;
  throw outcome.receipt ? new ReceiptNotStored(outcome.cause, outcome.receipt.inputs) : new Error(outcome.cause);
}

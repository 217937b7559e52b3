// The states that a primary goes through for each hint:
//
//   resting ──a receipt disagrees or is due──> due ──its turn in the lane──> sending ──taken──> awaiting
//      ^                                                                      ^   │ failed          │ overdue
//      └────────── a new receipt, in any of the last three states             └── stalled <─────────┘
import type { Cause } from "../../shared/protocol/hint.js";
import type { InputName } from "../../shared/protocol/receipt.js";
import type { Warning } from "../../shared/protocol/warning.js";
import { backoff } from "../../shared/runtime/clock.js";
import type { Runtime } from "./runtime.js";
import type { Disagreement } from "./verdict.js";
import type { Reader } from "./view.js";

/** A hint, with its resends, that no new receipt has answered yet. */
export interface Outstanding {
  id: string;
  /** That of its first send. */
  cause: Cause;
  since: number;
  /** Sends that the delivery took, or is working on. */
  sends: number;
  /** Sends in a row that it reported as failed. They have a back-off of their own. */
  failures: number;
  /** Something has changed since the last send, so the resend need not wait for its back-off. */
  changed?: "spec" | "other" | "delivery";
  /** Why this send failed. */
  error?: string;
  warning: Warning | undefined;
  /** Gives up its place in the lane. */
  release(): void;
  /** With no receipt to say what a pass reads, this follows what it is likely to. */
  follower?: Reader & { inputs: readonly InputName[] };
}

export interface Resend {
  /** The earliest resend time, ignoring back-off. */
  earliestAt: number;
  backedOffAt: number;
}

export type State =
  | { name: "resting" }
  /** It waits for a guard, for a check-in, or for its turn in the lane. */
  | { name: "due"; cause: Cause; disagreement?: Disagreement }
  | { name: "sending"; hint: Outstanding }
  /** The delivery took the hint, which keeps its place in the lane until it is overdue. */
  | ({ name: "awaiting"; hint: Outstanding } & Resend)
  | ({ name: "stalled"; hint: Outstanding } & Resend);

export const RESTING: State = { name: "resting" };

/** When a hint may be sent again, after this many attempts that began with a delay of `firstMs`. */
export function resendAfter(
  { clock, random, tuning }: Pick<Runtime, "clock" | "random" | "tuning">,
  firstMs: number,
  attempts: number,
): Resend {
  const jitter = random();
  const after = (attempt: number): number =>
    clock.now() + backoff(attempt, firstMs, Math.max(firstMs, tuning.longestDelayMs), jitter);
  return { earliestAt: after(1), backedOffAt: after(Math.max(1, attempts)) };
}

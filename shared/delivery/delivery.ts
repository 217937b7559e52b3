import type { Hint } from "../protocol/hint.js";

/** How one function's hints reach it. */
export interface Delivery {
  /** How many hints may be under way at once. */
  readonly capacity: number;
  /** How long to wait for the receipt, once `send` has resolved, before the first resend. */
  readonly patienceMs: number;
  /** Rejects when the hint is known not to be answered. `signal` aborts when the forwarder stops or is deposed. */
  send(hint: Hint, signal: AbortSignal): Promise<void>;
}

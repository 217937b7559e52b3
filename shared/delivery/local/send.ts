import type { HostedFunction } from "../../pass/hosted.js";
import { runPass, type RunOptions } from "../../pass/run.js";
import type { Delivery } from "../delivery.js";

/** Runs each pass in the forwarder's own process. */
export function localDelivery(fn: HostedFunction, options: Omit<RunOptions, "signal">, capacity = 16): Delivery {
  return {
    capacity,
    // The receipt is already stored when `send` resolves, so this is only the time for the watch to show it.
    patienceMs: 10_000,
    async send(hint, signal) {
      const outcome = await runPass(fn, hint, { ...options, signal });
      if (outcome.result === "unanswered") throw new Error(outcome.cause);
    },
  };
}

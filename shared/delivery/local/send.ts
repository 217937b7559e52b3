import type { HostedFunction } from "../../pass/hosted.js";
import { runPass, type RunOptions } from "../../pass/run.js";
import { requireAnswered, type Delivery } from "../delivery.js";
import { runHook } from "../hook.js";

/** Runs each pass in the forwarder's own process, so this delivery has no receiving end. */
export function localDelivery(fn: HostedFunction, options: Omit<RunOptions, "signal">, capacity = 16): Delivery {
  return {
    capacity,
    // The receipt is already stored when `send` resolves, so this is only the time for the watch to show it.
    patienceMs: 10_000,
    inProcess: true,
    send: async (hint, signal, briefing) => requireAnswered(await runPass(fn, hint, { ...options, signal, briefing })),
    checkIn: async () => ({ epoch: await fn.epochOf(options.settings), contract: fn.description }),
    hook: (request, signal) => runHook(fn, request, { ...options, signal }),
  };
}

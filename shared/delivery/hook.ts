import type { HostedFunction } from "../pass/hosted.js";
import type { RunOptions } from "../pass/run.js";
import { HOOK_TIMEOUT_MS, type HookRequest } from "../protocol/hooks.js";
import { deadline, systemClock } from "../runtime/clock.js";

export const HOOK_OUT_OF_TIME = "it did not finish in time";

/** A hook gets no longer than a pass does. */
export const hookTimeMs = (timeoutMs = HOOK_TIMEOUT_MS): number => Math.min(timeoutMs, HOOK_TIMEOUT_MS);

/** Runs a hook in this process, which holds the function's credentials. */
export function runHook(
  fn: HostedFunction,
  request: HookRequest,
  options: Pick<RunOptions, "transport" | "settings" | "log" | "clock" | "timeoutMs" | "signal">,
): Promise<object> {
  const { transport, settings, log, clock = systemClock } = options;
  const { signal, release } = deadline(clock, hookTimeMs(options.timeoutMs), HOOK_OUT_OF_TIME, options.signal);
  return fn.hook(request, { transport, settings, log, signal, now: Math.round(clock.now()) }).finally(release);
}

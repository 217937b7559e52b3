import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Transport } from "../kube/transport.js";
import type { Hint } from "../protocol/hint.js";
import { deadline, systemClock, type Clock } from "../runtime/clock.js";
import { withFields, type Log } from "../runtime/log.js";
import { messageOf } from "../runtime/text.js";
import type { PassHost } from "./attempt.js";
import { answer, hintFields, logOutcome, type Outcome } from "./commit.js";
import type { HostedFunction } from "./hosted.js";

export const DEFAULT_PASS_TIMEOUT_MS = 30_000;
const MOST_TIME_TO_ANSWER_MS = 3000;

export interface RunOptions extends Pick<PassHost, "settings" | "step"> {
  transport: Transport;
  log: Log;
  clock?: Clock;
  /** The time for the whole pass. The controller is stopped somewhat sooner, so that the pass can be answered. */
  timeoutMs?: number;
  /** Stops the pass at once, without an answer. */
  signal?: AbortSignal;
}

/** Runs one whole pass with direct access to the cluster. It never rejects. */
export async function runPass(fn: HostedFunction, hint: Hint, options: RunOptions): Promise<Outcome> {
  const { transport, settings, step, clock = systemClock, timeoutMs = DEFAULT_PASS_TIMEOUT_MS } = options;
  const log = withFields(options.log, hintFields(hint));
  const started = clock.now();
  const workMs = timeoutMs - Math.min(MOST_TIME_TO_ANSWER_MS, timeoutMs / 4);
  const whole = deadline(clock, timeoutMs, "the pass ran out of time", options.signal);
  const working = deadline(clock, workMs, "the pass ran out of time", whole.signal);
  setMaxListeners(0, whole.signal, working.signal);

  let outcome: Outcome;
  try {
    const controller = fn.description.controllers.find(({ name }) => name === hint.controller);
    if (!controller) throw new Error(`the function ${fn.description.name} has no controller ${hint.controller}`);
    outcome = await answer({ hint, controller, transport, log, signal: whole.signal }, (primary, { last }) =>
      fn.decide(
        { hint, primary, last, now: clock.now(), seed: randomBytes(32).toString("base64url") },
        { transport, settings, step, log, signal: working.signal },
      ),
    );
  } catch (error) {
    outcome = { result: "unanswered", cause: messageOf(error) };
  } finally {
    working.release();
    whole.release();
  }
  if (!options.signal?.aborted) logOutcome(log, outcome, clock.now() - started);
  return outcome;
}

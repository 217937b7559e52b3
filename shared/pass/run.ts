// A pass, from its hint to its receipt: load, decide (reconcile, children, status), commit.
import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Transport } from "../kube/transport.js";
import type { Briefing } from "../protocol/briefing.js";
import type { ControllerDescription, FunctionDescription } from "../protocol/description.js";
import { hintFields, type Hint } from "../protocol/hint.js";
import { hasLastPass } from "../protocol/served.js";
import { deadline, systemClock, type Clock } from "../runtime/clock.js";
import { withFields, type Log, type LogFields } from "../runtime/log.js";
import { messageOf } from "../runtime/text.js";
import { commit } from "./commit.js";
import type { Decision, Outcome, PassHost, PassInput } from "./decision.js";
import { recordEvents } from "./events.js";
import type { Frame } from "./frame.js";
import { load } from "./load.js";
import { reportGone } from "./receipt-object.js";

export const DEFAULT_PASS_TIMEOUT_MS = 30_000;
export const OUT_OF_TIME = { reason: "DeadlineExceeded", message: "the pass ran out of time" };

const MAX_ATTEMPTS = 4;
const MOST_TIME_TO_ANSWER_MS = 3000;

/** The time that an attempt has. */
export interface Allowance {
  /** Aborts when the whole pass must end. */
  whole: AbortSignal;
  /** How long the controller may still run. */
  msLeft(): number;
}

/** The function's code, in this process or behind the relay. */
export interface Decider {
  readonly description: FunctionDescription;
  /** The hint must name one of its controllers. */
  decide(input: PassInput, host: PassHost, allowance?: Allowance): Promise<Decision>;
  /** The code predates briefings, and would act on the watch's copy of a primary without confirming it. */
  readonly unbriefed?: boolean;
}

export interface RunOptions extends Pick<PassHost, "settings" | "step"> {
  transport: Transport;
  log: Log;
  clock?: Clock;
  /** The time for the whole pass. The controller is stopped somewhat sooner, so that the pass can be answered. */
  timeoutMs?: number;
  /** How much sooner, at most. */
  answerMs?: number;
  /** Stops the pass at once, without an answer. */
  signal?: AbortSignal;
  briefing?: Briefing;
  /** Whether to fetch together what the last pass read. It pays when each read would be a trip over a long link. */
  prefetch?: boolean;
  /** More for the pass's line in the log. */
  report?(): LogFields;
}

export function controllerFor({ name, controllers }: FunctionDescription, hint: Hint): ControllerDescription {
  const controller = controllers.find((each) => each.name === hint.controller);
  if (!controller) throw new Error(`the function ${name} has no controller ${hint.controller}`);
  return controller;
}

function logOutcome(log: Log, outcome: Outcome, fields: LogFields): void {
  if (outcome.result === "gone") log.debug("the primary is gone", fields);
  else if (outcome.result === "unanswered") log.error("pass not answered", { error: outcome.cause, ...fields });
  else if (outcome.receipt.failures === 0) log.info("reconciled", fields);
  else log.warn("pass failed", { error: outcome.receipt.error, failures: outcome.receipt.failures, ...fields });
}

/** Runs one whole pass, on any delivery. A conflict starts it again from live reads. It never rejects. */
export async function runPass(fn: Decider, hint: Hint, options: RunOptions): Promise<Outcome> {
  const { transport, settings, step, clock = systemClock, timeoutMs = DEFAULT_PASS_TIMEOUT_MS } = options;
  const log = withFields(options.log, hintFields(hint));
  const started = clock.now();
  const workMs = timeoutMs - Math.min(options.answerMs ?? MOST_TIME_TO_ANSWER_MS, timeoutMs / 4);
  const workEnds = performance.now() + workMs;
  const whole = deadline(clock, timeoutMs, OUT_OF_TIME.message, options.signal);
  const working = deadline(clock, workMs, OUT_OF_TIME.message, whole.signal);
  setMaxListeners(0, working.signal);
  const host: PassHost = { transport, settings, step, log, signal: working.signal };
  const allowance: Allowance = { whole: whole.signal, msLeft: () => Math.round(workEnds - performance.now()) };

  async function attempts(frame: Frame): Promise<Outcome> {
    for (let attempt = 1; ; attempt++) {
      const briefing = fn.unbriefed ? undefined : options.briefing;
      const prefetchUntil = options.prefetch ? working.signal : undefined;
      const loaded = await load(frame, { briefing, first: attempt === 1, prefetchUntil });
      if ("result" in loaded) return loaded;

      const last = attempt >= MAX_ATTEMPTS;
      const input = {
        hint,
        ...loaded,
        last,
        now: Math.round(clock.now()),
        seed: randomBytes(32).toString("base64url"),
      };
      const decision = await fn.decide(input, host, allowance);
      // Events go first, since a receipt tells whoever waits for it that the pass is over.
      await recordEvents(frame, input.primary, input.now, decision.events ?? []);
      if (decision.next === "gone") return { result: "gone" };
      const outcome = decision.next === "close" ? await commit(frame, input, decision) : "restart";
      if (outcome !== "restart") return outcome;
      if (last) return { result: "unanswered", cause: "the pass kept meeting conflicts" };
    }
  }

  async function pass(): Promise<Outcome> {
    const controller = controllerFor(fn.description, hint);
    const frame: Frame = { hint, controller, transport, log, signal: whole.signal };
    const outcome = await attempts(frame);
    if (outcome.result !== "gone" || !hasLastPass(controller)) return outcome;
    return reportGone(frame, fn.description.epoch, Math.round(clock.now()));
  }

  const outcome = await pass().catch((error: unknown): Outcome => ({
    result: "unanswered",
    cause: messageOf(error),
  }));
  working.release();
  whole.release();
  if (!options.signal?.aborted) logOutcome(log, outcome, { ...options.report?.(), ms: clock.now() - started });
  return outcome;
}

import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Transport } from "../../kube/transport.js";
import { answer, hintFields, logOutcome, type Decide, type Outcome } from "../../pass/commit.js";
import type { FunctionDescription } from "../../protocol/description.js";
import type { Hint } from "../../protocol/hint.js";
import { deadline, systemClock, type Clock } from "../../runtime/clock.js";
import { withFields, type Log } from "../../runtime/log.js";
import { messageOf } from "../../runtime/text.js";
import type { Delivery } from "../delivery.js";
import { relayClient, type RelayClientOptions } from "./client.js";
import { Gate } from "./gate.js";
import { OUT_OF_TIME } from "./messages.js";
import { playRounds } from "./rounds.js";

export interface RelayDeliveryOptions extends Omit<RelayClientOptions, "clock"> {
  /** The forwarder's own copy. It alone decides which calls are made. */
  description: FunctionDescription;
  /** Holds the function's credentials. */
  transport: Transport;
  log: Log;
  clock?: Clock;
  /** The time for a whole pass. The controller is stopped somewhat sooner, so that the pass can be answered. */
  timeoutMs?: number;
  capacity?: number;
}

const MOST_TIME_TO_ANSWER_MS = 5000;

/** Runs each pass in a function over HTTP, and makes its calls for it. Throws at once if the URL will not do. */
export function relayDelivery(options: RelayDeliveryOptions): Delivery {
  const { description, transport, clock = systemClock, timeoutMs = 30_000, capacity = 16 } = options;
  const exchange = relayClient(description.name, { ...options, clock });
  const workMs = timeoutMs - Math.min(MOST_TIME_TO_ANSWER_MS, timeoutMs / 4);

  async function relay(hint: Hint, log: Log, signal: AbortSignal, onRound: () => void): Promise<Outcome> {
    const controller = description.controllers.find(({ name }) => name === hint.controller);
    if (!controller) throw new Error(`the function ${description.name} has no controller ${hint.controller}`);
    const ends = performance.now() + workMs;
    const working = deadline(clock, workMs, OUT_OF_TIME.message, signal);
    setMaxListeners(0, signal, working.signal);
    const decide: Decide = (primary, { last }) =>
      playRounds({
        start: { hint, primary, last, now: Math.round(clock.now()), seed: randomBytes(32).toString("base64url") },
        gate: new Gate(controller, primary, transport, log),
        working: working.signal,
        msLeft: () => Math.round(ends - performance.now()),
        send(body) {
          onRound();
          return exchange(hint.cluster, body, signal);
        },
      });
    return answer({ hint, controller, transport, log, signal }, decide).finally(working.release);
  }

  return {
    capacity,
    // The forwarder has itself stored the receipt by the time that `send` resolves.
    patienceMs: 10_000,
    async send(hint, signal) {
      const log = withFields(options.log, hintFields(hint));
      const started = clock.now();
      const whole = deadline(clock, timeoutMs, OUT_OF_TIME.message, signal);
      let rounds = 0;
      const outcome = await relay(hint, log, whole.signal, () => rounds++)
        .catch((error: unknown): Outcome => ({ result: "unanswered", cause: messageOf(error) }))
        .finally(whole.release);
      if (!signal.aborted) logOutcome(withFields(log, { rounds }), outcome, clock.now() - started);
      if (outcome.result === "unanswered") throw new Error(outcome.cause);
    },
  };
}

// The relay's sending end. The forwarder runs the pass, and asks the function over HTTP for each attempt's decision.
import type { Transport } from "../../kube/transport.js";
import { controllerFor, runPass, type Decider } from "../../pass/run.js";
import type { FunctionDescription } from "../../protocol/description.js";
import { ROUND_SAMPLE } from "../../protocol/metrics.js";
import { deadline, systemClock, type Clock } from "../../runtime/clock.js";
import type { Log } from "../../runtime/log.js";
import type { Telemetry } from "../../runtime/telemetry.js";
import { requireAnswered, type Delivery } from "../delivery.js";
import { relayClient, type RelayClientOptions } from "./client.js";
import { Gate } from "./gate.js";
import type { HookLine } from "./hook-send.js";
import { checkInRequest, playRounds } from "./rounds.js";

export interface RelayDeliveryOptions extends Omit<RelayClientOptions, "clock"> {
  /** The forwarder's own copy. It alone decides which calls are made. */
  description: FunctionDescription;
  /** Holds the function's credentials. */
  transport: Transport;
  log: Log;
  telemetry?: Telemetry;
  clock?: Clock;
  /** The time for a whole pass. The controller is stopped somewhat sooner, so that the pass can be answered. */
  timeoutMs?: number;
  capacity?: number;
}

/** Answering takes one more round. */
const ANSWER_MS = 5000;
const CHECK_IN_MS = 15_000;

/** The code for hooks is loaded with the first review, so a forwarder that gets none does not hold it. */
export function hookOver(line: HookLine): NonNullable<Delivery["hook"]> {
  return async (request, signal) => (await import("./hook-send.js")).sendHook(line, request, signal);
}

/** Runs each pass in a function over HTTP, and makes its calls for it. Throws at once if the URL will not do. */
export function relayDelivery(options: RelayDeliveryOptions): Delivery {
  const { description, transport, log, telemetry, clock = systemClock, timeoutMs, capacity = 16 } = options;
  const exchange = relayClient(description.name, { ...options, clock });
  /** The function was last seen to be a release that knows no briefings, so to prepare one would be a waste. */
  let unbriefed = false;

  return {
    capacity,
    // The forwarder has itself stored the receipt by the time that `send` resolves.
    patienceMs: 10_000,
    async send(hint, signal, briefing) {
      let rounds = 0;
      const remote: Decider = {
        description,
        unbriefed,
        async decide(input, host, allowance) {
          const gate = new Gate(controllerFor(description, hint), input.primary, host.transport, host.log);
          const decision = await playRounds({
            start: gate.brief(input),
            gate,
            working: host.signal,
            msLeft: () => allowance?.msLeft() ?? 0,
            progress: () => ({ round: rounds + 1, msSpent: allowance?.msSpent() }),
            async send(body) {
              rounds++;
              host.measure?.(ROUND_SAMPLE);
              const reply = await exchange(hint.cluster, body, allowance?.whole ?? signal);
              for (const sample of ("samples" in reply && reply.samples) || []) host.measure?.(sample);
              return reply;
            },
          });
          if (decision.next === "close") unbriefed = decision.receipt.v === 1;
          return decision;
        },
      };
      const pass = {
        transport,
        log,
        telemetry,
        clock,
        timeoutMs,
        answerMs: ANSWER_MS,
        signal,
        briefing,
        prefetch: true,
      };
      requireAnswered(await runPass(remote, hint, { ...pass, settings: {}, report: () => ({ rounds }) }));
    },
    async checkIn(hint, signal) {
      const limit = deadline(clock, CHECK_IN_MS, "the check-in ran out of time", signal);
      const reply = await exchange(hint.cluster, checkInRequest(hint), limit.signal).finally(limit.release);
      unbriefed = reply.next !== "check-in";
      return reply.next === "check-in" ? { epoch: reply.epoch, contract: reply.contract } : "ignored";
    },
    hook: hookOver({ description, exchange, transport, log, clock, timeoutMs }),
  };
}

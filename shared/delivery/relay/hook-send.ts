// The forwarder's end of a hook over the relay: it asks the function, makes the reads that it wants, and asks again.
import { isExempt } from "../../hooks/exempt.js";
import { allowed, readAdmission } from "../../hooks/review.js";
import { blanked } from "../../hooks/secrets.js";
import { mayWrite, resourceName, succeeded, type Transport } from "../../kube/transport.js";
import type { FunctionDescription } from "../../protocol/description.js";
import type { HookRequest } from "../../protocol/hooks.js";
import { deadline, type Clock } from "../../runtime/clock.js";
import { isRecord, toJson } from "../../runtime/json.js";
import type { Log } from "../../runtime/log.js";
import { HOOK_OUT_OF_TIME, hookTimeMs } from "../hook.js";
import type { Exchange } from "./client.js";
import { Gate } from "./gate.js";
import { overLimit, type Stop } from "./messages.js";
import { bodyOf, complete, HEAD_BYTES, LEAST_REPLAY_MS } from "./rounds.js";
import { BYTE_LIMITS, fits, Lines } from "./wire.js";

export interface HookLine {
  /** The forwarder's own copy. It alone decides which reads are made. */
  description: FunctionDescription;
  exchange: Exchange;
  transport: Transport;
  log: Log;
  clock: Clock;
  timeoutMs?: number;
}

const MAX_HOOK_ROUNDS = 20;
/** After the hook's time is up, the function has this long to say so. */
const ANSWER_MS = 1000;

const TOO_LONG = overLimit(
  `it needs more than ${MAX_HOOK_ROUNDS} rounds of reads; make them together, with Promise.all`,
);
const TOO_LARGE = overLimit(`it reads more than the relay carries: ${BYTE_LIMITS}`);

/** The gate allows what a pass may do. A hook may only read, and a Secret's values stay in the cluster. */
function forHooks(transport: Transport): Transport {
  return {
    async call(call, signal) {
      if (mayWrite(call) || call.verb === "service")
        return { code: 403, body: { reason: "Forbidden", message: "the forwarder refused: a hook may only read" } };
      const reply = await transport.call(call, signal);
      const { body } = reply;
      if (!("resource" in call) || resourceName(call.resource) !== "secrets" || !succeeded(reply)) return reply;
      const isList = isRecord(body) && Array.isArray(body.items);
      return { ...reply, body: isList ? { ...body, items: [body.items].flat().map(blanked) } : blanked(body) };
    },
  };
}

/** Without a `gate`, the function may read nothing. */
async function ask(line: HookLine, request: HookRequest, gate: Gate | undefined, signal: AbortSignal): Promise<object> {
  const { clock, exchange } = line;
  let transcript = new Lines().with(toJson({ hook: request, now: Math.round(clock.now()) }));
  if (!fits(transcript.members, HEAD_BYTES))
    throw new Error(`the review is more than the relay carries: ${BYTE_LIMITS}`);

  const ms = hookTimeMs(line.timeoutMs);
  const ends = performance.now() + ms;
  const whole = deadline(clock, ms + ANSWER_MS, HOOK_OUT_OF_TIME, signal);
  const working = deadline(clock, ms, HOOK_OUT_OF_TIME, whole.signal);
  let stop: Stop | undefined;
  try {
    for (let round = 1; ; round++) {
      const msLeft = Math.max(LEAST_REPLAY_MS, Math.round(ends - performance.now()));
      const reply = await exchange(request.cluster, bodyOf({ v: 1, msLeft, stop }, transcript), whole.signal);
      if (reply.next === "review") return reply.review;
      if (reply.next !== "calls" || stop) throw new Error("the function did not answer the hook with a review");
      if (!gate) throw new Error("the function asked to read during a conversion, which reads nothing");
      const replies = await complete(reply.rounds.flat(), { gate, working: working.signal });
      const longer = replies && transcript.with(replies);
      if (working.signal.aborted) stop = { reason: "DeadlineExceeded", message: HOOK_OUT_OF_TIME };
      else if (round > MAX_HOOK_ROUNDS) stop = TOO_LONG;
      else if (longer && fits(longer.members, HEAD_BYTES)) transcript = longer;
      else stop = TOO_LARGE;
    }
  } finally {
    working.release();
    whole.release();
  }
}

export async function sendHook(line: HookLine, request: HookRequest, signal: AbortSignal): Promise<object> {
  if (request.type === "convert") return ask(line, request, undefined, signal);
  const { name, controllers } = line.description;
  const controller = controllers.find((each) => each.name === request.controller);
  if (!controller) throw new Error(`the function ${name} has no controller ${request.controller}`);
  const admission = readAdmission(request.review, controller.primary, controller.admission?.versions);
  const { object, old } = admission;
  // Answered here, these writes go through while the function is down, and their objects do not leave the cluster.
  if (!object || isExempt(controller.primary, object, old)) return allowed(admission);
  return ask(line, request, new Gate(controller, object, forHooks(line.transport), line.log), signal);
}

// Answers one round of a pass, and shows it in the function's log, metrics and trace. A round runs the pass from the top
// again, so only what is new in it is counted.
import type { HostedFunction } from "../../pass/hosted.js";
import { endingOf, endSpan, logEnding, type Ending } from "../../pass/observe.js";
import { hintAttributes, hintFields } from "../../protocol/hint.js";
import { callSample, passSamples, ROUND_SAMPLE } from "../../protocol/metrics.js";
import { parseReceipt } from "../../protocol/receipt.js";
import { toJson } from "../../runtime/json.js";
import { withFields } from "../../runtime/log.js";
import type { Sample, Telemetry } from "../../runtime/telemetry.js";
import { overLimit, type PassReply, type RelayRequest } from "./messages.js";
import { fail, replay, type ReplayOptions } from "./replay.js";
import { BYTE_LIMITS, fits, pack, type Packed } from "./wire.js";

export interface RoundOptions extends ReplayOptions {
  telemetry?: Telemetry;
  /** The forwarder writes to the same log, and tells how each pass ended. */
  sharesLog?: boolean;
}

/** It is `undefined` while the pass goes on. The forwarder has yet to store the receipt, and may fail to. */
function endingIn(reply: PassReply, uid: string): Ending | undefined {
  if (reply.next === "gone") return { result: "gone" };
  if (reply.next !== "close") return undefined;
  const receipt = parseReceipt(reply.receipt, uid);
  return receipt && endingOf({ result: "answered", receipt }, reply.fault);
}

/** The calls whose replies this request is the first to carry. A step's outcome has no code. */
function newCalls({ head, start, rounds }: RelayRequest): Sample[] {
  if (head.stop) return [];
  if (head.epoch === undefined)
    return (start.prefetched ?? []).map(({ call, reply }) => callSample(call.verb, reply.code));
  return (rounds.at(-1) ?? []).flatMap(({ about, result }) => {
    const verb = /^[a-z]+/.exec(about)?.[0] ?? "service";
    return "code" in result && typeof result.code === "number" ? callSample(verb, result.code) : [];
  });
}

export async function answerRound(fn: HostedFunction, request: RelayRequest, given: RoundOptions): Promise<Packed> {
  const { head, start } = request;
  const { hint } = start;
  const { meter, tracer } = given.telemetry ?? {};
  const began = performance.now();
  const span = tracer?.start(hint, `round ${hint.controller}`, "server", {
    ...hintAttributes(hint),
    "rouse.round": head.round,
  });
  const log = withFields(given.log, { ...hintFields(hint), ...(span && { trace: span.traceId }) });
  const own: Sample[] = [];
  const options = { ...given, log, span, measure: (sample: Sample) => void own.push(sample) };

  let reply = await replay(fn, request, options);
  // The forwarder exposes the author's metrics too, since a function on most platforms cannot be scraped.
  let packed = pack(toJson(own.length > 0 ? { ...reply, samples: own } : reply));
  if (!fits([packed])) {
    reply = await fail(
      fn,
      start,
      overLimit(`the pass sends more at once than the relay carries: ${BYTE_LIMITS}`),
      options,
    );
    packed = pack(toJson(reply));
  }

  const ending = endingIn(reply, hint.uid);
  const ms = head.msSpent === undefined ? undefined : Math.round(head.msSpent + performance.now() - began);
  if (ending && !given.sharesLog) logEnding(log, ending, { rounds: head.round, ms });
  if (ending) endSpan(span, ending);
  span?.end();
  meter?.(hint, [ROUND_SAMPLE, ...newCalls(request), ...(ending ? passSamples(ending.result, ms) : []), ...own]);
  return packed;
}

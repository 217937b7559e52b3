import { isDeepStrictEqual } from "node:util";
import type { Controller } from "../../shared/author/controller.js";
import { relive } from "../../shared/delivery/relay/steps.js";
import { storedConditions, type Condition } from "../../shared/kube/conditions.js";
import { describeCall, noAnswer } from "../../shared/kube/errors.js";
import { statusOf } from "../../shared/kube/object.js";
import { mayWrite, type Call } from "../../shared/kube/transport.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { withoutStatusReceipts } from "../../shared/protocol/fingerprint.js";
import { APPLIED_ANNOTATION } from "../../shared/protocol/identity.js";
import { asJson, isRecord, withMergePatch } from "../../shared/runtime/json.js";
import { silentLog } from "../../shared/runtime/log.js";
import { hintFor, parseTranscript, type TranscriptEntry } from "./transcript.js";

export interface ReplayedPass {
  /** The primary's whole status after the pass, or its Receipt object's if its kind is not from `defineResource`. */
  status: Record<string, unknown> & { conditions: Condition[] };
  /** The calls that could change something, other than those for the status, Events and the receipt. */
  writes: Call[];
  /** The names of the steps that it asked for. None was run. */
  steps: string[];
  events: { type: "Normal" | "Warning"; reason: string; message: string }[];
  /** When the next pass is due if nothing changes. `undefined` if the primary has gone. */
  wakeInMs: number | undefined;
  /** Why the pass failed, if it did. */
  error: string | undefined;
  /** What the transcript holds and this pass did not ask for. */
  unused: string[];
}

const aboutStep = (name: string): string => `run the step ${JSON.stringify(name)}`;
const about = (entry: TranscriptEntry): string => ("call" in entry ? describeCall(entry.call) : aboutStep(entry.step));

/** Paths only, as a value may be secret. A child's digest differs whenever the child does, so it says nothing. */
function differences(a: unknown, b: unknown, path: string[] = []): string[] {
  if (isDeepStrictEqual(a, b) || path.at(-1) === APPLIED_ANNOTATION) return [];
  if (Array.isArray(a) && Array.isArray(b)) return differences({ ...a }, { ...b }, path);
  if (!isRecord(a) || !isRecord(b)) return [path.join(".")];
  return Object.keys({ ...a, ...b }).flatMap((key) => differences(a[key], b[key], [...path, key]));
}

/**
 * Runs one pass with no cluster: each call and step is answered from a transcript that `recordPass` made, and that may
 * have been edited since. Rejects if the pass asks for anything else, even if the controller catches the error.
 */
export async function replayPass(
  controller: Controller,
  transcript: unknown,
  { settings = {} }: { settings?: Record<string, string> } = {},
): Promise<ReplayedPass> {
  const { primary, entries, cluster, now, seed, install, receiptObject, ...recorded } = parseTranscript(
    structuredClone(transcript),
  );
  if (recorded.controller !== controller.name)
    throw new Error(`the transcript is of the controller ${recorded.controller}, not ${controller.name}`);
  // A pass over a foreign primary gives its whole status, and any other gives a patch.
  const stored = controller.description.primary.foreign ? {} : asJson(statusOf(withoutStatusReceipts(primary)));
  const asked: Pick<ReplayedPass, "writes" | "steps"> = { writes: [], steps: [] };
  const strayed = new AbortController();

  function take(what: string, differs: (entry: TranscriptEntry) => string[]): TranscriptEntry | undefined {
    const alike = entries.filter((entry) => about(entry) === what);
    const match = alike.find((entry) => differs(entry).length === 0);
    if (match) return entries.splice(entries.indexOf(match), 1)[0];
    const how = alike[0] ? `differs from the transcript in ${differs(alike[0]).join(", ")}` : "the transcript lacks";
    strayed.abort(new Error(`the pass asked to ${what}, which ${how}; if that is meant, record it again`));
    return undefined;
  }

  const decision = await hostFunction("test", controller, "test").decide(
    {
      hint: hintFor(controller.name, cluster, primary, install),
      primary,
      receiptObject,
      last: true,
      now: Date.parse(now),
      seed,
    },
    {
      settings,
      log: silentLog,
      signal: strayed.signal,
      transport: {
        async call(given) {
          const call = asJson(given);
          if (mayWrite(call)) asked.writes.push(call);
          const entry = take(describeCall(call), (each) => differences("call" in each && each.call, call));
          return entry && "reply" in entry ? entry.reply : noAnswer(strayed.signal.reason);
        },
      },
      async step(name) {
        asked.steps.push(name);
        const entry = take(aboutStep(name), () => []);
        if (entry && "outcome" in entry) return relive(entry.outcome);
        throw strayed.signal.reason;
      },
    },
  );
  strayed.signal.throwIfAborted();

  const closing = decision.next === "close" ? decision : undefined;
  const status = withMergePatch(stored, closing?.status);
  return {
    ...asked,
    status: { ...status, conditions: storedConditions(status) },
    events: decision.events ?? [],
    wakeInMs: closing && closing.receipt.wakeAt - closing.receipt.at,
    error: closing?.receipt.error,
    unused: entries.map(about),
  };
}

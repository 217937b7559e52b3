import { ApiError, causeOf, isNotInstalled } from "../kube/errors.js";
import type { KubeObject } from "../kube/object.js";
import { succeeded, type Call, type Reply, type Transport } from "../kube/transport.js";
import type { ControllerDescription } from "../protocol/description.js";
import { fingerprint, UNSURE } from "../protocol/fingerprint.js";
import type { Hint } from "../protocol/hint.js";
import { managerOf } from "../protocol/identity.js";
import { failuresOf, formatReceipt, receiptAnnotation, retryDelay, type Receipt } from "../protocol/receipt.js";
import { serves } from "../protocol/served.js";
import { readPath } from "../runtime/json-path.js";
import type { Log } from "../runtime/log.js";
import { recordEvent, type EventDraft } from "./events.js";

const MAX_ATTEMPTS = 4;

/** The writes that end a pass, as data, so that whoever holds the connection can make them. */
export interface Closing {
  /** The primary's version, as read or as this pass's own guarded writes left it. */
  resourceVersion: string;
  /** A merge patch for `status`; left out when nothing differs. */
  status?: object;
  /** What to say through an Event if the CRD turns out to keep no conditions. */
  summary?: EventDraft;
  events: EventDraft[];
  receipt: Receipt;
}

export type Decision =
  | ({ next: "close" } & Closing)
  /** A guarded write met a conflict. `events` tell of what was done before it. */
  | { next: "restart"; events: EventDraft[]; at: number }
  | { next: "gone" };

/** Runs the controller over the primary as read. On the `last` attempt it may not ask for a restart. */
export type Decide = (primary: KubeObject, attempt: { last: boolean }) => Promise<Decision>;

export type Outcome =
  | { result: "answered"; receipt: Receipt }
  | { result: "gone" }
  /** No receipt could be written, so the forwarder will send the hint again. */
  | { result: "unanswered"; cause: string };

export interface AnswerOptions {
  hint: Hint;
  controller: ControllerDescription;
  transport: Transport;
  log: Log;
  signal?: AbortSignal;
}

/** The frame of every pass: read the primary, let `decide` work, then write status, Events and, last, the receipt. */
export async function answer(
  { hint, controller, transport, log, signal }: AnswerOptions,
  decide: Decide,
): Promise<Outcome> {
  const target = { resource: controller.primary.resource, namespace: hint.namespace, name: hint.name };
  const manager = managerOf(controller.name);
  const objectIn = (reply: Reply): KubeObject => reply.body as KubeObject; // Only called on a successful get or patch.
  const unanswered = (call: Call, reply: Reply): Outcome => ({
    result: "unanswered",
    cause: new ApiError(call, reply).message,
  });

  async function report(primary: KubeObject, at: number, events: EventDraft[]): Promise<void> {
    const about = { primary, controller: controller.name, at };
    const replies = await Promise.all(events.map((event) => recordEvent(transport, about, event, signal)));
    for (const reply of replies)
      if (!succeeded(reply)) log.debug("an Event was not recorded", { cause: causeOf(reply) });
  }

  async function close(primary: KubeObject, closing: Closing, last: boolean): Promise<Outcome | "restart"> {
    const receipt = { ...closing.receipt };
    const events = [...closing.events];
    if (closing.status) {
      // A uid does not guard a patch to /status; a resourceVersion does.
      const body = { metadata: { resourceVersion: closing.resourceVersion }, status: closing.status };
      const call: Call = { verb: "patch", ...target, subresource: "status", manager, body };
      const reply = await transport.call(call, signal);
      // Another project's CRD may have no status, or no conditions in it.
      const silent = reply.code === 404 || (succeeded(reply) && !readPath(reply.body, ["status", "conditions"]));
      if (silent && closing.summary) events.push(closing.summary);
      if (succeeded(reply)) {
        // The reply holds what the CRD stored, which may be less than was sent. That is what the view will see.
        // A receipt that was marked to disagree, as its inputs had to be cut, must stay so.
        if (receipt.self !== UNSURE) receipt.self = fingerprint(controller.primary, objectIn(reply));
      } else if (reply.code === 409 && !last) return "restart";
      else if (reply.code === 409) receipt.self = UNSURE;
      else if (reply.code !== 404) {
        receipt.error = new ApiError(call, reply).message;
        receipt.failures = failuresOf(primary, controller.name) + 1;
        receipt.wakeAt = Math.min(receipt.wakeAt, receipt.at + retryDelay(receipt.failures, hint.id));
        receipt.wake = "retry";
        events.push({ type: "Warning", reason: "StatusNotWritten", message: receipt.error });
      }
    }
    await report(primary, receipt.at, events);

    const annotations = { [receiptAnnotation(controller.name)]: formatReceipt(receipt) };
    const call: Call = { verb: "patch", ...target, manager, body: { metadata: { uid: hint.uid, annotations } } };
    const reply = await transport.call(call, signal);
    if (succeeded(reply)) return { result: "answered", receipt };
    const replaced = [409, 422].includes(reply.code) && /\buid\b/i.test(causeOf(reply));
    return reply.code === 404 || replaced ? { result: "gone" } : unanswered(call, reply);
  }

  for (let attempt = 1; ; attempt++) {
    const read: Call = { verb: "get", ...target };
    const reply = await transport.call(read, signal);
    if (reply.code === 404 && !isNotInstalled(reply)) return { result: "gone" };
    if (!succeeded(reply)) return unanswered(read, reply);
    const primary = objectIn(reply);
    if (primary.metadata.uid !== hint.uid || !serves(controller, primary)) return { result: "gone" };

    const last = attempt >= MAX_ATTEMPTS;
    const decision = await decide(primary, { last });
    if (decision.next === "gone") return { result: "gone" };
    if (decision.next === "restart" && last) return { result: "unanswered", cause: "the pass kept meeting conflicts" };
    const outcome = decision.next === "close" ? await close(primary, decision, last) : "restart";
    if (outcome !== "restart") return outcome;
    const at = decision.next === "close" ? decision.receipt.at : decision.at;
    await report(primary, at, decision.events);
  }
}

/** One line for each pass, wherever it ran. */
export function logOutcome(log: Log, outcome: Outcome, ms: number): void {
  if (outcome.result === "gone") log.debug("the primary is gone", { ms });
  else if (outcome.result === "unanswered") log.error("pass not answered", { error: outcome.cause, ms });
  else if (outcome.receipt.failures === 0) log.info("reconciled", { ms });
  else log.warn("pass failed", { error: outcome.receipt.error, failures: outcome.receipt.failures, ms });
}

export function hintFields({
  cluster,
  controller,
  namespace,
  name,
  cause,
  id,
}: Hint): Record<string, string | undefined> {
  return { cluster, controller, namespace, name, cause, hint: id };
}

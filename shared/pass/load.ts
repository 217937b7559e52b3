// The first step of an attempt: get the primary, and fetch ahead what the controller is likely to read.
import { ApiError, isAbsent, isMissingObject } from "../kube/errors.js";
import type { KubeObject } from "../kube/object.js";
import { succeeded, type Call } from "../kube/transport.js";
import type { Briefing } from "../protocol/briefing.js";
import { receiptObjectName, receiptOf, RECEIPTS, receiptSpecOf, type ReceiptSpec } from "../protocol/receipt-homes.js";
import { hasLeft, serves } from "../protocol/served.js";
import type { Outcome, PassInput } from "./decision.js";
import type { Frame } from "./frame.js";
import { Prefetcher } from "./prefetch.js";

export type Loaded = Pick<PassInput, "primary" | "fromWatch" | "children" | "prefetched" | "receiptObject">;

export interface LoadOptions {
  briefing: Briefing | undefined;
  /** After a conflict, the briefing is good only for knowing what to fetch. */
  first: boolean;
  /** Prefetching ends when this aborts. Without it there is none. */
  prefetchUntil: AbortSignal | undefined;
}

async function readPrimary({ hint, controller, transport, signal }: Frame): Promise<KubeObject | Outcome> {
  const call: Call = { verb: "get", resource: controller.primary.resource, namespace: hint.namespace, name: hint.name };
  const reply = await transport.call(call, signal);
  if (isMissingObject(reply)) return { result: "gone" };
  if (!succeeded(reply)) return { result: "unanswered", cause: new ApiError(call, reply).message };
  return reply.body as KubeObject; // A successful get returns the object.
}

async function readReceiptObject({ hint, controller, transport, signal }: Frame): Promise<ReceiptSpec | undefined> {
  const { foreign } = controller.primary;
  if (!hint.install || !(hint.receiptObject || foreign)) return undefined;
  const name = receiptObjectName(hint.controller, hint.uid);
  const call: Call = { verb: "get", resource: RECEIPTS, namespace: hint.install, name };
  const reply = await transport.call(call, signal);
  // It may say that the primary is paused, and it holds the controller's status.
  if (foreign && !succeeded(reply) && !isAbsent(reply)) throw new ApiError(call, reply);
  return receiptSpecOf(reply.body);
}

/** Gives an outcome instead if there is no primary to run the controller over. */
export async function load(frame: Frame, { briefing, first, prefetchUntil }: LoadOptions): Promise<Loaded | Outcome> {
  const { hint, controller } = frame;
  const copy = first && !controller.primary.foreign ? briefing?.primary : undefined;
  const prefetcher = briefing && prefetchUntil && new Prefetcher(frame, briefing.children, prefetchUntil);
  const [primary, receiptObject] = await Promise.all([
    copy ?? readPrimary(frame),
    readReceiptObject(frame),
    prefetcher?.fetch(briefing?.inputs ?? []),
  ]);
  if (!("metadata" in primary)) return primary;
  const left = hasLeft(controller, primary);
  if (primary.metadata.uid !== hint.uid || !(left || serves(controller, primary))) return { result: "gone" };

  const fromWatch = copy && true;
  // `finalize` reads everything live, so it has no use for the rest.
  if (primary.metadata.deletionTimestamp || left) return { primary, fromWatch, receiptObject };
  // A hint on `sqs` may have had no room to name the inputs, or have waited in the queue behind a pass that read more.
  const last = prefetcher ? receiptOf(primary, controller.name, receiptObject) : undefined;
  if (last) await prefetcher?.fetch([...last.inputs, ...(last.peeks ?? [])]);
  const prefetched = prefetcher?.results.length ? prefetcher.results : undefined;
  return { primary, fromWatch, receiptObject, prefetched, children: first ? briefing?.children : undefined };
}

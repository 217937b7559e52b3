// Writes to a primary's Receipt object. For a foreign primary it is the only home, and holds the status too.
import { ApiError } from "../kube/errors.js";
import { apiVersionOf, ONLY_IF_ABSENT, succeeded, type Call } from "../kube/transport.js";
import type { ControllerDescription } from "../protocol/description.js";
import type { Hint } from "../protocol/hint.js";
import { managerOf } from "../protocol/identity.js";
import { askedIn, receiptObjectName, RECEIPTS, type ReceiptSpec } from "../protocol/receipt-homes.js";
import { formatReceipt, type Receipt } from "../protocol/receipt.js";
import { LEFT } from "../protocol/served.js";
import type { Closing, Outcome, PassInput } from "./decision.js";
import { recordEvents } from "./events.js";
import type { Frame } from "./frame.js";

export const NO_RECEIPT_OBJECTS =
  'a Receipt object needs its CRD and RBAC from "rouse render", and an up-to-date forwarder and function';
const NO_HOME =
  'a controller for this kind keeps its records in Receipt objects, which "rouse render" and "rouse run --install-crds" set up';

interface Content {
  metadata?: { resourceVersion?: string; annotations?: Record<string, string> };
  spec: Omit<ReceiptSpec, "controller" | "primary" | "live">;
  status?: object;
}

/** Writes the Receipt object of a hint's primary in the install's `namespace`. */
export function receiptObjectWrite(
  verb: "apply" | "create",
  { hint, controller }: { hint: Hint; controller: ControllerDescription },
  namespace: string,
  { metadata, spec, status }: Content,
): Call {
  const { kind, resource } = controller.primary;
  const name = receiptObjectName(controller.name, hint.uid);
  const primary = {
    apiVersion: apiVersionOf(resource),
    kind,
    namespace: hint.namespace,
    name: hint.name,
    uid: hint.uid,
  };
  const body = {
    apiVersion: apiVersionOf(RECEIPTS),
    kind: "Receipt",
    metadata: { name, namespace, ...metadata },
    spec: { controller: controller.name, primary, ...spec },
    status,
  };
  return { verb, resource: RECEIPTS, namespace, name, manager: managerOf(controller.name), body };
}

/** Closes a pass over a foreign primary. The write is guarded, so that a late pass cannot put an older status back. */
export async function commitAside(frame: Frame, input: PassInput, closing: Closing): Promise<Outcome | "restart"> {
  const { hint, transport, signal } = frame;
  const { receipt, status } = closing;
  let problem = NO_HOME;
  if (hint.install) {
    const call = receiptObjectWrite("apply", frame, hint.install, {
      metadata: { resourceVersion: input.last ? undefined : closing.resourceVersion },
      spec: { receipt: formatReceipt(receipt), asked: input.receiptObject && askedIn(input.receiptObject) },
      status,
    });
    const reply = await transport.call(call, signal);
    if (succeeded(reply)) return { result: "answered", receipt };
    if (reply.code === 409) return "restart";
    problem = new ApiError(call, reply).message;
  }
  const cause = `the receipt cannot be stored: ${problem}`;
  await recordEvents(frame, input.primary, receipt.at, [
    { type: "Warning", reason: "ReceiptNotStored", message: cause },
  ]);
  return { result: "unanswered", cause, receipt };
}

/** The version that guards `commitAside`. */
export const versionAside = (object: ReceiptSpec | undefined): string =>
  object?.live?.metadata.resourceVersion ?? ONLY_IF_ABSENT;

/**
 * A watch by labels shows a primary that was deleted just as one that has lost them. So the forwarder asks for a last
 * pass in both cases, and must be told when there is no primary to run it over.
 */
export async function reportGone(frame: Frame, epoch: string, now: number): Promise<Outcome> {
  const { hint, controller, transport, signal } = frame;
  if (!hint.install) return { result: "gone" };
  const receipt: Receipt = {
    v: 2,
    hint: hint.id,
    uid: hint.uid,
    generation: 0,
    epoch,
    self: LEFT,
    inputs: [],
    failures: 0,
    at: now,
    wakeAt: now + controller.resyncMs,
    wake: "resync",
    last: true,
  };
  const call = receiptObjectWrite("apply", frame, hint.install, { spec: { receipt: formatReceipt(receipt) } });
  const reply = await transport.call(call, signal);
  return succeeded(reply) ? { result: "gone" } : { result: "unanswered", cause: new ApiError(call, reply).message };
}

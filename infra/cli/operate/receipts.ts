// Where a primary's receipt is, and why it is not on the primary or not anywhere.
import { ApiError } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Transport } from "../../../shared/kube/transport.js";
import { EVENTS } from "../../../shared/kube/events.js";
import { managerOf } from "../../../shared/protocol/identity.js";
import {
  receiptObjectName,
  RECEIPTS,
  receiptSpecOf,
  type Home,
  type ReceiptSpec,
  type Refusal,
} from "../../../shared/protocol/receipt-homes.js";
import { parseReceipt, receiptAnnotation } from "../../../shared/protocol/receipt.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { isoTime } from "./output.js";

/** What is known of one primary's Receipt object. */
export interface ReceiptObject {
  /** The install's. */
  namespace: string;
  spec: ReceiptSpec | undefined;
  /** This account may not read it, so there may be one. */
  hidden?: boolean;
}

export interface ReceiptPlace {
  home: Home;
  /** The home in words. */
  where: string;
  /** Why the primary did not keep it. */
  refusal?: Refusal;
}

const REFUSALS: Record<Refusal["reason"], string> = {
  Refused: "the write to the resource was refused",
  Stripped: "the resource did not keep it",
  Altered: "writing it altered the resource",
};

export const describeRefusal = ({ reason, message }: Refusal): string => `${REFUSALS[reason]}: ${message}`;

export function placeOf(home: Home, controller: string, uid: string, object: ReceiptObject): ReceiptPlace {
  if (home === "status") return { home, where: `status.receipts.${controller}` };
  if (home === "annotation") return { home, where: `the annotation ${receiptAnnotation(controller)}` };
  const where = `the Receipt ${object.namespace}/${receiptObjectName(controller, uid)}`;
  return { home, where, refusal: object.spec?.refusal };
}

export async function readReceiptObject(
  transport: Transport,
  namespace: string,
  controller: string,
  uid: string,
): Promise<ReceiptObject> {
  const call: Call = { verb: "get", resource: RECEIPTS, namespace, name: receiptObjectName(controller, uid) };
  const reply = await transport.call(call);
  if (!succeeded(reply) && ![403, 404].includes(reply.code)) throw new ApiError(call, reply);
  return { namespace, spec: receiptSpecOf(reply.body), hidden: reply.code === 403 };
}

/** Whether the foreign primary of this Receipt object would get a last pass on leaving its controller's filter. */
export const awaitsLastPass = ({ receipt, primary }: ReceiptSpec): boolean => !parseReceipt(receipt, primary.uid)?.last;

/**
 * The last pass after the time `after` that found no home for its receipt, which only an Event records. There is none
 * if Events cannot be read.
 */
export async function unstoredPass(
  transport: Transport,
  controller: string,
  { metadata: { namespace = "default", uid } }: KubeObject,
  after = 0,
): Promise<{ at: string; cause: string } | undefined> {
  let last: { at: number; cause: string } | undefined;
  // The uid is not in the selector, so that the primaries of one namespace can share the read.
  await listPages(transport, { resource: EVENTS, namespace, fieldSelector: "reason=ReceiptNotStored" }, (event) => {
    const text = (...path: string[]): string => String(readPath(event, path) ?? "");
    if (text("involvedObject", "uid") !== uid || text("source", "component") !== managerOf(controller)) return;
    const at = Date.parse(text("lastTimestamp"));
    if (at > (last?.at ?? after)) last = { at, cause: text("message") };
  });
  return last && { at: isoTime(last.at), cause: last.cause };
}

// Tells a pass's receipt from its other writes, and stands in for a cluster that keeps receipts out of some homes.
import type { Call, Reply } from "../../shared/kube/transport.js";
import { RECEIPT_PREFIX, withoutStatusReceipts } from "../../shared/protocol/fingerprint.js";
import { sameResource } from "../../shared/protocol/permission.js";
import { RECEIPTS } from "../../shared/protocol/receipt-homes.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { isRecord } from "../../shared/runtime/json.js";
import type { Plan } from "./checker-plan.js";

function patchedKeys(call: Call, path: string[]): string[] {
  const part = call.verb === "patch" && readPath(call.body, path);
  return isRecord(part) ? Object.keys(part) : [];
}

/** The status in a patch, if it holds a receipt. An author's own field of that name is not one. */
function statusWithReceipt(call: Call): Record<string, unknown> | undefined {
  if (call.verb !== "patch" || withoutStatusReceipts(call.body) === call.body) return undefined;
  const status = readPath(call.body, ["status"]);
  return isRecord(status) ? status : undefined;
}

/** Whether this is the Receipt object of a foreign primary. */
export const holdsStatus = (object: object): boolean =>
  readPath(object, ["kind"]) === "Receipt" &&
  "status" in object &&
  object.status !== undefined &&
  !readPath(object, ["spec", "refusal"]);

const annotationsOf = (call: Call): string[] => patchedKeys(call, ["metadata", "annotations"]);

/** Whether a write holds a receipt, or the record of who set which condition, and nothing of the controller's. */
export function writesOnlyReceipt(call: Call): boolean {
  // The Receipt object of a foreign primary holds the controller's status too.
  if (call.verb === "apply") return sameResource(call.resource, RECEIPTS) && !holdsStatus(call.body);
  if (statusWithReceipt(call)) return patchedKeys(call, ["status"]).length === 1;
  const annotations = annotationsOf(call);
  return (
    annotations.length > 0 && annotations.every((key) => key.startsWith(RECEIPT_PREFIX) && !key.endsWith(".kinds"))
  );
}

/**
 * Gives the call to send, or the refusal to answer it with. For the home `annotation`, it acts as a CRD that prunes
 * `status.receipts`. For `object`, it also acts as a policy that denies the annotation.
 */
export function admit(call: Call, home: Plan["home"]): Call | Reply {
  if (!home || call.verb !== "patch") return call;
  const status = statusWithReceipt(call);
  if (status) return { ...call, body: { ...call.body, status: { ...status, receipts: undefined } } };
  const isReceipt = (key: string): boolean => key.startsWith(RECEIPT_PREFIX) && !/\.(conditions|kinds)$/.test(key);
  if (home === "annotation" || !annotationsOf(call).some(isReceipt)) return call;
  return { code: 403, body: { reason: "Forbidden", message: "the checker keeps receipts off this object" } };
}

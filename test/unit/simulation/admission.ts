// What a CRD's schema and a cluster's webhooks may do to a pass's writes to its primary.
import { RECEIPT_PREFIX } from "../../../shared/protocol/fingerprint.js";

/** `refuse` denies every write, and `refuseReceipts` only one that changes a receipt. */
export const WEBHOOKS = ["refuse", "refuseReceipts", "strip", "stamp"];

const receiptAnnotations = ({ metadata }) =>
  Object.entries(metadata.annotations ?? {}).filter(([key]) => key.startsWith(RECEIPT_PREFIX));
const receiptsOf = (object) => JSON.stringify([receiptAnnotations(object), object.status?.receipts]);

/** Both policies are by plural. `admit` gives what is to be stored, or nothing if the write is denied. */
export function admission() {
  const policies = { prunes: new Map(), webhooks: new Map() };
  let stamps = 0;

  function admit(plural, { manager, subresource }, live, wanted) {
    const webhook = manager && policies.webhooks.get(plural);
    const prunes = policies.prunes.get(plural);
    if (!webhook && !prunes) return wanted;
    const next = { ...wanted, metadata: { ...wanted.metadata } };
    next.status &&= { ...next.status };
    next.metadata.annotations &&= { ...next.metadata.annotations };
    if (prunes || (webhook === "strip" && subresource)) delete next.status?.receipts;
    if (webhook === "strip" && !subresource)
      for (const [key] of receiptAnnotations(next)) delete next.metadata.annotations[key];
    if (webhook === "stamp" && subresource) next.status.stamp = ++stamps;
    else if (webhook === "stamp") next.metadata.annotations = { ...next.metadata.annotations, stamp: `${++stamps}` };
    // The API server also prunes what it reads from storage, so a webhook never sees the field go.
    const old = prunes ? { ...live, status: { ...live.status, receipts: undefined } } : live;
    const denied = webhook === "refuse" || (webhook === "refuseReceipts" && receiptsOf(next) !== receiptsOf(old));
    return denied ? undefined : next;
  }

  return { policies, admit };
}

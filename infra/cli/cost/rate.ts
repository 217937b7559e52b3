import { ApiError, bodyOf } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import { isKubeObject, type KubeObject } from "../../../shared/kube/object.js";
import type { Selection } from "../../../shared/kube/transport.js";
import { receiptOf, RECEIPTS, receiptSpecOf } from "../../../shared/protocol/receipt-homes.js";
import { parseReceipt, type Receipt } from "../../../shared/protocol/receipt.js";
import { serves } from "../../../shared/protocol/served.js";
import { foreignReceipts } from "../operate/foreign-receipts.js";
import type { Known, Scope } from "../operate/scope.js";
import { selectionsOf } from "../operate/targets.js";

export interface Rate {
  /** The receipts that were written while it watched, resyncs aside. */
  passes: number;
  passesPerDay: number;
}

const DAY_MS = 86_400_000;

/** Shows `note` each change after `resourceVersion`, until `signal` aborts. */
async function follow(
  { connection }: Scope,
  selection: Selection,
  from: string,
  note: (object: KubeObject) => void,
  signal: AbortSignal,
): Promise<void> {
  for (let resourceVersion = from; !signal.aborted;) {
    let expired = false;
    const reply = await connection.watch(
      { ...selection, resourceVersion, timeoutSeconds: 60 },
      ({ type, object }) => {
        if (type === "ERROR") expired = true;
        if (!isKubeObject(object)) return;
        resourceVersion = object.metadata.resourceVersion;
        note(object);
      },
      signal,
    );
    if (expired) throw new Error("the cluster ended the watch; measure again, for a shorter time");
    if (!signal.aborted) bodyOf({ verb: "list", ...selection }, reply);
  }
}

/** Counts new receipts for `ms`, in all three homes. Resyncs are too rare to catch, so they are worked out instead. */
async function count(scope: Scope, { controller }: Known, primaries: Selection, ms: number): Promise<Rate> {
  const objects = { resource: RECEIPTS, namespace: scope.installNamespace };
  const served = new Set<string>();
  const last = new Map<string, Pick<Receipt, "wake" | "wakeAt">>();
  // One pass may write to two homes, and an older receipt stays in one of them, so passes are told apart by their hints.
  const hints = new Set<string>();
  let passes = 0;
  function note(receipt: Receipt | undefined): void {
    if (!receipt || hints.has(receipt.hint)) return;
    const { uid, hint, at, wake, wakeAt } = receipt;
    const before = last.get(uid);
    if (before?.wake !== "resync" || at < before.wakeAt) passes++;
    hints.add(hint);
    last.set(uid, { wake, wakeAt });
  }
  function notePrimary(object: KubeObject): void {
    if (!serves(controller, object)) return;
    served.add(object.metadata.uid);
    note(receiptOf(object, controller.name));
  }
  function noteObject(object: KubeObject): void {
    const spec = receiptSpecOf(object);
    const within = !primaries.namespace || primaries.namespace === spec?.primary.namespace;
    if (within && spec?.controller === controller.name) note(parseReceipt(spec.receipt, spec.primary.uid));
  }

  const { foreign } = controller.primary;
  const listed = await listPages(scope.connection, { ...primaries, metadataOnly: foreign }, notePrimary);
  if ("failed" in listed) {
    if (listed.failed.code === 404) return { passes: 0, passesPerDay: 0 };
    throw new ApiError({ verb: "list", ...primaries }, listed.failed);
  }
  // A foreign primary has no other home, so to miss these would be to count no passes.
  if (foreign) await foreignReceipts(scope, controller.name, []);
  const kept = await listPages(scope.connection, objects, noteObject);
  if ("failed" in kept && ![403, 404].includes(kept.failed.code))
    throw new ApiError({ verb: "list", ...objects }, kept.failed);
  const resyncsPerDay = (served.size * DAY_MS) / controller.resyncMs;
  passes = 0; // What the lists showed was written before the measurement.
  const signal = AbortSignal.timeout(ms);
  await Promise.all([
    foreign ? undefined : follow(scope, primaries, listed.resourceVersion, notePrimary, signal),
    "failed" in kept ? undefined : follow(scope, objects, kept.resourceVersion, noteObject, signal),
  ]);
  return { passes, passesPerDay: (passes * DAY_MS) / ms + resyncsPerDay };
}

/** Watches every primary's receipt for `ms`. */
export async function measureRate(scope: Scope, namespace: string | undefined, ms: number): Promise<Rate> {
  const rates = await Promise.all(
    scope.controllers.flatMap((known) =>
      selectionsOf(scope, known, namespace).map((at) => count(scope, known, at, ms)),
    ),
  );
  const sum = (field: keyof Rate): number => rates.reduce((total, rate) => total + rate[field], 0);
  return { passes: sum("passes"), passesPerDay: sum("passesPerDay") };
}

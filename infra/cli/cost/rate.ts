import { ApiError, bodyOf } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import { isKubeObject, type KubeObject } from "../../../shared/kube/object.js";
import type { Selection } from "../../../shared/kube/transport.js";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { serves } from "../../../shared/protocol/served.js";
import type { Known, Scope } from "../operate/scope.js";
import { selectionsOf } from "../operate/targets.js";

export interface Rate {
  /** The receipts that were written while it watched, resyncs aside. */
  passes: number;
  passesPerDay: number;
}

const DAY_MS = 86_400_000;

/** Counts new receipts for `ms`. Resyncs are too rare to catch, so they are worked out instead. */
async function count(scope: Scope, { controller }: Known, whole: Selection, ms: number): Promise<Rate> {
  const selection = { ...whole, metadataOnly: true };
  const call = { verb: "list", ...selection } as const;
  const last = new Map<string, ReturnType<typeof receiptOf>>();
  let passes = 0;
  const note = (object: KubeObject): unknown =>
    serves(controller, object) && last.set(object.metadata.uid, receiptOf(object, controller.name));
  const listed = await listPages(scope.connection, selection, note);
  if ("failed" in listed) {
    if (listed.failed.code === 404) return { passes, passesPerDay: 0 };
    throw new ApiError(call, listed.failed);
  }
  const resyncsPerDay = (last.size * DAY_MS) / controller.resyncMs;
  const signal = AbortSignal.timeout(ms);
  for (let { resourceVersion } = listed; !signal.aborted;) {
    let expired = false;
    const reply = await scope.connection.watch(
      { ...selection, resourceVersion, timeoutSeconds: 60 },
      ({ type, object }) => {
        if (type === "ERROR") expired = true;
        if (!isKubeObject(object)) return;
        resourceVersion = object.metadata.resourceVersion;
        const [before, now] = [last.get(object.metadata.uid), receiptOf(object, controller.name)];
        const resync = before?.wake === "resync" && now && now.at >= before.wakeAt;
        if (now && now.hint !== before?.hint && !resync) passes++;
        note(object);
      },
      signal,
    );
    if (expired) throw new Error("the cluster ended the watch; measure again, for a shorter time");
    if (!signal.aborted) bodyOf(call, reply);
  }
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

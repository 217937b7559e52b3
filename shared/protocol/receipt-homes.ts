// A receipt is stored in one of three homes: the primary's status, an annotation on the primary, or a Receipt object.
import * as z from "zod/mini";
import { statusOf, type KubeObject } from "../kube/object.js";
import type { Resource } from "../kube/transport.js";
import { readPath } from "../runtime/json-path.js";
import { digest, UNSURE } from "./fingerprint.js";
import { isPaused, PAUSED_ANNOTATION, POKED_ANNOTATION } from "./identity.js";
import { parseReceipt, receiptAnnotation, type Receipt } from "./receipt.js";

export type Home = "annotation" | "status" | "object";

export const RECEIPTS: Resource = { group: "rouse.dev", version: "v1", plural: "receipts" };

const refusalSchema = z.object({
  /** `Altered` means that the write was stored, but that storing it changed the primary in some other way. */
  reason: z.enum(["Refused", "Stripped", "Altered"]),
  message: z.string(),
});

export const receiptSpecSchema = z.object({
  controller: z.string(),
  primary: z.object({
    apiVersion: z.string(),
    kind: z.string(),
    namespace: z.optional(z.string()),
    name: z.string(),
    uid: z.string(),
  }),
  receipt: z.string(),
  refusal: z.optional(refusalSchema),
  /** Who set which condition, where the primary would otherwise hold that record. */
  authorship: z.optional(z.string()),
  /** The `askedIn` of this object, as the pass saw it. */
  asked: z.optional(z.string()),
  /** Not stored: the rest of a foreign primary's Receipt object, which holds what Rouse may not write to the primary. */
  live: z.optional(
    z.object({
      metadata: z.object({ resourceVersion: z.string(), annotations: z.optional(z.record(z.string(), z.string())) }),
      status: z.optional(z.record(z.string(), z.unknown())),
    }),
  ),
});

/** Why a receipt could not be kept on its primary. */
export type Refusal = z.infer<typeof refusalSchema>;
/** The `spec` of a Receipt object. */
export type ReceiptSpec = z.infer<typeof receiptSpecSchema>;

export const receiptObjectName = (controller: string, uid: string): string => `${controller}.${uid}`;

/** `undefined` for anything but a Receipt object whose name matches its spec. */
export function receiptSpecOf(object: unknown): ReceiptSpec | undefined {
  const spec = receiptSpecSchema.safeParse(readPath(object, ["spec"])).data;
  const name = readPath(object, ["metadata", "name"]);
  if (!spec || name !== receiptObjectName(spec.controller, spec.primary.uid)) return undefined;
  return { ...spec, live: spec.refusal ? undefined : receiptSpecSchema.shape.live.safeParse(object).data };
}

/** Stands for what `rouse poke` and `rouse pause` have asked of a foreign primary, by annotating its Receipt object. */
export function askedIn({ live }: ReceiptSpec): string | undefined {
  const asked = [POKED_ANNOTATION, PAUSED_ANNOTATION].map((key) => live?.metadata.annotations?.[key]);
  return asked.some(Boolean) ? digest(asked.join()) : undefined;
}

/** Whether a primary is paused, by an annotation on itself or, if it is foreign, on its Receipt object. */
export const isPausedWith = (primary: KubeObject, object?: ReceiptSpec): boolean =>
  isPaused(primary) || (object?.live !== undefined && isPaused(object.live));

/** The text in one of the two homes on the primary. */
export function receiptText(
  primary: KubeObject,
  controller: string,
  home: Exclude<Home, "object">,
): string | undefined {
  if (home === "annotation") return primary.metadata.annotations?.[receiptAnnotation(controller)];
  const text = readPath(statusOf(primary), ["receipts", controller]);
  return typeof text === "string" ? text : undefined;
}

export interface StoredReceipt extends Receipt {
  home: Home;
  /** The digest of its text, by which another receipt names it. */
  id: string;
}

export function storedReceipt(home: Home, text: string | undefined, uid: string): StoredReceipt | undefined {
  const receipt = parseReceipt(text, uid);
  return receipt && { ...receipt, home, id: digest(text ?? "") };
}

/** It is marked to disagree if something has been asked since its pass. */
export function receiptInObject(object: ReceiptSpec, uid = object.primary.uid): StoredReceipt | undefined {
  const receipt = storedReceipt("object", object.receipt, uid);
  return receipt && askedIn(object) !== object.asked ? { ...receipt, self: UNSURE } : receipt;
}

/** Every readable receipt of one controller for this primary, in the order that `newest` expects. */
export function storedReceipts(primary: KubeObject, controller: string, object?: ReceiptSpec): StoredReceipt[] {
  const { uid } = primary.metadata;
  return [
    storedReceipt("annotation", receiptText(primary, controller, "annotation"), uid),
    storedReceipt("status", receiptText(primary, controller, "status"), uid),
    object && receiptInObject(object, uid),
  ].filter((receipt) => receipt !== undefined);
}

/**
 * Finds the receipt that counts, among those of the annotation, the status and the Receipt object, in that order. It is
 * the first that no other supersedes. The annotation wins a tie, because a version 1 receipt can name nothing. Times
 * are not compared, as the clocks that wrote them are not trusted.
 */
export function newest<T extends Pick<StoredReceipt, "id" | "over">>(receipts: readonly T[]): T | undefined {
  return receipts.find(({ id }) => !receipts.some(({ over }) => over?.includes(id))) ?? receipts[0];
}

export function receiptOf(primary: KubeObject, controller: string, object?: ReceiptSpec): StoredReceipt | undefined {
  return newest(storedReceipts(primary, controller, object));
}

/** Consecutive failures so far. A new spec, or a deletion, raises the generation and so starts the count again. */
export function failuresOf(primary: KubeObject, controller: string, object?: ReceiptSpec): number {
  const last = receiptOf(primary, controller, object);
  return last && last.generation === (primary.metadata.generation ?? 0) ? Math.min(last.failures, 1e9) : 0;
}

// A warning says that passes over a primary do not come to rest, or do not happen, though none may have failed.
import * as z from "zod/mini";
import type { Condition } from "../kube/conditions.js";

export const MAX_WARNING_LENGTH = 400;
export const MAX_OVERWROTE_LENGTH = 280;

export const warningSchema = z.object({
  /** Any word is read, so that a later forwarder may add one. */
  reason: z.string().check(z.regex(/^[A-Z][A-Za-z]{0,31}$/)),
  message: z.string().check(z.maxLength(MAX_WARNING_LENGTH)),
});

export type Warning = z.infer<typeof warningSchema>;

/** Text that takes at most `length` bytes in JSON, as hints and receipts have little room. */
export function brief(text: string, length = MAX_WARNING_LENGTH): string {
  const plain = text.replace(/["\\]/g, "'").replace(/[^ -~]+/g, " ");
  return plain.length > length ? `${plain.slice(0, length - 3)}...` : plain;
}

/** The type of the condition that shows a controller's warning. It is `False`, or it is not there. */
export const settledType = (controller: string): string => `${controller}.rouse.dev/Settled`;

/** A `Ready` that is true stays so, since the workload may well run. It gives the warning as its reason. */
export function warnedReady<Ready extends Pick<Condition, "status">>(ready: Ready, warning?: Warning): Ready {
  return ready.status === "True" ? { ...ready, ...warning } : ready;
}

/** An Event expires, so a warning that lasts is told again this often. */
export const RETELL_MS = 10 * 60_000;

// A queue has no way back. So when a pass on `sqs` ends without a receipt, the function leaves a notice: an Event in the
// install's namespace, for which the forwarder watches.
import * as z from "zod/mini";
import { EVENTS } from "../kube/events.js";
import { objectKey } from "../kube/object.js";
import { apiVersionOf, type Call, type Selection } from "../kube/transport.js";
import type { Hint } from "./hint.js";
import { managerOf } from "./identity.js";
import { receiptObjectName, RECEIPTS } from "./receipt-homes.js";

const REASON = "HintNotAnswered";
const MAX_MESSAGE_LENGTH = 1000;

export interface Notice {
  controller: string;
  /** The primary's `namespace/name`. */
  primary: string;
  hint: string;
  cause: string;
  /** The controller ran, and only its receipt could not be stored. */
  ran: boolean;
}

const eventSchema = z.object({
  message: z.string(),
  metadata: z.object({
    annotations: z.object({
      "rouse.dev/controller": z.string(),
      "rouse.dev/primary": z.string(),
      "rouse.dev/hint": z.string(),
      "rouse.dev/ran": z.string(),
    }),
  }),
});

export const noticesIn = (namespace: string): Selection => ({
  resource: EVENTS,
  namespace,
  fieldSelector: `reason=${REASON}`,
});

/** A primary has one notice, which each new one replaces. It is about the Receipt object that is missing. */
export function noticeWrite(
  namespace: string,
  hint: Hint,
  { cause, ran }: Pick<Notice, "cause" | "ran">,
  at: number,
): Call {
  const name = receiptObjectName(hint.controller, hint.uid);
  const manager = managerOf(hint.controller);
  const annotations: z.infer<typeof eventSchema>["metadata"]["annotations"] = {
    "rouse.dev/controller": hint.controller,
    "rouse.dev/primary": objectKey(hint),
    "rouse.dev/hint": hint.id,
    "rouse.dev/ran": String(ran),
  };
  const body = {
    apiVersion: "v1",
    kind: "Event",
    metadata: { name, namespace, annotations },
    involvedObject: { apiVersion: apiVersionOf(RECEIPTS), kind: "Receipt", namespace, name },
    source: { component: manager },
    type: "Warning",
    reason: REASON,
    message: cause.slice(0, MAX_MESSAGE_LENGTH),
    lastTimestamp: new Date(at).toISOString(),
  };
  return { verb: "apply", resource: EVENTS, namespace, name, manager, body };
}

export function noticeIn(object: unknown): Notice | undefined {
  const event = eventSchema.safeParse(object).data;
  if (!event) return undefined;
  const { annotations } = event.metadata;
  return {
    controller: annotations["rouse.dev/controller"],
    primary: annotations["rouse.dev/primary"],
    hint: annotations["rouse.dev/hint"],
    cause: event.message,
    ran: annotations["rouse.dev/ran"] === "true",
  };
}

import { hash } from "node:crypto";
import { causeOf } from "../kube/errors.js";
import type { KubeObject } from "../kube/object.js";
import { succeeded, type Reply, type Resource, type Transport } from "../kube/transport.js";
import { managerOf } from "../protocol/identity.js";
import { isRecord } from "../runtime/json.js";
import type { Frame } from "./frame.js";

export const EVENTS: Resource = { group: "", version: "v1", plural: "events" };

const MAX_MESSAGE_LENGTH = 1000;

export interface EventDraft {
  type: "Normal" | "Warning";
  reason: string;
  message: string;
}

/** Records an Event on the primary. Its name comes from its content, so a repeat raises the count and adds none. */
async function recordEvent(
  transport: Transport,
  { primary, controller, at }: { primary: KubeObject; controller: string; at: number },
  draft: EventDraft,
  signal?: AbortSignal,
): Promise<Reply> {
  const { apiVersion, kind, metadata } = primary;
  const event = { type: draft.type, reason: draft.reason, message: draft.message.slice(0, MAX_MESSAGE_LENGTH) };
  const id = hash("sha256", JSON.stringify([metadata.uid, controller, event])).slice(0, 16);
  const name = `${metadata.name.slice(0, 200).replace(/[-.]+$/, "")}.${id}`;
  const target = { resource: EVENTS, namespace: metadata.namespace ?? "default", name };
  const lastTimestamp = new Date(at).toISOString();
  const body = {
    metadata: { name },
    involvedObject: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
    source: { component: managerOf(controller) },
    ...event,
    count: 1,
    firstTimestamp: lastTimestamp,
    lastTimestamp,
  };
  const created = await transport.call({ verb: "create", ...target, body }, signal);
  if (created.code !== 409) return created;
  const earlier = await transport.call({ verb: "get", ...target }, signal);
  const count = isRecord(earlier.body) && typeof earlier.body.count === "number" ? earlier.body.count : 1;
  return transport.call({ verb: "patch", ...target, body: { count: count + 1, lastTimestamp } }, signal);
}

/** An Event that cannot be recorded is no reason to fail a pass. */
export async function recordEvents(
  frame: Frame,
  primary: KubeObject,
  at: number,
  events: readonly EventDraft[],
): Promise<void> {
  const about = { primary, controller: frame.controller.name, at };
  const replies = await Promise.all(events.map((event) => recordEvent(frame.transport, about, event, frame.signal)));
  for (const reply of replies)
    if (!succeeded(reply)) frame.log.debug("an Event was not recorded", { cause: causeOf(reply) });
}

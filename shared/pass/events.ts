import { causeOf } from "../kube/errors.js";
import { recordEvent, type EventDraft } from "../kube/events.js";
import type { KubeObject } from "../kube/object.js";
import { succeeded } from "../kube/transport.js";
import { managerOf } from "../protocol/identity.js";
import type { Frame } from "./frame.js";

export type { EventDraft };

/** An Event that cannot be recorded is no reason to fail a pass. */
export async function recordEvents(
  frame: Frame,
  primary: KubeObject,
  at: number,
  events: readonly EventDraft[],
): Promise<void> {
  const { name } = frame.controller;
  const about = { object: primary, reporter: name, component: managerOf(name), at };
  const replies = await Promise.all(events.map((event) => recordEvent(frame.transport, about, event, frame.signal)));
  for (const reply of replies)
    if (!succeeded(reply)) frame.log.debug("an Event was not recorded", { cause: causeOf(reply) });
}

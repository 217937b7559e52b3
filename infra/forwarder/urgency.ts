// How urgent a hint is, which decides its turn in the lane.
import type { KubeObject } from "../../shared/kube/object.js";
import { digest } from "../../shared/protocol/fingerprint.js";
import type { Cause } from "../../shared/protocol/hint.js";
import { PAUSED_ANNOTATION, POKED_ANNOTATION } from "../../shared/protocol/identity.js";
import type { State } from "./states.js";
import type { Change } from "./view.js";

/**
 * Why a hint is owed, most urgent first: someone has edited the primary; something else has changed, or a wake-up has
 * come; an input that many primaries read has changed; or it is a resync, a new epoch or a plain resend.
 */
export const URGENCIES = ["edit", "change", "fan-out", "routine"] as const;
export type Urgency = (typeof URGENCIES)[number];

const ROUTINE: readonly Cause[] = ["resync", "epoch", "recheck"];
/** A change that this many primaries read is a fan-out. */
const FAN_OUT = 8;

/** Changes when a person asks for something: a new spec or a deletion, which raise the generation, a poke or a pause. */
export function intentOf({ metadata: { generation = 0, annotations = {} } }: KubeObject): string | number {
  const asked = [annotations[POKED_ANNOTATION], annotations[PAUSED_ANNOTATION]];
  return asked.some(Boolean) ? digest([generation, ...asked].join()) : generation;
}

export function urgencyOfInput({ readers }: Change): Urgency {
  return readers < FAN_OUT ? "change" : "fan-out";
}

export function isMoreUrgent(urgency: Urgency, than: Urgency | undefined): boolean {
  return !than || URGENCIES.indexOf(urgency) < URGENCIES.indexOf(than);
}

/** The urgency of the next hint. `noted` is that of the most urgent change since the last one. */
export function urgencyInLane(state: State, noted: Urgency | undefined): Urgency {
  if (state.name !== "due") return noted ?? "routine";
  return ROUTINE.includes(state.cause) ? "routine" : (noted ?? "change");
}

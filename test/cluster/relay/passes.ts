import { Event } from "rouse";
import { conditionOf } from "rouse/testing";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { Widget } from "../core/resources.js";

/** The rounds that each pass took, from the forwarder's log. */
export const roundsOf = (rouse) => rouse.logs.flatMap(({ fields }) => fields.rounds ?? []);

/** Waits for a pass to be answered as failed, and returns its `Reconciled` condition. */
export async function failureOf(rouse) {
  return conditionOf(await rouse.until(Widget, "w", (widget) => receiptOf(widget, "widget")?.failures), "Reconciled");
}

export async function warningsOf(rouse) {
  return (await rouse.list(Event)).filter(({ type }) => type === "Warning").map(({ reason }) => reason);
}

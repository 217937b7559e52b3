import { timestamp, type Condition } from "../kube/conditions.js";

export type ConditionDraft = Pick<Condition, "type" | "status" | "reason" | "message">;

/** How a pass ended: it ran to the end, it waits for something, or it threw. */
export type Ending = "completed" | "waiting" | "failed";

const MAX_MESSAGE_LENGTH = 2000;

export function draftCondition(
  type: string,
  value: boolean | "Unknown",
  reason?: string,
  message = "",
): ConditionDraft {
  return {
    type,
    status: value === "Unknown" ? value : value ? "True" : "False",
    reason: reason || (value === "Unknown" ? value : value ? type : `Not${type}`),
    // The round trip mends a character that the cut split, as the API server would on storing it.
    message: Buffer.from(
      message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH)}…` : message,
    ).toString(),
  };
}

/** The cause given is a failure, else what the pass waits for, else the first false condition by name. */
function derivedReady(others: readonly ConditionDraft[], waitingFor: string | undefined): ConditionDraft {
  const unmet = others.filter(({ status }) => status !== "True");
  const cause =
    unmet.find(({ type }) => type === "Reconciled") ??
    unmet.find(({ type }) => type === waitingFor) ??
    unmet.find(({ status }) => status === "False") ??
    unmet[0];
  if (!cause) return draftCondition("Ready", true);
  return { ...cause, type: "Ready", message: cause.message || `${cause.type} is ${cause.status}` };
}

/**
 * The conditions to store. A pass that completed has said all there is, so any that it did not set are dropped. One
 * that waits got only part of the way: the true ones stay. One that failed changes only what it set.
 */
export function settleConditions(
  stored: readonly Condition[],
  set: ReadonlyMap<string, ConditionDraft>,
  {
    ending,
    waitingFor,
    generation,
    now,
  }: { ending: Ending; waitingFor?: string; generation: number | undefined; now: number },
): Condition[] {
  const stamp = (draft: ConditionDraft): Condition => {
    const before = stored.find(({ type }) => type === draft.type);
    const since = before?.status === draft.status ? before.lastTransitionTime : undefined;
    return { ...draft, lastTransitionTime: since ?? timestamp(now), observedGeneration: generation };
  };
  const kept = stored.filter(
    ({ type, status }) =>
      type !== "Ready" && !set.has(type) && (ending === "failed" || (ending === "waiting" && status === "True")),
  );
  const others = [...[...set.values()].filter(({ type }) => type !== "Ready").map(stamp), ...kept];
  // A fixed order, since the order in which a pass sets them can depend on which reply came first.
  others.sort((a, b) => (a.type < b.type ? -1 : 1));
  return [stamp(set.get("Ready") ?? derivedReady(others, waitingFor)), ...others];
}

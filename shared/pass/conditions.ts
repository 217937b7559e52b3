import type { ControllerOptions } from "../author/options.js";
import { timestamp, type Condition } from "../kube/conditions.js";
import type { Labels } from "../kube/object.js";
import { settledType, warnedReady, type Warning } from "../protocol/warning.js";
import type { Authorship } from "./authorship.js";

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

export interface Settling {
  ending: Ending;
  /** The condition of the first `ctx.wait`. */
  waitingFor?: string;
  generation: number | undefined;
  now: number;
  marks?: ControllerOptions["conditions"];
  warning?: Warning;
  /** The selector of the primaries that the controller serves, if it does not serve all. */
  serves?: string;
  authorship: Pick<Authorship, "controller" | "hasPeer" | "speaksFor" | "ownsCondition">;
}

export interface Settled {
  /** All that is to be stored. */
  conditions: Condition[];
  /** The types that this controller set, and those that others did. The conditions of `SHARED` are in neither. */
  own: string[];
  others: string[];
  /** `Ready` was left to another controller, which may be gone, so this one must look again. */
  deferred: boolean;
}

/** Every controller sets these. When several serve one primary, each says its own as `<controller>.rouse.dev/<type>`. */
const SHARED = ["Ready", "Reconciled"];
const VOTE = /^([-a-z0-9]+)\.rouse\.dev\/(Ready|Reconciled|Serves|Settled)$/;

const voterOf = (type: string): string | undefined => VOTE.exec(type)?.[1];
const byType = (a: ConditionDraft, b: ConditionDraft): number => (a.type < b.type ? -1 : 1);

/** The controllers that have voted, but serve only primaries with labels that this one has lost. They will not be back. */
export function departedVoters(stored: readonly Condition[], labels: Labels | undefined): string[] {
  const isLeft = ({ message = "" }: Condition): boolean =>
    message.split(",").some((term) => !Object.entries(labels ?? {}).some(([key, value]) => term === `${key}=${value}`));
  return stored
    .filter((each) => each.type.endsWith("/Serves") && isLeft(each))
    .flatMap(({ type }) => voterOf(type) ?? []);
}

function isMet({ type, status }: ConditionDraft, marks: Settling["marks"] = {}): boolean {
  return status === (marks[type] === "bad-when-true" ? "False" : "True");
}

/** The cause given is a failure, else what the pass waits for, else the first condition by name that is not met. */
function derivedReady(own: readonly ConditionDraft[], { waitingFor, marks = {} }: Settling): ConditionDraft {
  const unmet = own.filter((each) => marks[each.type] !== "informational" && !isMet(each, marks));
  const cause =
    unmet.find(({ type }) => type === "Reconciled") ??
    unmet.find(({ type }) => type === waitingFor) ??
    unmet.find(({ status }) => status !== "Unknown") ??
    unmet[0];
  if (!cause) return draftCondition("Ready", true);
  const status = cause.status === "Unknown" ? cause.status : "False";
  return { ...cause, type: "Ready", status, message: cause.message || `${cause.type} is ${cause.status}` };
}

/** The first vote against, or else the first with a warning, or else the first. Every controller finds the same, so none undoes another's write. */
function outcomeOf(type: string, votes: readonly Condition[]): ConditionDraft {
  const cast = votes.filter((vote) => vote.type.endsWith(`/${type}`));
  const warned = (vote: Condition): boolean =>
    votes.some((each) => each.type === settledType(voterOf(vote.type) ?? ""));
  const vote =
    cast.find(({ status }) => status === "False") ??
    cast.find(({ status }) => status !== "True") ??
    cast.find(warned) ??
    cast[0];
  return vote ? { type, status: vote.status, reason: vote.reason, message: vote.message } : draftCondition(type, true);
}

/**
 * The conditions to store. Those of other writers stay. Of the controller's own, a pass that completed has said all
 * there is, so any that it did not set are dropped. One that waits got only part of the way, so those that are met
 * stay. One that failed changes only what it set.
 */
export function settleConditions(
  stored: readonly Condition[],
  set: ReadonlyMap<string, ConditionDraft>,
  settling: Settling,
): Settled {
  const { ending, generation, now, marks, authorship, warning } = settling;
  const storedAs = (wanted: string): Condition | undefined => stored.find(({ type }) => type === wanted);
  const stamp = (draft: ConditionDraft, observedGeneration = generation): Condition => {
    const before = storedAs(draft.type);
    const since = before?.status === draft.status ? before.lastTransitionTime : undefined;
    return { ...draft, lastTransitionTime: since ?? timestamp(now), observedGeneration };
  };

  const unset = stored.filter(({ type }) => !SHARED.includes(type) && !set.has(type) && !voterOf(type));
  const others = unset.filter(({ type }) => !authorship.ownsCondition(type));
  const kept = unset.filter(
    (each) => !others.includes(each) && (ending === "failed" || (ending === "waiting" && isMet(each, marks))),
  );
  const own = [...[...set.values()].filter(({ type }) => !SHARED.includes(type)).map((each) => stamp(each)), ...kept];
  // The order is fixed, since the order in which a pass sets them can depend on which reply came first.
  own.sort(byType);
  const reconciled = set.get("Reconciled") ?? draftCondition("Reconciled", true);
  const ready = warnedReady(set.get("Ready") ?? derivedReady([reconciled, ...own], settling), warning);

  const peerVotes = stored.filter(({ type }) => voterOf(type) && !authorship.speaksFor(voterOf(type) ?? ""));
  let shared = [stamp(ready), stamp(reconciled)];
  let votes = warning ? [stamp({ type: settledType(authorship.controller), status: "False", ...warning })] : [];
  let deferred = false;
  if (peerVotes.length > 0 || authorship.hasPeer) {
    const vote = (draft: ConditionDraft): Condition =>
      stamp({ ...draft, type: `${authorship.controller}.rouse.dev/${draft.type}` });
    const scope = settling.serves ? [draftCondition("Serves", true, "ByLabel", settling.serves)] : [];
    votes = [
      ...votes,
      ...peerVotes,
      ...[ready, ...(reconciled.status === "True" ? [] : [reconciled]), ...scope].map(vote),
    ].sort(byType);
    const oldest = generation && Math.min(...votes.map(({ observedGeneration }) => observedGeneration ?? generation));
    shared = SHARED.map((type) => stamp(outcomeOf(type, votes), oldest));
    // A controller that has been alone has cast no vote yet. Until it sees this one's, its verdict is `Ready` itself.
    const unopposed =
      !stored.some(({ type }) => voterOf(type) && !type.endsWith("/Settled")) && ready.status === "True";
    deferred = unopposed && (storedAs("Ready")?.status ?? "True") !== "True";
    if (deferred) shared = shared.map((each) => storedAs(each.type) ?? each);
  }

  const conditions = [...shared.slice(0, 1), ...[...shared.slice(1), ...own, ...votes, ...others].sort(byType)];
  // Another writer may keep an order of its own, and an order is not worth a fight.
  const place = (condition: Condition): number => stored.findIndex(({ type }) => type === condition.type);
  if (others.length > 0 && conditions.every((each) => place(each) >= 0)) conditions.sort((a, b) => place(a) - place(b));
  const typesOf = (list: Condition[]): string[] => list.map(({ type }) => type).sort();
  return { conditions, own: typesOf(own), others: typesOf(others), deferred };
}

// The conditions of a resource that is rolled out to a fleet.
import type { Context } from "../author/context.js";
import type { Gate, MemberState } from "./rollout-schema.js";
import type { Turn } from "./stages.js";
import { isPlaced, type Standing } from "./standing.js";

type Reporter = Pick<Context, "condition">;

const NAMED = 3;

function listOf(members: readonly ({ name: string } | string)[]): string {
  const names = members.slice(0, NAMED).map((each) => (typeof each === "string" ? each : each.name));
  return names.join(", ") + (members.length > NAMED ? ` and ${members.length - NAMED} more` : "");
}

const withCause = (members: readonly MemberState[]): string =>
  listOf(members) + (members[0]?.message ? ` (${members[0].name}: ${members[0].message})` : "");

export interface Verdict {
  reason: string;
  message: string;
}

/** What the members that are to lose the app are waiting for, if there are any. */
export function removalVerdict(standings: readonly Standing[], gate: Gate | undefined): Verdict | undefined {
  if (gate) {
    const message = `This would remove the app from ${listOf(gate.members)}, which needs "rouse fleet approve"`;
    return { reason: "AwaitingApproval", message };
  }
  const losing = standings.filter(({ now }) => now.change === "Loss");
  if (losing.length === 0) return undefined;
  const message = `The removal is not confirmed by ${withCause(losing.map(({ now }) => now))}`;
  const abandon = '. For a member that will not return, use "rouse fleet abandon"';
  return { reason: "Removing", message: losing.some(({ silence }) => silence) ? message + abandon : message };
}

function turnVerdict({ waitsFor }: Turn): Verdict | undefined {
  if (!waitsFor) return undefined;
  const { reason, stage } = waitsFor;
  const on = waitsFor.on.map(({ now }) => now);
  const inStage = stage ? ` in the stage ${stage}` : "";
  const message = {
    Halted: `The rollout is halted by the failure of ${withCause(on)}. Mend or revert the spec`,
    AwaitingApproval: `The stage ${stage} waits for "rouse fleet approve"`,
    Soaking: `Waiting${inStage} for ${listOf(on)} to stay healthy for the soak time`,
    Progressing: `Waiting${inStage} for ${listOf(on)} to become healthy`,
  }[reason];
  return { reason, message };
}

/**
 * `RolledOut` tells whether there is more to send, and `Healthy` whether every selected member runs the app well. `Ready`
 * needs both, and gives the cause that most needs a person.
 */
export function report(
  ctx: Reporter,
  states: readonly MemberState[],
  turn: Turn,
  removal: Verdict | undefined,
  selector: string,
): void {
  const selected = states.filter(isPlaced);
  const cause = (state: MemberState["state"], words: string, among = selected): Verdict | undefined => {
    const members = among.filter((each) => each.state === state);
    return members.length > 0 ? { reason: state, message: `${words} ${withCause(members)}` } : undefined;
  };
  const diverged = cause("Diverged", 'Nothing changes until "rouse fleet approve" on', [...states]);
  const moving = turnVerdict(turn);
  const stuck = moving && ["Halted", "AwaitingApproval"].includes(moving.reason) ? moving : undefined;
  const rollout = diverged ?? stuck ?? cause("Refused", "Nothing was sent to") ?? moving ?? removal;
  const failure = cause("Failed", "It has failed on");
  const unpicked = selector
    ? `The selector "${selector}" picks no Member. To see their labels, run "kubectl get members --show-labels"`
    : "The fleet has no Member";
  const none = selected.length === 0 ? { reason: "NoMembers", message: unpicked } : undefined;
  const unwell = failure ?? cause("Progressing", "It is not healthy on") ?? none;
  const silent = cause("Unknown", "Nothing is known of");
  const behind = selected.some(({ state }) => state !== "Healthy") ? rollout : undefined;

  function set(type: string, bad: Verdict | undefined, unknown?: Verdict): void {
    const { reason, message } = bad ?? (unknown && { ...unknown, reason: "Silent" }) ?? {};
    ctx.condition(type, bad ? false : unknown ? "Unknown" : true, reason, message);
  }
  set("RolledOut", rollout);
  set("Healthy", unwell ?? (silent ? undefined : behind), silent);
  set("Ready", diverged ?? stuck ?? failure ?? rollout ?? unwell, silent);
}

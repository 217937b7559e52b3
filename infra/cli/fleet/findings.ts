// What is wrong in one member, or waits there, and what to do about it.
import type { MemberFacts } from "../../../shared/fleet/member.js";
import { hubNamespaceOf, PARCELS_NAMESPACE, REPLACES_ANNOTATION } from "../../../shared/fleet/names.js";
import type { Gate } from "../../../shared/fleet/rollout-schema.js";
import { timestamp } from "../../../shared/kube/conditions.js";
import { objectKey } from "../../../shared/kube/object.js";
import { forwarderLogLine, rouseLine, type Selected } from "../operate/advice.js";
import { counted, someOf } from "../operate/output.js";
import { areComing, nextSweep, sweepsTrouble, type Sweeps } from "../operate/sweeps.js";
import type { HubParcel } from "./hub.js";
import { appWords, conditionOf, isAnswered, isRemoved, type AppView, type Lag, type MemberView } from "./survey.js";

export interface Finding {
  /** What `waiting` stands for may come right by itself, or needs only a decision. */
  level: "failing" | "waiting";
  reason: string;
  message: string;
  details?: string[];
  fix: string;
}

export interface Evidence {
  hub: Selected;
  now: number;
  sweeps?: Sweeps;
  apps: readonly AppView[];
  parcels: readonly HubParcel[];
}

const CREDENTIAL_WARNING_MS = 7 * 86_400_000;
/** Advice gets pasted into a shell, so it holds a member's text only if that is a plain name. */
const PLAIN = /^[A-Za-z0-9][-.\w]*$/;

type Problem = MemberFacts["problems"][number];

const problemLine = ({ kind, reason, message, ...place }: Problem): string =>
  `${kind} ${objectKey(place)}: ${reason}: ${message}`;

function whyLine({ kind, namespace, name }: Problem): string {
  const isPlain = [kind, namespace ?? "none", name].every((word) => PLAIN.test(word));
  return isPlain
    ? `rouse why ${kind.toLowerCase()}/${name}${namespace ? ` -n ${namespace}` : ""}`
    : "rouse why KIND/NAME";
}

export const approveLine = (hub: Selected, app: Parameters<typeof appWords>[0], { type, stage }: Gate): string =>
  rouseLine(hub, `fleet approve ${appWords(app)} ${type === "Removal" ? "--removal" : `--stage ${stage}`}`);

function hubAdvice({ hub, now, sweeps }: Evidence, { stale }: Lag): string {
  const trouble = sweepsTrouble(hub, sweeps, now);
  if (trouble) return `At the hub, ${trouble}`;
  if (!stale && areComing(sweeps)) return `Wait for ${nextSweep(sweeps, now)}.`;
  return `See whether the hub's function runs: ${rouseLine(hub, "doctor")}, and ${forwarderLogLine({ ...hub, sweeps })}`;
}

function* ofContact(
  { name, contact, lastContact, secondCluster, facts, lag }: MemberView,
  evidence: Evidence,
): Iterable<Finding> {
  const { hub, now } = evidence;
  // The dots stand for the flags of its install, which the hub does not know.
  const join = rouseLine(hub, `fleet join ${name} …`);
  const abandon = rouseLine(hub, `fleet abandon ${name}`);
  if (contact === "NeverSeen") {
    const fix = `Apply what "${join}" prints in the member. If that is done, read its forwarder's log: it must reach the hub's address.`;
    yield { level: "failing", reason: "NeverSeen", message: "It has never been heard from", fix };
  }
  if (contact === "Silent") {
    const message = `It has been silent since ${lastContact}, so all that it reported is that old`;
    const fix = `Check its power, its network and its forwarder's log. It catches up by itself on its return. If it will never return: ${abandon}`;
    yield { level: "failing", reason: "Silent", message, fix };
  }
  if (secondCluster) {
    const message = `Another cluster (${secondCluster}) has its credential, and was refused`;
    const fix = `If the cluster was rebuilt: ${join} --rebuilt. If the credential was copied, revoke it and join again: ${rouseLine(hub, `fleet remove ${name}`)}`;
    yield { level: "failing", reason: "SecondCluster", message, fix };
  }
  const ends = Date.parse(facts?.credentialExpires ?? "");
  if (ends <= now) {
    const message = `Its credential ended at ${timestamp(ends)}`;
    yield { level: "failing", reason: "CredentialEnded", message, fix: `Apply a new one in the member: ${join}` };
  } else if (ends - now < CREDENTIAL_WARNING_MS) {
    const message = `Its credential ends at ${timestamp(ends)}, unless it is renewed`;
    const fix = `A connected member renews it, for as long as the hub's API server lets a token last. After that time, apply a new one in the member: ${join}`;
    yield { level: "waiting", reason: "CredentialEnding", message, fix };
  }
  if (lag) {
    const fix = hubAdvice(evidence, lag);
    yield { level: lag.stale ? "failing" : "waiting", reason: "HubBehind", message: `At the hub, ${lag.message}`, fix };
  }
}

function* ofFacts({ name, facts }: MemberView, { apps }: Evidence): Iterable<Finding> {
  if (!facts) return;
  const { counts, problems } = facts;
  // A new hub may have the app, and not have sent it yet.
  const coming = apps.filter(({ members }) => members.some((each) => each.name === name && each.change === "Gain"));
  const orphans = facts.orphans.filter((orphan) => !coming.some(({ parcel }) => parcel === orphan));
  if (counts.failing > 0) {
    yield {
      level: "failing",
      reason: "Failing",
      message: `It reports ${counted(counts.failing, "resource")} as not ready, of ${counts.primaries}`,
      details: problems.map(problemLine),
      fix: `Against the member itself, this tells more: ${problems[0] ? whyLine(problems[0]) : "rouse status"}`,
    };
  }
  if (orphans.length > 0) {
    yield {
      level: "failing",
      reason: "Orphans",
      message: `It still runs apps that the hub does not have: ${someOf(orphans)}`,
      fix: `Apply each app at the hub again, and deselect the member if it is to go. To leave one running unmanaged, run this against the member: kubectl -n ${PARCELS_NAMESPACE} delete parcels.fleet.rouse.dev NAME`,
    };
  }
}

function ofParcel(parcel: HubParcel, { name: member, contact }: MemberView, hub: Selected): Finding | undefined {
  const { spec, status = {}, metadata } = parcel;
  const { name } = metadata;
  if (status.diverged) {
    const { applied, refused } = status.diverged;
    const message = `${name}: it keeps revision ${applied}, from which the hub's ${refused} does not descend, as after a restore of the hub`;
    if (metadata.annotations?.[REPLACES_ANNOTATION] === applied)
      return {
        level: "waiting",
        reason: "Diverged",
        message,
        fix: "The replacement is approved. Wait for the member.",
      };
    const approve = `fleet approve --diverged --member ${member}${spec.remove ? " --removal" : ""}`;
    const fix = `Bring the app at the hub up to date, and then: ${rouseLine(hub, approve)}`;
    return { level: "failing", reason: "Diverged", message, fix };
  }
  if (spec.held || isRemoved(parcel)) return undefined;
  const inMember = `Against the member itself, this tells more: rouse why parcel/${name} -n ${PARCELS_NAMESPACE}`;
  const answered = isAnswered(parcel);
  const details = answered ? status.problems?.map(problemLine) : undefined;
  const reconciled = conditionOf(parcel, "Reconciled");
  const error = reconciled?.status === "False" ? reconciled.message : undefined;
  if (error !== undefined || (answered && status.health === "Failed")) {
    const fix = `Mend or revert the app at the hub. ${inMember}`;
    return { level: "failing", reason: "AppFailed", message: `${name}: ${error ?? status.message}`, details, fix };
  }
  const wait = contact === "Connected" ? `Wait. ${inMember}` : "It needs the member to be connected.";
  if (spec.remove) {
    const message = `${name}: it has not confirmed the removal that was sent at ${spec.sentAt}`;
    return { level: "waiting", reason: "Removing", message, details, fix: wait };
  }
  if (!answered) {
    const message = `${name}: it has not answered the revision that was sent at ${spec.sentAt}`;
    return { level: "waiting", reason: "Unanswered", message, fix: wait };
  }
  if (status.health === "Healthy") return undefined;
  return { level: "waiting", reason: "Progressing", message: `${name}: ${status.message}`, details, fix: wait };
}

function ofApp(app: AppView, member: string, hub: Selected): Finding | undefined {
  const { state, message = "" } = app.members.find(({ name }) => name === member) ?? {};
  const title = objectKey(app);
  const gate = app.gates.find(({ members }) => members.includes(member));
  if (state === "Refused") {
    const fix = "Mend the app, or the Member's values, at the hub.";
    return { level: "failing", reason: "Refused", message: `${title}: nothing was sent: ${message}`, fix };
  }
  if (gate) {
    const what = gate.type === "Removal" ? "its removal" : `its stage, ${gate.stage},`;
    const fix = approveLine(hub, app, gate);
    return { level: "waiting", reason: "Gate", message: `${title}: ${what} waits for approval`, fix };
  }
  if (state !== "Waiting" && state !== "Leaving") return undefined;
  const cause = message || app.ready?.message || "its turn has not come";
  const fix = `See the rollout: ${rouseLine(hub, "fleet status")}`;
  return { level: "waiting", reason: state, message: `${title}: ${cause}`, fix };
}

/** The worst come first. */
export function findingsOf(member: MemberView, evidence: Evidence): Finding[] {
  const { hub, apps, parcels } = evidence;
  const own = parcels.filter(({ metadata }) => metadata.namespace === hubNamespaceOf(member.name));
  const ofParcels = own.flatMap((parcel): Finding | [] => {
    const finding = ofParcel(parcel, member, hub);
    // Only the rollout knows that a member has missed its deadline.
    const verdict = apps
      .flatMap(({ members }) => members)
      .find(({ name, revision }) => name === member.name && revision === parcel.spec.revision);
    if (finding?.level !== "waiting" || verdict?.state !== "Failed") return finding ?? [];
    const message = `${parcel.metadata.name}: ${verdict.message ?? "it missed the deadline"}`;
    return { ...finding, level: "failing", reason: "AppFailed", message, fix: "Mend or revert the app at the hub." };
  });
  return [
    ...ofContact(member, evidence),
    ...ofParcels,
    ...ofFacts(member, evidence),
    ...apps.flatMap((app) => ofApp(app, member.name, hub) ?? []),
  ].sort((a, b) => a.level.localeCompare(b.level));
}

// Takes a member out of the fleet. Its workloads keep running, so both commands first say what they are.
import { hubNamespaceOf, MEMBER_OBJECT, MEMBERS } from "../../../shared/fleet/names.js";
import { KEPT_KINDS } from "../../../shared/fleet/parcel.js";
import { RoleBinding, ServiceAccount } from "../../../shared/kube/builtin-kinds.js";
import { bodyOf, isMissingObject } from "../../../shared/kube/errors.js";
import { objectKey } from "../../../shared/kube/object.js";
import type { Call } from "../../../shared/kube/transport.js";
import type { Registry } from "../../../shared/registry/registry.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { revokeRelayKeys } from "../forget-cluster.js";
import { rouseLine } from "../operate/advice.js";
import type { OperateFlags } from "../operate/flags.js";
import { counted, formatJson, formatLines, type Line } from "../operate/output.js";
import { advise, withRegistry } from "../with-registry.js";
import { appKinds, openHub, readFleet, type Hub, type HubParcel, type Snapshot } from "./hub.js";
import { isAnswered, isRemoved, memberViews, type MemberView } from "./survey.js";
import { checkMemberName, noSuchMember } from "./why.js";

export interface RemoveFlags extends OperateFlags {
  registry?: string;
  dryRun?: boolean;
  force?: boolean;
}

interface LeftApp {
  name: string;
  state: "Applied" | "Unconfirmed" | "Removing" | "Removed";
  /** For the objects that name none. */
  namespace: string;
  objects: { kind: string; namespace?: string; name: string }[];
}

const MEANINGS: Record<LeftApp["state"], string> = {
  Applied: "applied",
  Unconfirmed: "the member has not confirmed this revision, and may have other objects of an earlier one",
  Removing: "its removal is not confirmed",
  Removed: "removed, but for these kinds that are kept",
};

function leftOf(parcel: HubParcel): LeftApp {
  const { manifests, secrets, namespace, keep, remove } = parcel.spec;
  const objects = [
    ...manifests.map(({ kind, metadata }) => ({ kind, namespace: metadata.namespace, name: metadata.name })),
    ...secrets.map(({ name, namespace }) => ({ kind: "Secret", namespace, name })),
  ];
  const app = { name: parcel.metadata.name, namespace, objects };
  if (isRemoved(parcel))
    return { ...app, state: "Removed", objects: objects.filter(({ kind }) => keep.includes(kind)) };
  return { ...app, state: remove ? "Removing" : isAnswered(parcel) ? "Applied" : "Unconfirmed" };
}

function leftLines(member: string, apps: LeftApp[], orphans: string[]): Line[] {
  if (apps.length + orphans.length === 0)
    return [
      `The hub knows of no app that is left on ${member}.`,
      `Objects that removed apps kept are still there. By default, an app keeps the kinds ${KEPT_KINDS.join(", ")}.`,
    ];
  const hasSecrets = apps.some(({ objects }) => objects.some(({ kind }) => kind === "Secret"));
  return [
    { text: `This is left on ${member}, and nothing will delete it:`, colour: "bold" },
    ...apps.flatMap(({ name, state, namespace, objects }) => [
      `  ${name} (${MEANINGS[state]}), with the default namespace ${namespace}`,
      ...objects.map((object) => `    ${object.kind} ${objectKey(object)}`),
    ]),
    ...orphans.map((name) => `  ${name} (an orphan: the hub does not know its objects)`),
    ...(hasSecrets ? ["If the member is in the wrong hands, change the values of those Secrets."] : []),
  ];
}

/** The list is the last record of what runs there, so nothing is deleted unless it has been written. */
function print(text: string): Promise<void> {
  return new Promise((resolve) =>
    process.stdout.write(text, (error) => {
      if (!error) return resolve();
      advise(`rouse: the list could not be written (${messageOf(error)}), so nothing was deleted`);
      process.exit(1);
    }),
  );
}

/** Returns whether the object was there. */
async function deleted({ connection }: Hub, call: Call): Promise<boolean> {
  const reply = await connection.call(call);
  if (isMissingObject(reply)) return false;
  bodyOf(call, reply);
  return true;
}

/** The garbage collector would get to these too, but in its own time. */
async function revokeAccount(hub: Hub, name: string): Promise<boolean> {
  const place = { namespace: hubNamespaceOf(name), name: MEMBER_OBJECT };
  const found = await Promise.all(
    [RoleBinding, ServiceAccount].map(({ resource }) => deleted(hub, { verb: "delete", resource, ...place })),
  );
  return found.includes(true);
}

async function revokeKeys(name: string, registry: Registry | undefined): Promise<{ found: boolean; said: string[] }> {
  if (!registry) {
    const advice = `If ${name} has relay keys, they still work. To revoke them, run this again with --registry.`;
    return { found: false, said: [advice] };
  }
  const { found, advice } = await revokeRelayKeys(registry, name);
  const said = [
    found
      ? "Its relay keys are gone, and functions refuse them within a minute."
      : "It has no relay keys in that registry.",
  ];
  return { found, said: [...said, ...advice] };
}

function refuseUnconfirmed(hub: Hub, name: string, { apps }: Snapshot, left: LeftApp[]): void {
  const leaving = apps.filter(({ status }) =>
    status?.members?.some((each) => each.name === name && each.state === "Leaving"),
  );
  const names = new Set([
    ...left.filter(({ state }) => state === "Removing").map((app) => app.name),
    ...leaving.map(({ metadata }) => metadata.name),
  ]);
  if (names.size === 0) return;
  throw new Error(
    `${name} has not confirmed the removal of ${[...names].join(", ")}, which would then run there for ever. Wait for that or, if it will never confirm: ${rouseLine(hub, `fleet abandon ${name}`)}`,
  );
}

function refuseConnected(hub: Hub, { name, contact, lastContact }: MemberView): void {
  if (contact !== "Connected") return;
  throw new Error(
    `${name} is connected, and was last heard from at ${lastContact}. Use "${rouseLine(hub, `fleet remove ${name}`)}", or add --force, as for a stolen machine`,
  );
}

async function takeOut(
  how: "remove" | "abandon",
  name: string,
  flags: RemoveFlags,
  registry?: Registry,
): Promise<void> {
  const hub = await openHub(flags);
  const snapshot = await readFleet(hub, await appKinds(hub), name);
  const [member] = memberViews(snapshot, Infinity);
  if (!member) {
    // An earlier run may have been cut short, or have had no registry.
    if (flags.dryRun) throw noSuchMember(hub, name);
    const [hadAccount, keys] = [await revokeAccount(hub, name), await revokeKeys(name, registry)];
    if (!hadAccount && !keys.found) throw noSuchMember(hub, name);
    return advise(`The Member ${name} was gone already, and its account on the hub is too.`, ...keys.said);
  }

  const apps = snapshot.parcels.map(leftOf).filter(({ objects, state }) => objects.length > 0 || state !== "Removed");
  const orphans = member.facts?.orphans ?? [];
  if (how === "remove") refuseUnconfirmed(hub, name, snapshot, apps);
  else if (!flags.force && !flags.dryRun) refuseConnected(hub, member);
  await print(flags.output ? formatJson({ member: name, apps, orphans }) : formatLines(leftLines(name, apps, orphans)));
  if (flags.dryRun) return advise("This was a dry run, so nothing was deleted.");

  // The Member goes first, or its controller would make the account again.
  await deleted(hub, { verb: "delete", resource: MEMBERS, name, uid: snapshot.members[0]?.metadata.uid });
  try {
    await revokeAccount(hub, name);
    const left = apps.length + orphans.length;
    const stay = left > 0 ? ` The workloads of ${counted(left, "app")} stay there.` : "";
    advise(`${how === "remove" ? "Removed" : "Abandoned"} ${name}, and revoked its credential for the hub.${stay}`);
    advise(...(await revokeKeys(name, registry)).said);
  } catch (cause) {
    throw new Error(`the Member is deleted, but not all of its access: ${messageOf(cause)}. Run this again`, { cause });
  }
}

export async function removeMember(how: "remove" | "abandon", name: string, flags: RemoveFlags): Promise<void> {
  checkMemberName(name);
  const { registry } = flags;
  await (registry
    ? withRegistry({ registry }, name, (opened) => takeOut(how, name, flags, opened))
    : takeOut(how, name, flags));
}

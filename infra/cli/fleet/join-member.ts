// What joining changes on the hub.
import { isDeepStrictEqual } from "node:util";
import { lastContactOf } from "../../../shared/fleet/contact.js";
import { FLEET, hubNamespaceOf, MEMBER_OBJECT, MEMBERS, REPORTS } from "../../../shared/fleet/names.js";
import { RoleBinding, ServiceAccount } from "../../../shared/kube/builtin-kinds.js";
import { bodyOf, isAbsent, isNotInstalled } from "../../../shared/kube/errors.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { apiVersionOf, type Call, type Connection, type Resource } from "../../../shared/kube/transport.js";
import { pause, systemClock } from "../../../shared/runtime/clock.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { MANAGED_LABEL } from "../../install/names.js";
import { describePermission, lacking } from "../preflight.js";
import { advise } from "../with-registry.js";

/** An API server goes on accepting a revoked token for up to 10 s. */
const TOKEN_CACHE_MS = 12_000;

export interface Joining {
  name: string;
  labels: Record<string, string>;
  values: Record<string, string>;
  rebuilt: boolean;
  /** How long the fleet function may take over each step. */
  timeoutSeconds: number;
}

interface MemberObject extends KubeObject {
  spec?: { values?: Record<string, string> };
  status?: { clusterId?: string; conditions?: { type: string; status: string; message?: string }[] };
}

async function find<T = KubeObject>(
  hub: Connection,
  target: { resource: Resource; namespace?: string; name: string },
): Promise<T | undefined> {
  const call: Call = { verb: "get", ...target };
  const reply = await hub.call(call);
  return isAbsent(reply) ? undefined : bodyOf<T>(call, reply);
}

const ownObject = (resource: Resource, member: string) => ({
  resource,
  namespace: hubNamespaceOf(member),
  name: MEMBER_OBJECT,
});

async function checkRights(hub: Connection, { name, rebuilt }: Joining, exists: boolean): Promise<void> {
  const rule = ({ group, plural }: Resource, verbs: string[], part = "") => ({
    apiGroups: [group],
    resources: [plural + part],
    verbs,
  });
  const verbs = rebuilt ? ["get", "delete"] : ["get"];
  const rules = [
    rule(ServiceAccount.resource, verbs),
    rule(REPORTS, verbs),
    rule(RoleBinding.resource, ["get"]),
    rule(ServiceAccount.resource, ["create"], "/token"),
  ];
  const [first] = await lacking(hub, [
    { namespace: undefined, rules: exists ? [] : [rule(MEMBERS, ["create"])] },
    { namespace: hubNamespaceOf(name), rules },
  ]);
  if (first)
    throw new Error(`this account may not ${describePermission(first)} on the hub; join as the hub's administrator`);
}

const changesTo = (member: MemberObject, { labels, values }: Joining): string[] =>
  [
    { what: "label", wanted: labels, has: member.metadata.labels },
    { what: "value", wanted: values, has: member.spec?.values },
  ].flatMap(({ what, wanted, has }) =>
    Object.keys(wanted).flatMap((key) => (isDeepStrictEqual(has?.[key], wanted[key]) ? [] : `the ${what} ${key}`)),
  );

/** Creates the Member, or adds labels and values to it. A `dryRun` only has the hub check that. */
async function writeMember(
  hub: Connection,
  joining: Joining,
  member: MemberObject | undefined,
  dryRun: boolean,
): Promise<void> {
  if (member && changesTo(member, joining).length === 0) return;
  const { name, labels, values } = joining;
  const metadata = { name, labels, uid: member?.metadata.uid };
  const spec = Object.keys(values).length > 0 ? { values } : {};
  const body = { apiVersion: apiVersionOf(FLEET), kind: "Member", metadata, spec };
  const call: Call = {
    verb: member ? "patch" : "create",
    resource: MEMBERS,
    name,
    body,
    dryRun,
    manager: "rouse-join",
  };
  bodyOf(call, await hub.call(call));
}

/** Throws for whatever would stop the join, and changes nothing. Returns the Member if there is one already. */
export async function checkJoin(hub: Connection, joining: Joining): Promise<MemberObject | undefined> {
  const { name, rebuilt } = joining;
  if (isNotInstalled(await hub.call({ verb: "get", resource: MEMBERS, name }))) {
    throw new Error(
      `${hub.server} is not a hub, as it has no Member CRD; choose the hub with --context, or install the function "fleet" there`,
    );
  }
  const member = await find<MemberObject>(hub, { resource: MEMBERS, name });
  if (!member && rebuilt) throw new Error(`there is no Member ${name}; check the name, or leave out --rebuilt`);
  if (member?.metadata.deletionTimestamp) throw new Error(`the Member ${name} is being deleted; join once it has gone`);
  // Labels decide what runs there, so a mistyped name must not change those of a working cluster.
  const { [MANAGED_LABEL]: _optIn, ...labels } = joining.labels;
  const changes = member?.status?.clusterId && !rebuilt ? changesTo(member, { ...joining, labels }) : [];
  if (changes.length > 0) {
    throw new Error(
      `the Member ${name} has a cluster already, and this would change ${changes.join(", ")}; if that is meant, change it with "kubectl edit members.${FLEET.group} ${name}", and join again`,
    );
  }
  await checkRights(hub, joining, member !== undefined);
  await writeMember(hub, joining, member, true);
  return member;
}

async function untilHub(hub: Connection, joining: Joining, done: () => Promise<boolean>): Promise<void> {
  const { name, timeoutSeconds } = joining;
  for (const ends = Date.now() + timeoutSeconds * 1000; Date.now() < ends; await pause(systemClock, 200))
    if (await done()) return;
  const member = await find<MemberObject>(hub, { resource: MEMBERS, name });
  const trouble = member?.status?.conditions?.find(({ status }) => status === "False")?.message;
  const cause = trouble ?? 'the function "fleet" does not seem to be running there, which "rouse doctor" can tell';
  throw new Error(
    `the hub has not made the account of ${name} in ${timeoutSeconds} s: ${cause}. The Member is kept, so run this command again once that is mended`,
  );
}

async function hasAccount(hub: Connection, name: string): Promise<boolean> {
  const [member, ...owned] = await Promise.all([
    find(hub, { resource: MEMBERS, name }),
    ...[ServiceAccount.resource, RoleBinding.resource, REPORTS].map((each) => find(hub, ownObject(each, name))),
  ]);
  // Those of an earlier Member of this name are about to be collected, and their tokens with them.
  return owned.every(
    (each) =>
      each?.metadata.ownerReferences?.some(({ uid }) => uid === member?.metadata.uid) &&
      !each.metadata.deletionTimestamp,
  );
}

async function remove(hub: Connection, resource: Resource, member: string): Promise<void> {
  const call: Call = { verb: "delete", ...ownObject(resource, member) };
  const reply = await hub.call(call);
  if (!isAbsent(reply)) bodyOf(call, reply);
}

/** Revokes every credential of the member, and then has the hub forget which cluster it was. */
async function forgetCluster(hub: Connection, joining: Joining): Promise<void> {
  const { name } = joining;
  const report = await find(hub, ownObject(REPORTS, name));
  await remove(hub, ServiceAccount.resource, name);
  if (report && lastContactOf(report)) {
    advise(
      "Revoked the old credential. Waiting until the hub refuses it, so that the old cluster cannot report again.",
    );
    await pause(systemClock, TOKEN_CACHE_MS);
  }
  await remove(hub, REPORTS, name);
  await untilHub(hub, joining, async () => {
    const fresh = await find(hub, ownObject(REPORTS, name));
    if (!readPath(fresh, ["spec", "clusterId"])) return fresh !== undefined;
    // A pass that had read the old report has put its id into the new one.
    await remove(hub, REPORTS, name);
    return false;
  });
}

/** Makes the Member, and waits until the hub has made its account. `member` is what `checkJoin` returned. */
export async function admit(hub: Connection, joining: Joining, member: MemberObject | undefined): Promise<void> {
  // Revoking comes first, or new labels could bring new Secrets to the old cluster.
  if (joining.rebuilt) await forgetCluster(hub, joining);
  await writeMember(hub, joining, member, false);
  await untilHub(hub, joining, () => hasAccount(hub, joining.name));
}

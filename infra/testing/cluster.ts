import { isDeepStrictEqual } from "node:util";
import { Namespace, ServiceAccount } from "../../shared/kube/builtin-kinds.js";
import { connect } from "../../shared/kube/connection.js";
import { bodyOf } from "../../shared/kube/errors.js";
import type { Call, Connection } from "../../shared/kube/transport.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import { ALL_NAMESPACES, type FunctionDescription } from "../../shared/protocol/description.js";
import { applyRoles, newRights, requestToken, userOf, type Right } from "../install/accounts.js";
import { CRDS, crdsOf, installCrd } from "../install/crds.js";
import { alertGrants, grantsFor, recordsGrant, type Grant, type Identity } from "../install/rbac.js";
import type { TestClient } from "./client.js";
import { eventually } from "./eventually.js";

/** How to reach a sandbox. Its three strings are enough, so one sandbox can serve tests in many processes. */
export interface ClusterAddress {
  /** The URL of the API server. */
  server: string;
  /** The API server's CA certificate, in PEM. */
  caData: string;
  /** The bearer token of an administrator. */
  adminToken: string;
  /**
   * The harness calls this after it installs a new CRD. A sandbox has this method. Without it, the garbage collector
   * takes up to 30 seconds to learn of the new kind.
   */
  refreshGarbageCollector?(): Promise<void>;
}

const ACCESS_REVIEWS = { group: "authorization.k8s.io", version: "v1", plural: "subjectaccessreviews" };

export function connectAs({ server, caData }: ClusterAddress, token: string): Connection {
  return connect({ server, credentials: async () => ({ authorization: `Bearer ${token}`, tls: { ca: caData } }) });
}

export async function installCrdsOf(fn: HostedFunction, cluster: ClusterAddress): Promise<void> {
  const admin = connectAs(cluster, cluster.adminToken);
  const installs = crdsOf([fn]).map(async (crd) => {
    const { code } = await admin.call({ verb: "get", resource: CRDS, name: crd.metadata.name });
    await installCrd(admin, crd);
    return code === 404;
  });
  const wasNew = await Promise.all(installs).finally(() => admin.close());
  if (wasNew.includes(true)) await cluster.refreshGarbageCollector?.();
}

/** The authoriser learns of roles through a watch, a moment after they are stored. */
async function untilGranted(client: TestClient, user: string, resourceAttributes: Right): Promise<void> {
  const body = { spec: { user, resourceAttributes } };
  const call: Call = { verb: "create", resource: ACCESS_REVIEWS, name: "review", body };
  await eventually(
    `the roles of ${user}`,
    async () => bodyOf<{ status: { allowed: boolean } }>(call, await client.admin.call(call)).status.allowed,
  );
}

/** Gives these grants to a service account of the client's namespace, in place of those that `role` had `before`. */
export async function grantTo(
  client: TestClient,
  name: string,
  grants: readonly Grant[],
  before: readonly Grant[] = [],
  role = name,
): Promise<void> {
  if (isDeepStrictEqual(grants, before)) return;
  const { namespace } = client;
  // A kind may be declared `.in()` a namespace that the test has had no chance to make yet.
  for (const { namespace: other } of grants) {
    if (!other || other === namespace) continue;
    const call: Call = {
      verb: "create",
      resource: Namespace.resource,
      name: other,
      body: { metadata: { name: other } },
    };
    const reply = await client.admin.call(call);
    if (reply.code !== 409) bodyOf(call, reply);
  }
  await applyRoles(client.admin, `${namespace}-${role}`, grants, { name, namespace });
  const user = userOf({ namespace, name });
  await Promise.all(newRights(grants, before).map((right) => untilGranted(client, user, right)));
}

/** Creates a service account in the client's namespace with exactly these grants, and returns a token for it. */
export async function createAccount(client: TestClient, name: string, grants: readonly Grant[]): Promise<string> {
  const { namespace } = client;
  await Promise.all([client.apply(ServiceAccount, { metadata: { name } }), grantTo(client, name, grants)]);
  return requestToken(client.admin, { namespace, name }, 86_400);
}

/** The namespaces whose primaries a test serves: its own, and any that a controller's `for` names. */
export function servedBy(descriptions: readonly FunctionDescription[], namespace: string): string[] {
  const named = descriptions.flatMap(({ controllers }) =>
    controllers.flatMap(({ primary }) => primary.namespace ?? []),
  );
  return [namespace, ...named.filter((each) => each !== ALL_NAMESPACES)];
}

/** The generated RBAC for a test whose namespace is also the install's. */
export function harnessGrants(
  descriptions: readonly FunctionDescription[],
  identities: readonly Identity[],
  namespace: string,
  clusterWide = false,
): Grant[] {
  const grants = grantsFor(descriptions, identities, clusterWide ? [] : servedBy(descriptions, namespace));
  const own = grants.find((grant) => grant.namespace === namespace);
  const records = identities.flatMap((identity) => recordsGrant(identity, namespace).rules);
  if (identities.includes("forwarder")) records.push(...(alertGrants(descriptions, [namespace])[0]?.rules ?? []));
  return [...grants.filter((grant) => grant !== own), { namespace, rules: [...(own?.rules ?? []), ...records] }];
}

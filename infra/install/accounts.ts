// Gives generated grants to a service account that is made on the spot, as the test harness and `rouse dev` do.
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding, ServiceAccount } from "../../shared/kube/builtin-kinds.js";
import { bodyOf } from "../../shared/kube/errors.js";
import type { Labels } from "../../shared/kube/object.js";
import type { Call, Transport } from "../../shared/kube/transport.js";
import { inBatches } from "../../shared/runtime/batches.js";
import { rbacManifests, type Grant } from "./rbac.js";

export const RBAC_KINDS = { ClusterRoleBinding, RoleBinding, ClusterRole, Role };

/**
 * The sandbox's API server checks who may block an owner's deletion, and learns of a new CRD for that up to 30 s late.
 * It does not look the owner's kind up for an account that has this grant.
 */
export const ANY_OWNER: Grant = {
  namespace: undefined,
  rules: [{ apiGroups: ["*"], resources: ["*/finalizers"], verbs: ["update"] }],
};

export interface Account {
  namespace: string;
  name: string;
}

/** One verb on one resource, as an access review takes it. */
export type Right = { verb: string } & Record<
  "namespace" | "group" | "resource" | "subresource" | "name",
  string | undefined
>;

export const userOf = ({ namespace, name }: Account): string => `system:serviceaccount:${namespace}:${name}`;

function rightsOf({ namespace, rules }: Grant): Right[] {
  return rules.flatMap(({ apiGroups, resources, resourceNames, verbs }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((path) => {
        const [resource, subresource] = path.split("/");
        const names = resourceNames?.length ? resourceNames : [undefined];
        return names.flatMap((name) => verbs.map((verb) => ({ namespace, group, resource, subresource, name, verb })));
      }),
    ),
  );
}

/** One right of each grant that `before` lacks. A role is stored whole, so when that one holds, all do. */
export function newRights(grants: readonly Grant[], before: readonly Grant[]): Right[] {
  const had = new Set(before.flatMap(rightsOf).map((right) => JSON.stringify(right)));
  return grants.flatMap((grant) => rightsOf(grant).find((right) => !had.has(JSON.stringify(right))) ?? []);
}

/** Applies a role and a binding, both called `role`, for each grant. No two grants may have the same namespace. */
export async function applyRoles(
  transport: Transport,
  role: string,
  grants: readonly Grant[],
  account: Account,
  marks: { labels?: Labels; annotations?: Record<string, string> } = {},
): Promise<void> {
  await inBatches(grants, async (grant) => {
    // The role comes first, since only an account with `bind` may bind one that does not exist yet.
    for (const manifest of rbacManifests(role, [grant], [{ kind: "ServiceAccount", ...account }])) {
      const body = { ...manifest, metadata: { ...manifest.metadata, ...marks } };
      const call: Call = { verb: "apply", resource: RBAC_KINDS[manifest.kind].resource, ...manifest.metadata, body };
      bodyOf(call, await transport.call(call));
    }
  });
}

export async function requestToken(transport: Transport, account: Account, expirationSeconds: number): Promise<string> {
  const body = { spec: { expirationSeconds } };
  const call: Call = { verb: "create", resource: ServiceAccount.resource, ...account, subresource: "token", body };
  return bodyOf<{ status: { token: string } }>(call, await transport.call(call)).status.token;
}

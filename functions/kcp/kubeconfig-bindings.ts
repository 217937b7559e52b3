// The ClusterRoleBindings that a Kubeconfig has in one workspace of kcp. Their names and label are upstream's.
import { z, type Context } from "rouse";
import { callKcp, parsed, answerIn, type Caller } from "./kcp-client.js";
import { KUBECONFIG_LABEL, ownGroup } from "./kubeconfig-children.js";

const RBAC = "rbac.authorization.k8s.io";

interface Owner {
  name: string;
  uid: string;
}

/** Why the bindings are not as they should be. */
export type Failure = {
  /** `WorkspaceUnavailable` is a workspace that is absent or closed to the caller: kcp answers alike for both. */
  reason: "KcpUnreachable" | "WorkspaceUnavailable" | "BindingRefused";
  message: string;
};

const bindingList = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string() }),
      subjects: z.array(z.object({ kind: z.string(), name: z.string() })).nullish(),
    }),
  ),
});

type Listing = { url: string; bindings: { name: string; subjects: string }[] };

export const selectorOf = ({ uid }: Owner): string => `${KUBECONFIG_LABEL}=${uid}`;

function bindingFor(owner: Owner, role: string): { metadata: { name: string } } & Record<string, unknown> {
  const metadata = { name: `${owner.uid}:${role}`, labels: { [KUBECONFIG_LABEL]: owner.uid } };
  return {
    apiVersion: `${RBAC}/v1`,
    kind: "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
    subjects: [{ apiGroup: RBAC, kind: "Group", name: ownGroup(owner) }],
  };
}

/** When a host has several addresses, Node's error has a code and no message. */
const causeOf = (error: unknown): string =>
  error instanceof Error ? error.message || String((error as NodeJS.ErrnoException).code) : String(error);

/** Lists the bindings at the first of `servers` that serves the request. */
async function list(caller: Caller, servers: string[], workspace: string, owner: Owner): Promise<Listing | Failure> {
  const causes: string[] = [];
  for (const server of servers) {
    const url = `${server}/clusters/${workspace}/apis/${RBAC}/v1/clusterrolebindings`;
    try {
      const reply = await callKcp(caller, "GET", `${url}?labelSelector=${encodeURIComponent(selectorOf(owner))}`);
      if (reply.code === 403 || reply.code === 404) {
        const message = `The workspace ${workspace} is absent or closed: ${server} answered ${answerIn(reply)}`;
        return { reason: "WorkspaceUnavailable", message };
      }
      const items = reply.code === 200 ? parsed(reply, bindingList)?.items : undefined;
      if (!items) throw new Error(`it answered ${answerIn(reply)}`);
      const bindings = items.map(({ metadata, subjects }) => ({
        name: metadata.name,
        subjects: (subjects ?? []).map(({ kind, name }) => `${kind} ${name}`).join(),
      }));
      return { url, bindings };
    } catch (error) {
      causes.push(`${server}: ${causeOf(error)}`);
    }
  }
  return { reason: "KcpUnreachable", message: `kcp cannot be reached at ${causes.join(", nor at ")}` };
}

async function write(caller: Caller, url: string, name: string, binding?: object): Promise<Failure | null> {
  const path = `${url}/${encodeURIComponent(name)}`;
  try {
    const reply = await (binding
      ? callKcp(caller, "PATCH", `${path}?fieldManager=rouse&force=true`, binding)
      : callKcp(caller, "DELETE", path));
    if (reply.code < 300 || (!binding && reply.code === 404)) return null;
    return { reason: "BindingRefused", message: `ClusterRoleBinding ${name}: kcp answered ${answerIn(reply)}` };
  } catch (error) {
    return { reason: "KcpUnreachable", message: `ClusterRoleBinding ${name}: ${causeOf(error)}` };
  }
}

/** Makes the owner's bindings in a workspace those of `roles`. It writes only what differs, and removals first. */
export async function syncBindings(
  ctx: Pick<Context, "step" | "readStep">,
  { caller, servers }: { caller: Caller; servers: string[] },
  { owner, workspace, roles }: { owner: Owner; workspace: string; roles: string[] },
): Promise<{ wrote: boolean; failure?: Failure }> {
  const listing = await ctx.readStep(`list the bindings in ${workspace}`, () =>
    list(caller, servers, workspace, owner),
  );
  if ("reason" in listing) return { wrote: false, failure: listing };

  const wanted = new Map(roles.map((role) => bindingFor(owner, role)).map((each) => [each.metadata.name, each]));
  const live = new Map(listing.bindings.map(({ name, subjects }) => [name, subjects]));
  const surplus = [...live.keys()].filter((name) => !wanted.has(name));
  const lacking = [...wanted.keys()].filter((name) => live.get(name) !== `Group ${ownGroup(owner)}`);
  for (const name of [...surplus, ...lacking]) {
    const binding = wanted.get(name);
    const step = `${binding ? "apply" : "delete"} the binding ${name} in ${workspace}`;
    const failure = await ctx.step(step, () => write(caller, listing.url, name, binding));
    if (failure) return { wrote: true, failure };
  }
  return { wrote: surplus.length + lacking.length > 0 };
}

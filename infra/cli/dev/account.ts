// The service account and the roles that one `rouse dev` keeps in a cluster, and the removal of those that another left.
import { randomBytes } from "node:crypto";
import { existsSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { ServiceAccount } from "../../../shared/kube/builtin-kinds.js";
import { ApiError, bodyOf } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import type { LiveMetadata } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Transport } from "../../../shared/kube/transport.js";
import { digest } from "../../../shared/protocol/fingerprint.js";
import { inBatches } from "../../../shared/runtime/batches.js";
import { isRecord } from "../../../shared/runtime/json.js";
import { applyRoles, RBAC_KINDS, type Account } from "../../install/accounts.js";
import type { Grant } from "../../install/rbac.js";

/** On the account, its roles and their bindings. Its value is the name that they all share. */
const LABEL = "rouse.dev/dev-account";
/** The machine and the id of the process that uses them. */
const PROCESS = "rouse.dev/dev-process";
/** A process on another machine may remove them after this time. */
const EXPIRES = "rouse.dev/dev-expires";

const LIFE_MS = 15 * 60_000;
export const RENEW_MS = 2 * 60_000;

/** Containers can share a host name, and yet not see each other's processes. */
function machine(): string {
  const processes = "/proc/self/ns/pid";
  return digest(hostname() + (existsSync(processes) ? readlinkSync(processes) : ""));
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return isRecord(error) && error.code === "ESRCH";
  }
}

function isAbandoned({ name, labels, annotations = {} }: LiveMetadata): boolean {
  if (labels?.[LABEL] !== name) return false;
  const [where, pid] = annotations[PROCESS]?.split(" ") ?? [];
  return (where === machine() && hasEnded(Number(pid))) || Date.parse(annotations[EXPIRES] ?? "") < Date.now();
}

/** Deletes what ended processes have left, as far as the user may. It gives the names of their accounts. */
export async function removeAbandoned(transport: Transport, namespaces: readonly string[]): Promise<string[]> {
  const names = new Set<string>();
  await inBatches([...Object.values(RBAC_KINDS), ServiceAccount], async ({ resource, namespaced }) => {
    const found: LiveMetadata[] = [];
    const search = (namespace?: string) =>
      listPages(transport, { resource, namespace, labelSelector: LABEL, metadataOnly: true }, ({ metadata }) =>
        found.push(metadata),
      );
    if ("failed" in (await search()) && namespaced) await inBatches(namespaces, search);
    await inBatches(found.filter(isAbandoned), async ({ namespace, name, uid, resourceVersion }) => {
      const reply = await transport.call({ verb: "delete", resource, namespace, name, uid, resourceVersion });
      if (succeeded(reply)) names.add(name);
    });
  });
  return [...names];
}

export interface DevAccount extends Account {
  /** Makes the account if it is missing, gives it exactly these grants, and puts its expiry off. */
  grant(grants: readonly Grant[]): Promise<void>;
  remove(): Promise<void>;
}

/** Its name is random, so it shares no object with an install or with another `rouse dev`. */
export function devAccount(transport: Transport, namespace: string): DevAccount {
  const name = `rouse-dev-${randomBytes(5).toString("hex")}`;
  /** Where it may have a role. `undefined` is the whole cluster. */
  const scopes = new Set<string | undefined>();
  let made = false;

  async function erase(call: Call): Promise<void> {
    const reply = await transport.call(call);
    if (!succeeded(reply) && reply.code !== 404) throw new ApiError(call, reply);
  }

  const revoke = (unwanted: (string | undefined)[]): Promise<void> =>
    inBatches(unwanted, async (scope) => {
      const kinds = Object.values(RBAC_KINDS).filter(({ namespaced }) => namespaced === (scope !== undefined));
      await inBatches(kinds, async ({ resource }) => {
        const target = { resource, namespace: scope, name };
        // A user who was refused the role is refused its deletion too, although there is nothing to delete.
        if (![403, 404].includes((await transport.call({ verb: "get", ...target })).code))
          await erase({ verb: "delete", ...target });
      });
      scopes.delete(scope);
    });

  return {
    namespace,
    name,
    async grant(grants) {
      const expires = new Date(Date.now() + LIFE_MS).toISOString();
      const annotations = { [PROCESS]: `${machine()} ${process.pid}`, [EXPIRES]: expires };
      const marks = { labels: { [LABEL]: name }, annotations };
      const body = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace, ...marks } };
      const call: Call = { verb: "apply", resource: ServiceAccount.resource, namespace, name, body };
      bodyOf(call, await transport.call(call));
      made = true;
      for (const grant of grants) scopes.add(grant.namespace);
      await applyRoles(transport, name, grants, { name, namespace }, marks);
      await revoke([...scopes].filter((scope) => !grants.some((grant) => grant.namespace === scope)));
    },
    async remove() {
      const account: Call = { verb: "delete", resource: ServiceAccount.resource, namespace, name };
      await inBatches([revoke([...scopes]), made && erase(account)], async (removal) => removal);
      made = false;
    },
  };
}

import { Namespace } from "../../shared/kube/builtin-kinds.js";
import { causeOf, isAbsent, isNotServed } from "../../shared/kube/errors.js";
import { resourceName, succeeded, type Call, type Connection, type Reply } from "../../shared/kube/transport.js";
import type { FunctionDescription, Source } from "../../shared/protocol/description.js";
import { namespacesOf, selectionOf } from "../../shared/protocol/permission.js";
import { RECEIPTS } from "../../shared/protocol/receipt-homes.js";
import { isRecord } from "../../shared/runtime/json.js";
import { grantsFor, type Grant, type Identity } from "../install/rbac.js";
import { namespacesFor } from "../link/parcel-function.js";

const TIMEOUT_MS = 15_000;
const SELF_REVIEWS = { group: "authorization.k8s.io", version: "v1", plural: "selfsubjectaccessreviews" };

export interface Permission {
  namespace?: string;
  group?: string;
  resource?: string;
  subresource?: string;
  name?: string;
  verb: string;
}

async function ask(connection: Connection, call: Call): Promise<Reply> {
  const reply = await connection.call(call, AbortSignal.timeout(TIMEOUT_MS));
  if (reply.code === 0 && causeOf(reply).startsWith("no credentials")) throw new Error(causeOf(reply));
  if (reply.code === 0)
    throw new Error(`${causeOf(reply)}; check that the cluster is up, or choose another with --context`);
  if (reply.code === 401)
    throw new Error(`${connection.server} refused the credentials (401); log in again, or choose another --context`);
  return reply;
}

export async function isAllowed(connection: Connection, resourceAttributes: Permission): Promise<boolean> {
  const reply = await ask(connection, {
    verb: "create",
    resource: SELF_REVIEWS,
    name: "review",
    body: { spec: { resourceAttributes } },
  });
  // A cluster that does not answer the question will answer the calls themselves.
  return (
    !succeeded(reply) || !isRecord(reply.body) || !isRecord(reply.body.status) || reply.body.status.allowed === true
  );
}

/** Throws one line, with the cause and the fix, unless the API server answers and accepts the credentials. */
export async function checkReachable(connection: Connection): Promise<void> {
  await isAllowed(connection, { verb: "get", resource: "namespaces" });
}

export function describePermission({ verb, group, resource, subresource, namespace }: Permission): string {
  return `${verb} ${resource}${group ? `.${group}` : ""}${subresource ? `/${subresource}` : ""} ${namespace ? `in ${namespace}` : "cluster-wide"}`;
}

/** What the connection's own account lacks of these. */
export async function lacking(connection: Connection, grants: readonly Grant[]): Promise<Permission[]> {
  const needed = grants.flatMap(({ namespace, rules }) =>
    rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames }) => {
      const [resource, subresource] = resources[0]?.split("/") ?? [];
      return verbs.map((verb) => ({ namespace, group, resource, subresource, name: resourceNames?.[0], verb }));
    }),
  );
  const missing: Permission[] = [];
  // A few at a time, as each that is in flight holds a connection open.
  for (let start = 0; start < needed.length; start += 4) {
    const batch = needed.slice(start, start + 4);
    const allowed = await Promise.all(batch.map((permission) => isAllowed(connection, permission)));
    missing.push(...batch.filter((_, index) => !allowed[index]));
  }
  return missing;
}

/** Throws one line, with the cause and the fix, unless the connection's own account has all of these. */
export async function checkGrants(connection: Connection, grants: readonly Grant[]): Promise<void> {
  const [first, ...more] = await lacking(connection, grants);
  if (!first) return;
  const others = more.length > 0 ? ` (and lacks ${more.length} more permissions)` : "";
  const narrow = first.namespace ? "" : ", or pass --namespace";
  throw new Error(
    `forbidden (403): this account may not ${describePermission(first)}${others}; apply the RBAC from "rouse render"${narrow}`,
  );
}

/** An account that may not ask is taken at its word. */
export async function hasNamespace(connection: Connection, name: string): Promise<boolean> {
  return !isAbsent(await ask(connection, { verb: "get", resource: Namespace.resource, name }));
}

/** Throws one line, with the cause and the fix, if a foreign primary would have no home for its receipt. */
export async function checkRecords(
  connection: Connection,
  descriptions: readonly FunctionDescription[],
  namespace: string,
): Promise<void> {
  const needy = descriptions.flatMap(({ controllers }) => controllers).find(({ primary }) => primary.foreign);
  if (!needy) return;
  const receipts = await ask(connection, { verb: "list", resource: RECEIPTS, namespace, limit: 1, metadataOnly: true });
  let lack: string | undefined;
  if (receipts.code === 403) lack = `this account may not list them in ${namespace}`;
  else if (isAbsent(receipts)) lack = "their CRD is not installed";
  else if (!(await hasNamespace(connection, namespace))) lack = `there is no namespace ${namespace}`;
  if (!lack) return;
  throw new Error(
    `the controller ${needy.name} keeps its records of each ${needy.primary.kind} in Receipt objects, but ${lack}; use "rouse run --install-crds", or apply "rouse render"`,
  );
}

function whyNotFound(fn: string, { resource, foreign }: Source, reply: Reply): string {
  const install = `use "rouse run --install-crds", or "rouse crds --functions ${fn} | kubectl apply --server-side --field-manager=rouse -f -"`;
  if (isAbsent(reply)) {
    const fix = foreign ? "install the project that it belongs to" : install;
    return `the CRD ${resourceName(resource)} is not installed; ${fix}`;
  }
  if (!isNotServed(reply)) return causeOf(reply);
  if (foreign) return `${causeOf(reply)}; declare the kind as the cluster serves it, as "rouse types" does`;
  return `${causeOf(reply)}; if the version has changed, keep the old one under "versions" in defineResource (see docs/guides/versions.md), and then ${install}`;
}

/**
 * Throws one line, with the cause and the fix, for a missing permission or a function with no primary's CRD. One that has
 * only some may start, since an upgrade can add a kind before its CRD comes. The forwarder logs those that it lacks.
 */
export async function preflight(
  connection: Connection,
  descriptions: readonly FunctionDescription[],
  identities: readonly Identity[],
  served: readonly string[] = [],
): Promise<void> {
  await checkGrants(connection, grantsFor(descriptions, identities, served));
  if (!identities.includes("forwarder")) return;
  for (const { name, controllers } of descriptions) {
    const absent: string[] = [];
    for (const controller of controllers) {
      const [namespace] = namespacesOf(controller, controller.primary, namespacesFor({ name }, served));
      const reply = await ask(connection, {
        verb: "list",
        ...selectionOf(controller.primary, namespace),
        limit: 1,
        metadataOnly: true,
      });
      if (reply.code !== 404) continue;
      const cause = whyNotFound(name, controller.primary, reply);
      if (!isAbsent(reply) || controller.primary.foreign) throw new Error(cause);
      absent.push(cause);
    }
    if (absent.length > 0 && absent.length === controllers.length) throw new Error(absent[0]);
  }
}

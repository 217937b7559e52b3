// The kinds that a CRD among a pass's children would bring. The server knows nothing of them until that is applied.
import * as z from "zod/mini";
import { resourceName, succeeded, type DiscoveryCall, type Reply } from "../../../shared/kube/transport.js";
import { CONTROLLER_LABEL } from "../../../shared/protocol/identity.js";
import type { FoundKind } from "../../../shared/protocol/run-time-sources.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { CRDS } from "../../install/crds.js";

const childCrdSchema = z.object({
  metadata: z.object({ labels: z.object({ [CONTROLLER_LABEL]: z.string() }) }),
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string(), plural: z.string() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean() })),
  }),
});

const VERBS = ["create", "delete", "get", "list", "patch", "watch"];

/** The kinds that this change brings, which are none unless it creates a CRD as a child. */
export function kindsBroughtBy(change: { resource: string; before: unknown; after: unknown }): FoundKind[] {
  const isNewCrd = change.resource === resourceName(CRDS) && !change.before;
  const spec = isNewCrd ? childCrdSchema.safeParse(change.after).data?.spec : undefined;
  if (!spec) return [];
  const { group, scope, names, versions } = spec;
  return versions
    .filter(({ served }) => served)
    .map(({ name: version }) => ({
      kind: names.kind,
      resource: { group, version, plural: names.plural },
      namespaced: scope === "Namespaced",
    }));
}

/** What discovery would answer if the cluster served these kinds too. */
export function withKinds(reply: Reply, { group, version }: DiscoveryCall, kinds: readonly FoundKind[]): Reply {
  const added = kinds
    .filter(({ resource }) => resource.group === group && resource.version === version)
    .map(({ kind, resource, namespaced }) => ({ name: resource.plural, kind, namespaced, verbs: VERBS }));
  if (added.length === 0 || !(succeeded(reply) || reply.code === 404)) return reply;
  return { code: 200, body: { resources: [readPath(reply.body, ["resources"]) ?? [], added].flat() } };
}

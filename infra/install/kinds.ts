// The kinds of a cluster, for commands that must look beyond those that a description names.
import * as z from "zod/mini";
import * as builtins from "../../shared/kube/builtin-kinds.js";
import { ApiError } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import type { Transport } from "../../shared/kube/transport.js";
import type { Source } from "../../shared/protocol/description.js";
import { CRDS } from "./crds.js";

export interface ClusterKind extends Pick<Source, "kind" | "resource" | "namespaced"> {
  shortNames?: string[];
}

const crdSchema = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string(), plural: z.string(), shortNames: z.optional(z.array(z.string())) }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean(), storage: z.boolean() })),
  }),
});

/** A CRD can be a megabyte long. */
const CRDS_IN_A_PAGE = 50;

/** The built-in kinds that a controller can declare. Events are many, and nothing puts a finalizer on one. */
export const builtinKinds = (): ClusterKind[] => Object.values(builtins).filter((kind) => kind !== builtins.Event);

/** Every kind that has a CRD, at its stored version if that is served, since listing it needs no conversion webhook. */
export async function customKinds(transport: Transport): Promise<ClusterKind[]> {
  const kinds: ClusterKind[] = [];
  function add(crd: unknown): void {
    const spec = crdSchema.safeParse(crd).data?.spec;
    const served = spec?.versions.filter((each) => each.served) ?? [];
    const version = (served.find(({ storage }) => storage) ?? served[0])?.name;
    if (!spec || !version) return;
    const { kind, plural, shortNames } = spec.names;
    const resource = { group: spec.group, version, plural };
    kinds.push({ kind, resource, namespaced: spec.scope === "Namespaced", shortNames });
  }
  const listed = await listPages(transport, { resource: CRDS }, add, { limit: CRDS_IN_A_PAGE });
  if ("failed" in listed) throw new ApiError({ verb: "list", resource: CRDS }, listed.failed);
  return kinds;
}

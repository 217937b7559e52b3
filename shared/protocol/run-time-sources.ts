// A kind that is known only at run time gets a source of its own, made from the declaration that covers its group.
import type { Resource } from "../kube/transport.js";
import { ALL_NAMESPACES, type ControllerDescription, type Source } from "./description.js";
import { spansResource } from "./permission.js";

/** A kind as discovery gives it. */
export interface FoundKind {
  kind: string;
  resource: Resource;
  namespaced: boolean;
}

const FOUND_KIND =
  /^([-a-z0-9.]{0,253})\/([-a-z0-9]{1,63})\/([-a-z0-9]{1,63})\/([A-Za-z][-A-Za-z0-9]{0,62})(\/cluster)?$/;

/** Such as `apps/v1/deployments/Deployment`, or `/v1/namespaces/Namespace/cluster`. */
export function formatFoundKind({ kind, resource: { group, version, plural }, namespaced }: FoundKind): string {
  return `${group}/${version}/${plural}/${kind}${namespaced ? "" : "/cluster"}`;
}

export function parseFoundKind(text: string): FoundKind | undefined {
  const [, group = "", version = "", plural = "", kind, cluster] = FOUND_KIND.exec(text) ?? [];
  return kind === undefined ? undefined : { kind, resource: { group, version, plural }, namespaced: !cluster };
}

/** One source for each declaration that covers the kind. Its id is the declaration's, a colon, and the kind. */
export function runTimeSources({ primary, runTimeKinds = [] }: ControllerDescription, found: FoundKind): Source[] {
  const everywhere = ({ namespace }: Source): boolean =>
    namespace ? namespace === ALL_NAMESPACES : !primary.namespaced;
  const { kind, resource, namespaced } = found;
  return runTimeKinds
    .filter((declared) => spansResource(declared, resource) && (namespaced || everywhere(declared)))
    .map((declared) => ({ ...declared, kind, resource, namespaced, id: `${declared.id}:${formatFoundKind(found)}` }));
}

/** The kind in the id of a run-time source. */
export const foundKindIn = (id: string): FoundKind | undefined => parseFoundKind(id.slice(id.indexOf(":") + 1));

/** The source that a receipt's input names, if the controller declares it. */
export function sourceById(controller: ControllerDescription, id: string): Source | undefined {
  const found = controller.runTimeKinds && foundKindIn(id);
  return (found ? runTimeSources(controller, found) : controller.sources).find((source) => source.id === id);
}

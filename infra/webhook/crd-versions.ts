// What can still be done with a converted resource while nothing answers its conversion.
import type { KubeObject } from "../../shared/kube/object.js";
import type { Resource } from "../../shared/kube/transport.js";
import type { CustomResourceDefinition } from "../../shared/schema/crd.js";

export interface CrdVersions {
  /** The resource at the version in which new objects are stored. */
  stored: Resource;
  /** The other versions that are served. */
  converted: string[];
  /** The other versions in which objects may still be stored. */
  unmigrated: string[];
}

export function versionsOf(crd: KubeObject): CrdVersions {
  // It was read as a CRD.
  const { spec, status } = crd as KubeObject & CustomResourceDefinition & { status?: { storedVersions?: string[] } };
  const version = (spec.versions.find(({ storage }) => storage) ?? spec.versions[0]).name;
  return {
    stored: { group: spec.group, version, plural: spec.names.plural },
    converted: spec.versions.flatMap(({ name, served }) => (served && name !== version ? name : [])),
    unmigrated: (status?.storedVersions ?? []).filter((name) => name !== version),
  };
}

/** A clause that says which uses of a resource fail without its conversion. */
export function whatFails(crd: KubeObject): string {
  const { name } = crd.metadata;
  const { stored, converted, unmigrated } = versionsOf(crd);
  if (unmigrated.length > 0)
    return `${name} cannot be listed, and its objects that are still stored as ${unmigrated.join(" or ")} cannot be read as ${stored.version} or deleted`;
  if (converted.length === 0) return `nothing fails for ${name}, which is served and stored only as ${stored.version}`;
  return `${name} can be read, written and deleted as ${stored.version}, but not as ${converted.join(" or ")}`;
}

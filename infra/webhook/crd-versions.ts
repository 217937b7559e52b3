// What can still be done with a converted resource while nothing answers its conversion.
import type { KubeObject } from "../../shared/kube/object.js";
import { resourceName, type Resource } from "../../shared/kube/transport.js";
import type { FunctionDescription } from "../../shared/protocol/description.js";
import type { CustomResourceDefinition } from "../../shared/schema/crd.js";

export interface CrdVersions {
  /** The resource at the version in which new objects are stored. */
  stored: Resource;
  /** The other versions that are served. */
  converted: string[];
  /** The other versions in which objects may still be stored. */
  unmigrated: string[];
  /** The served version that `kubectl` and the garbage collector use. */
  preferred: string;
}

/** Kubernetes prefers v2 to v1, that to any beta, and that to any alpha. Names of another form come last. */
function byPreference(a: string, b: string): number {
  const rankOf = (name: string): number[] => {
    const [, major, stage, minor = "0"] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(name) ?? [];
    return major ? [["alpha", "beta", undefined].indexOf(stage), Number(major), Number(minor)] : [-1, 0, 0];
  };
  const differences = rankOf(b).map((part, index) => part - (rankOf(a)[index] ?? 0));
  return differences.find(Boolean) ?? (a < b ? -1 : 1);
}

export function versionsOf(crd: KubeObject): CrdVersions {
  // It was read as a CRD.
  const { spec, status } = crd as KubeObject & CustomResourceDefinition & { status?: { storedVersions?: string[] } };
  const version = (spec.versions.find(({ storage }) => storage) ?? spec.versions[0]).name;
  const served = spec.versions.flatMap(({ name, served }) => (served ? name : []));
  return {
    stored: { group: spec.group, version, plural: spec.names.plural },
    converted: served.filter((name) => name !== version),
    unmigrated: (status?.storedVersions ?? []).filter((name) => name !== version),
    preferred: served.toSorted(byPreference)[0] ?? version,
  };
}

/** Whether the garbage collector needs a conversion to list the resource. */
export function holdsUpCollection(crd: KubeObject): boolean {
  const { stored, unmigrated, preferred } = versionsOf(crd);
  return unmigrated.length > 0 || stored.version !== preferred;
}

/** The steps after which neither the controllers nor the garbage collector need a conversion. */
export function stepsToStore(crd: KubeObject, descriptions: readonly FunctionDescription[], migrate: string): string {
  const { stored, preferred } = versionsOf(crd);
  const sources = descriptions
    .flatMap(({ controllers }) => controllers)
    .flatMap((each) => [each.primary, ...each.sources]);
  const main =
    sources.find(({ resource }) => resourceName(resource) === crd.metadata.name)?.resource.version ?? preferred;
  const changes = [
    ...(stored.version === main ? [] : ["remove storedVersion"]),
    ...(preferred === main ? [] : [`make ${preferred} the main version or stop serving it`]),
  ];
  return changes.length > 0
    ? `in the code of ${crd.metadata.name}, ${changes.join(", and ")}; deploy that, and then run ${migrate}`
    : `run ${migrate}`;
}

function failingUses(crd: KubeObject): string {
  const { name } = crd.metadata;
  const { stored, converted, unmigrated } = versionsOf(crd);
  if (unmigrated.length > 0)
    return `${name} cannot be listed, and its objects that are still stored as ${unmigrated.join(" or ")} cannot be read as ${stored.version} or deleted`;
  if (converted.length === 0) return `nothing fails for ${name}, which is served and stored only as ${stored.version}`;
  return `${name} can be read, written and deleted as ${stored.version}, but not as ${converted.join(" or ")}`;
}

/** A clause that says what fails without a resource's conversion. */
export function whatFails(crd: KubeObject): string {
  if (!holdsUpCollection(crd)) return failingUses(crd);
  const { preferred } = versionsOf(crd);
  return `${failingUses(crd)}; the garbage collector cannot list it as ${preferred}, which on Kubernetes 1.29 can stop garbage collection in the whole cluster`;
}

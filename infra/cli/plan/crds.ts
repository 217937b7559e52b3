import { ApiError, bodyOf } from "../../../shared/kube/errors.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { succeeded, type Reply, type Transport } from "../../../shared/kube/transport.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import type { CustomResourceDefinition } from "../../../shared/schema/crd.js";
import type { ResourceDefinition } from "../../../shared/schema/definition.js";
import { droppedVersionAdvice, sendCrd, type CrdWrite } from "../../install/apply-crd.js";
import { CRDS, isRousesCrd, keepingConversion, MANAGED_BY, resourceCrdsOf } from "../../install/crds.js";
import type { Scope } from "../operate/scope.js";

export interface PlannedCrds {
  /** Why the code cannot be deployed as it is. */
  refusals: string[];
  notes: string[];
}

function servedVersions(crd: KubeObject): unknown[] {
  const versions = readPath(crd, ["spec", "versions"]);
  return [versions].flat().flatMap((each) => (readPath(each, ["served"]) ? [readPath(each, ["name"])] : []));
}

async function planCrd(
  overlay: Transport,
  crd: CustomResourceDefinition,
  read: Reply,
  definition?: ResourceDefinition,
): Promise<Partial<PlannedCrds>> {
  const { name, labels } = crd.metadata;
  const target = { resource: CRDS, name };
  if (read.code === 403) return { notes: ["CRDs were not planned, as this account may not read them."] };
  const live = read.code === 404 ? undefined : bodyOf<KubeObject>({ verb: "get", ...target }, read);
  const version = definition?.version ?? crd.spec.versions[0].name;
  const served = live ? servedVersions(live) : [version];
  const mismatch = `the code takes ${crd.spec.names.kind} at ${version}, and the cluster serves ${served.join(", ")}`;
  const unserved = served.includes(version) ? [] : [`The CRD ${name} does not fit: ${mismatch}`];
  if (live && !isRousesCrd(live)) return { refusals: unserved };

  const owner = live?.metadata.labels?.[MANAGED_BY] ?? "rouse";
  const metadata = { ...crd.metadata, labels: { ...labels, [MANAGED_BY]: owner } };
  const write: CrdWrite = { verb: "apply", ...target, body: keepingConversion({ ...crd, metadata }, live) };
  const reply = await sendCrd(overlay, write);
  if (succeeded(reply))
    return unserved.length > 0 ? { refusals: [`Install the CRD ${name} to plan its passes: ${mismatch}`] } : {};
  if (reply.code === 403)
    return { refusals: unserved, notes: ["CRDs were not planned, as this account may not change them."] };
  const error = new ApiError(write, reply);
  if (![400, 422].includes(reply.code)) throw error;
  return { refusals: [`The CRD ${name} would be refused: ${droppedVersionAdvice(crd, reply) ?? error.message}`] };
}

/**
 * Applies to `overlay` the CRDs of the `chosen` functions, or with none of all that the cluster uses. A CRD that another
 * project installed stays as it is.
 */
export async function planCrds(
  { hosted, guessed, install, installNamespace }: Scope,
  overlay: Transport,
  chosen: readonly string[],
): Promise<PlannedCrds> {
  const candidates = hosted.filter(({ description }) => chosen.length === 0 || chosen.includes(description.name));
  const reads = await Promise.all(
    resourceCrdsOf(candidates, installNamespace).map(async (crd) => ({
      crd,
      read: await overlay.call({ verb: "get", resource: CRDS, name: crd.metadata.name }),
    })),
  );
  const readsOf = ({ resources }: HostedFunction): typeof reads =>
    reads.filter(({ crd }) => resources.some(({ plural, group }) => crd.metadata.name === `${plural}.${group}`));
  const isUsed = (fn: HostedFunction): boolean =>
    chosen.length > 0 ||
    !guessed ||
    fn.resources.length === 0 ||
    Boolean(install?.descriptions.some(({ name }) => name === fn.description.name)) ||
    readsOf(fn).some(({ read }) => read.code !== 404);
  const wanted = [...new Set(candidates.filter(isUsed).flatMap(readsOf))];
  const definitions = new Map(
    candidates.flatMap(({ resources }) => resources).map((each) => [`${each.plural}.${each.group}`, each]),
  );
  const results = await Promise.all(
    wanted.map(({ crd, read }) => planCrd(overlay, crd, read, definitions.get(crd.metadata.name))),
  );
  const unused = candidates.filter((fn) => !isUsed(fn)).map(({ description }) => description.name);
  if (unused.length > 0)
    results.push({
      notes: [`Not planned, as this cluster has none of their CRDs: ${unused.join(", ")}. See --functions.`],
    });
  return {
    refusals: results.flatMap(({ refusals = [] }) => refusals),
    notes: results.flatMap(({ notes = [] }) => notes),
  };
}

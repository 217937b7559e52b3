// Which entries of a backup belong together, which of them a restore takes, and in what order.
import { RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { resourceName } from "../../../shared/kube/transport.js";
import { BUILTIN_GROUP } from "../../../shared/pass/unchanged.js";
import { NAMESPACE_LABEL } from "../../../shared/protocol/identity.js";
import { resourceOf, typeOf, type Entry } from "./file.js";

export const CRD_TYPE = "customresourcedefinitions.apiextensions.k8s.io";

const isOf =
  (...types: string[]) =>
  (entry: Entry): boolean =>
    types.includes(typeOf(entry));
const isSettings = isOf("secrets", "configmaps");
const isWorkload = (entry: Entry): boolean => ["apps", "batch"].includes(resourceOf(entry).group);
const isCustom = (entry: Entry): boolean => !BUILTIN_GROUP.test(resourceOf(entry).group);

/** An entry is in the first stage that it fits, and each stage is done before the next begins. */
const STAGES: ((entry: Entry) => boolean)[] = [
  isOf(CRD_TYPE, "namespaces"),
  isOf("persistentvolumes"),
  isOf("persistentvolumeclaims"),
  // A primary that is there already may wait only for a Secret that it reads, and would then generate its own.
  (entry) => isSettings(entry) && entry.role !== "input",
  isSettings,
  isOf("serviceaccounts", "roles.rbac.authorization.k8s.io", "clusterroles.rbac.authorization.k8s.io"),
  (entry) => !isWorkload(entry) && !isCustom(entry) && typeOf(entry) !== "resourcequotas",
  (entry) => isCustom(entry) && entry.role !== "primary",
  isWorkload,
  isCustom,
  // A new quota refuses all that it counts until Kubernetes has worked out its usage.
  () => true,
];

/** Whether it could start something, or have something generated, if it came back while a relative was missing. */
export const acts = (entry: Entry): boolean => entry.role === "primary" || isWorkload(entry) || isCustom(entry);

export function inStages(entries: readonly Entry[]): Entry[][] {
  const stages = STAGES.map((): Entry[] => []);
  for (const entry of entries) stages[STAGES.findIndex((fits) => fits(entry))]?.push(entry);
  return stages;
}

/** For each entry, itself and every entry that needs it, directly or through others. */
export function lineages(entries: readonly Entry[]): Map<Entry, Entry[]> {
  const byUid = new Map(entries.map((entry) => [entry.object.metadata.uid, entry]));
  function lineageOf(entry: Entry): Entry[] {
    const found = new Set([entry]);
    for (const { neededBy } of found) for (const uid of neededBy) found.add(byUid.get(uid) ?? entry);
    return [...found];
  }
  return new Map(entries.map((entry) => [entry, lineageOf(entry)]));
}

export interface Filter {
  namespace?: string;
  functions?: string[];
}

/** The primaries that match, with all that they need. Throws if a filter matches nothing. */
export function select(entries: readonly Entry[], { namespace, functions = [] }: Filter, install: string): Entry[] {
  const known = [...new Set(entries.flatMap((entry) => entry.functions))].sort();
  const unknown = functions.find((name) => !known.includes(name));
  if (unknown)
    throw new Error(`the backup has nothing of the function ${unknown}; it has ${known.join(", ") || "none"}`);
  const matches = ({ functions: own, role, object: { metadata } }: Entry): boolean => {
    const home = (role === "child" && metadata.labels?.[NAMESPACE_LABEL]) || metadata.namespace;
    return own.some((name) => functions.length === 0 || functions.includes(name)) && (namespace ?? home) === home;
  };
  const chosen = new Set([...lineages(entries)].flatMap(([entry, lineage]) => (lineage.some(matches) ? entry : [])));
  if (namespace && chosen.size === 0) throw new Error(`the backup has no such resource in the namespace ${namespace}`);

  const needed = new Set<string>();
  for (const entry of chosen) {
    needed.add(`${CRD_TYPE} ${typeOf(entry)}`).add(`namespaces ${entry.object.metadata.namespace}`);
    if (entry.states) needed.add(`${CRD_TYPE} ${resourceName(RECEIPTS)}`).add(`namespaces ${install}`);
  }
  const isNeeded = (entry: Entry): boolean => needed.has(`${typeOf(entry)} ${entry.object.metadata.name}`);
  return entries.filter((entry) => chosen.has(entry) || (entry.role === "definition" && isNeeded(entry)));
}

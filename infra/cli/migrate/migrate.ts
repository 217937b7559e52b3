// `rouse migrate`: leaves nothing in the cluster that needs an old version of a resource.
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import type { Call, Transport } from "../../../shared/kube/transport.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { versionIn } from "../../../shared/schema/converter.js";
import type { ResourceDefinition } from "../../../shared/schema/definition.js";
import { KEPT_PREFIX } from "../../../shared/schema/kept.js";
import { otherVersion } from "../../../shared/schema/versions.js";
import { isRousesCrd } from "../../install/crds.js";
import { UsageError } from "../usage.js";
import { crdNameOf, readCrd, refusalOf, retireOthers, storedVersionOf, untilStoring, type LiveCrd } from "./crd.js";
import { entriesOfOtherVersions, entryMover } from "./managed-fields.js";
import { repointChildren } from "./owners.js";
import { changeMetadata, visitAll, unlessGone, type Visit, type Target } from "./visit.js";

export interface MigrateRequest {
  /** Resources by kind, plural, short name or CRD name. With none, all whose CRDs Rouse has installed. */
  words?: readonly string[];
  dryRun?: boolean;
  onProgress?(resource: string, done: number, of: number): void;
}

/** What was done for one resource, or in a dry run what would be. */
export interface Migration {
  resource: string;
  storedVersion: string;
  /** The versions that have left `status.storedVersions`. */
  retired: string[];
  objects: number;
  /** How many were stored again. The API server does not say which of them were in the stored version already. */
  rewritten: number;
  /** The field managers that had written in another version, each with the number of its objects. */
  writers: { manager: string; version: string; objects: number }[];
  /** The annotations that hold values which the conversion to the stored version left out, each with one of its objects. */
  kept: { annotation: string; objects: number; example: string }[];
  /** How many children had an owner reference to another version than the main one. */
  children: number;
  /** If there are any, no version was retired. */
  failures: string[];
}

type Functions = readonly Pick<HostedFunction, "resources" | "description">[];

function chosenResources(functions: Functions, words: readonly string[]): ResourceDefinition[] {
  const all = [
    ...new Map(functions.flatMap(({ resources }) => resources).map((each) => [crdNameOf(each), each])).values(),
  ];
  const chosen = words.map((word) => {
    const [match, ...more] = all.filter((each) =>
      [crdNameOf(each), each.plural, each.kind.toLowerCase(), ...(each.shortNames ?? [])].includes(word.toLowerCase()),
    );
    if (match && more.length === 0) return match;
    const choices = (match ? [match, ...more] : all).map(crdNameOf).join(", ") || "none";
    throw new UsageError(
      `${word} is ${match ? "more than one" : "no"} resource of these functions; choose from ${choices}`,
    );
  });
  return words.length > 0 ? [...new Set(chosen)] : all;
}

/** Stores each object again if `storing`, and moves its managedFields. Neither changes its content or its generation. */
async function rewriteObjects(
  context: Visit,
  definition: ResourceDefinition,
  storing: boolean,
  result: Migration,
): Promise<void> {
  const { transport, dryRun, failures } = context;
  const stored = storedVersionOf(definition);
  const version = otherVersion(definition, stored)?.served === false ? definition.version : stored;
  const selection = { resource: { group: definition.group, version, plural: definition.plural } };
  const moveEntries = entryMover(definition, version);
  const [seen, rewritten] = [new Set<string>(), new Set<string>()];
  const leftAt = new Map<string, string | undefined>();

  function isDue(object: KubeObject): boolean {
    const [key, old] = [objectKey(object.metadata), entriesOfOtherVersions(object, version)];
    if (!seen.has(key)) {
      countWriters(result, old);
      if (version === stored) countKept(result, object);
    }
    result.objects = seen.add(key).size;
    return old.length > 0 || (storing && leftAt.get(key) !== object.metadata.resourceVersion);
  }

  async function rewrite(target: Target): Promise<void> {
    const before = await unlessGone(transport, { verb: "get", ...target });
    if (!before) return;
    // An empty patch of the object itself would add the new version's defaults to its spec, and raise its generation.
    const store: Call = { verb: "patch", ...target, subresource: "status", body: {}, dryRun };
    const after = storing ? await unlessGone(transport, store) : before;
    if (storing && after) result.rewritten = rewritten.add(objectKey(target)).size;
    function change(live: KubeObject): object | undefined {
      // If the API server cannot convert to the version of one entry, a patch succeeds and drops all of them.
      const wasDropped = !live.metadata.managedFields && live.metadata.uid === before?.metadata.uid;
      const whole = wasDropped
        ? { ...live, metadata: { ...live.metadata, managedFields: before.metadata.managedFields } }
        : live;
      return entriesOfOtherVersions(whole, version).length > 0 ? { managedFields: moveEntries(whole) } : undefined;
    }
    leftAt.set(objectKey(target), (await changeMetadata(context, target, change, after))?.metadata.resourceVersion);
  }

  await visitAll(context, selection, isDue, rewrite);
  // A write that began before the CRD changed, or one through an API server that lagged, may have landed since.
  if (storing && !dryRun && failures.length === 0) await visitAll(context, selection, isDue, rewrite);
}

function countWriters({ writers }: Migration, entries: ReturnType<typeof entriesOfOtherVersions>): void {
  const distinct = new Map(
    entries.map(({ manager = "", apiVersion }) => [
      `${manager} ${apiVersion}`,
      { manager, version: versionIn(apiVersion) },
    ]),
  );
  for (const { manager, version } of distinct.values()) {
    const known = writers.find((each) => each.manager === manager && each.version === version);
    if (known) known.objects++;
    else writers.push({ manager, version, objects: 1 });
  }
}

function countKept({ kept }: Migration, { metadata }: KubeObject): void {
  for (const annotation of Object.keys(metadata.annotations ?? {}).filter((key) => key.startsWith(KEPT_PREFIX))) {
    const known = kept.find((each) => each.annotation === annotation);
    if (known) known.objects++;
    else kept.push({ annotation, objects: 1, example: objectKey(metadata) });
  }
}

async function migrateResource(
  transport: Transport,
  functions: Functions,
  definition: ResourceDefinition,
  crd: LiveCrd | undefined,
  { dryRun = false, onProgress }: MigrateRequest,
): Promise<Migration> {
  const [resource, storedVersion] = [crdNameOf(definition), storedVersionOf(definition)];
  const failures: string[] = [];
  const result: Migration = {
    resource,
    storedVersion,
    retired: [],
    objects: 0,
    rewritten: 0,
    writers: [],
    kept: [],
    children: 0,
    failures,
  };
  const context: Visit = { transport, dryRun, failures, onProgress: (done, of) => onProgress?.(resource, done, of) };
  try {
    if (!crd) throw new Error("its CRD is not installed");
    if (!isRousesCrd(crd)) throw new Error("its CRD is another project's, so use that project's own migration");
    const refusal = refusalOf(definition, crd);
    if (refusal) throw new Error(refusal);
    const others = crd.status.storedVersions.filter((name) => name !== storedVersion);
    await untilStoring(transport, definition);
    await rewriteObjects(context, definition, others.length > 0, result);
    const controllers = functions.flatMap(({ description }) => description.controllers);
    result.children = await repointChildren(context, definition, controllers);
    if (failures.length > 0 || others.length === 0) return result;
    if (!dryRun) await retireOthers(transport, definition, crd);
    result.retired = others;
  } catch (error) {
    failures.push(messageOf(error));
  }
  return result;
}

/**
 * Migrates each resource to the version that its CRD stores, whether that is the newer or the older one. Every write
 * stands alone, and a version is retired last, so the command can be stopped at any point and run again.
 */
export async function migrate(
  transport: Transport,
  functions: Functions,
  request: MigrateRequest = {},
): Promise<Migration[]> {
  const { words = [] } = request;
  const results: Migration[] = [];
  for (const definition of chosenResources(functions, words)) {
    const crd = await readCrd(transport, definition);
    if (words.length > 0 || (crd && isRousesCrd(crd)))
      results.push(await migrateResource(transport, functions, definition, crd, request));
  }
  return results;
}

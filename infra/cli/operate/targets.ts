import { ApiError, bodyOf, isAbsent, isMissingObject } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName, type Call, type Selection } from "../../../shared/kube/transport.js";
import type { Source } from "../../../shared/protocol/description.js";
import { namespacesOf, reaches, selectionOf } from "../../../shared/protocol/permission.js";
import { candidatesOf, serves } from "../../../shared/protocol/served.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { CRDS } from "../../install/crds.js";
import { builtinKinds, customKinds, type ClusterKind } from "../../install/kinds.js";
import { UsageError } from "../usage.js";
import { inUse } from "./in-use.js";
import type { Known, Scope } from "./scope.js";

export interface Primary {
  source: Source;
  object: KubeObject;
}

export const titleOf = ({ kind, metadata }: KubeObject): string => `${kind} ${objectKey(metadata)}`;

/** From the CRD, and from local code for an account that may not read CRDs. With neither, why they are unknown. */
async function aliasesOf({ connection, hosted }: Scope, { resource, kind }: Source): Promise<unknown[] | string> {
  const { code, body } = await connection.call({ verb: "get", resource: CRDS, name: resourceName(resource) });
  const local = hosted
    .flatMap((fn) => fn.resources)
    .find((each) => each.kind === kind && each.group === resource.group);
  if (!local && code === 404) return `the CRD ${resourceName(resource)} is not installed (see "rouse doctor")`;
  if (!local && code !== 200) return `the CRD ${resourceName(resource)} cannot be read`;
  return [
    ...["shortNames", "singular"].map((field) => readPath(body, ["spec", "names", field])),
    local?.shortNames,
  ].flat();
}

/** Splits `plural.version.group`. As for kubectl, the version may be left out, and so may the end of the group. */
function inGroupOf<T extends ClusterKind>(text: string, kinds: readonly T[]): { word: string; inGroup: T[] } {
  const [word = "", ...rest] = text.toLowerCase().split(".");
  const suffix = rest.join(".");
  const inGroup = kinds.filter(({ resource: { group, version } }) =>
    [group, `${version}.${group}`].some((full) => !suffix || `${full}.`.startsWith(`${suffix}.`)),
  );
  return { word, inGroup };
}

const names = (kinds: ClusterKind[]): string => kinds.map(({ resource }) => resourceName(resource)).join(", ");

/** Takes what kubectl takes: a kind, a plural or a short name, with or without its version and group. */
async function kindNamed(scope: Scope, text: string): Promise<Source> {
  const primaries = scope.controllers.map(({ controller }) => controller.primary);
  const all = [...new Map(primaries.map((source) => [resourceName(source.resource), source])).values()];
  const { word, inGroup } = inGroupOf(text, all);
  const found = inGroup.filter(({ kind, resource }) => word === kind.toLowerCase() || word === resource.plural);
  const aliases = found.length > 0 ? [] : await Promise.all(inGroup.map((source) => aliasesOf(scope, source)));
  found.push(...inGroup.filter((_, index) => [aliases[index]].flat().includes(word)));
  if (found.length > 1) throw new Error(`"${text}" could be any of ${names(found)}; give its group too`);
  if (found[0]) return found[0];
  const gap = aliases.find((each) => typeof each === "string");
  if (gap) throw new Error(`"${text}" may be a short name, but ${gap}; the full names are ${names(all)}`);
  throw new Error(`no known controller is for "${text}"; choose from ${names(all)}, or pass --functions`);
}

/** A known controller's kind, or else any other that the cluster has. */
async function anyKindNamed(scope: Scope, text: string): Promise<ClusterKind> {
  try {
    return await kindNamed(scope, text);
  } catch (unknown) {
    const custom = await customKinds(scope.connection).catch(() => []);
    const { word, inGroup } = inGroupOf(text, [...custom, ...builtinKinds()]);
    const found = inGroup.filter(({ kind, resource, shortNames = [] }) =>
      [kind.toLowerCase(), resource.plural, ...shortNames].includes(word),
    );
    if (found.length > 1)
      throw new Error(`"${text}" could be any of ${names(found)}; give its group too`, { cause: unknown });
    if (found[0]) return found[0];
    throw unknown;
  }
}

/** The scope with only the controllers of this kind, or with no kind those that the cluster uses. */
export async function narrowed(scope: Scope, kind: string | undefined): Promise<Scope> {
  if (kind === undefined) return inUse(scope);
  const wanted = resourceName((await kindNamed(scope, kind)).resource);
  const controllers = scope.controllers.filter(
    ({ controller }) => resourceName(controller.primary.resource) === wanted,
  );
  return { ...scope, controllers };
}

/** `KIND/NAME…`, or `KIND NAME…`. */
function pairsIn(words: readonly string[]): [kind: string, name: string][] {
  const [first = "", ...rest] = words;
  const pairs = first.includes("/") ? words.map((word) => word.split("/")) : rest.map((name) => [first, name]);
  if (pairs.length === 0)
    throw new UsageError(`name an object as KIND/NAME; "rouse status ${first}" covers a whole kind`);
  const usage = new UsageError(`name an object as KIND/NAME or KIND NAME, not "${words.join(" ")}"`);
  return pairs.map(([kind, name, ...more]) => {
    if (!kind || !name || name.includes("/") || more.length > 0) throw usage;
    return [kind, name];
  });
}

/** Where else an object of this name is, as far as this account can tell. */
async function elsewhere({ connection }: Scope, { resource }: ClusterKind, name: string): Promise<string> {
  const selection = { resource, fieldSelector: `metadata.name=${name}`, metadataOnly: true };
  const namespaces: unknown[] = [];
  const result = await listPages(connection, selection, ({ metadata }) => namespaces.push(metadata.namespace));
  if ("failed" in result) return "; see -n";
  const more = namespaces.length > 3 ? ` and ${namespaces.length - 3} more` : "";
  return namespaces.length > 0
    ? `, but there is in ${namespaces.slice(0, 3).join(", ")}${more}; see -n`
    : ", or in any other namespace";
}

async function readNamed(scope: Scope, kind: ClusterKind, name: string): Promise<KubeObject> {
  const namespace = kind.namespaced ? scope.namespace : undefined;
  const call: Call = { verb: "get", resource: kind.resource, namespace, name };
  const reply = await scope.connection.call(call);
  if (isMissingObject(reply)) {
    const where = namespace ? ` in ${namespace}${await elsewhere(scope, kind, name)}` : "";
    throw new Error(`there is no ${kind.kind} ${name}${where}`);
  }
  return bodyOf<KubeObject>(call, reply);
}

/** Reads each named primary, and throws unless all exist. */
export function primariesNamed(scope: Scope, words: readonly string[]): Promise<Primary[]> {
  return Promise.all(
    pairsIn(words).map(async ([kind, name]) => {
      const source = await kindNamed(scope, kind);
      return { source, object: await readNamed(scope, source, name) };
    }),
  );
}

/** Like `primariesNamed`, for objects of any kind. */
export function objectsNamed(
  scope: Scope,
  words: readonly string[],
): Promise<{ kind: ClusterKind; object: KubeObject }[]> {
  return Promise.all(
    pairsIn(words).map(async ([text, name]) => {
      const kind = await anyKindNamed(scope, text);
      return { kind, object: await readNamed(scope, kind, name) };
    }),
  );
}

const isFor = ({ controller }: Known, { resource }: ClusterKind): boolean =>
  resourceName(controller.primary.resource) === resourceName(resource);

export function controllersSelecting({ controllers }: Scope, kind: ClusterKind, object: KubeObject): Known[] {
  const { namespace, name } = object.metadata;
  return controllers
    .filter((known) => isFor(known, kind))
    .filter(
      ({ controller }) => reaches(controller.primary, namespace, { namespace, name }) && serves(controller, object),
    );
}

/** The controllers whose `for` selects this primary. Throws if there is none, as nothing will then reconcile it. */
export function controllersOf(scope: Scope, { source, object }: Primary): Known[] {
  const selecting = controllersSelecting(scope, source, object);
  if (selecting.length > 0) return selecting;
  const ofKind = scope.controllers.filter((known) => isFor(known, source));
  const limits = ofKind.map(({ controller: { name, primary } }) => {
    const limit = { namespace: primary.namespace, name: primary.name, labels: primary.labels };
    return `${name} takes only ${JSON.stringify(limit)}`;
  });
  throw new Error(`no controller selects ${titleOf(object)}: ${limits.join("; ")}`);
}

/** Where a controller's primaries are: in `namespace`, or else wherever the install serves. */
export function selectionsOf({ install }: Scope, { controller }: Known, namespace: string | undefined): Selection[] {
  return namespacesOf(controller, controller.primary, namespace ? [namespace] : install?.served).map((each) =>
    selectionOf(candidatesOf(controller), each),
  );
}

/** `undefined` if their CRD is not installed. */
export async function listPrimaries(
  scope: Scope,
  known: Known,
  namespace: string | undefined,
  selector?: string,
): Promise<KubeObject[] | undefined> {
  const items: KubeObject[] = [];
  for (const selection of selectionsOf(scope, known, namespace)) {
    const labelSelector = [selection.labelSelector, selector].filter(Boolean).join(",") || undefined;
    const result = await listPages(
      scope.connection,
      { ...selection, labelSelector },
      (item) => serves(known.controller, item) && items.push(item),
    );
    if (!("failed" in result)) continue;
    if (isAbsent(result.failed)) return undefined;
    const error = new ApiError({ verb: "list", ...selection }, result.failed);
    if (error.code === 403 && !namespace) error.message += "; try -n";
    throw error;
  }
  return items;
}

/** The primaries of all of the scope's controllers, each once. */
export async function everyPrimary(
  scope: Scope,
  namespaces: readonly (string | undefined)[],
  selector?: string,
): Promise<Primary[]> {
  const lists = scope.controllers.flatMap((known) =>
    namespaces.map(async (namespace) => {
      const objects = (await listPrimaries(scope, known, namespace, selector)) ?? [];
      return objects.map((object) => ({ source: known.controller.primary, object }));
    }),
  );
  return [...new Map((await Promise.all(lists)).flat().map((each) => [each.object.metadata.uid, each])).values()];
}

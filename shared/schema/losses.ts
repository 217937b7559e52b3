// What a conversion loses, and how that is put back after the object may have been edited in the other version.
import { hash } from "node:crypto";
import { z } from "zod";
import { readPath } from "../runtime/json-path.js";
import { canonicalJson, isRecord } from "../runtime/json.js";
import { fieldOf, type JsonSchema } from "./json-schema.js";

/**
 * An item of a list. `id` is a digest of its `keys`, or of all of it if it has none. An item with no keys that has been
 * edited is still known by its index `at`, while the digest of the `others` is the same.
 */
const itemSchema = z.object({
  id: z.string(),
  keys: z.array(z.string()).optional(),
  at: z.int().min(0),
  others: z.string().optional(),
});

export const lossSchema = z.object({
  /** If it ends with an item, that whole item was lost. */
  path: z.array(z.union([z.string(), itemSchema])).min(1),
  /** What belongs there. Left out: nothing does. */
  value: z.unknown().optional(),
  /** A digest of what the round trip gave instead. If it now gives something else, that is an edit, and it wins. */
  over: z.string().optional(),
});

type Item = z.infer<typeof itemSchema>;
export type Loss = z.infer<typeof lossSchema>;

export const digestOf = (value: unknown): string => hash("sha256", canonicalJson(value), "hex").slice(0, 12);
export const isSame = (a: unknown, b: unknown): boolean =>
  a === b || (a !== undefined && b !== undefined && canonicalJson(a) === canonicalJson(b));

const digestIfAny = (value: unknown): string | undefined => (value === undefined ? undefined : digestOf(value));
const idOf = (item: unknown, keys?: string[]): string =>
  digestOf(keys?.length ? keys.map((key) => readPath(item, [key])) : item);

/** The fields that tell the items of these lists apart. The items of a set are their own keys, which is `[]`. */
function keysOf(schema: JsonSchema | undefined, lists: unknown[][]): string[] | undefined {
  const isSet = schema?.["x-kubernetes-list-type"] === "set";
  const keys = isSet ? [] : (schema?.["x-kubernetes-list-map-keys"] ?? ["name"]);
  const tellsApart = (list: unknown[]): boolean =>
    list.every((item) => keys.every((key) => readPath(item, [key]) !== undefined)) &&
    new Set(list.map((item) => idOf(item, keys))).size === list.length;
  return lists.every(tellsApart) ? keys : undefined;
}

/** Gives `undefined` if the items cannot be paired, so that the list is lost as one value. */
function lossesInList(
  original: unknown[],
  back: unknown[],
  schema: JsonSchema | undefined,
  path: Loss["path"],
): Loss[] | undefined {
  const keys = keysOf(schema, [original, back]);
  const ids = back.map((item) => idOf(item, keys));
  if (!keys && original.length === back.length && [...original, ...back].every(isRecord)) {
    return ids.flatMap((id, at) =>
      lossesOf(original[at], back[at], schema?.items, [...path, { id, at, others: digestOf(ids.toSpliced(at, 1)) }]),
    );
  }
  let paired = 0;
  const losses = original.flatMap((item, at) => {
    const step = [...path, { id: idOf(item, keys), keys, at }];
    if (idOf(item, keys) !== ids[paired]) return [{ path: step, value: item }];
    return lossesOf(item, back[paired++], schema?.items, step);
  });
  return paired === back.length ? losses : undefined;
}

/** How `back`, which is `original` after a round trip, differs from it. Each loss is as small as it can be. */
export function lossesOf(
  original: unknown,
  back: unknown,
  schema: JsonSchema | undefined,
  path: Loss["path"] = [],
): Loss[] {
  if (isSame(original, back)) return [];
  if (isRecord(original) && (isRecord(back) || (back === undefined && Object.keys(original).length > 0))) {
    return [...new Set([...Object.keys(original), ...Object.keys(back ?? {})])].flatMap((name) =>
      lossesOf(readPath(original, [name]), readPath(back, [name]), fieldOf(schema, name), [...path, name]),
    );
  }
  const inList =
    Array.isArray(original) && Array.isArray(back) ? lossesInList(original, back, schema, path) : undefined;
  return inList ?? [{ path, value: original, over: digestIfAny(back) }];
}

/** Assignment would take the name `__proto__` for the prototype. */
function put(parent: object, name: string, value: unknown): void {
  if (value === undefined) Reflect.deleteProperty(parent, name);
  else Object.defineProperty(parent, name, { value, enumerable: true, writable: true, configurable: true });
}

function putAt(parent: unknown, [name, ...rest]: string[], value: unknown): void {
  if (!isRecord(parent) || name === undefined) return;
  if (rest.length === 0) return put(parent, name, value);
  if (!Object.hasOwn(parent, name)) put(parent, name, {});
  putAt(parent[name], rest, value);
}

type IdsOf = (list: unknown[], keys?: string[]) => string[];

function findItem(list: unknown[], { id, keys, at, others }: Item, idsOf: IdsOf): unknown {
  const ids = idsOf(list, keys);
  if (ids[at] === id || (others !== undefined && digestOf(ids.toSpliced(at, 1)) === others)) return list[at];
  return list[ids.indexOf(id)];
}

/** The write that would put a loss back into `root`, unless its place has gone or has been edited. */
function repairFor(root: unknown, { path, value, over }: Loss, idsOf: IdsOf): (() => void) | undefined {
  let parent = root;
  let names: string[] = [];
  for (const [index, step] of path.entries()) {
    if (typeof step === "string") {
      names.push(step);
      continue;
    }
    const list = readPath(parent, names);
    if (!Array.isArray(list)) return undefined;
    const item = findItem(list, step, idsOf);
    if (index === path.length - 1) {
      if (value === undefined || (step.keys && item !== undefined)) return undefined;
      return () => void list.splice(step.at, 0, structuredClone(value));
    }
    [parent, names] = [item, []];
  }
  if (digestIfAny(readPath(parent, names)) !== over) return undefined;
  return () => putAt(parent, names, structuredClone(value));
}

/** A copy of `converted` with the losses put back. */
export function restore<T>(converted: T, losses: readonly Loss[]): T {
  const copy = structuredClone(converted);
  const known = new Map<unknown[], Map<string, string[]>>();
  const idsOf: IdsOf = (list, keys) => {
    const byKeys = known.get(list) ?? new Map<string, string[]>();
    const ids = byKeys.get(String(keys)) ?? list.map((item) => idOf(item, keys));
    known.set(list, byKeys.set(String(keys), ids));
    return ids;
  };
  const indexOf = ({ path }: Loss, last = path.at(-1)): number => (typeof last === "object" ? last.at : -1);
  // Every place is found before any is written, and a list's items go back in from its start.
  const repairs = losses.toSorted((a, b) => indexOf(a) - indexOf(b)).map((loss) => repairFor(copy, loss, idsOf));
  for (const repair of repairs) repair?.();
  return copy;
}

// Turns what `default` did to its copy of an object into a change of the object itself.
import type { JsonPatchOperation } from "../author/context.js";
import { canonicalJson, isRecord } from "../runtime/json.js";

const same = (a: unknown, b: unknown): boolean =>
  (a === undefined) === (b === undefined) && canonicalJson(a) === canonicalJson(b);
const own = (record: Record<string, unknown>, key: string): unknown =>
  Object.hasOwn(record, key) ? record[key] : undefined;
const keysOf = (...records: object[]): string[] => [...new Set(records.flatMap((record) => Object.keys(record)))];

/**
 * `stored` with the changes that lead from `before` to `after`. The hook's copy differs from what is stored: it has the
 * schema's defaults, and lacks unknown fields and a Secret's data. None of those differences is carried over.
 */
export function carryOver(stored: unknown, before: unknown, after: unknown): unknown {
  if (same(before, after)) return stored;
  if (isRecord(stored) && isRecord(after)) {
    const shown = isRecord(before) ? before : {};
    const fields = keysOf(stored, after).map((key) => [
      key,
      carryOver(own(stored, key), own(shown, key), own(after, key)),
    ]);
    return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
  }
  if (!Array.isArray(stored) || !Array.isArray(before) || !Array.isArray(after)) return after;
  const places = new Map(before.map((item, index) => [canonicalJson(item), index]));
  return after.map((item, index) => {
    const unchanged = same(before[index], item) ? index : places.get(canonicalJson(item));
    if (unchanged !== undefined) return stored[unchanged] ?? item;
    return after.length === before.length ? carryOver(stored[index], before[index], item) : item;
  });
}

/** The JSON patch that turns `from` into `to`. Within a map it names only the keys that differ. */
export function jsonPatch(from: unknown, to: unknown, path = ""): JsonPatchOperation[] {
  if (same(from, to)) return [];
  if (to === undefined) return [{ op: "remove", path }];
  if (isRecord(from) && isRecord(to)) {
    const escaped = (key: string): string => key.replaceAll("~", "~0").replaceAll("/", "~1");
    return keysOf(from, to).flatMap((key) => jsonPatch(own(from, key), own(to, key), `${path}/${escaped(key)}`));
  }
  if (Array.isArray(from) && Array.isArray(to) && from.length === to.length)
    return to.flatMap((item, index) => jsonPatch(from[index], item, `${path}/${index}`));
  return [{ op: from === undefined ? "add" : "replace", path, value: to }];
}

function withValue(root: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(root)) return root.with(Number(key), withValue(root[Number(key)], rest, value));
  const record = isRecord(root) ? root : {};
  const fields = Object.entries({ ...record, [key]: withValue(own(record, key), rest, value) });
  return Object.fromEntries(fields.filter(([, member]) => member !== undefined));
}

/** A copy of `from` with a patch that `jsonPatch` made, which never adds or removes an item of a list. */
export function patched(from: unknown, patch: readonly JsonPatchOperation[]): unknown {
  const unescaped = (key: string): string => key.replaceAll("~1", "/").replaceAll("~0", "~");
  return patch.reduce((root, { path, value }) => withValue(root, path.split("/").slice(1).map(unescaped), value), from);
}

import { isRecord } from "./json.js";

/** A map key, or the list item whose `key` has `value`. */
export type Segment = string | { key: string; value: string };

/** Reads `spec.replicas`, `metadata.labels["example.com/tier"]` or `status.conditions[type=Ready].status`. */
export function parsePath(path: string): Segment[] {
  const part = /(?:^|(?<!^)\.)([\w-]+)|\["([^"]+)"\]|\[([\w-]+)=([^\]]+)\]/y;
  const segments: Segment[] = [];
  do {
    const [, name, quoted, key, value] = part.exec(path) ?? [];
    const segment = name ?? quoted ?? (key && value ? { key, value } : undefined);
    if (segment === undefined || segment === "__proto__") {
      throw new Error(`${JSON.stringify(path)} is not a field path such as a.b, a["x.io/y"] or a[name=b].c`);
    }
    segments.push(segment);
  } while (part.lastIndex < path.length);
  return segments;
}

function indexIn(list: unknown[], { key, value }: Exclude<Segment, string>): number {
  // `String` can throw on an object, and whoever edits the resource may have put one there.
  return list.findIndex((item) => isRecord(item) && typeof item[key] !== "object" && String(item[key]) === value);
}

function child(parent: unknown, segment: Segment): unknown {
  if (typeof segment !== "string") return Array.isArray(parent) ? parent[indexIn(parent, segment)] : undefined;
  return isRecord(parent) && Object.hasOwn(parent, segment) ? parent[segment] : undefined;
}

export function readPath(root: unknown, path: readonly Segment[]): unknown {
  return path.reduce(child, root);
}

/** A copy of `root` with `value` at `path`; `undefined` removes it. A list item on the way is never created. */
export function withPath(root: unknown, [segment, ...rest]: readonly Segment[], value: unknown): unknown {
  if (segment === undefined) return value;
  const current = child(root, segment);
  if (current === undefined && (value === undefined || (typeof segment !== "string" && rest.length > 0))) return root;
  const next = withPath(current, rest, value);
  if (typeof segment === "string") {
    const copy = { ...(isRecord(root) ? root : {}), [segment]: next };
    if (next === undefined) delete copy[segment];
    return copy;
  }
  const list: unknown[] = Array.isArray(root) ? root : [];
  if (current === undefined) return [...list, next];
  return list.toSpliced(indexIn(list, segment), 1, ...(next === undefined ? [] : [next]));
}

import { isDeepStrictEqual } from "node:util";

/** The JSON merge patch that turns `from` into `to`, or `undefined` when they would be stored alike. */
export function mergePatch(from: Record<string, unknown>, to: Record<string, unknown>): object | undefined {
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
    const [old, next] = [from, to].map((side) => (Object.hasOwn(side, key) ? (side[key] ?? null) : null));
    if (isRecord(old) && isRecord(next)) {
      const inner = mergePatch(old, next);
      if (inner) changes.push([key, inner]);
    } else if (!isDeepStrictEqual(old, next)) changes.push([key, next]);
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

/** The value as it would cross the wire: no `undefined`, and dates as text. */
export function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T; // Callers pass JSON-shaped data.
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Gives `undefined` unless the text is a JSON object. A parse error is dropped, as it can quote a Secret. */
export function parseJsonObject(text: string): Record<string, unknown> | undefined {
  try {
    const json: unknown = JSON.parse(text);
    return isRecord(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

type Piece = string | { value: unknown };

/** JSON with sorted keys. It keeps its own stack, as a resource may nest deeper than ours allows. */
export function canonicalJson(root: unknown): string {
  let text = "";
  const stack: Piece[] = [{ value: root }];
  for (let piece = stack.pop(); piece !== undefined; piece = stack.pop()) {
    if (typeof piece === "string") {
      text += piece;
      continue;
    }
    const { value } = piece;
    if (Array.isArray(value)) {
      text += "[";
      stack.push("]");
      for (let i = value.length - 1; i >= 0; i--) stack.push({ value: value[i] }, i > 0 ? "," : "");
    } else if (isRecord(value)) {
      const keys = Object.keys(value)
        .filter((key) => value[key] !== undefined)
        .sort();
      text += "{";
      stack.push("}");
      for (let key = keys.pop(); key !== undefined; key = keys.pop()) {
        stack.push({ value: value[key] }, `${keys.length > 0 ? "," : ""}${JSON.stringify(key)}:`);
      }
    } else text += JSON.stringify(value) ?? "null";
  }
  return text;
}

export function toJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch (error) {
    // A resource may nest deeper than JSON.stringify can follow.
    if (error instanceof RangeError) return canonicalJson(value);
    throw error;
  }
}

/** What `target` becomes under a JSON merge patch. Neither is changed. */
export function withMergePatch(target: Record<string, unknown>, patch: object = {}): Record<string, unknown> {
  const changes = Object.entries(patch).map(([key, value]: [string, unknown]) => {
    const old = target[key];
    return [key, isRecord(value) ? withMergePatch(isRecord(old) ? old : {}, value) : value];
  });
  const merged = Object.entries({ ...target, ...Object.fromEntries(changes) });
  return Object.fromEntries(merged.filter(([, value]) => value !== null && value !== undefined));
}

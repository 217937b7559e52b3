import type { KubeObject } from "../kube/object.js";
import { digest } from "../protocol/fingerprint.js";
import { APPLIED_ANNOTATION } from "../protocol/identity.js";
import { parsePath, withPath, type Segment } from "../runtime/json-path.js";
import { canonicalJson, isRecord } from "../runtime/json.js";
import { heldFields } from "./ownership.js";

export type Body = Record<string, unknown> & { apiVersion: string; kind: string; metadata: Record<string, unknown> };

export const isSecret = (body: Pick<Body, "apiVersion" | "kind">): boolean =>
  body.apiVersion === "v1" && body.kind === "Secret";

/** A Secret's values stay out, as an annotation is shown in places where its data is not. */
export function manifestDigest(body: Body): string {
  return digest(canonicalJson(isSecret(body) ? { ...body, data: Object.keys(body.data ?? {}).sort() } : body));
}

export function withoutPaths(body: Body, paths: readonly Segment[][]): Body {
  return paths.reduce<unknown>((result, path) => withPath(result, path, undefined), body) as Body; // Only optional parts go.
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === "object" && Object.values(value).every(isEmpty));
}

/** Whether `live` has all that `desired` says. It may have more, such as the server's defaults. */
export function isSubset(desired: unknown, live: unknown): boolean {
  if (desired === undefined) return true;
  if (live === undefined || live === null) return isEmpty(desired);
  if (Array.isArray(desired)) {
    return Array.isArray(live) && live.length === desired.length && desired.every((item, i) => isSubset(item, live[i]));
  }
  if (!isRecord(desired)) return desired === live;
  return isRecord(live) && Object.entries(desired).every(([key, value]) => isSubset(value, live[key]));
}

function listIsManaged(desired: unknown[], live: unknown, fields: Record<string, unknown>): boolean {
  const keyed = Object.keys(fields)
    .filter((name) => name.startsWith("k:"))
    .map((name): [string, [string, unknown][]] => [name, Object.entries(JSON.parse(name.slice(2)))]);
  return desired.every((item) => {
    if (!isRecord(item)) return `v:${JSON.stringify(item)}` in fields;
    // A key that the manifest leaves out, such as a port's protocol, was defaulted.
    const fitting = keyed.filter(([, keys]) => keys.every(([key, value]) => (item[key] ?? value) === value));
    const [name, keys] = fitting[0] ?? [];
    if (fitting.length !== 1 || !name || !keys || !Array.isArray(live)) return false;
    const liveItem: unknown = live.find((each) => isRecord(each) && keys.every(([key, value]) => each[key] === value));
    return isManaged(item, liveItem, fields[name]);
  });
}

/** Whether `fields`, a node of managedFields, still holds all of `desired`. Whoever changes a field takes it away. */
function isManaged(desired: unknown, live: unknown, fields: unknown): boolean {
  if (!isRecord(fields)) return isEmpty(desired) && isSubset(desired, live);
  const atomic = Object.keys(fields).every((name) => name === ".");
  if (Array.isArray(desired)) {
    return atomic ? desired.length === (Array.isArray(live) ? live.length : 0) : listIsManaged(desired, live, fields);
  }
  if (!isRecord(desired)) return true;
  if (atomic) return isSubset(desired, live);
  return Object.entries(desired).every(([key, value]) =>
    isManaged(value, isRecord(live) ? live[key] : undefined, fields[`f:${key}`]),
  );
}

/**
 * Applying a body changes nothing if it is what was last applied, and Rouse still manages every field in it. Values
 * cannot simply be compared: the server rewrites some ("1000m" to "1"), and a dropped field looks like a default.
 * Paths in `preserve` are not looked at, as the apply would give them their live values.
 */
export function provablyUnchanged(
  whole: Body,
  live: KubeObject,
  manager: string,
  preserve: readonly string[] = [],
): boolean {
  if (live.metadata.annotations?.[APPLIED_ANNOTATION] !== manifestDigest(whole)) return false;
  const body = withoutPaths(whole, preserve.map(parsePath));
  if (isSecret(body) && !isSubset(body.data, "data" in live ? live.data : undefined)) return false;
  const { apiVersion: _version, kind: _kind, metadata, ...content } = body;
  const { name: _name, namespace: _namespace, ...managedMetadata } = metadata;
  return isManaged({ ...content, metadata: managedMetadata }, live, heldFields(live, manager));
}

import type { Context, MergePatch } from "../author/context.js";
import type { KubeObject, ManagedFieldsEntry } from "../kube/object.js";
import { parsePath, readPath, withPath } from "../runtime/json-path.js";
import { isRecord } from "../runtime/json.js";

/** What a writer that has gone left on an object. Anything named here that the object lacks is ignored. */
export interface ForeignEntries {
  /** For the path of each set, such as `spec.nodes`, the items to remove. */
  items?: Record<string, readonly (string | number)[]>;
  /** For the path of each map, the keys to remove. */
  keys?: Record<string, readonly string[]>;
  finalizers?: readonly string[];
  /** Managers that wrote by server-side apply, and are to own nothing from now on. The values they shared stay. */
  managers?: readonly string[];
}

/**
 * Removes entries that other managers applied, without becoming the owner of anything that they or their peers write.
 * Server-side apply cannot remove them, and writing a replacement value would make the next unforced apply conflict.
 *
 * Guarantees: one merge patch, guarded by the version that was read, so all of it happens or none; no write when there
 * is nothing to remove; a deleted object is not brought back. Returns the object as it now is.
 *
 * Assumes that each list is a set and each map is granular in the object's schema, as whoever changes an atomic one
 * owns all of it; and that the writer has really gone, as one that still runs applies its entries again.
 *
 * Gets stuck when the result breaks the schema, as with `minItems`: the pass then fails with the API server's reason.
 *
 * @example
 * pool = await removeForeignEntries(ctx, pool, { items: { "spec.members": [gone] }, managers: [gone] });
 */
export async function removeForeignEntries<T extends KubeObject>(
  ctx: Pick<Context, "patch">,
  object: T,
  { items = {}, keys = {}, finalizers = [], managers = [] }: ForeignEntries,
): Promise<T> {
  const at = (path: string): unknown => readPath(object, mapPath(path));
  const lists = [...Object.entries(items), ["metadata.finalizers", finalizers] as const];
  const changes = [
    ...lists.map(([path, gone]) => [path, listWithout(at(path), gone)] as const),
    ...Object.entries(keys).map(([path, gone]) => [path, nullsFor(at(path), gone)] as const),
    ["metadata.managedFields", managedFieldsWithout(object, managers)] as const,
  ].filter(([, value]) => value !== undefined);
  if (changes.length === 0) return object;
  const patch = changes.reduce<unknown>((all, [path, value]) => withPath(all, mapPath(path), value), {});
  return ctx.patch(object, patch as MergePatch<Omit<T, "status">>); // Each path was just read from this object.
}

function mapPath(path: string): string[] {
  return parsePath(path).map((segment) => {
    if (typeof segment === "string") return segment;
    throw new Error(`${path} leads through a list, which a merge patch would replace whole`);
  });
}

function listWithout(list: unknown, gone: readonly unknown[]): unknown[] | undefined {
  if (!Array.isArray(list)) return undefined;
  const rest = list.filter((item) => !gone.includes(item));
  return rest.length < list.length ? rest : undefined;
}

function nullsFor(map: unknown, gone: readonly string[]): object | undefined {
  const held = gone.filter((key) => isRecord(map) && Object.hasOwn(map, key));
  return held.length > 0 ? Object.fromEntries(held.map((key) => [key, null])) : undefined;
}

function managedFieldsWithout(object: KubeObject, gone: readonly string[]): ManagedFieldsEntry[] | undefined {
  const entries = object.metadata.managedFields ?? [];
  const rest = entries.filter(({ manager = "", operation }) => operation !== "Apply" || !gone.includes(manager));
  if (rest.length === entries.length) return undefined;
  if (rest.length > 0) return rest;
  // The API server ignores an empty list. Resetting it would give every field to "before-first-apply" at the next
  // apply. So one entry stays, for an annotation that nobody writes.
  const fieldsV1 = { "f:metadata": { "f:annotations": { "f:rouse.dev/placeholder": {} } } };
  return [{ manager: "rouse", operation: "Update", apiVersion: object.apiVersion, fieldsType: "FieldsV1", fieldsV1 }];
}

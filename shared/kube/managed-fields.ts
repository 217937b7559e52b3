// Reading `managedFields`, the API server's record of who last set each field.
import { isRecord } from "../runtime/json.js";
import type { ManagedFieldsEntry } from "./object.js";

/**
 * A node of one manager's `fieldsV1`, or `undefined` if the manager holds nothing there. Its keys are `f:` and a field's
 * name, `k:` and the key of a list's item, or `v:` and an item of a set. Whoever changes a field takes it away from its
 * other managers. A default, or what a webhook does to a write, changes no manager.
 */
export type Held = unknown;

const namesIn = (held: Held): string[] => (isRecord(held) ? Object.keys(held).filter((name) => name !== ".") : []);

/** The manager holds the value as one: it is a scalar, is empty, or is a list or map that the schema calls atomic. */
export const holdsWhole = (held: Held): boolean => isRecord(held) && namesIn(held).length === 0;

export const holdsParts = (held: Held): boolean => namesIn(held).length > 0;

export const heldAt = (held: Held, name: string): Held => (isRecord(held) ? held[name] : undefined);

/** The manager holds something, and all of it is at or under one of these paths. */
export function holdsOnly(held: Held, paths: readonly string[][]): boolean {
  if (paths.some((path) => path.length === 0)) return true;
  const under = (name: string): string[][] => paths.flatMap(([first, ...rest]) => (first === name ? [rest] : []));
  return holdsParts(held) && namesIn(held).every((name) => holdsOnly(heldAt(held, name), under(name)));
}

/** The items of a list that `held` has, each as its name and a test of whether an item is that one. */
function heldItems(held: Held): { name: string; fits(item: unknown): boolean }[] {
  return namesIn(held)
    .filter((name) => /^[kv]:/.test(name))
    .map((name) => {
      const key: unknown = JSON.parse(name.slice(2));
      if (!isRecord(key)) return { name, fits: (item) => item === key };
      // A key that an item leaves out, as a port may its protocol, was defaulted.
      const parts = Object.entries(key);
      return {
        name,
        fits: (item) => isRecord(item) && parts.every(([field, value]) => (item[field] ?? value) === value),
      };
    });
}

/** For each item of a list, the name under which `held` has it, if that is certain. */
export function namesOfItems(held: Held, items: readonly unknown[]): (string | undefined)[] {
  const known = heldItems(held);
  const fitting = items.map((item) => known.filter(({ fits }) => fits(item)).map(({ name }) => name));
  const taken = new Set(fitting.flatMap((names) => (names.length === 1 ? names : [])));
  return fitting.map((names) => {
    const left = names.length === 1 ? names : names.filter((name) => !taken.has(name));
    return left.length === 1 ? left[0] : undefined;
  });
}

function union(a: object, b: object): Record<string, unknown> {
  const merged: Record<string, unknown> = { ...a };
  for (const [key, value] of Object.entries(b)) {
    const existing = merged[key];
    merged[key] = isRecord(existing) && isRecord(value) ? union(existing, value) : value;
  }
  return merged;
}

/** All that these entries hold between them. */
export function heldBy(entries: readonly ManagedFieldsEntry[]): object {
  return entries.reduce<object>((all, { fieldsV1 = {} }) => union(all, fieldsV1), {});
}

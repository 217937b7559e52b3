import { z } from "zod";
import { inexpressible, rulesWithin, type JsonSchema } from "./json-schema.js";

/** The value of a `.default()` or `.prefault()` as plain JSON. Throws unless it is constant and valid. */
export function constantDefault(definition: z.core.$ZodDefaultDef | z.core.$ZodPrefaultDef, path: string): unknown {
  // `defaultValue` is a getter, which calls the author's function on every read.
  const [value, again] = [definition.defaultValue, definition.defaultValue];
  if (value === undefined) return undefined;
  if (canonicalKey(value) !== canonicalKey(again)) {
    throw inexpressible(path, "a default that changes", "Make the field optional, and choose the value in reconcile");
  }
  const issue = z.safeParse(definition.innerType, value).error?.issues[0];
  if (issue) {
    const where = [path, ...issue.path.map(String)].join(".");
    throw new Error(`${where}: the default ${JSON.stringify(value)} is not valid. ${issue.message}.`);
  }
  return JSON.parse(JSON.stringify(value));
}

/**
 * `schema` with a default. The API server runs CEL rules on a default as written, before the defaults of its fields
 * apply, so under a rule those are spelled out.
 */
export function withDefault(schema: JsonSchema, value: unknown): JsonSchema {
  return { ...schema, default: rulesWithin(schema).length > 0 ? filled(schema, value) : value };
}

/** `value` with the defaults that the API server would give it under this schema. */
export function filled(schema: JsonSchema | undefined, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => filled(schema?.items, item));
  if (!schema || typeof value !== "object" || value === null) return value;
  const defaults = Object.entries(schema.properties ?? {})
    .filter(([, property]) => property.default !== undefined)
    .map(([name, property]) => [name, property.default] as const);
  return Object.fromEntries(
    [...defaults, ...Object.entries(value)].map(([name, member]) => [
      name,
      filled(schema.properties?.[name] ?? schema.additionalProperties, member),
    ]),
  );
}

/** A text that is the same for equal JSON values, whatever the order of their keys. */
export function canonicalKey(value: unknown): string {
  return JSON.stringify(value, (_name, member: unknown) =>
    typeof member === "object" && member !== null && !Array.isArray(member)
      ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1)))
      : member,
  );
}

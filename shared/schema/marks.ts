import { z } from "zod";
import type { CelRule } from "./json-schema.js";

/** What `field` says about a schema that zod has no word for. */
export interface Marks {
  rules?: readonly CelRule[];
  immutable?: true;
  checkedInPass?: true;
  listMapKeys?: readonly string[];
  set?: true;
}

// Marks live in the schema's definition, which zod copies into every schema derived from it. Its metadata registry
// would lose them on `.extend()`, and a check would forbid `.pick()` and `.partial()`.
type MarkedDefinition = z.core.$ZodTypeDef & { rouse?: Marks };

/** The marks on this very schema, not those on one that it wraps. */
export function marksOf(schema: z.core.$ZodType): Marks {
  const definition: MarkedDefinition = schema._zod.def;
  return definition.rouse ?? {};
}

/** Both sets of marks together; rules add up. */
export function mergeMarks(first: Marks, second: Marks): Marks {
  return { ...first, ...second, rules: [...(first.rules ?? []), ...(second.rules ?? [])] };
}

/** A copy of `schema` that also bears `marks`. */
export function mark<T extends z.ZodType>(schema: T, marks: Marks): T {
  const definition = z.core.util.mergeDefs(schema._zod.def, { rouse: mergeMarks(marksOf(schema), marks) });
  return z.core.clone(schema, definition, { parent: true });
}

/** Options for a refinement of Rouse's own, which needs no CEL rule beside it. */
export function ownRefinement(error: string): z.core.$ZodCustomParams {
  return { error, params: { rouse: true } };
}

/** Whether a refinement was made with `ownRefinement`. */
export function isOwnRefinement(check: { check: string; params?: Record<string, unknown> }): boolean {
  return check.params?.["rouse"] === true;
}

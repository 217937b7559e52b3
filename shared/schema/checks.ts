import type { z } from "zod";
import { inexpressible, type JsonSchema } from "./json-schema.js";
import { isOwnRefinement } from "./marks.js";
import { toRe2 } from "./re2.js";

/** Called for a check that a CRD cannot hold. It throws, unless the author has accounted for such checks. */
export type LeaveToPass = (what: string) => void;

/** zod's string formats that the API server knows too. Where zod's reading is stricter, the pass has the last word. */
const STRING_FORMATS: Readonly<Record<string, string>> = {
  datetime: "date-time",
  date: "date",
  email: "email",
  url: "uri",
  uuid: "uuid",
  guid: "uuid",
  ipv4: "ipv4",
  ipv6: "ipv6",
  cidrv4: "cidr",
  cidrv6: "cidr",
};

/** Formats where the API server's namesake refuses good values, such as `db-0.svc1` or empty base64. */
const STAND_IN_PATTERNS: Readonly<Record<string, RegExp>> = {
  hostname: /^[A-Za-z0-9][-A-Za-z0-9.]*$/,
  base64: /^[A-Za-z0-9+/]*={0,2}$/,
};

const NUMBER_FORMATS: Readonly<Record<z.core.$ZodNumberFormats, JsonSchema>> = {
  safeint: { type: "integer", format: "int64" },
  int32: { type: "integer", format: "int32", minimum: -(2 ** 31), maximum: 2 ** 31 - 1 },
  uint32: { type: "integer", format: "int64", minimum: 0, maximum: 2 ** 32 - 1 },
  float32: { format: "float" },
  float64: { format: "double" },
};

/** The checks on a schema. One such as `z.email()` or `z.int()` is its own first check. */
export function checksOf(schema: z.core.$ZodType): z.core.$ZodCheckDef[] {
  const definition = schema._zod.def;
  const added = (definition.checks ?? []).map((check) => check._zod.def);
  // A definition with `check` is that of a check too, which zod's base type does not say.
  return "check" in definition ? [definition as z.core.$ZodCheckDef, ...added] : added;
}

/** Narrows `target` by one of zod's checks: a bound, a format or a pattern. */
export function applyCheck(target: JsonSchema, check: z.core.$ZodCheckDef, path: string, leave: LeaveToPass): void {
  // zod types `check` as a plain string; its own checks are this union, and the default branch takes the rest.
  const known = check as z.core.$ZodChecks["_zod"]["def"];
  switch (known.check) {
    case "greater_than":
      return atLeast(target, Number(known.value), !known.inclusive);
    case "less_than":
      return atMost(target, Number(known.value), !known.inclusive);
    case "multiple_of":
      if (target.multipleOf === undefined) target.multipleOf = Number(known.value);
      else (target.allOf ??= []).push({ multipleOf: Number(known.value) });
      return;
    case "number_format": {
      const { minimum, maximum, ...format } = NUMBER_FORMATS[known.format];
      Object.assign(target, format);
      atLeast(target, minimum ?? -Infinity, false);
      return atMost(target, maximum ?? Infinity, false);
    }
    case "min_length":
      return limitLength(target, known.minimum, Infinity);
    case "max_length":
      return limitLength(target, 0, known.maximum);
    case "length_equals":
      return limitLength(target, known.length, known.length);
    case "string_format":
      return applyFormat(target, known, leave);
    case "overwrite":
      throw inexpressible(path, "a rewrite such as .trim()", "Require the form with .regex(), or convert in reconcile");
    default:
      if (!["describe", "meta"].includes(check.check) && !isOwnRefinement(check)) leave("a refinement");
  }
}

function atLeast(target: JsonSchema, bound: number, exclusive: boolean): void {
  const current = target.minimum ?? -Infinity;
  if (!Number.isFinite(bound) || bound < current || (bound === current && !exclusive)) return;
  target.minimum = bound;
  if (exclusive) target.exclusiveMinimum = true;
  else delete target.exclusiveMinimum;
}

function atMost(target: JsonSchema, bound: number, exclusive: boolean): void {
  const current = target.maximum ?? Infinity;
  if (!Number.isFinite(bound) || bound > current || (bound === current && !exclusive)) return;
  target.maximum = bound;
  if (exclusive) target.exclusiveMaximum = true;
  else delete target.exclusiveMaximum;
}

function limitLength(target: JsonSchema, least: number, most: number): void {
  const [min, max] =
    target.type === "array" ? (["minItems", "maxItems"] as const) : (["minLength", "maxLength"] as const);
  if (least > (target[min] ?? 0)) target[min] = least;
  if (most < (target[max] ?? Infinity)) target[max] = most;
}

function applyFormat(target: JsonSchema, check: z.core.$ZodCheckStringFormatDef, leave: LeaveToPass): void {
  // The API server's date-time demands a zone.
  const format = "local" in check && check.local ? undefined : STRING_FORMATS[check.format];
  if (format && !target.format) {
    target.format = format;
    return;
  }
  const pattern = STAND_IN_PATTERNS[check.format] ?? check.pattern;
  if (!pattern) return leave(`the format ${check.format}`);
  const re2 = toRe2(pattern);
  if ("lacks" in re2) leave(`${re2.lacks} in ${String(pattern)}, as its patterns are RE2`);
  else if (target.pattern === undefined) target.pattern = re2.pattern;
  else (target.allOf ??= []).push(re2);
}

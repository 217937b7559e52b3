import { inexpressible, type JsonSchema } from "./json-schema.js";

/** The schema of an enum or a literal. */
export function enumOf(values: readonly unknown[], path: string): JsonSchema {
  const members = [...new Set(values.filter((value) => value !== null && value !== undefined))];
  const [type, ...others] = new Set(members.map((value) => typeof value));
  if (others.length > 0 || (type !== "string" && type !== "number" && type !== "boolean")) {
    throw inexpressible(path, "these literals", "Give at least one, and make them all strings, numbers or booleans");
  }
  return {
    type: members.every(Number.isInteger) ? "integer" : type,
    enum: members,
    ...(values.includes(null) && { nullable: true }),
  };
}

/** The schema of a union. A CRD has two kinds: literals of one type, and an integer or a string. */
export function unionOf(options: readonly JsonSchema[], path: string): JsonSchema {
  const [first, ...rest] = options;
  if (first && rest.length === 0) return first;
  if (options.some((option) => option["x-kubernetes-validations"])) {
    throw inexpressible(path, "a rule on one option of a union", "Put the rule on the union itself");
  }
  const nullable = options.some((option) => option.nullable) && { nullable: true };
  if (options.every((option) => option.enum && option.type === first?.type)) {
    const values = options.flatMap((option) => option.enum);
    return { ...enumOf(values, path), ...nullable };
  }
  const integer = options.find((option) => option.type === "integer" && !option.enum);
  const text = options.find((option) => option.type === "string");
  if (options.length === 2 && integer && text) return { ...intOrString(integer, text), ...nullable };
  throw inexpressible(
    path,
    "this union",
    "Use z.enum(), field.intOrString(), or one object with optional fields and a field.rule() that relates them",
  );
}

/** Bounds and patterns apply only to values of their own type, so both sides' fit in one schema; an enum does not. */
function intOrString(integer: JsonSchema, text: JsonSchema): JsonSchema {
  const { type, format, enum: words, ...constraints } = { ...integer, ...text };
  return {
    ...constraints,
    ...(words && { pattern: patternOf(words) }),
    anyOf: [{ type: "integer" }, { type: "string" }],
    "x-kubernetes-int-or-string": true,
  };
}

/** Makes `target` admit null. The API server matches null against no enum, so one of strings becomes a pattern. */
export function allowNull(target: JsonSchema, path: string): void {
  target.nullable = true;
  if (!target.enum) return;
  if (target.type !== "string") throw inexpressible(path, "null among these literals", "Use .optional()");
  target.pattern = patternOf(target.enum);
  delete target.enum;
}

function patternOf(words: readonly unknown[]): string {
  return `^(${words.map((word) => String(word).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})$`;
}

import { isRecord } from "../../../shared/runtime/json.js";
import { printable } from "../../../shared/runtime/log.js";

const SCALARS = new Map<unknown, string>([
  ["string", "string"],
  ["integer", "number"],
  ["number", "number"],
  ["boolean", "boolean"],
]);

export const literal = (value: unknown): string => printable(JSON.stringify(value));

/** The text can neither end the comment nor act as a tag or a compiler directive. */
export function docComment(text: unknown, indent: string): string {
  if (typeof text !== "string" || !text.trim()) return "";
  const inert = text.trim().replaceAll("*/", "*\\/").replace(/\B@/g, "\\@").replaceAll("\t", "  ");
  const lines = inert.split(/\r?\n/).map(printable);
  if (lines.length === 1) return `${indent}/** ${lines[0]} */\n`;
  return `${indent}/**\n${lines.map((line) => `${`${indent} * ${line}`.trimEnd()}\n`).join("")}${indent} */\n`;
}

function objectType(schema: Record<string, unknown>, indent: string): string {
  const { properties, additionalProperties, required } = schema;
  const inner = `${indent}  `;
  const fields = new Map(Object.entries(isRecord(properties) ? properties : {}));
  const embedded = schema["x-kubernetes-embedded-resource"] === true;
  if (embedded) fields.set("apiVersion", { type: "string" }).set("kind", { type: "string" }).set("metadata", {});
  if (fields.size === 0) return `{ [key: string]: ${typeOf(additionalProperties, indent)} }`;

  const lines = [...fields].map(([name, field]) => {
    const { description, default: fallback } = isRecord(field) ? field : {};
    // Whoever writes the object may leave out a field that has a default.
    const needed = Array.isArray(required) && required.includes(name) && fallback === undefined;
    const key = /^[A-Za-z_$][\w$]*$/.test(name) ? name : literal(name);
    return `${docComment(description, inner)}${inner}${key}${needed ? "" : "?"}: ${typeOf(field, inner)};\n`;
  });
  const open = schema["x-kubernetes-preserve-unknown-fields"] === true || Boolean(additionalProperties);
  return `{\n${lines.join("")}${open ? `${inner}[key: string]: unknown;\n` : ""}${indent}}`;
}

function choicesOf(schema: Record<string, unknown>, indent: string): string[] {
  const values: unknown[] = Array.isArray(schema.enum) ? schema.enum : [];
  if (values.length > 0 && values.every((value) => value === null || typeof value !== "object"))
    return values.map(literal);
  if (schema["x-kubernetes-int-or-string"] === true) return ["number", "string"];
  if (schema.type === "array") return [`Array<${typeOf(schema.items, indent)}>`];
  if (schema.type === "object" || isRecord(schema.properties)) return [objectType(schema, indent)];
  return [SCALARS.get(schema.type) ?? "unknown"];
}

/** The TypeScript type of a structural schema. Its `oneOf`, `anyOf` and CEL rules only validate, and are left out. */
export function typeOf(schema: unknown, indent = ""): string {
  if (!isRecord(schema)) return "unknown";
  return [...new Set([...choicesOf(schema, indent), ...(schema.nullable === true ? ["null"] : [])])].join(" | ");
}

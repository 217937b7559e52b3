import { z } from "zod";
import { applyCheck, checksOf, type LeaveToPass } from "./checks.js";
import { constantDefault, withDefault } from "./defaults.js";
import { applyMarks } from "./extensions.js";
import { inexpressible, type JsonSchema } from "./json-schema.js";
import { marksOf, mergeMarks, type Marks } from "./marks.js";
import { allowNull, enumOf, unionOf } from "./unions.js";

export type { JsonSchema } from "./json-schema.js";

type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes["_zod"]["def"];

/** Where the walk is: the field's path, and the schemas that enclose it. */
interface Place {
  path: string;
  ancestors: readonly Schema[];
}

/** Stops a recursive schema that is built afresh at each level, and so never meets itself. */
const MAX_DEPTH = 200;

const CONVERT_IN_RECONCILE = "Declare the value as it is stored, and convert it in reconcile";

const ALTERNATIVES: Readonly<Partial<Record<Definition["type"], readonly [what: string, instead: string]>>> = {
  date: ["z.date()", "Use field.timestamp()"],
  bigint: ["z.bigint()", "Use z.int(), or a string for larger numbers"],
  pipe: ["a transform or a pipe", CONVERT_IN_RECONCILE],
  transform: ["a transform", CONVERT_IN_RECONCILE],
  catch: [".catch()", "Use .default()"],
  tuple: ["z.tuple()", "Use z.array() with .length(), or z.object()"],
  map: ["z.map()", "Use z.record()"],
  set: ["z.set()", "Use field.set()"],
  intersection: ["an intersection", "Use .extend()"],
  custom: ["z.custom()", "Use field.opaque<T>()"],
  template_literal: ["z.templateLiteral()", "Use z.string().regex()"],
  null: ["z.null() alone", "Use .nullable() on another type"],
};

/**
 * The Kubernetes structural schema for a zod schema, as plain JSON. `path` names it in errors, such as `"spec"`.
 *
 * Every object but a `z.strictObject` keeps unknown fields. What a CRD cannot express throws an error that names the
 * field and what to write instead. The schema may come from another copy of zod 4.
 */
export function structuralSchema(schema: z.ZodType, path: string): JsonSchema {
  return convert(schema, { path, ancestors: [] });
}

function convert(schema: Schema, outer: Place, inherited: Marks = {}): JsonSchema {
  const { path } = outer;
  const { layers, core } = unwrap(schema, outer);
  const marks = layers.map(marksOf).reduceRight(mergeMarks, {});
  const checkedInPass = marks.checkedInPass ?? inherited.checkedInPass ?? Boolean(marks.rules?.length);
  const leave: LeaveToPass = (what) => {
    if (checkedInPass) return;
    const instead = "Say the same in CEL with field.rule(), or leave it to the pass with field.checkedInPass()";
    throw inexpressible(path, what, instead);
  };

  const result = typeOf(core, { path, ancestors: [...outer.ancestors, ...layers] }, leave, checkedInPass);
  for (const check of layers.toReversed().flatMap(checksOf)) applyCheck(result, check, path, leave);
  applyMarks(result, marks, path);

  const definitions = layers.map(definitionOf);
  if (result.nullable || definitions.some(({ type }) => type === "nullable")) allowNull(result, path);
  const description = layers.map(descriptionOf).find(Boolean);
  if (description) result.description = description;
  const defaulted = definitions.find((each) => each.type === "default" || each.type === "prefault");
  const value = defaulted && constantDefault(defaulted, path);
  return value === undefined ? result : withDefault(result, value);
}

/** The schema at the core of wrappers such as `.optional()`, and every layer from the outermost down to it. */
function unwrap(schema: Schema, { path, ancestors }: Place): { layers: Schema[]; core: Schema } {
  const layers: Schema[] = [];
  for (let layer = schema; ;) {
    if (ancestors.includes(layer) || ancestors.length + layers.length > MAX_DEPTH) {
      throw inexpressible(path, "a recursive schema", "Use field.opaque<T>() where it refers to itself");
    }
    layers.push(layer);
    const definition = definitionOf(layer);
    switch (definition.type) {
      case "optional":
      case "nonoptional":
      case "nullable":
      case "default":
      case "prefault":
      case "readonly":
        layer = definition.innerType;
        break;
      case "lazy":
        layer = definition.getter();
        break;
      default:
        return { layers, core: layer };
    }
  }
}

function typeOf(schema: Schema, place: Place, leave: LeaveToPass, checkedInPass: boolean): JsonSchema {
  const { path } = place;
  const definition = definitionOf(schema);
  if ("coerce" in definition && definition.coerce) throw inexpressible(path, "z.coerce", CONVERT_IN_RECONCILE);
  switch (definition.type) {
    case "string":
    case "number":
    case "boolean":
      return { type: definition.type };
    case "any":
    case "unknown":
      return { "x-kubernetes-preserve-unknown-fields": true };
    case "enum":
    case "literal":
      return enumOf([...(schema._zod.values ?? [])], path);
    case "array":
      return { type: "array", items: convert(definition.element, { ...place, path: `${path}[]` }) };
    case "object":
      return objectOf(definition, place, leave);
    case "record":
      return recordOf(definition, place, leave);
    case "union": {
      const options = definition.options.filter((option) => definitionOf(option).type !== "null");
      const converted = options.map((option) => convert(option, place, checkedInPass ? { checkedInPass } : {}));
      return { ...unionOf(converted, path), ...(options.length < definition.options.length && { nullable: true }) };
    }
    default: {
      const [what, instead] = ALTERNATIVES[definition.type] ?? [`z.${definition.type}()`, "Use a type that JSON has"];
      throw inexpressible(path, what, instead);
    }
  }
}

function objectOf({ shape, catchall }: z.core.$ZodObjectDef, place: Place, leave: LeaveToPass): JsonSchema {
  const fields = Object.entries(shape);
  const rest = catchall ? definitionOf(catchall).type : "unknown";
  if (catchall && !["never", "unknown", "any"].includes(rest)) {
    if (fields.length === 0) return mapOf(catchall, place);
    leave("named fields together with a typed .catchall()");
  }
  return { ...propertiesOf(fields, place), ...(rest !== "never" && { "x-kubernetes-preserve-unknown-fields": true }) };
}

function recordOf(definition: z.core.$ZodRecordDef, place: Place, leave: LeaveToPass): JsonSchema {
  const { keyType, valueType } = definition;
  const names = keyType._zod.values;
  if (names) {
    const value = "partial" in definition && definition.partial ? z.optional(valueType) : valueType;
    const fields = [...names].map((name) => [String(name), value] as const);
    const loose = definition.mode === "loose";
    return { ...propertiesOf(fields, place), ...(loose && { "x-kubernetes-preserve-unknown-fields": true }) };
  }
  const plainKeys = definitionOf(keyType).type === "string" && checksOf(keyType).length === 0;
  if (!plainKeys && !marksOf(keyType).checkedInPass) leave("a constraint on the keys of a record");
  return mapOf(valueType, place);
}

function propertiesOf(fields: readonly (readonly [string, Schema])[], place: Place): JsonSchema {
  const properties = fields.map(
    ([name, each]) => [name, convert(each, { ...place, path: `${place.path}.${name}` })] as const,
  );
  const required = fields.filter(([, each]) => each._zod.optin === undefined).map(([name]) => name);
  return {
    type: "object",
    ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
    ...(required.length > 0 && { required }),
  };
}

function mapOf(value: Schema, place: Place): JsonSchema {
  const values = convert(value, { ...place, path: `${place.path}.*` });
  const untyped = !values.type && !values["x-kubernetes-int-or-string"];
  return untyped
    ? { type: "object", "x-kubernetes-preserve-unknown-fields": true }
    : { type: "object", additionalProperties: values };
}

function definitionOf(schema: Schema): Definition {
  // zod's base type hides which definition it holds; this union tells them apart by `type`.
  return schema._zod.def as Definition;
}

/** All copies of zod share one global registry. */
function descriptionOf(schema: Schema): string | undefined {
  return z.globalRegistry.get(schema)?.description;
}

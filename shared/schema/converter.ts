// Converts one object between a resource's versions, by way of the main one.
import { readPath, withPath } from "../runtime/json-path.js";
import { asJson, isRecord } from "../runtime/json.js";
import { schemaOf } from "./crd.js";
import { filled } from "./defaults.js";
import type { Conversion, ResourceDefinition } from "./definition.js";
import { fieldOf, type JsonSchema } from "./json-schema.js";
import { keptFor, withKept, type Entries } from "./kept.js";
import { isSame, lossesOf, restore, type Loss } from "./losses.js";
import { hasVersion, KEPT_IN_STATUS, otherVersion, ownsReceipts } from "./versions.js";

type Json = Record<string, unknown>;
type Part = "spec" | "status";

/** Its message quotes nothing of the object, so it may be shown to anyone. */
export class ConversionError extends Error {}

/** Gives the object in that version, or throws a `ConversionError`. The object may be partial, and is not changed. */
export type Converter = (object: Json, version: string) => Json;

/** One direction of one part's conversion, with the version that it starts from. */
interface Direction {
  version: string;
  schema: JsonSchema | undefined;
  convert(value: Json): Json;
}

const MAX_ANNOTATION_BYTES = 256 * 1024;
/** Bounds the search for those losses that still fit an edited object. */
const MAX_TRIES = 200;

const recordAt = (root: unknown, ...path: string[]): Json => {
  const value = readPath(root, path);
  return isRecord(value) ? value : {};
};
const unlessEmpty = (value: Json): Json | undefined => (Object.keys(value).length > 0 ? value : undefined);

/**
 * Drops what the API server would prune, so that it counts as lost. A field that only `source` declares is dropped
 * too, though `...rest` has passed it on: a typed client of the target version would not write it back.
 */
function fitted(value: unknown, target: JsonSchema | undefined, source: JsonSchema | undefined): unknown {
  if (!target) return value;
  if (Array.isArray(value)) return value.map((item) => fitted(item, target.items, source?.items));
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).flatMap(([name, member]) => {
    const schema = fieldOf(target, name);
    if (schema)
      return member === null && !schema.nullable ? [] : [[name, fitted(member, schema, fieldOf(source, name))]];
    const isSources = target.properties && Object.hasOwn(source?.properties ?? {}, name);
    return target["x-kubernetes-preserve-unknown-fields"] && !isSources ? [[name, member]] : [];
  });
  return Object.fromEntries(fields);
}

function callAuthor(name: string, conversion: Conversion["toMain"], value: Json): Json {
  let result: unknown;
  try {
    // The schemas give the author the type. The API server has checked as much of it as a partial object can meet.
    result = conversion(structuredClone(value) as never);
  } catch (error) {
    // The message is left out, as it can quote the object.
    const what = error instanceof Error ? `threw ${error.constructor.name}` : "threw";
    const advice = error instanceof TypeError ? "; a conversion must allow for any field to be missing" : "";
    throw new ConversionError(`${name} ${what}${advice}`, { cause: error });
  }
  if (result instanceof Promise) {
    result.catch(() => undefined);
    throw new ConversionError(`${name} returned a promise; a conversion must not be async`);
  }
  if (!isRecord(result)) throw new ConversionError(`${name} did not return an object`);
  try {
    return asJson(result);
  } catch {
    throw new ConversionError(`${name} returned a value that JSON cannot hold`);
  }
}

/** Whether `shown` is right wherever `before` was. */
function isNoWorse(shown: unknown, before: unknown, right: unknown): boolean {
  if (isSame(shown, right)) return true;
  if (isSame(before, right)) return false;
  if (Array.isArray(shown) && Array.isArray(before) && Array.isArray(right))
    return shown.every((item, index) => isNoWorse(item, before[index], right[index]));
  if (!isRecord(shown) || !isRecord(before) || !isRecord(right)) return true;
  return Object.keys({ ...shown, ...right }).every((name) =>
    isNoWorse(readPath(shown, [name]), readPath(before, [name]), readPath(right, [name])),
  );
}

/**
 * Puts back the losses that leave `source` true. So neither a stale loss nor a forged one can override a field that the
 * source's version shows, and that its rules have checked.
 */
function restoreFitting(source: Json, converted: Json, losses: Loss[], back: Direction): Json {
  if (losses.length === 0) return converted;
  const before = back.convert(converted);
  const fits = (some: Loss[]): boolean => {
    try {
      return isNoWorse(back.convert(restore(converted, some)), before, source);
    } catch {
      return false;
    }
  };
  const accepted: Loss[] = [];
  const groups = [losses];
  for (let tries = 0, group; tries < MAX_TRIES && (group = groups.shift()); tries++) {
    if (fits([...accepted, ...group])) accepted.push(...group);
    else if (group.length > 1) groups.push(group.slice(0, group.length >> 1), group.slice(group.length >> 1));
  }
  return restore(converted, accepted);
}

function convertPart(value: Json, entries: Entries, there: Direction, back: Direction): [Json, Entries] {
  const converted = restoreFitting(value, there.convert(value), keptFor(entries, back.version), back);
  const losses = lossesOf(value, back.convert(converted), there.schema);
  return [converted, withKept(entries, there.version, back.version, losses)];
}

function convertSpec(object: Json, there: Direction, back: Direction): Json {
  if (!isRecord(object.spec)) return object;
  const [spec, annotations] = convertPart(object.spec, recordAt(object, "metadata", "annotations"), there, back);
  if (isSame(annotations, recordAt(object, "metadata", "annotations"))) return { ...object, spec };
  const bytes = Buffer.byteLength(Object.entries(annotations).flat().join(""));
  if (bytes > MAX_ANNOTATION_BYTES)
    throw new ConversionError(`the fields that ${back.version} lacks do not fit into the 256 KiB of its annotations`);
  return { ...object, spec, metadata: withPath(object.metadata, ["annotations"], unlessEmpty(annotations)) };
}

function convertStatus(object: Json, there: Direction, back: Direction, standard: readonly string[]): Json {
  if (!isRecord(object.status)) return object;
  const pick = (from: Json, wanted: boolean): Json =>
    Object.fromEntries(Object.entries(from).filter(([name]) => standard.includes(name) === wanted));
  const ownOnly = (direction: Direction): Direction => ({
    ...direction,
    // A status that the controller has not filled yet stays so, whatever the conversion would make up.
    convert: (value) => (unlessEmpty(value) ? pick(direction.convert(value), false) : {}),
  });
  const entries = recordAt(object.status, KEPT_IN_STATUS);
  const [own, kept] = convertPart(pick(object.status, false), entries, ownOnly(there), ownOnly(back));
  return { ...object, status: withPath({ ...own, ...pick(object.status, true) }, [KEPT_IN_STATUS], unlessEmpty(kept)) };
}

/** The version in an `apiVersion` such as `example.com/v1`. */
export const versionIn = (apiVersion: unknown): string => String(apiVersion).replace(/^.*\//, "");

/**
 * Whether the API server is reading the object from storage or writing it there, where it has no resourceVersion. The
 * parts that server-side apply converts have both that and a uid, or neither.
 */
const isStoredForm = (object: Json): boolean =>
  Boolean(readPath(object, ["metadata", "uid"])) && !readPath(object, ["metadata", "resourceVersion"]);

/** A converter compiles its resource's schemas, which costs more than many conversions do. */
const converters = new WeakMap<ResourceDefinition, Converter>();

export function converterFor(definition: ResourceDefinition): Converter {
  const converter = converters.get(definition) ?? newConverter(definition);
  converters.set(definition, converter);
  return converter;
}

function newConverter(definition: ResourceDefinition): Converter {
  const { group, version: main } = definition;
  const standard = ["conditions", "observedGeneration", KEPT_IN_STATUS];
  if (!ownsReceipts(definition.status)) standard.push("receipts");
  const schemas = new Map<string, JsonSchema>();
  const rootAt = (version: string): JsonSchema | undefined => {
    if (!schemas.has(version)) schemas.set(version, schemaOf(definition, version));
    return schemas.get(version);
  };
  const schemaAt = (version: string, part: Part): JsonSchema | undefined => fieldOf(rootAt(version), part);

  function hop(object: Json, other: string, way: "toMain" | "fromMain"): Json {
    return (["spec", "status"] as const).reduce((result, part) => {
      const conversion = otherVersion(definition, other)?.[part];
      if (!conversion) return result;
      const direction = (name: typeof way, from: string, to: string): Direction => ({
        version: from,
        schema: schemaAt(from, part),
        convert(value) {
          const raw = callAuthor(`versions.${other}.${part}.${name}`, conversion[name], value);
          return recordAt(fitted(raw, schemaAt(to, part), schemaAt(from, part)));
        },
      });
      const [toMain, fromMain] = [direction("toMain", other, main), direction("fromMain", main, other)];
      const [there, back] = way === "toMain" ? [toMain, fromMain] : [fromMain, toMain];
      return part === "spec" ? convertSpec(result, there, back) : convertStatus(result, there, back, standard);
    }, object);
  }

  return (object, to) => {
    const from = versionIn(object.apiVersion);
    const unknown = [from, to].find((version) => !hasVersion(definition, version));
    if (unknown !== undefined)
      throw new ConversionError(
        `the function's code has no version ${unknown}; deploy the code that the CRD came from`,
      );
    if (from === to) return object;
    const result = { ...hop(hop(object, from, "toMain"), to, "fromMain"), apiVersion: `${group}/${to}` };
    // The API server gives a version's defaults to what is written, but not to the converted object that it compares
    // that with, so every write would change the spec. In a part, a default would hide that a manifest dropped the field.
    return isStoredForm(object) ? recordAt(filled(rootAt(to), result)) : result;
  };
}

// Moves an object's managedFields to one version. The API server converts the object to the version of each entry on
// every write, so an old entry needs the function, and breaks server-side apply once its version has left the CRD.
import { heldAt, heldBy, namesOfItems, type Held } from "../../../shared/kube/managed-fields.js";
import type { KubeObject, ManagedFieldsEntry } from "../../../shared/kube/object.js";
import { readPath, withPath } from "../../../shared/runtime/json-path.js";
import { canonicalJson, isRecord } from "../../../shared/runtime/json.js";
import { converterFor, versionIn } from "../../../shared/schema/converter.js";
import { schemaOf } from "../../../shared/schema/crd.js";
import type { ResourceDefinition } from "../../../shared/schema/definition.js";
import { fieldOf, type JsonSchema } from "../../../shared/schema/json-schema.js";
import { isSame } from "../../../shared/schema/losses.js";
import { hasVersion } from "../../../shared/schema/versions.js";

type Json = Record<string, unknown>;

/** All that a conversion can change. */
const CONVERTED = [["spec"], ["status"], ["metadata", "annotations"]];

const inSet = (path: string[]): string[] => path.map((name) => `f:${name}`);
const schemaAt = (root: JsonSchema, path: string[]): JsonSchema | undefined => path.reduce(fieldOf, root);

const keysOf = (item: unknown, schema: JsonSchema | undefined): Json =>
  Object.fromEntries((schema?.["x-kubernetes-list-map-keys"] ?? []).map((key) => [key, readPath(item, [key])]));

/** The part of a value that a manager holds. */
function heldPart(value: unknown, held: Held, schema: JsonSchema | undefined): unknown {
  if (held === undefined) return undefined;
  if (Array.isArray(value) && schema?.["x-kubernetes-list-type"]) {
    return namesOfItems(held, value).flatMap((name, index) => {
      if (name === undefined) return [];
      const part = heldPart(value[index], heldAt(held, name), schema.items);
      return [isRecord(part) ? { ...keysOf(value[index], schema), ...part } : part];
    });
  }
  if (!isRecord(value)) return value;
  const names = Object.keys(value).filter((name) => heldAt(held, `f:${name}`) !== undefined);
  return Object.fromEntries(
    names.map((name) => [name, heldPart(value[name], heldAt(held, `f:${name}`), fieldOf(schema, name))]),
  );
}

/** One place of an object, in the version that the entry moves to. */
interface Place {
  /** What the manager's part became. */
  value: unknown;
  /** What the conversion makes up from nothing, which is no manager's. */
  madeUp: unknown;
  live: unknown;
  schema: JsonSchema | undefined;
  /** What the old entry held under the same names. */
  was: Held;
}

/** The members of an object, or of a list with keys, by their names in `fieldsV1`. Any other value is held as one. */
function membersOf(value: unknown, schema: JsonSchema | undefined): Map<string, unknown> | undefined {
  if (isRecord(value)) return new Map(Object.entries(value).map(([name, member]) => [`f:${name}`, member]));
  const type = schema?.["x-kubernetes-list-type"];
  if (!Array.isArray(value) || !type) return undefined;
  const nameOf = (item: unknown): string =>
    type === "set" ? `v:${canonicalJson(item)}` : `k:${canonicalJson(keysOf(item, schema))}`;
  return new Map(value.map((item) => [nameOf(item), item]));
}

/** The `fieldsV1` that holds a place's value, as far as the live object has it. */
function fieldSet({ value, madeUp, live, schema, was }: Place, holdsItself = false): Json | undefined {
  if (value === undefined || live === undefined || (isSame(value, madeUp) && was === undefined)) return undefined;
  const [members, madeUpMembers, liveMembers] = [value, madeUp, live].map((each) => membersOf(each, schema));
  const set: Json = {};
  for (const [name, member] of members ?? []) {
    const isField = name.startsWith("f:");
    const inner = fieldSet(
      {
        value: member,
        madeUp: madeUpMembers?.get(name),
        live: liveMembers?.get(name),
        schema: isField ? fieldOf(schema, name.slice(2)) : schema?.items,
        was: heldAt(was, name),
      },
      !isField,
    );
    if (inner) set[name] = inner;
  }
  const itself = holdsItself || heldAt(was, ".") !== undefined;
  if (Object.keys(set).length > 0) return itself ? { ".": {}, ...set } : set;
  return itself || !members?.size ? {} : undefined;
}

/** Two entries of one writer, which differed only in their versions, become one. */
function merged(entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const byWriter = new Map<string, ManagedFieldsEntry>();
  for (const entry of entries) {
    const writer = JSON.stringify([entry.manager, entry.operation, entry.subresource]);
    const other = byWriter.get(writer);
    const later = other && (other.time ?? "") > (entry.time ?? "") ? other : entry;
    byWriter.set(writer, other ? { ...later, fieldsV1: heldBy([other, entry]) } : entry);
  }
  return [...byWriter.values()];
}

export const entriesOfOtherVersions = ({ metadata }: KubeObject, version: string): ManagedFieldsEntry[] =>
  (metadata.managedFields ?? []).filter(({ apiVersion }) => versionIn(apiVersion) !== version);

/**
 * Gives a function from an object in `version` to its managedFields, all in that version. A manager gets what its own
 * fields convert to. If its version has left the code, it keeps those of its fields whose names are the same.
 */
export function entryMover(
  definition: ResourceDefinition,
  version: string,
): (live: KubeObject) => ManagedFieldsEntry[] {
  const convert = converterFor(definition);
  const names = [definition.version, ...Object.keys(definition.versions ?? {})];
  const schemas = new Map(names.map((name) => [name, schemaOf(definition, name)]));
  const schemaIn = (name: string, path: string[]) => schemaAt(schemas.get(name) ?? {}, path);

  function move(live: KubeObject, entry: ManagedFieldsEntry): ManagedFieldsEntry {
    const from = hasVersion(definition, versionIn(entry.apiVersion)) ? versionIn(entry.apiVersion) : version;
    const old = convert({ ...live }, from);
    const held = (path: string[]): Held => readPath(entry.fieldsV1, inSet(path));
    const [spec, status, annotations] = CONVERTED.map((path) =>
      heldPart(readPath(old, path), held(path), schemaIn(from, path)),
    );
    // A manager that holds only an annotation with a kept field holds that field, which needs a spec to go into.
    const part = convert({ apiVersion: old.apiVersion, metadata: { annotations }, spec: spec ?? {}, status }, version);
    const madeUp = convert({ apiVersion: old.apiVersion, metadata: {}, spec: {} }, version);
    const fieldsV1 = CONVERTED.reduce<unknown>((set, path) => {
      const [value, nothing, now] = [part, madeUp, live].map((object) => readPath(object, path));
      const place = { value, madeUp: nothing, live: now, schema: schemaIn(version, path), was: held(path) };
      return withPath(set, inSet(path), fieldSet(place));
    }, entry.fieldsV1);
    return { ...entry, apiVersion: live.apiVersion, fieldsV1: isRecord(fieldsV1) ? fieldsV1 : {} };
  }

  return (live) => {
    const old = entriesOfOtherVersions(live, version);
    return merged(
      (live.metadata.managedFields ?? []).map((entry) => (old.includes(entry) ? move(live, entry) : entry)),
    );
  };
}

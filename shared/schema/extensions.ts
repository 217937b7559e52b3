import { inexpressible, isTransitionRule, rulesWithin, type CelRule, type JsonSchema } from "./json-schema.js";
import type { Marks } from "./marks.js";

const IMMUTABLE: CelRule = { rule: "self == oldSelf", message: "is immutable" };

const CEL_KEYWORDS: readonly string[] = (
  "true false null in as break const continue else for function if import let loop package namespace return " +
  "var void while"
).split(" ");

const CEL_ESCAPES: Readonly<Record<string, string>> = { __: "underscores", ".": "dot", "-": "dash", "/": "slash" };

/** Writes `marks` into `target` as Kubernetes extensions, and refuses what the API server would. */
export function applyMarks(target: JsonSchema, marks: Marks, path: string): void {
  if (target.items) applyListType(target, target.items, marks, path);
  const rules = [
    ...(target["x-kubernetes-validations"] ?? []),
    ...(marks.rules ?? []).map((rule) => ({ ...rule })),
    ...(marks.immutable ? [{ ...IMMUTABLE }] : []),
    ...presenceRules(target),
  ];
  if (rules.length === 0) return;
  if (!target.type && !target["x-kubernetes-int-or-string"]) {
    throw inexpressible(path, "a rule on a value of unknown type", "Give it a type, such as field.opaque()");
  }
  target["x-kubernetes-validations"] = rules;
}

function applyListType(list: JsonSchema, item: JsonSchema, { listMapKeys, set }: Marks, path: string): void {
  if ((listMapKeys || set) && item.nullable) {
    throw inexpressible(`${path}[]`, "null in a field.listMap() or field.set()", "Remove .nullable()");
  }
  if (listMapKeys) {
    for (const key of listMapKeys) {
      const property = item.properties?.[key];
      const alwaysSet = item.required?.includes(key) || property?.default !== undefined;
      if (!property || !isScalar(property) || !alwaysSet || property.nullable) {
        const instead = "Declare it as a string, number or boolean that is required or has a default";
        throw inexpressible(`${path}[].${key}`, "this key of a field.listMap()", instead);
      }
    }
    list["x-kubernetes-list-type"] = "map";
    list["x-kubernetes-list-map-keys"] = [...listMapKeys];
    return;
  }
  if (rulesWithin(item).some(isTransitionRule)) {
    const instead = "Use field.listMap(), whose items can be matched with their old selves, or mark the whole list";
    throw inexpressible(`${path}[]`, "field.immutable() or oldSelf within this list", instead);
  }
  if (set) {
    // The API server accepts a CRD with a set of objects, and then fails every server-side apply that has one.
    if (!isScalar(item)) throw inexpressible(`${path}[]`, "a field.set() of objects or lists", "Use field.listMap()");
    list["x-kubernetes-list-type"] = "set";
  }
}

function isScalar({ type, ...schema }: JsonSchema): boolean {
  return type ? type !== "object" && type !== "array" : Boolean(schema["x-kubernetes-int-or-string"]);
}

/** A field's own rule runs only while it has both an old and a new value, so its parent must guard its presence. */
function presenceRules(parent: JsonSchema): CelRule[] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, property]) => {
    const immutable = property["x-kubernetes-validations"]?.some(
      ({ rule, message }) => rule === IMMUTABLE.rule && message === IMMUTABLE.message,
    );
    const optional = !parent.required?.includes(name) && property.default === undefined;
    const inCel = celName(name);
    if (!immutable || !optional || !inCel) return [];
    return [{ rule: `has(self.${inCel}) == has(oldSelf.${inCel})`, message: `${name} is immutable` }];
  });
}

/** How CEL spells a property, if it can. */
function celName(name: string): string | undefined {
  if (!/^[a-zA-Z_./-][\w./-]*$/.test(name)) return undefined;
  if (CEL_KEYWORDS.includes(name)) return `__${name}__`;
  return name.replace(/__|[./-]/g, (symbol) => `__${CEL_ESCAPES[symbol]}__`);
}

// The parts of a CRD that point at fields: the scale subresource and selectable fields.
import type { ResourceDefinition } from "./definition.js";
import { fieldOf, type JsonSchema } from "./json-schema.js";
import { otherVersion } from "./versions.js";

export interface ScaleSubresource {
  specReplicasPath: string;
  statusReplicasPath: string;
  labelSelectorPath?: string;
}

const MAX_SELECTABLE_FIELDS = 8;

type Refuse = (problem: string) => never;

/** Says which option is wrong. If the version only inherits it, the fix is to give the version its own. */
function refusal(definition: ResourceDefinition, version: string, option: "scale" | "selectableFields"): Refuse {
  const other = otherVersion(definition, version);
  const inherited = other && other[option] === undefined;
  const at = other && !inherited ? `versions.${version}.${option}` : option;
  const none = option === "scale" ? "false" : "[]";
  return (problem) => {
    const message = inherited
      ? `${at} does not fit ${version}, where ${problem}. Give versions.${version} its own ${option}, or ${none}`
      : `in ${at}, ${problem}`;
    throw new Error(`Resource ${definition.kind}: ${message}.`);
  };
}

/** The path as a CRD writes it. It must start at one of `parts`, and lead to a field of one of `types`. */
function checkedPath(path: string, root: JsonSchema, parts: string[], types: string[], refuse: Refuse): string {
  const names =
    typeof path === "string" && /^\.?[\w-]+(\.[\w-]+)+$/.test(path) ? path.replace(/^\./, "").split(".") : [];
  if (!parts.includes(names[0] ?? "")) {
    const starts = parts.map((part) => `.${part}`).join(" or ");
    refuse(`${JSON.stringify(path)} must be a path of field names under ${starts}, with no list on the way`);
  }
  let [schema, walked] = [root, ""];
  for (const name of names) {
    if (schema.type === "array") refuse(`${path} leads through the list ${walked}, which Kubernetes does not allow`);
    const known = Object.keys(schema.properties ?? {}).join(", ") || "no fields";
    schema = fieldOf(schema, name) ?? refuse(`${path} is not in the schema: ${walked} has ${known}`);
    walked += `.${name}`;
  }
  if (!types.includes(schema.type ?? ""))
    refuse(
      `${path} must be of type ${types.join(" or ")}, and is ${schema.type ? `of type ${schema.type}` : "untyped"}`,
    );
  return walked;
}

export function scaleOf(
  definition: ResourceDefinition,
  version: string,
  root: JsonSchema,
): ScaleSubresource | undefined {
  const scale = otherVersion(definition, version)?.scale ?? definition.scale;
  if (!scale) return undefined;
  const refuse = refusal(definition, version, "scale");
  if (!scale.spec || !scale.status)
    refuse('two paths are needed, such as { spec: ".spec.replicas", status: ".status.replicas" }');
  return {
    specReplicasPath: checkedPath(scale.spec, root, ["spec"], ["integer"], refuse),
    statusReplicasPath: checkedPath(scale.status, root, ["status"], ["integer"], refuse),
    ...(scale.selector !== undefined && {
      labelSelectorPath: checkedPath(scale.selector, root, ["spec", "status"], ["string"], refuse),
    }),
  };
}

export function selectableFieldsOf(
  definition: ResourceDefinition,
  version: string,
  root: JsonSchema,
): { jsonPath: string }[] {
  const given = otherVersion(definition, version)?.selectableFields ?? definition.selectableFields ?? [];
  const refuse = refusal(definition, version, "selectableFields");
  const types = ["string", "integer", "boolean"];
  const paths = new Set(given.map((path) => checkedPath(path, root, ["spec", "status"], types, refuse)));
  if (paths.size > MAX_SELECTABLE_FIELDS)
    refuse(`there are ${paths.size} fields, and Kubernetes allows ${MAX_SELECTABLE_FIELDS}`);
  return [...paths].map((jsonPath) => ({ jsonPath }));
}

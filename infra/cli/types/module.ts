import { z } from "zod";
import { describeIssues } from "../../../shared/runtime/schema-errors.js";
import { docComment, literal, typeOf } from "./schema-type.js";

const rootSchema = z.looseObject({ properties: z.record(z.string(), z.unknown()).optional() });

const crdSchema = z.object({
  apiVersion: z.literal("apiextensions.k8s.io/v1"),
  spec: z.object({
    group: z.string(),
    scope: z.enum(["Namespaced", "Cluster"]),
    names: z.object({ kind: z.string().regex(/^[A-Za-z][-A-Za-z0-9]*$/), plural: z.string() }),
    versions: z.array(
      z.object({
        name: z.string(),
        served: z.boolean(),
        storage: z.boolean(),
        schema: z.object({ openAPIV3Schema: rootSchema }),
      }),
    ),
  }),
});

export type CrdSpec = z.output<typeof crdSchema>["spec"];

export const crdName = ({ names, group }: CrdSpec): string => `${names.plural}.${group}`;

export function parseCrd(object: unknown, source: string): CrdSpec {
  const result = crdSchema.safeParse(object);
  if (result.success) return result.data.spec;
  throw new Error(`${source}: not a valid CRD: ${describeIssues(result.error, { limit: 3 })}`);
}

const pascalCase = (text: string): string =>
  text.replace(/(?:^|[^A-Za-z0-9]+)([A-Za-z0-9]?)/g, (_all, first: string) => first.toUpperCase());

function versionOf(crd: CrdSpec, wanted: string | undefined): CrdSpec["versions"][number] {
  const served = crd.versions.filter(({ served }) => served);
  const version = wanted
    ? served.find(({ name }) => name === wanted)
    : (served.find(({ storage }) => storage) ?? served[0]);
  if (version) return version;
  const choices = served.length > 0 ? `; choose from ${served.map(({ name }) => name).join(", ")}` : "";
  throw new Error(`${crdName(crd)} serves no version${wanted ? ` ${wanted}` : ""}${choices}`);
}

function declarationOf(crd: CrdSpec, identifier: string, wanted: string | undefined): string {
  const { group, scope, names } = crd;
  const { name: version, schema } = versionOf(crd, wanted);
  const {
    apiVersion: _apiVersion,
    kind: _kind,
    metadata: _metadata,
    ...properties
  } = schema.openAPIV3Schema.properties ?? {};
  // An open top level would leave a manifest's spec unchecked, as omitting `status` from such a type drops every field.
  const closed = "spec" in properties && { "x-kubernetes-preserve-unknown-fields": false };
  const identity = Object.entries({ group, version, kind: names.kind, plural: names.plural, scope });
  return [
    `export type ${identifier}Body = ${typeOf({ ...schema.openAPIV3Schema, ...closed, type: "object", properties })};\n`,
    `${docComment(schema.openAPIV3Schema.description, "")}export const ${identifier} = defineKind<${identifier}Body>()({`,
    ...identity.map(([key, value]) => `  ${key}: ${literal(value)},`),
    "});\n",
  ].join("\n");
}

const MARK = 'Made by "rouse types".';

/** Whether a file holds nothing of its owner's. A licence header may have been put above the mark. */
export const isReplaceable = (text: string): boolean => !text.trim() || text.includes(MARK);

/** A module that exports a kind for each CRD. Kinds of one name are told apart by their groups. */
export function moduleFor(given: readonly CrdSpec[], version?: string): string {
  const crds = [...new Map(given.map((crd) => [crdName(crd), crd])).values()];
  const taken = new Set<string>();
  const declarations = crds
    .sort((a, b) => (crdName(a) < crdName(b) ? -1 : 1))
    .map((crd) => {
      const plain = pascalCase(crd.names.kind);
      const shared = crds.some((other) => other !== crd && pascalCase(other.names.kind) === plain);
      let identifier = shared ? plain + pascalCase(crd.group) : plain;
      while (taken.has(identifier)) identifier += "_";
      taken.add(identifier);
      return declarationOf(crd, identifier, version);
    });
  const head = `// ${MARK} Run it again rather than edit this.\nimport { defineKind } from "rouse";\n`;
  return [head, ...declarations].join("\n");
}

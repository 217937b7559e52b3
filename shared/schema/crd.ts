import { z } from "zod";
import { checkNames } from "./crd-names.js";
import { withDefault } from "./defaults.js";
import type { PrinterColumn, ResourceDefinition } from "./definition.js";
import { field } from "./field.js";
import { isTransitionRule, type JsonSchema } from "./json-schema.js";
import { structuralSchema } from "./structural-schema.js";

/** A CRD as Rouse generates it: plain JSON, with one version. */
export interface CustomResourceDefinition {
  apiVersion: "apiextensions.k8s.io/v1";
  kind: "CustomResourceDefinition";
  metadata: { name: string; labels: Record<string, string> };
  spec: {
    group: string;
    scope: ResourceDefinition["scope"];
    names: {
      kind: string;
      listKind: string;
      plural: string;
      singular: string;
      shortNames?: string[];
      categories?: string[];
    };
    versions: [
      {
        name: string;
        served: true;
        storage: true;
        subresources?: { status: Record<string, never> };
        additionalPrinterColumns: PrinterColumn[];
        schema: { openAPIV3Schema: JsonSchema };
      },
    ];
  };
}

const DEFAULT_COLUMNS: readonly PrinterColumn[] = [
  { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: "Reason", jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
  { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
];

/**
 * The CRD for a custom resource. Throws on a name that Kubernetes would refuse, and on a schema that a CRD cannot
 * express.
 *
 * `spec` defaults to `{}` where that is valid, and is required otherwise. Only the API server can tell whether `{}`
 * passes a CEL rule, so a spec with a rule of its own is required too, unless it says `.prefault({})`.
 */
export function crdFor(definition: ResourceDefinition): CustomResourceDefinition {
  checkNames(definition);
  const { group, version, kind, plural, scope, shortNames, categories, columns = DEFAULT_COLUMNS } = definition;
  const spec = specSchema(definition.spec, `${kind}.spec`);
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}`, labels: { "app.kubernetes.io/managed-by": "rouse" } },
    spec: {
      group,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        ...(shortNames?.length ? { shortNames: [...shortNames] } : {}),
        ...(categories?.length ? { categories: [...categories] } : {}),
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: columns.map((column) => ({ ...column, type: column.type ?? "string" })),
          schema: {
            openAPIV3Schema: {
              type: "object",
              properties: {
                apiVersion: { type: "string" },
                kind: { type: "string" },
                metadata: { type: "object" },
                spec,
                status: statusSchema(definition.status ?? z.object({}), `${kind}.status`),
              },
              ...(spec.default === undefined && { required: ["spec"] }),
            },
          },
        },
      ],
    },
  };
}

function specSchema(spec: z.ZodType, path: string): JsonSchema {
  const schema = structuralSchema(spec, path);
  if (schema.type !== "object") throw new Error(`${path}: must be an object. Use z.object().`);
  const rulesAllowEmpty = (schema["x-kubernetes-validations"] ?? []).every(isTransitionRule);
  const defaultsToEmpty = schema.default === undefined && rulesAllowEmpty && spec.safeParse({}).success;
  return defaultsToEmpty ? withDefault(schema, {}) : schema;
}

/** No field is required, as a pass may write only part of the status. */
function statusSchema(status: z.ZodObject, path: string): JsonSchema {
  const { required, ...schema } = structuralSchema(status, path);
  if (schema.additionalProperties) throw new Error(`${path}: must have named fields. Remove .catchall().`);
  const properties = { ...schema.properties, ...structuralSchema(standardStatus(), path).properties };
  // A resource that has its own field of this name keeps it, and its receipts go into an annotation.
  properties.receipts ??= {
    type: "object",
    description: "What each controller's last pass read. It is Rouse's own record.",
    additionalProperties: { type: "string" },
  };
  return { ...schema, properties };
}

/** Looser than `metav1.Condition`, so that conditions which another operator left behind stay valid. */
function standardStatus(): z.ZodType {
  const condition = z.object({
    type: z.string(),
    status: z.enum(["True", "False", "Unknown"]),
    reason: z.string().optional(),
    message: z.string().optional(),
    lastTransitionTime: field.timestamp().optional(),
    observedGeneration: z.int().optional(),
  });
  return z.object({
    conditions: field.listMap(condition, "type").describe("The latest observations of the object's state."),
    observedGeneration: z.int().describe("The generation that this status describes."),
  });
}

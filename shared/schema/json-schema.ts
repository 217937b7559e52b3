/** The part of OpenAPI v3, with the Kubernetes extensions, that Rouse writes into a CRD. */
export interface JsonSchema {
  type?: "object" | "array" | "string" | "integer" | "number" | "boolean";
  description?: string;
  default?: unknown;
  nullable?: boolean;
  enum?: unknown[];
  format?: string;
  pattern?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: boolean;
  exclusiveMaximum?: boolean;
  multipleOf?: number;
  items?: JsonSchema;
  minItems?: number;
  maxItems?: number;
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema;
  required?: string[];
  allOf?: JsonSchema[];
  anyOf?: JsonSchema[];
  "x-kubernetes-preserve-unknown-fields"?: true;
  "x-kubernetes-int-or-string"?: true;
  "x-kubernetes-list-type"?: "map" | "set";
  "x-kubernetes-list-map-keys"?: string[];
  "x-kubernetes-validations"?: CelRule[];
}

/** A CEL expression that the API server enforces, and what it says when that is false. */
export interface CelRule {
  rule: string;
  message: string;
}

/** The error for a field that no CRD can express. */
export function inexpressible(path: string, what: string, instead: string): Error {
  return new Error(`${path}: a CRD cannot express ${what}. ${instead}.`);
}

/** Whether a rule compares a value with its previous one, and so runs only on updates. */
export function isTransitionRule({ rule }: CelRule): boolean {
  return /\boldSelf\b/.test(rule);
}

/** The CEL rules of a schema and of all that it contains. */
export function rulesWithin(schema: JsonSchema): CelRule[] {
  const children = [schema.items, schema.additionalProperties, ...Object.values(schema.properties ?? {})];
  const below = children.flatMap((child) => (child ? rulesWithin(child) : []));
  return [...(schema["x-kubernetes-validations"] ?? []), ...below];
}

/** The schema of an object's field or of a map's entry, if it has one. */
export function fieldOf(schema: JsonSchema | undefined, name: string): JsonSchema | undefined {
  const { properties = {}, additionalProperties } = schema ?? {};
  return Object.hasOwn(properties, name) ? properties[name] : additionalProperties;
}

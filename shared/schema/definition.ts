import type { z } from "zod";

/** A column of `kubectl get`. */
export interface PrinterColumn {
  name: string;
  /** Such as `.status.url`. */
  jsonPath: string;
  /** `"string"` unless given. */
  type?: "string" | "integer" | "number" | "boolean" | "date";
  /** Above 0, the column shows only with `-o wide`. */
  priority?: number;
  description?: string;
}

/** All that a custom resource's CRD is made from. */
export interface ResourceDefinition {
  group: string;
  version: string;
  kind: string;
  plural: string;
  scope: "Namespaced" | "Cluster";
  shortNames?: readonly string[];
  categories?: readonly string[];
  spec: z.ZodType;
  /** `conditions` and `observedGeneration` are always added, and replace fields of those names. */
  status?: z.ZodObject;
  /** Ready, Reason and Age unless given. */
  columns?: readonly PrinterColumn[];
}

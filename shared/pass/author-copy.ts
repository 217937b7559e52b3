import type { z } from "zod";
import type { KubeObject } from "../kube/object.js";
import { RECEIPT_PREFIX, withoutStatusReceipts } from "../protocol/fingerprint.js";
import { canonicalJson, isRecord } from "../runtime/json.js";
import { isCustomResource } from "../schema/resource.js";

const MAX_PROBLEMS = 5;

export function withoutReceipts(annotations: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => !key.startsWith(RECEIPT_PREFIX)));
}

/** `structuredClone` recurses, and the API server stores objects that nest deeper than the stack allows. */
function copyOf(object: KubeObject): KubeObject {
  try {
    return structuredClone(object);
  } catch {
    return JSON.parse(canonicalJson(object));
  }
}

export function specOf(object: KubeObject): unknown {
  return ("spec" in object ? object.spec : undefined) ?? {};
}

/**
 * An object as a controller gets it: a copy of its own, with no receipt to pass on to a child by accident, and with
 * the schema's defaults if `kind` has a schema that the spec meets.
 */
export function authorCopy(object: KubeObject, kind?: object): KubeObject {
  const copy = copyOf(withoutStatusReceipts(object));
  if ("status" in copy && copy.status === undefined) delete copy.status;
  if (copy.metadata.annotations) copy.metadata.annotations = withoutReceipts(copy.metadata.annotations);
  const parsed = kind && isCustomResource(kind) ? kind.definition.spec.safeParse(specOf(copy)) : undefined;
  return parsed?.success ? Object.assign(copy, { spec: parsed.data }) : copy;
}

/** Field paths with zod's messages, which do not quote the values. */
export function describeProblems(root: string, { issues }: z.ZodError): string {
  const problems = issues.slice(0, MAX_PROBLEMS).map(({ path, message }) => {
    const where = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
    return `${root}${where}: ${message}`;
  });
  const more = issues.length - problems.length;
  return problems.join("; ") + (more > 0 ? `; and ${more} more` : "");
}

/** The paths that parsing dropped. */
export function droppedPaths(raw: unknown, parsed: unknown, path: string): string[] {
  if (raw === parsed) return [];
  if (Array.isArray(raw) && Array.isArray(parsed)) {
    return raw.flatMap((item, index) => droppedPaths(item, parsed[index], `${path}[${index}]`));
  }
  if (!isRecord(raw) || !isRecord(parsed)) return [];
  return Object.keys(raw).flatMap((key) =>
    Object.hasOwn(parsed, key) ? droppedPaths(raw[key], parsed[key], `${path}.${key}`) : [`${path}.${key}`],
  );
}

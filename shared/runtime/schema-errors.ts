import type { $ZodError } from "zod/v4/core";

/**
 * Names the fields that failed a schema, such as "spec.replicas, the top level", or only the first `limit` of them.
 * It leaves out zod's messages, which can quote the input, so it is safe for data that holds credentials.
 */
export function invalidPaths({ issues }: $ZodError, limit = Infinity): string {
  return issues
    .slice(0, limit)
    .map(({ path }) => path.join(".") || "the top level")
    .join(", ");
}

/** Gives each failed field with zod's message. `root` is the path of the parsed value in the user's file. */
export function describeIssues(
  { issues }: $ZodError,
  { root = [], limit = Infinity }: { root?: string[]; limit?: number },
): string {
  return issues
    .slice(0, limit)
    .map(({ path, message }) => `${[...root, ...path].join(".")}: ${message}`)
    .join("; ");
}

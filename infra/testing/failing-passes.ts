import type { LogFields } from "../../shared/runtime/log.js";

const OUTCOMES = ["reconciled", "pass failed", "pass not answered", "the primary is gone"];
const MOST = 5;

/** A line for each primary whose last pass in the log failed. */
export function failingPasses(logs: readonly { message: string; fields: LogFields }[]): string[] {
  const last = new Map(
    logs
      .filter(({ message }) => OUTCOMES.includes(message))
      .map(({ fields }) => [`${fields.controller} over ${fields.name}`, fields]),
  );
  return [...last]
    .filter(([, { error }]) => error)
    .map(([pass, { error, at }]) => `The last pass of ${pass} failed: ${error}${at ? ` (at ${at})` : ""}`)
    .slice(-MOST);
}

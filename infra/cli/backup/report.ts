// What `rouse backup` and `rouse restore` print.
import { objectKey } from "../../../shared/kube/object.js";
import { FOUND } from "../operate/flags.js";
import { counted, table, type Line } from "../operate/output.js";
import type { Collected } from "./collect.js";
import { NOTICE } from "./file.js";
import type { Result } from "./restore.js";

export interface Saved {
  file: string;
  /** How many objects of each kind. */
  kinds: Record<string, number>;
  notes: string[];
  gaps: string[];
  notice: string;
}

export function savedIn(file: string, { backup, notes, gaps }: Collected): Saved {
  const kinds = new Map<string, number>();
  const count = (kind: string, more: number): unknown => more > 0 && kinds.set(kind, (kinds.get(kind) ?? 0) + more);
  for (const { object, states = [] } of backup.entries) {
    count(object.kind, 1);
    count("Receipt", states.length);
  }
  return { file, kinds: Object.fromEntries(kinds), notes, gaps, notice: NOTICE };
}

export function backupLines({ file, kinds, notes, gaps, notice }: Saved): Line[] {
  const total = Object.values(kinds).reduce((sum, count) => sum + count, 0);
  return [
    ...(total > 0 ? [...table([["KIND", "SAVED"], ...Object.entries(kinds)]), ""] : []),
    ...notes.map((note) => `Note: ${note}.`),
    ...gaps.map((gap): Line => ({ text: `Warning: ${gap}.`, colour: "yellow" })),
    `Saved ${counted(total, "object")} to ${file === "-" ? "standard output" : file}.`,
    notice,
  ];
}

const WOULD: Partial<Record<Result["outcome"], string>> = {
  created: "would create",
  completed: "would complete",
  held: "would hold",
  failed: "would fail",
};

export function restoreExitCode(results: readonly Result[]): number {
  const has = (...outcomes: Result["outcome"][]): boolean => results.some(({ outcome }) => outcomes.includes(outcome));
  return has("failed", "held") ? 1 : has("differs", "skipped") ? FOUND : 0;
}

export function restoreLines(results: readonly Result[], dryRun = false): Line[] {
  if (results.length === 0) return ["The backup is empty, so there is nothing to restore."];
  const word = (outcome: Result["outcome"]): string => (dryRun && WOULD[outcome]) || outcome;
  const rows = results.map((each) => [word(each.outcome), `${each.kind} ${objectKey(each)}`, each.detail ?? ""]);
  const totals = [...new Set(results.map(({ outcome }) => outcome))].map(
    (outcome) => `${word(outcome)}: ${results.filter((each) => each.outcome === outcome).length}`,
  );
  const code = restoreExitCode(results);
  return [
    ...table(rows),
    "",
    `${dryRun ? "Nothing was changed" : code === 1 ? "The restore is unfinished" : "Done"} (${totals.join(", ")}).`,
    ...(code === 1 && !dryRun
      ? ["What is held is paused or not yet created. Fix the cause, and run this command again."]
      : []),
    ...(results.some(({ outcome }) => outcome === "differs") ? ["What differs was left as it is in the cluster."] : []),
  ];
}

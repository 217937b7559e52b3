import { counted, type Line } from "../operate/output.js";
import type { Migration } from "./migrate.js";
import { MAX_FAILURES } from "./visit.js";

const MOST_KEPT = 5;

/** A conversion that forgets an optional field compiles, so this is the last chance to notice. */
function keptLines({ kept, storedVersion }: Migration): Line[] {
  if (kept.length === 0) return [];
  const shown = kept.slice(0, MOST_KEPT);
  return [
    { text: `  warning: these annotations hold values that are not in the spec of ${storedVersion}`, colour: "yellow" },
    ...shown.map(
      ({ annotation, objects, example }) => `    ${annotation} on ${counted(objects, "object")}, such as ${example}`,
    ),
    ...(kept.length > shown.length ? [`    and ${kept.length - shown.length} more`] : []),
    `  If the conversion should not leave them out, correct it. It does not repair an object that is stored as ${storedVersion}.`,
  ];
}

function linesOf(migration: Migration, dryRun: boolean): Line[] {
  const { resource, storedVersion, retired, objects, rewritten, writers, children, failures } = migration;
  const did = (past: string, plain: string): string => (dryRun ? `would ${plain}` : past);
  const steps = [
    ...(rewritten > 0 ? [`${did("stored", "store")} ${counted(rewritten, "object")} as ${storedVersion}`] : []),
    ...(children > 0
      ? [`${did("renewed", "renew")} the owner reference of ${counted(children, "child", "children")}`]
      : []),
  ].map((step) => `  ${step}`);
  if (failures.length > 0) {
    const more = failures.length >= MAX_FAILURES ? ` It stopped after ${failures.length} failures.` : "";
    return [
      { text: `${resource}: not migrated`, colour: "red" },
      ...steps,
      ...failures.map((failure) => `  ${failure}`),
      `  No version was retired, and nothing was deleted.${more} Mend the cause, and run this again.`,
    ];
  }
  for (const { manager, version, objects } of writers)
    steps.push(
      `  ${did("moved", "move")} the managedFields that ${manager} wrote as ${version}, on ${counted(objects, "object")}`,
    );
  if (retired.length > 0) steps.push(`  ${did("retired", "retire")} ${retired.join(", ")}`);
  if (steps.length === 0)
    return [`${resource}: nothing to migrate, with ${counted(objects, "object")} stored as ${storedVersion}`];
  return [{ text: `${resource}: ${did("migrated", "migrate")} to ${storedVersion}`, colour: "green" }, ...steps];
}

export function migrationLines(migrations: readonly Migration[], dryRun = false): Line[] {
  if (migrations.length === 0)
    return ["This cluster has no CRD that Rouse installed for these functions. See --functions."];
  return migrations.flatMap((migration) => [...linesOf(migration, dryRun), ...keptLines(migration)]);
}

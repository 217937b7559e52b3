import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { markdownOf, missedIn, sourceOf, tablesOf } from "./tables.js";

/**
 * The results that earlier runs left in these folders, as those of one run. Each measure comes whole from the last run
 * that has it, so that no ratio spans two runs.
 */
export function joinResults(folders) {
  const parts = folders.map((folder) => JSON.parse(readFileSync(join(folder, "results.json"), "utf8")));
  const [{ machine }] = parts;
  // A run from before a stage existed lacks that stage's sizes.
  const sizes = Object.assign({}, ...parts.toReversed().map((part) => part.sizes));
  const samples = {};
  for (const [index, part] of parts.entries()) {
    if (!isDeepStrictEqual([part.machine, { ...sizes, ...part.sizes, repeats: sizes.repeats }], [machine, sizes]))
      throw new Error(`${folders[index]} and ${folders[0]} differ in their machine or their sizes`);
    for (const measure of Object.values(part.samples).flatMap(Object.keys))
      for (const earlier of Object.values(samples)) delete earlier[measure];
    for (const [who, measures] of Object.entries(part.samples)) samples[who] = { ...samples[who], ...measures };
  }
  return {
    commands: parts.flatMap(({ commands }) => commands),
    minutes: parts.reduce((sum, { minutes }) => sum + minutes, 0),
    failures: parts.flatMap(({ failures }) => failures),
    isWhole: parts.some(({ isWhole }) => isWhole),
    ...{ machine, sizes, samples },
  };
}

/** Saves the results in the folder `out`, and returns what to print. */
export function publish(results, out) {
  mkdirSync(out, { recursive: true });
  // First, so that no fault in a table can lose a long run.
  writeFileSync(join(out, "results.json"), `${JSON.stringify(results, undefined, 1)}\n`);
  const tables = Object.values(tablesOf(results)).map(markdownOf).join("\n\n");
  const source = `From ${sourceOf(results)}\nSQS and Lambda were emulated on loopback.`;
  const figures = [source, ...results.failures, tables, missedIn(tables)].join("\n\n");
  writeFileSync(join(out, "figures.md"), `${figures}\n`);
  return `\n${figures}\n\nWrote results.json and figures.md to ${out}.`;
}

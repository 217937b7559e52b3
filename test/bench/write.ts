// `--write`, which puts each figure of a run in its place, and leaves those that the run did not measure.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { withCosts } from "./cost-figures.js";
import { moduleOf, perInvocationOf, perPassOf } from "./measured.js";
import { chartOf, mainRowsOf } from "./report.js";
import { medianOf } from "./samples.js";
import { FULL } from "./sizes.js";
import { missedIn, tablesOf, withTable } from "./tables.js";

/** Changes the text between the markers of this name. */
function withBlock(page, name, change) {
  const block = new RegExp(`(?<=<!-- bench:${name} -->)[^]*(?=<!-- /bench:${name} -->)`);
  if (!block.test(page)) throw new Error(`the markers <!-- bench:${name} --> and <!-- /bench:${name} --> are missing`);
  return page.replace(block, (text) => `\n\n${change(text.trim())}\n\n`);
}

function withTables(page, results) {
  let text = page;
  for (const [name, cells] of Object.entries(tablesOf(results)))
    text = withBlock(text, name, (block) => withTable(block, cells, results));
  return withBlock(text, "missed", () => missedIn(text));
}

/** The second cell of each row of the README's table, by how the row begins. What was not measured comes out as NaN. */
function headlinesOf({ samples }) {
  const median = (who, measure) => medianOf(samples, who, measure) ?? NaN;
  const rounded = (value) => Number(value.toPrecision(2));
  const mb = (measure) => `${Math.round(median("sqs", measure))} MB`;
  const times = (who, peer, measure) => `${rounded(median(who, measure) / median(peer, measure))} ×`;
  const seconds = (who) => `${rounded(median(who, "sweep-statusMs") / 1000)} s`;
  const idle = ["local", "sqs", "relay"].flatMap((who) => [median(who, "atRest"), median(who, "afterRestart")]);
  const [few, many] = ["few", "many"].map((size) => median("hub", `${size}-changeSeconds`));
  return {
    "Passes while nothing changes": `${Math.max(...idle)}`,
    "Memory of an idle forwarder": `${mb("idleMb")}, or ${times("sqs", "node", "idleMb")} bare Node`,
    "The same with": `${mb("manyMb")}, or ${times("sqs", "informer", "manyMb")} a tuned informer and ${times("sqs", "stock", "manyMb")} a stock one`,
    "From an edit to its status on `local`": `${times("local", "informer", "latency")} the time of the tuned informer`,
    "Creates a second on `local`": `${times("local", "informer", "createsPerSecond")} that informer, and ${times("local", "pepr", "createsPerSecond")} Pepr`,
    "One scheduled run that finds no work": `${rounded(median("idle", "sweep-gbSeconds"))} GB-seconds`,
    "From an edit to its status in that cluster": `${seconds("nudged")}, or ${seconds("nudged, cold")} with two cold starts`,
    "A staged rollout": `${Math.round(many)} s, or ${rounded(many / few)} × the time for ${FULL.fleet.members / 10}`,
  };
}

function withHeadlines(table, results) {
  const rows = table.split("\n");
  for (const [start, cell] of Object.entries(headlinesOf(results))) {
    const index = rows.findIndex((row) => row.startsWith(`| ${start}`));
    if (index < 0) throw new Error(`no row of the README's figures begins with "${start}"`);
    if (!cell.includes("NaN")) rows[index] = rows[index].replace(/[^|]*\|$/, ` ${cell} |`);
  }
  return rows.join("\n");
}

/** The chart has no parts to keep, so it needs every row that it shows. */
function hasChart({ samples }) {
  const has = (measure, names) => names.every((who) => samples[who]?.[measure]);
  return (
    has("latency", ["informer", "local", "sqs", "relay"]) && has("createsPerSecond", ["informer", "pepr", "local"])
  );
}

/** `root` is the repository's folder. Gives the files that changed. If it throws, none has. */
export function writeFigures(results, root) {
  if (!isDeepStrictEqual({ ...results.sizes, repeats: FULL.repeats }, FULL))
    throw new Error("--write needs results of the full sizes");
  const [perPass, perInvocation] = [perPassOf(results), perInvocationOf(results)];
  const priced = (page) => (perPass || perInvocation ? withCosts(page, perPass, perInvocation) : page);
  const edits = {
    "docs/reference/performance.md": (page) => withTables(page, results),
    "docs/reference/performance.svg": (svg) => (hasChart(results) ? chartOf(mainRowsOf(results)) : svg),
    "infra/cli/cost/measured.ts": (text) => (perPass ? moduleOf("PER_PASS", "one pass", perPass) : text),
    "infra/cli/cost/measured-sweeps.ts": (text) =>
      perInvocation ? moduleOf("PER_INVOCATION", "one invocation", perInvocation) : text,
    "docs/guides/cost.md": priced,
    "README.md": (page) => withBlock(priced(page), "headlines", (table) => withHeadlines(table, results)),
  };
  const changed = Object.entries(edits).flatMap(([file, edit]) => {
    const before = readFileSync(join(root, file), "utf8");
    const after = edit(before);
    return after === before ? [] : [[file, after]];
  });
  for (const [file, text] of changed) writeFileSync(join(root, file), text);
  return changed.map(([file]) => file);
}

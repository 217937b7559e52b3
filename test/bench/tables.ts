// The tables of docs/reference/performance.md, and how a run's figures replace those of an earlier run.
import { fleetRowsOf, loadRowsOf, mainRowsOf, short, sweepRowsOf } from "./report.js";
import { medianOf } from "./samples.js";

const MISSED = "**missed**";
const SORTS = {
  idle: "An idle sweep",
  "idle, cold": "An idle sweep, cold",
  "idle, large": "An idle sweep, ten times the objects",
  full: "A full sweep with nothing due",
  "full, large": "A full sweep, ten times the objects",
  busy: "A scheduled sweep that corrects drift",
  nudged: "A nudged sweep",
  "nudged, cold": "A nudged sweep, cold",
  nudge: "The nudge",
  "nudge, cold": "The nudge, cold",
  schedule: "The schedule, for one cluster",
};
const COLUMNS = {
  ms: "Time (ms)",
  cpuMs: "CPU (ms)",
  gbSeconds: "GB-seconds",
  slowedGbSeconds: "The same, slowed",
  roundTrips: "Round trips",
  connections: "Connections",
  uploadedKb: "Sent (KB)",
  downloadedKb: "Received (KB)",
  peakMb: "Peak memory (MB)",
};

function cellsOf(rows) {
  const cells = rows.map(
    ({ title, who, value, runs, least, most, ratio, ratioRange, of, target, met, gaveUp }, index) => [
      title === rows[index - 1]?.title ? "" : title,
      who,
      `${gaveUp ? "gave up at " : ""}${short(value)}`,
      least === most ? "" : `${short(least)} to ${short(most)}`,
      String(runs),
      of
        ? `${ratio.toFixed(2)} × ${of}${ratioRange ? ` (${ratioRange.map((end) => end.toFixed(2)).join(" to ")})` : ""}`
        : "",
      target ? `${target}${met ? "" : ` ${MISSED}`}` : "",
    ],
  );
  return [["Measure", "Of", "Median", "Range", "Runs", "Ratio", "Target"], ...cells];
}

function invocationCellsOf({ samples }) {
  const cell = (value) => (value === undefined ? "" : short(value));
  const cells = Object.entries(SORTS)
    .filter(([who]) => samples[who])
    .map(([who, title]) => [title, ...Object.keys(COLUMNS).map((key) => cell(medianOf(samples, who, `sweep-${key}`)))]);
  return [["Invocation", ...Object.values(COLUMNS)], ...cells];
}

/** The head and the rows of each table that has any, by the name in its markers. */
export function tablesOf(results) {
  const tables = {
    main: cellsOf(mainRowsOf(results)),
    load: cellsOf(loadRowsOf(results)),
    fleet: cellsOf(fleetRowsOf(results)),
    sweeps: cellsOf(sweepRowsOf(results)),
    invocations: invocationCellsOf(results),
  };
  return Object.fromEntries(Object.entries(tables).filter(([, cells]) => cells.length > 1));
}

/** Markdown that also reads well on a terminal. */
export function markdownOf([head, ...rows]) {
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((row) => row[column].length)));
  return [head, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`)
    .join("\n");
}

const rowsIn = (text) =>
  (text.match(/^\|.*/gm) ?? []).map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );

/** The rows of each measure, by its title. Only the first of them has that title in its first cell. */
function measuresOf(rows) {
  const measures = new Map();
  let title;
  for (const row of rows) measures.set((title = row[0] || title), [...(measures.get(title) ?? []), row]);
  return measures;
}

/** Names the run, and what it ran on. */
export function sourceOf({ commands, minutes, machine, failures }) {
  const { cores, cpu, memoryGb, node, kubernetes, etcd } = machine;
  const from = new Intl.ListFormat("en-GB").format(commands.map((command) => `\`${command}\``));
  const failed = [...new Set(failures.map((failure) => failure.split(": ")[0]))].join("; ");
  return `${from}, which took ${Math.ceil(minutes)} minutes on ${cores} cores (${cpu}) and ${memoryGb} GB,
with Node ${node}, Kubernetes ${kubernetes} and etcd ${etcd}.${failed && ` **Failed, and left out: ${failed}.**`}`;
}

/**
 * `block` is a table, followed by paragraphs that name the runs behind it. A partial run replaces a measure only if it has
 * all of that measure's rows, so that no ratio spans two runs.
 */
export function withTable(block, [head, ...rows], results) {
  const [before, now] = [results.isWhole ? [] : rowsIn(block).slice(2), rows].map(measuresOf);
  const taken = new Map([...now].filter(([title, { length }]) => length >= (before.get(title)?.length ?? 0)));
  if (taken.size === 0) return block;
  const merged = new Map([...before, ...taken]);
  const earlier = block.split("\n\n").filter((paragraph) => !paragraph.startsWith("|"));
  const sources =
    merged.size === taken.size
      ? [`These figures are from ${sourceOf(results)}`]
      : [...earlier, `Some rows are from ${sourceOf(results)}\nThey are: ${[...taken.keys()].join("; ")}.`];
  return [markdownOf([head, ...[...merged.values()].flat()]), ...new Set(sources)].join("\n\n");
}

/** A list of the rows that miss their targets, in all the tables of `text`. */
export function missedIn(text) {
  let title;
  const missed = rowsIn(text).flatMap((row) => {
    title = row[0] || title;
    const [, who, value, , , ratio, target] = row;
    if (!target?.endsWith(MISSED)) return [];
    const figure = value.startsWith("gave up") ? value : `is at ${ratio.replace(/ \(.*/, "") || value}`;
    return `- ${title}: \`${who}\` ${figure}, and the target is ${target.replace(` ${MISSED}`, "")}.`;
  });
  return missed.join("\n") || "No row misses its target.";
}

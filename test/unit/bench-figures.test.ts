// `npm run bench -- --write`, on made-up results and a copy of the files that it rewrites.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { joinResults, publish } from "../bench/publish.js";
import { FULL, QUICK } from "../bench/sizes.js";
import { writeFigures } from "../bench/write.js";
import { tempFolder } from "../support/cli.js";

const PAGE = "docs/reference/performance.md";
const FILES = [
  PAGE,
  "docs/reference/performance.svg",
  "infra/cli/cost/measured.ts",
  "infra/cli/cost/measured-sweeps.ts",
  "docs/guides/cost.md",
  "README.md",
];

const once = (figures) => Object.fromEntries(Object.entries(figures).map(([measure, value]) => [measure, [value]]));
const changes = { latency: 30, atRest: 0, afterRestart: 2, passesPerChange: 2, invocations: 4, gbSeconds: 0.5 };
const sweep = once({ "sweep-gbSeconds": 0.11, "sweep-slowedGbSeconds": 9, "sweep-statusMs": 2500 });
const SORTS = ["schedule", "idle", "idle, cold", "busy", "nudge, cold", "nudged", "nudged, cold"];
const SAMPLES = {
  node: once({ idleMb: 40 }),
  informer: once({ latency: 20, manyMb: 100, createsPerSecond: 100 }),
  stock: once({ manyMb: 500 }),
  pepr: once({ createsPerSecond: 10 }),
  local: once({ ...changes, createsPerSecond: 90 }),
  sqs: once({ ...changes, sqsRequests: 6, idleMb: 44, manyMb: 50, fewMb: 45, hungMs: 80, hungUnloadedMs: 20 }),
  relay: once(changes),
  hub: once({ "few-changeSeconds": 3, "many-changeSeconds": 33 }),
  traced: once({ tracingLatency: 22 }),
  untraced: once({ tracingLatency: 20 }),
  table: once({ lineTableMs: 303 }),
  "no table": once({ lineTableMs: 300 }),
  ...Object.fromEntries(SORTS.map((sort) => [sort, sweep])),
};
const WHOLE = {
  commands: ["npm run bench"],
  minutes: 50,
  machine: { cpu: "Abacus", cores: 2, memoryGb: 8, node: "20.1.0", kubernetes: "1.34.0", etcd: "3.4.0" },
  sizes: FULL,
  failures: [],
  isWhole: true,
  samples: SAMPLES,
};
const partial = (samples) => ({ ...WHOLE, commands: ["npm run bench -- --only some"], isWhole: false, samples });

function copyOfFiles(context) {
  const root = tempFolder(context);
  for (const file of FILES) cpSync(file, join(root, file));
  return { root, read: (file) => readFileSync(join(root, file), "utf8").replace(/ +/g, " ") };
}

test("the saved results of a whole run replace every figure, and writing them again changes nothing", (context) => {
  const [{ root, read }, out] = [copyOfFiles(context), tempFolder(context)];
  publish(WHOLE, out);
  expect(writeFigures(joinResults([out]), root)).toEqual(FILES);

  const block = (name) => read(PAGE).split(`bench:${name} -->`)[1];
  expect(block("main")).toContain("| traced | 22 | | 1 | 1.10 × untraced |");
  expect(block("main")).toContain("| table | 303 | | 1 | 1.01 × no table |");
  expect(block("main")).not.toContain("Round trips");
  expect(block("load")).toContain("| sqs | 80 | | 1 | 4.00 × unloaded | ≤ 3 **missed** |");
  expect(block("fleet")).toContain("| hub | 33 | | 1 | 11.00 × 20 | ≤ 15 |");
  expect(block("sweeps")).toContain("| GB-seconds of an idle sweep | idle | 0.11 |");
  expect(block("invocations")).toContain("| A nudged sweep, cold | | | 0.11 | 9 |");
  expect(block("missed")).toContain("another cluster (ms): `sqs` is at 4.00 × unloaded, and the target is ≤ 3.");
  expect(block("missed")).toContain("- Passes after a restart: `relay` is at 2, and the target is ≤ 0.");
  expect(read(PAGE).match(/from `npm run bench.*/g)).toEqual(Array(5).fill(expect.stringContaining("Abacus")));
  expect(read("docs/reference/performance.svg")).toContain("9.00 × pepr");

  const headlines = read("README.md").split("bench:headlines -->")[1];
  expect(headlines.match(/(?<=\| )[^|]*(?= \|$)/gm)).toEqual([
    "Rouse",
    "2",
    "44 MB, or 1.1 × bare Node",
    "50 MB, or 0.5 × a tuned informer and 0.1 × a stock one",
    "1.5 × the time of the tuned informer",
    "0.9 × that informer, and 9 × Pepr",
    "0.11 GB-seconds",
    "2.5 s, or 2.5 s with two cold starts",
    "33 s, or 11 × the time for 20",
  ]);
  expect(read("infra/cli/cost/measured.ts")).toContain("sqs: { sqsRequests: 3, invocations: 2, gbSeconds: 0.25 },");
  expect(read("infra/cli/cost/measured-sweeps.ts")).toContain("cold: { gbSeconds: 9, logKb: 0, uploadedKb: 0 },");
  expect(writeFigures(WHOLE, root)).toEqual([]);
});

test("the dollar amounts follow the run's own figures", (context) => {
  const { root, read } = copyOfFiles(context);
  const amounts = () => ["[`sqs`]", "[No pod]"].map((row) => read("README.md").split(`\n| ${row}`)[1].split("\n")[0]);
  const [sqs, podless] = amounts();
  writeFigures(partial(Object.fromEntries(SORTS.map((sort) => [sort, sweep]))), root);
  expect(amounts()).toEqual([sqs, expect.not.stringContaining(podless)]);
  writeFigures(WHOLE, root);
  expect(amounts()[0]).not.toBe(sqs);
});

test("a partial run rewrites only the measures that it has in full, and names them", (context) => {
  const { root, read } = copyOfFiles(context);
  writeFigures(WHOLE, root);
  const before = read(PAGE).split("\n");
  const later = partial({ sqs: once({ hungMs: 40, hungUnloadedMs: 20, latency: 99 }) });
  expect(writeFigures(later, root)).toEqual([PAGE]);

  const after = read(PAGE).split("\n");
  const only = (lines, others) => lines.filter((line) => !others.includes(line) && !line.startsWith("| -"));
  expect(only(before, after)).toEqual(Array(2).fill(expect.stringContaining("One edit while 20 hang")));
  expect(only(after, before)).toEqual([
    expect.stringContaining("| sqs | 40 | | 1 | 2.00 × unloaded | ≤ 3 |"),
    expect.stringContaining("These figures are from `npm run bench -- --only some`"),
  ]);

  writeFigures(partial({ traced: once({ tracingLatency: 30 }), untraced: SAMPLES.untraced }), root);
  expect(read(PAGE)).toContain("1.50 × untraced");
  expect(read(PAGE)).toContain("1.01 × no table");
  expect(read(PAGE)).toMatch(
    /Some rows are from `npm run bench -- --only some`.*\n.*\nThey are: [^;]*tracing \(ms\)\./,
  );
});

test("quick results, or a page that has lost a row or a marker, change no file", (context) => {
  const { root, read } = copyOfFiles(context);
  const before = read(PAGE);
  expect(() => writeFigures({ ...WHOLE, sizes: QUICK }, root)).toThrow("full sizes");
  writeFileSync(join(root, "README.md"), read("README.md").replace("| A staged rollout", "| A rollout"));
  expect(() => writeFigures(WHOLE, root)).toThrow('"A staged rollout"');
  writeFileSync(join(root, "README.md"), "");
  expect(() => writeFigures(WHOLE, root)).toThrow("<!-- bench:headlines -->");
  expect(read(PAGE)).toBe(before);
});

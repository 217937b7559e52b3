// `npm run bench`. Its flags are described in docs/evidence/benchmark.md.
import { existsSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { measureChanges, measureCreates } from "./changes.js";
import { measureDistantChanges, measureGlance, measureWidePass } from "./cloud.js";
import { measureColdStart } from "./cold-start.js";
import { CONTENDERS } from "./contenders.js";
import { measureFanOut, measureTurns } from "./fan-out.js";
import { measureFleet, measureMemberMemory } from "./fleet.js";
import { measureHung } from "./hung.js";
import { ALL_FUNCTIONS, BUNDLED, here, openLab } from "./lab.js";
import { measureLarge } from "./large.js";
import { run, stopAll } from "./processes.js";
import { joinResults, publish } from "./publish.js";
import { measureRefusedEverywhere, measureRefusedOnPrimaries } from "./refused.js";
import { measureIdleMemory, measureKubeconfigMemory, measureScale } from "./scale.js";
import { measureSelectors } from "./selectors.js";
import { FULL, QUICK } from "./sizes.js";
import { measureSweeps } from "./sweeps.js";
import { measureTracing } from "./tracing.js";
import { writeFigures } from "./write.js";

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

const text = { type: "string" };
const { values: flags, positionals: parts } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: "boolean" },
    only: text,
    contenders: text,
    repeats: text,
    minutes: text,
    out: text,
    join: { type: "boolean" },
    write: { type: "boolean" },
  },
});

function refuse(message) {
  console.error(message);
  process.exit(2);
}

function count(flag, fallback) {
  if (flags[flag] === undefined) return fallback;
  return /^[1-9]\d*$/.test(flags[flag]) ? Number(flags[flag]) : refuse(`--${flag} takes a whole number above 0`);
}

function chosen(flag, choices) {
  const names = flags[flag]?.split(",") ?? choices;
  if (!names.every((name) => choices.includes(name))) refuse(`--${flag} takes any of ${choices.join(", ")}`);
  return choices.filter((name) => names.includes(name));
}

const out = flags.out ?? join(".rouse", "bench");
if (flags.write && flags.quick) refuse("--write needs the full sizes, so it cannot go with --quick");

function report(results) {
  console.log(publish(results, out));
  if (!flags.write) return;
  try {
    const written = writeFigures(results, here("../.."));
    console.log(written.length > 0 ? `Rewrote the figures in ${written.join(", ")}.` : "--write changed no file.");
  } catch (error) {
    refuse(`No figure was rewritten: ${error.message}`);
  }
}

if (flags.join) {
  if (parts.length === 0) refuse("--join takes the folders that earlier runs wrote to");
  report(joinResults(parts));
  process.exit();
}
if (parts.length > 0) refuse(`${parts[0]} is not a flag`);

const preset = flags.quick ? QUICK : FULL;
const sizes = { ...preset, repeats: count("repeats", preset.repeats) };
const endsAt = count("minutes", Infinity) * 60_000;
const contenders = chosen("contenders", Object.keys(CONTENDERS));
const [samples, failures] = [{}, []];

function keep(who, measure, value, { gaveUp } = {}) {
  ((samples[who] ??= {})[measure] ??= []).push(value);
  if (gaveUp !== undefined) keep(who, `${measure}GaveUp`, Number(gaveUp));
}

/** Keeps what `action` records only if it ends well, and lets the run go on if it does not. */
async function turn(title, action) {
  console.error(`${Math.round(performance.now() / 1000)} s: ${title}`);
  const recorded = [];
  try {
    await action((...sample) => recorded.push(sample));
    for (const sample of recorded) keep(...sample);
  } catch (error) {
    console.error(error);
    failures.push(`${title}: ${error.message.split("\n")[0]}`);
    await stopAll();
  }
}

const alone = (title, functions, measure) => (lab) =>
  turn(title, (record) => lab.onNewCluster(functions, (cluster) => measure(cluster, sizes, record)));
const inOrder = (names, repeat) => (repeat % 2 ? names.toReversed() : names);

/** Gives each of these contenders, if chosen, a turn at each measure in each repeat, all on one cluster. */
const inTurns =
  (title, functions, names, measures, repeats = sizes.repeats) =>
  (lab) =>
    lab.onNewCluster(functions, async (cluster) => {
      for (let repeat = 0; repeat < repeats; repeat++) {
        for (const name of inOrder(names, repeat).filter((each) => contenders.includes(each)))
          for (const measure of measures)
            await turn(`${title}, ${name}`, (record) => measure(cluster, name, sizes, record.bind(null, name)));
      }
    });

/** These run once unless `--repeats` asks for more, as each figure already rests on many edits or passes. */
const underLoad = (title, names, ...measures) => inTurns(title, ["crowd"], names, measures, count("repeats", 1));

const STAGES = {
  idle: alone("idle", BUNDLED, measureIdleMemory),
  kubeconfig: alone("kubeconfig", ["bench"], measureKubeconfigMemory),
  cold: alone("cold", BUNDLED, measureColdStart),
  async changes(lab) {
    for (let repeat = 0; repeat < sizes.repeats; repeat++) {
      await lab.onNewCluster(["bench"], async (cluster) => {
        for (const name of inOrder(contenders, repeat))
          await turn(`changes, ${name}`, (record) =>
            measureChanges(cluster, name, sizes, record.bind(null, name), repeat),
          );
      });
    }
  },
  tracing: alone("tracing", ["bench"], measureTracing),
  distant: inTurns("distant", ["bench", "wide"], ["sqs", "relay"], [measureDistantChanges, measureWidePass]),
  glance: inTurns("glance", ["glance"], ["relay"], [measureGlance]),
  scale: alone("scale", ["bench"], measureScale),
  /** The longest stage. `sqs` and `relay` have no target here and run only when named; the floor and Pepr run once. */
  async creates(lab) {
    const names = contenders.filter((name) => flags.contenders || !["sqs", "relay"].includes(name));
    const lastMs = {};
    for (let repeat = 0; repeat < sizes.repeats; repeat++) {
      for (const name of inOrder(names, repeat)) {
        const started = performance.now();
        if (repeat > 0 && (["floor", "pepr"].includes(name) || started + lastMs[name] > endsAt)) continue;
        await turn(`creates, ${name}`, (record) =>
          lab.onNewCluster(["bench"], (cluster) => measureCreates(cluster, name, sizes, record.bind(null, name))),
        );
        lastMs[name] = performance.now() - started;
      }
    }
  },
  refused: underLoad("refused", ["sqs"], measureRefusedOnPrimaries, measureRefusedEverywhere),
  selectors: underLoad("selectors", ["sqs"], measureSelectors),
  fanout: underLoad("fanout", ["local", "sqs"], measureFanOut),
  turns: underLoad("turns", ["local", "sqs"], measureTurns),
  hung: underLoad("hung", ["sqs"], measureHung),
  large: underLoad("large", ["local", "sqs"], measureLarge),
  member: alone("member", ["fleet", "parcel"], measureMemberMemory),
  fleet: alone("fleet", ["fleet"], (...given) => measureFleet(...given, endsAt)),
  sweeps: (lab) => lab.onNewCluster(BUNDLED, (cluster) => measureSweeps(cluster, sizes, turn)),
};
const stages = chosen("only", Object.keys(STAGES));

const withPeers = stages.some((stage) => ["changes", "scale", "creates"].includes(stage));
if (withPeers && !existsSync(here("peers/node_modules"))) {
  console.error("Installing the peers");
  await run("npm", ["ci", "--ignore-scripts"], { cwd: here("peers") });
}
const lab = await openLab({ withPeers });
const machine = {
  cpu: cpus()[0].model,
  cores: cpus().length,
  memoryGb: Math.round(totalmem() / 2 ** 30),
  node: process.versions.node,
};
let finished = false;
// On Ctrl-C too: what was measured until then is still worth having.
process.on("exit", () => {
  if (!finished) failures.push("the run did not reach its end");
  const given = process.argv
    .slice(2)
    .join(" ")
    .replace(/ ?--out[ =]\S+/, "")
    .trim();
  const commands = [given ? `npm run bench -- ${given}` : "npm run bench"];
  const minutes = performance.now() / 60_000;
  // Only a whole run shows that a row which it lacks is out of date.
  const isWhole = !flags.only && !flags.contenders && !flags.minutes && failures.length === 0;
  report({ commands, minutes, machine: { ...machine, ...lab.versions }, sizes, failures, isWhole, samples });
});
async function runStages(names, on) {
  for (const stage of names) await STAGES[stage](on);
}
// A quick run leaves too little behind to be worth more than one cluster. But sweeps would serve all that it has left.
const sharing = stages.filter((stage) => flags.quick && stage !== "sweeps");
if (sharing.length > 0) {
  await lab.onNewCluster(ALL_FUNCTIONS, (cluster) =>
    runStages(sharing, { onNewCluster: (_, action) => action(cluster) }),
  );
}
await runStages(
  stages.filter((stage) => !sharing.includes(stage)),
  lab,
);
finished = true;
process.exit(failures.length > 0 ? 1 : 0);

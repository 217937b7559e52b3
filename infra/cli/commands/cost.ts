import { InvalidArgumentError, Option, type Command } from "commander";
import type { Workload } from "../cost/bill.js";
import { POD_PRICE } from "../cost/prices.js";
import { editsOf, STACK } from "../cost/sweeps.js";
import { allNamespacesOption, duration, operating, type OperateFlags } from "../operate/flags.js";
import { counted, finish, span } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { checkInOption, positiveInteger } from "../options.js";
import { UsageError } from "../usage.js";

type CostFlags = OperateFlags & Omit<Workload, "operators"> & { operators?: number; measure?: number };

function amount(text: string): number {
  if (/^\d{1,12}(\.\d+)?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a plain number, such as 20000 or 4.50.");
}

const wholeNumber = (text: string): number => (text === "0" ? 0 : positiveInteger(text));

function sweepMinutes(text: string): number {
  if (/^[1-9]\d?$/.test(text) && Number(text) <= 60) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1 to 60.");
}

function checkCounts(flags: CostFlags): void {
  const { clusters, watchedClusters = 0, freeClusters = 0, unreachableClusters = 0, editsPerDay = 0 } = flags;
  if (watchedClusters > clusters) throw new UsageError(`--watched-clusters is more than the ${clusters} of --clusters`);
  if (freeClusters + unreachableClusters > clusters)
    throw new UsageError(
      `--free-clusters and --unreachable-clusters add up to more than the ${clusters} of --clusters; count one that is both as free`,
    );
  if (!flags.measure && editsPerDay > flags.passesPerDay)
    throw new UsageError(
      `each edit causes a pass, so --edits-per-day cannot be above the ${flags.passesPerDay} of --passes-per-day`,
    );
}

/** `parcel` runs in a member's own process whatever the delivery, so it adds nothing to any of the bills. */
async function billedOf(names: readonly string[]): Promise<string[]> {
  const { findFunctions, isMemberOnly } = await import("../../build/sources.js");
  if (!names.includes("parcel") || !findFunctions(["parcel"]).some(isMemberOnly)) return [...names];
  const billed = names.filter((name) => name !== "parcel");
  if (billed.length === 0)
    throw new Error("parcel runs only in a member's own process, so it has no cloud bill to compare");
  console.error("parcel is left out, as it runs only in a member's own process.");
  return billed;
}

/** The same holds for the functions that an install keeps beside its forwarder with `--local`. */
async function billedPart(scope: Scope): Promise<Scope> {
  const { remoteOf } = await import("../../install/record.js");
  const remote = remoteOf(scope.install, scope.descriptions);
  // If only such functions were asked for, the question is what they would cost in the cloud.
  const names = await billedOf((remote.length > 0 ? remote : scope.descriptions).map(({ name }) => name));
  return {
    ...scope,
    descriptions: scope.descriptions.filter(({ name }) => names.includes(name)),
    controllers: scope.controllers.filter((known) => names.includes(known.function)),
  };
}

async function measured(
  flags: CostFlags,
  ms: number,
  command: Command,
): Promise<Pick<Workload, "passesPerDay"> & Partial<Workload>> {
  const { openScope } = await import("../operate/scope.js");
  const { measureRate } = await import("../cost/rate.js");
  const { inUse } = await import("../operate/in-use.js");
  const { checkInSecondsOf } = await import("../operate/check-ins.js");
  const scope = await billedPart(await inUse(await openScope(flags)));
  console.error(`Counting passes for ${span(ms)}.`);
  const { passes, passesPerDay } = await measureRate(scope, flags.namespace, ms);
  console.error(`Saw ${counted(passes, "pass", "passes")}. Resyncs are added to that rate.`);
  const given = command.getOptionValueSource("checkInSeconds") !== "default";
  const checkInSeconds = given ? flags.checkInSeconds : await checkInSecondsOf(scope, scope.installNamespace);
  const { operators = scope.descriptions.length, controllers = scope.controllers.length } = flags;
  return { passesPerDay, operators, controllers, checkInSeconds };
}

async function estimate(flags: CostFlags, command: Command): Promise<void> {
  const { atRest, bills } = await import("../cost/bill.js");
  const { billLines } = await import("../cost/lines.js");
  const { passesPerDay, clusters, watchedClusters = 0, replicas, podPrice, freeTier } = flags;
  const { freeClusters = 0, unreachableClusters = 0 } = flags;
  checkCounts(flags);
  const named = flags.measure ? [] : await billedOf(flags.functions ?? []);
  const { operators = named.length || 1 } = flags;
  const given = {
    passesPerDay,
    clusters,
    watchedClusters,
    freeClusters,
    unreachableClusters,
    editsPerDay: flags.editsPerDay,
    sweepMinutes: flags.sweepMinutes,
    operators,
    controllers: flags.controllers ?? operators,
    metrics: flags.metrics,
    replicas,
    podPrice,
    freeTier,
    checkInSeconds: flags.checkInSeconds,
  };
  const seen = flags.measure ? await measured(flags, flags.measure, command) : {};
  const workload = { ...given, forwarderPrice: flags.forwarderPrice ?? podPrice, ...seen };
  const all = bills(workload);
  const assumed = !flags.measure && command.getOptionValueSource("passesPerDay") === "default";
  const caveat = assumed ? ["The rate is assumed, and no cluster was asked: see --passes-per-day and --measure."] : [];
  const data = {
    workload: { ...workload, editsPerDay: editsOf(workload) },
    bills: all,
    podlessAtRest: atRest(workload),
  };
  finish(flags, data, [...billLines(workload, all), ...caveat]);
}

export function addCostCommand(program: Command): void {
  const command = program
    .command("cost")
    .description("compare the monthly bill of each delivery, of no pod, and of always-on operators")
    .option("--passes-per-day <n>", "in each cluster", amount, 10_000)
    .option("--edits-per-day <n>", "how many of those an edit to a primary causes (default: a tenth)", amount)
    .addOption(
      new Option("--measure <time>", "count the passes in a cluster for this long instead")
        .argParser(duration)
        .conflicts("passesPerDay"),
    )
    .option("--clusters <n>", "how many clusters", positiveInteger, 1)
    .option(
      "--free-clusters <n>",
      "how many of them have spare room on a node, so that a pod costs nothing",
      wholeNumber,
    )
    .option(
      "--unreachable-clusters <n>",
      "how many of the others the cloud cannot reach, so that they keep a pod",
      wholeNumber,
    )
    .option("--watched-clusters <n>", "how many have an alarm on AWS for when they go silent", wholeNumber)
    .option(
      "--operators <n>",
      "how many functions, each in place of an operator (default: 1, or as measured)",
      positiveInteger,
    )
    .option(
      "--controllers <n>",
      "how many those hold, each with its own metrics (default: one each, or as measured)",
      positiveInteger,
    )
    .option("--no-metrics", "when ROUSE_METRICS=off keeps the Lambdas from writing metrics to CloudWatch")
    .option("--replicas <n>", "of an operator and of a forwarder alike", positiveInteger, 2)
    .option("--pod-price <dollars>", "a pod for a month; the default is Fargate's 0.25 vCPU, 0.5 GB", amount, POD_PRICE)
    .option("--forwarder-price <dollars>", "a forwarder's pod on sqs and relay (default: --pod-price)", amount)
    .option("--no-free-tier", "when the account's free tier is used up")
    .option("--sweep-minutes <n>", "the time between sweeps of a cluster with no pod", sweepMinutes, STACK.sweepMinutes)
    .addOption(checkInOption())
    .addOption(allNamespacesOption())
    .action(estimate);
  operating(command, {
    namespace: "with --measure, all that are served",
    examples: [
      "rouse cost --operators 5 --clusters 20 --passes-per-day 50000",
      "rouse cost --clusters 10 --free-clusters 4 --unreachable-clusters 1 --passes-per-day 500",
      "rouse cost --measure 10m",
    ],
    exitCodes: "0 done",
  });
}

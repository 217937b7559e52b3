import { DEFAULT_TUNING } from "../../forwarder/tuning.js";
import { PER_INVOCATION } from "./measured-sweeps.js";
import { PER_PASS } from "./measured.js";
import { metricsUsage } from "./metrics.js";
import { DAYS_A_MONTH, HOURS_A_MONTH, NOTHING, PRICES, type Usage } from "./prices.js";
import { editsOf, RESYNCS_A_DAY, STACK, swept, type PerInvocation } from "./sweeps.js";

export interface Workload {
  /** In each cluster. */
  passesPerDay: number;
  /** How many of those an edit to a primary causes. */
  editsPerDay?: number;
  clusters: number;
  /** Those in which a pod costs nothing. */
  freeClusters?: number;
  /** Those of the others that the cloud cannot reach. Where an option needs to, they stay on `local`. */
  unreachableClusters?: number;
  /** Each is one function, with one queue, and would otherwise be one operator in each cluster. */
  operators: number;
  /** In all functions together. The default is one in each. */
  controllers?: number;
  /** `false` if the Lambdas write no metrics, as with `ROUSE_METRICS=off`. */
  metrics?: boolean;
  replicas: number;
  podPrice: number;
  forwarderPrice?: number;
  freeTier: boolean;
  /** The time between a forwarder's check-ins with each function. With 0 there are none. */
  checkInSeconds?: number;
  sweepMinutes?: number;
  /** The clusters that have an alarm for when they go silent. Each takes an alarm and a metric. */
  watchedClusters?: number;
}

/** `mixed` has no pod where one costs money, and `local` where it does not. */
export type Option = "operators" | "local" | "sqs" | "relay" | "podless" | "mixed";
export type Rival = "operators" | "local";

export interface Bill {
  option: Option;
  pods: number;
  /** How many clusters the cloud serves. */
  served: number;
  usage: Usage;
  /** `metrics` is for those of the controllers. `other` is for their log lines, and the logs and decryptions of sweeps. */
  dollars: { pods: number; sqs: number; lambda: number; alarms: number; metrics: number; other: number; total: number };
  /** With no pod: the function time that a cluster's sweeps take in a day. */
  sweepMinutesPerDay?: number;
  /** For all but the rivals: the passes a day in each cluster up to which it costs less. `null`: at no rate. */
  breakEven?: Record<Rival, number | null>;
}

type PerPass = typeof PER_PASS;
type Cloud = Pick<Bill, "usage" | "sweepMinutesPerDay">;

const HIGHEST_RATE = 1e12;

/** The alarms of a deployment with one delivery, as infra/clouds/aws/stack.ts makes them. */
const ALARMS = { sqs: { shared: 2, perFunction: 3 }, relay: { shared: 1, perFunction: 2 } };

export function checkInsPerMonth({
  checkInSeconds = DEFAULT_TUNING.checkInMs / 1000,
  clusters,
  operators,
}: Workload): number {
  return checkInSeconds > 0 ? (clusters * operators * HOURS_A_MONTH * 3600) / checkInSeconds : 0;
}

/** How many of the clusters that pay for their pods, and of those that do not, the cloud serves. */
function servedBy(option: Option, workload: Workload): { paid: number; free: number } {
  const { clusters, freeClusters: free = 0, unreachableClusters = 0 } = workload;
  if (option === "operators" || option === "local") return { paid: 0, free: 0 };
  return {
    paid: clusters - free - (option === "relay" ? 0 : unreachableClusters),
    free: option === "mixed" ? 0 : free,
  };
}

function delivered(option: "sqs" | "relay", workload: Workload, perPass: PerPass): Cloud {
  const { passesPerDay, clusters, operators } = workload;
  const each = { ...NOTHING, ...perPass[option] };
  // A check-in is one invocation, and is billed like one of a pass: with its share of the time, and on sqs a message.
  const billed = passesPerDay * clusters * DAYS_A_MONTH + checkInsPerMonth(workload) / each.invocations;
  const usage = {
    ...NOTHING,
    sqsRequests: billed * each.sqsRequests + (option === "sqs" ? operators * PRICES.idlePollsPerQueue : 0),
    invocations: billed * each.invocations,
    gbSeconds: billed * each.gbSeconds,
    alarms: ALARMS[option].shared + operators * ALARMS[option].perFunction,
  };
  return { usage };
}

/** Here `workload.clusters` are those that the cloud serves. With none, nothing is deployed. */
function cloudOf(option: Option, workload: Workload, perPass: PerPass, perInvocation: PerInvocation): Cloud {
  const { clusters, passesPerDay, sweepMinutes = STACK.sweepMinutes } = workload;
  if (clusters === 0) return { usage: NOTHING };
  if (option === "sqs" || option === "relay") return delivered(option, workload, perPass);
  const activity = { passesPerDay, editsPerDay: editsOf(workload), sweepMinutes };
  const { usage, minutesPerDay } = swept(clusters, activity, perPass.sqs.gbSeconds, perInvocation);
  return { usage, sweepMinutesPerDay: minutesPerDay };
}

function metricsOf(option: Option, workload: Workload, served: number): Pick<Usage, "metrics" | "logGb"> {
  const { passesPerDay, operators, controllers = operators, metrics = true } = workload;
  if (!metrics) return NOTHING;
  const delivery = option === "sqs" || option === "relay" ? option : "podless";
  const resyncs = delivery === "podless" ? RESYNCS_A_DAY : 0;
  return metricsUsage(delivery, served * (passesPerDay + resyncs) * DAYS_A_MONTH, controllers);
}

function billOf(option: Option, workload: Workload, perPass: PerPass, perInvocation: PerInvocation): Bill {
  const { clusters, freeClusters = 0, operators, replicas, podPrice, forwarderPrice = podPrice, freeTier } = workload;
  const { paid, free } = servedBy(option, workload);
  const served = paid + free;
  const cloud = cloudOf(option, { ...workload, clusters: served }, perPass, perInvocation);
  const watched = Math.min(workload.watchedClusters ?? 0, served);
  const written = metricsOf(option, workload, served);
  const usage = {
    ...cloud.usage,
    alarms: cloud.usage.alarms + watched,
    metrics: watched + written.metrics,
    logGb: cloud.usage.logGb + written.logGb,
  };
  const charge = (item: keyof typeof PRICES.each, used = usage[item]): number =>
    Math.max(0, used - (freeTier ? PRICES.freeEachMonth[item] : 0)) * PRICES.each[item];
  const ownPods = replicas * (option === "operators" ? operators : 1);
  const forwarders = option === "sqs" || option === "relay" ? replicas : 0;
  const parts = {
    pods: (clusters - freeClusters - paid) * ownPods * podPrice + paid * forwarders * forwarderPrice,
    sqs: charge("sqsRequests"),
    lambda: charge("invocations") + charge("gbSeconds"),
    alarms: charge("alarms") + charge("metrics", watched),
    metrics: charge("metrics") - charge("metrics", watched),
    other: charge("logGb") + charge("decryptions"),
  };
  const total = Object.values(parts).reduce((sum, part) => sum + part);
  const pods = (clusters - served) * ownPods + served * forwarders;
  return { option, pods, served, ...cloud, usage, dollars: { ...parts, total } };
}

/** A month's bill for each way to run the workload. One that would serve no cluster from the cloud is left out. */
export function bills(workload: Workload, perPass = PER_PASS, perInvocation = PER_INVOCATION): Bill[] {
  const billAt = (option: Option, passesPerDay = workload.passesPerDay): Bill =>
    billOf(option, { ...workload, passesPerDay }, perPass, perInvocation);
  function breakEven(option: Option, rival: Rival): number | null {
    const costsLess = (rate: number): boolean => billAt(option, rate).dollars.total < billAt(rival, 0).dollars.total;
    if (!costsLess(0)) return null;
    let [low, high] = [0, HIGHEST_RATE];
    while (high - low > 1) {
      const middle = Math.floor((low + high) / 2);
      if (costsLess(middle)) low = middle;
      else high = middle;
    }
    return low;
  }
  const inCloud: Option[] = ["sqs", "relay", "podless", ...(workload.freeClusters ? (["mixed"] as const) : [])];
  return [
    ...(["operators", "local"] as const).map((option) => billAt(option)),
    ...inCloud
      .map((option) => billAt(option))
      .filter(({ served }) => served > 0)
      .map((bill) => ({
        ...bill,
        breakEven: { operators: breakEven(bill.option, "operators"), local: breakEven(bill.option, "local") },
      })),
  ];
}

/** Dollars a month for sweeps that find nothing changed, without the free tier or an alarm for a silent cluster. */
export interface AtRest {
  /** The schedule, the alarms and the metrics, which all clusters share. */
  deployment: number;
  eachCluster: number;
}

export function atRest(workload: Workload, perInvocation = PER_INVOCATION): AtRest {
  const { sweepMinutes, operators, controllers, metrics, clusters, unreachableClusters = 0 } = workload;
  const idle = {
    passesPerDay: 0,
    replicas: 1,
    podPrice: 0,
    freeTier: false,
    sweepMinutes,
    operators,
    controllers,
    metrics,
  };
  const dollarsFor = (count: number): Bill["dollars"] =>
    billOf("podless", { ...idle, clusters: count }, PER_PASS, perInvocation).dollars;
  const withoutMetrics = (count: number): number => dollarsFor(count).total - dollarsFor(count).metrics;
  const served = Math.max(1, clusters - unreachableClusters);
  const deployment = 2 * withoutMetrics(1) - withoutMetrics(2) + dollarsFor(served).metrics;
  return { deployment, eachCluster: (dollarsFor(served).total - deployment) / served };
}

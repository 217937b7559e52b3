// What `rouse cost` prints: the bills, and what they take for granted.
import { counted, table, type Line } from "../operate/output.js";
import { atRest, checkInsPerMonth, type Bill, type Option, type Rival, type Workload } from "./bill.js";
import { PRICES } from "./prices.js";
import { editsOf, STACK } from "./sweeps.js";

export const money = (amount: number): string => amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
const passes = (rate: number): string => `${counted(Math.round(rate), "pass", "passes")} a day`;
const nameOf = (option: Option): string => (option === "operators" ? "always-on operators" : option);

function breakEvenLines({ option, breakEven }: Bill): string[] {
  if (!breakEven) return [];
  const against = (rival: Rival): string => {
    const rate = breakEven[rival];
    return rate === null
      ? `never costs less than ${nameOf(rival)}`
      : `costs less than ${nameOf(rival)} up to ${passes(rate)} in each cluster`;
  };
  return [`${option} ${against("operators")}, and ${against("local")}.`];
}

function mixLines({ freeClusters = 0, unreachableClusters = 0 }: Workload, all: readonly Bill[]): string[] {
  const mixed = all.find(({ option }) => option === "mixed");
  return [
    freeClusters > 0 &&
      `A pod costs nothing in ${counted(freeClusters, "cluster")}, so to remove it saves nothing there.`,
    mixed && `mixed has no pod in the ${counted(mixed.served, "cluster")} where that saves one, and local in the rest.`,
    unreachableClusters > 0 &&
      `The cloud cannot reach ${counted(unreachableClusters, "cluster")}. Only relay serves those; the other rows keep a pod there.`,
  ].filter((line) => typeof line === "string");
}

function podlessLines(workload: Workload, { served, usage, sweepMinutesPerDay = 0 }: Bill): Line[] {
  const { sweepMinutes = STACK.sweepMinutes } = workload;
  const { deployment, eachCluster } = atRest(workload);
  const traffic = usage.trafficGb / served;
  const needed = counted(Math.ceil(sweepMinutesPerDay), "minute");
  const overBudget = `At this rate a cluster's sweeps need ${needed} a day, and the bill counts all of it. Past budgetMinutes, ${STACK.budgetMinutes} by default, they slow down instead.`;
  return [
    `Idle and without the free tier, podless costs ${money(eachCluster + deployment / served)} a cluster: ${money(eachCluster)} for each, and ${money(deployment)} that they share.`,
    `Its bill has ${counted(Math.round(editsOf(workload)), "edit")} a day (--edits-per-day). Edits are answered at once, but drift and timers wait up to ${counted(sweepMinutes, "minute")} for a sweep (--sweep-minutes).`,
    ...(sweepMinutesPerDay > STACK.budgetMinutes ? [{ text: overBudget, colour: "yellow" } as const] : []),
    `Not counted: sweeps send each cluster ${traffic.toFixed(1)} GB a month, which costs up to ${money(traffic * PRICES.internetGb)} if it is outside AWS.`,
    `Nor is a NAT gateway, at about $${PRICES.natGateway} a month, which sweeps may need if they run in a VPC.`,
    "",
  ];
}

function metricsLine({ operators, controllers = operators, metrics = true }: Workload): string {
  return metrics
    ? `METRICS is for the CloudWatch metrics of ${counted(controllers, "controller")} (--controllers). ROUSE_METRICS=off turns them off (--no-metrics).`
    : "The controllers' CloudWatch metrics are left out, as with ROUSE_METRICS=off.";
}

export function billLines(workload: Workload, all: readonly Bill[]): Line[] {
  const { passesPerDay, clusters, operators, replicas, podPrice, forwarderPrice = podPrice, freeTier } = workload;
  const rows = all.map(({ option, pods, dollars }) => [
    nameOf(option),
    pods,
    ...[dollars.pods, dollars.sqs, dollars.lambda, dollars.alarms, dollars.metrics, dollars.other, dollars.total].map(
      money,
    ),
  ]);
  const least = Math.min(...all.map(({ dollars }) => dollars.total));
  const cheapest = all.filter(({ dollars }) => money(dollars.total) === money(least));
  const podless = all.find(({ option }) => option === "podless");
  const free = workload.freeClusters ? "" : " One in a node's spare room is free (--free-clusters).";
  return [
    `${counted(operators, "operator")} and ${passes(passesPerDay)} in ${clusters > 1 ? "each of " : ""}${counted(clusters, "cluster")}, with ${counted(replicas, "replica")} of each pod.`,
    ...mixLines(workload, all),
    "",
    ...table([["", "PODS", "FOR PODS", "SQS", "LAMBDA", "ALARMS", "METRICS", "OTHER", "A MONTH"], ...rows]),
    "",
    `Cheapest: ${cheapest.map(({ option }) => nameOf(option)).join(", ")}.`,
    ...all.flatMap(breakEvenLines),
    "",
    ...(podless ? podlessLines(workload, podless) : []),
    `A pod costs ${money(podPrice)} a month (--pod-price), and a forwarder's ${money(forwarderPrice)} (--forwarder-price).${free}`,
    `sqs and relay include ${counted(Math.round(checkInsPerMonth({ ...workload, clusters: 1 })), "check-in")} a month for each cluster (--check-in-seconds).`,
    `An alarm for a silent cluster costs ${money(PRICES.each.alarms + PRICES.each.metrics)} a month with its metric. ALARMS includes ${workload.watchedClusters || "none"} (--watched-clusters).`,
    metricsLine(workload),
    `AWS list prices for ${PRICES.region} in ${PRICES.asOf}, with idle polling and ${freeTier ? "with" : "without"} the free tier. OTHER is the metrics' log lines, and the logs and decryptions of sweeps; other logs and traffic are not counted.`,
  ];
}

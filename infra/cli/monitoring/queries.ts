// The PromQL that the alert rules and the dashboard share. It keeps clusters apart, and counts each pass once.
import { COUNTED_AT, PASSES, PRIMARIES } from "../../../shared/protocol/metrics.js";

export const FORWARDER_INFO = "rouse_forwarder_info";

/** Which series a query reads. */
export interface Scope {
  /** The label with which the user's Prometheus tells clusters apart. Series need not have it. */
  clusterLabel: string;
  /** Matchers that choose clusters. */
  clusters?: string[];
  /** Matchers that choose controllers. */
  controllers?: string[];
}

/** A function keeps the counts of its last check-in for as long as it runs, so older ones than this are not believed. */
const OLDEST_COUNTS_SECONDS = 3600;

export const indented = (query: string): string => `(\n${query.replace(/^/gm, "  ")}\n)`;

export const aggregate = (operator: string, labels: string, query: string): string =>
  `${operator} by (${labels}) ${indented(query)}`;

export const select = (metric: string, matchers: string[]): string =>
  matchers.length > 0 ? `${metric}{${matchers.join(", ")}}` : metric;

/** The series that existed at any time in the `window`, or with no window those that exist now. */
export const seen = (selector: string, window?: string): string =>
  window ? `last_over_time(${selector}[${window}])` : selector;

/** Many clusters may be named `default`, and a Prometheus may add no label, so it takes both labels to identify one. */
export const perCluster = ({ clusterLabel }: Scope): string => `${clusterLabel}, rouse_cluster`;

/** A cluster can have an install in each of several namespaces, and each has a leader of its own. */
export const perInstall = (scope: Scope): string => `${perCluster(scope)}, namespace`;

export const perController = (scope: Scope): string => `${perCluster(scope)}, controller`;

/**
 * Adds `rouse_cluster` to a forwarder's own series. It matches on every label of the target, since `instance` alone is
 * a pod's IP, which clusters share. `topk` keeps a target that briefly has two names from failing the query for all.
 */
export function withCluster(
  scope: Scope,
  query: string,
  { ownLabel, window }: { ownLabel?: string; window?: string } = {},
): string {
  const info = seen(select(FORWARDER_INFO, scope.clusters ?? []), window);
  const ignored = ownLabel ? `rouse_cluster, ${ownLabel}` : "rouse_cluster";
  return `${query}\n* ignoring (${ignored}) group_left (rouse_cluster)\n  topk without (rouse_cluster) (1, ${info})`;
}

/**
 * Drops a function's series if `forwarders` finds a series for the same cluster. A function may run in another cluster
 * than the one it serves, so a name alone is a match. The name `default` is not, as it says nothing.
 */
export function unlessForwarder(
  { clusterLabel }: Scope,
  query: string,
  labels: string,
  forwarders: (...matchers: string[]) => string,
): string {
  return [
    query,
    `unless on (${clusterLabel}, ${labels}) ${forwarders()}`,
    `unless on (${labels}) ${forwarders('rouse_cluster!="default"')}`,
  ].join("\n");
}

function onSide(scope: Scope, side: "forwarder" | "function", metric: string, matchers: string[]): string {
  return select(metric, [`side="${side}"`, ...(scope.clusters ?? []), ...(scope.controllers ?? []), ...matchers]);
}

/**
 * The rate of a counter by controller, from the forwarder if it has counted passes, and otherwise from the function.
 * That a forwarder has the series is not enough, because on `sqs` they stay at zero.
 */
export function rateOnce(scope: Scope, metric: string, window: string, matchers: string[] = []): string {
  const rate = (selector: string): string => `rate(${selector}[${window}])`;
  const functions = unlessForwarder(
    scope,
    rate(onSide(scope, "function", metric, matchers)),
    "rouse_cluster, controller",
    (...more) => `${rate(onSide(scope, "forwarder", PASSES, more))} > 0`,
  );
  return `${rate(onSide(scope, "forwarder", metric, matchers))}\nor ${indented(functions)}`;
}

/**
 * Primaries by state, from the forwarder if it is scraped, and otherwise from the replica of the function that answered
 * the latest check-in. A forwarder's counts last for the `window`, which can bridge a change of leader.
 */
export function primariesOnce(scope: Scope, matchers: string[] = [], window?: string): string {
  const forwarders = (...more: string[]): string => seen(onSide(scope, "forwarder", PRIMARIES, more), window);
  const countedAt = `${onSide(scope, "function", COUNTED_AT, [])} > time() - ${OLDEST_COUNTS_SECONDS}`;
  const latest = [
    onSide(scope, "function", PRIMARIES, matchers),
    `and ignoring (state) topk by (${perController(scope)}) ${indented(`1, ${countedAt}`)}`,
  ].join("\n");
  const functions = unlessForwarder(scope, latest, "rouse_cluster, controller", forwarders);
  return `${forwarders(...matchers)}\nor ${indented(functions)}`;
}

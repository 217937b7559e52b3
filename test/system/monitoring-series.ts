// Made-up scrapes of Rouse's processes, one a minute, in the notation of `promtool test rules`.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { RESULTS, STATES } from "../../shared/protocol/metrics.js";
import { tempFolder } from "../support/cli.js";
import { promtool } from "../support/prometheus.js";

const selector = (name, labels) =>
  `${name}{${Object.entries(labels).flatMap(([key, value]) => (value === undefined ? [] : `${key}="${value}"`))}}`;

/**
 * The series of one target, from the minute `from` until before `until`. A value is a number, or a function of the
 * minute that gives `undefined` while the series is not on the page.
 */
function scraped(target, { from = 0, until = 60, down = () => false }, series) {
  return series.map(([name, labels, value]) => {
    const at = (minute) => (minute < from || minute >= until || down(minute) ? undefined : valueAt(value, minute));
    const values = Array.from({ length: until + 1 }, (_, m) => at(m) ?? (at(m - 1) === undefined ? "_" : "stale"));
    return { series: selector(name, { job: "rouse", ...target, ...labels }), values: values.join(" ") };
  });
}

const valueAt = (value, minute) => (typeof value === "function" ? value(minute) : value);
const perMinute = (count) => (minute) => count * minute;

/** `passes` are for each minute, by result. Each takes 60 ms, makes two calls and, if `rounds` is given, that many rounds. */
function passSeries(own, passes = {}, rounds = 0) {
  const all = Object.values(passes).reduce((sum, count) => sum + count, 0);
  const series = RESULTS.map((result) => ["rouse_passes_total", { ...own, result }, perMinute(passes[result] ?? 0)]);
  if (all === 0) return series;
  return [
    ...series,
    ...Object.entries({ 0.05: 0, 0.1: all, "+Inf": all }).map(([le, count]) => [
      "rouse_pass_duration_seconds_bucket",
      { ...own, le },
      perMinute(count),
    ]),
    ["rouse_api_calls_total", { ...own, verb: "get", code: "200" }, perMinute(2 * all)],
    ...(rounds ? [["rouse_relay_rounds_total", own, perMinute(rounds * all)]] : []),
  ];
}

const stateSeries = (own, states, shown = (value) => value) =>
  STATES.map((state) => ["rouse_primaries_by_state", { ...own, state }, shown(states[state] ?? 0)]);

/** A replica of a forwarder, which is a healthy leader unless `options` say otherwise. With `members` it is a hub's. */
export function forwarder({ rouse_cluster, ...target }, options = {}) {
  const {
    leads = true,
    synced = 1,
    silence = 5,
    unanswered = 0,
    states = { ready: 3 },
    members,
    watching = 1,
  } = options;
  const ifLeader = (value) => (minute) => (valueAt(leads, minute) ? valueAt(value, minute) : undefined);
  const orZero = (value) => (minute) => ifLeader(value)(minute) ?? 0;
  const own = { rouse_cluster, controller: options.controller ?? "web", side: "forwarder" };
  return scraped({ instance: "10.0.0.1:8080", ...target }, options, [
    ["rouse_forwarder_info", { rouse_cluster }, 1],
    ["rouse_leader", {}, orZero(1)],
    ["rouse_synced", {}, orZero(synced)],
    ["rouse_watch_silence_seconds", {}, orZero(silence)],
    ["rouse_oldest_unanswered_hint_seconds", {}, orZero(unanswered)],
    ["rouse_hints_total", { cause: "self" }, orZero(perMinute(60))],
    ["rouse_hints_total", { cause: "timer" }, 0],
    ["process_resident_memory_bytes", {}, 60e6],
    ...passSeries(own, options.passes, options.rounds),
    ...(synced === 0 ? [] : stateSeries(own, states, ifLeader)),
    ...(members ? [["rouse_fleet_watching", {}, ifLeader(watching)]] : []),
    ...Object.entries(members ?? {}).flatMap(([member, { silent, heard }]) => [
      ["rouse_fleet_member_silent", { member }, ifLeader(silent)],
      ["rouse_fleet_member_last_contact_timestamp_seconds", { member }, ifLeader(heard)],
    ]),
  ]);
}

/** A replica of a function, as it serves one cluster. `checkedIn` is the minute of the last check-in that it answered. */
export function fn({ rouse_cluster, ...target }, options = {}) {
  const { states = { ready: 3 }, checkedIn = (minute) => minute - (minute % 10) } = options;
  const own = { rouse_cluster, controller: "web", side: "function" };
  return scraped({ job: "function", instance: "10.0.9.1:9464", ...target }, options, [
    ...passSeries(own, options.passes, options.rounds),
    ...stateSeries(own, states),
    ["rouse_primaries_counted_timestamp_seconds", own, (minute) => 60 * valueAt(checkedIn, minute)],
  ]);
}

/** Expects the query to give exactly these samples, each as `[labels, value]`. */
export const gives = (expr, minute, samples) => ({
  expr,
  eval_time: `${minute}m`,
  exp_samples: samples.map(([labels, value]) => ({ labels: selector("", labels), value })),
});

/** Expects exactly these alerts to be firing, each as `[name, labels]`. So it also expects all others to be quiet. */
export const firing = (minute, ...alerts) =>
  gives(
    'sum without (alertstate, severity) (ALERTS{alertstate="firing"})',
    minute,
    alerts.map(([alertname, labels]) => [{ alertname, ...labels }, 1]),
  );

/** Runs `promtool test rules`. `more` has further fields of its test, and `every` is the time between evaluations. */
export function unitTest(context, rules, targets, expectations, { every = "1m", ...more } = {}) {
  const folder = tempFolder(context);
  const test = { interval: "1m", input_series: targets.flat(), promql_expr_test: expectations, ...more };
  writeFileSync(join(folder, "rules.yaml"), rules);
  const file = { rule_files: ["rules.yaml"], evaluation_interval: every, tests: [test] };
  writeFileSync(join(folder, "test.yaml"), JSON.stringify(file));
  return promtool(["test", "rules", join(folder, "test.yaml")]);
}

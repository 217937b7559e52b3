// Prometheus's alert rules. docs/guides/monitoring.md and docs/guides/fleet/monitoring.md describe each.
import { COUNTED_AT, PASSES, type PrimaryState } from "../../../shared/protocol/metrics.js";
import {
  aggregate,
  FORWARDER_INFO,
  perCluster,
  perController,
  perInstall,
  primariesOnce,
  rateOnce,
  seen,
  select,
  unlessForwarder,
  withCluster,
  type Scope,
} from "./queries.js";

interface Rule {
  alert: string;
  expr: string;
  for: string;
  labels: { severity: "critical" | "warning" };
  annotations: { summary: string; description: string };
}

export interface RuleFile {
  groups: { name: string; rules: Rule[] }[];
}

/** The rules have no list of clusters. They expect each one that they have seen within this time. */
const MEMORY_HOURS = 24;
const MEMORY = `${MEMORY_HOURS}h`;
/** It outlasts a change of leader, which would otherwise resolve an alert and start its `for` again. */
const HANDOVER = "3m";

const RETIRED = `If the cluster was retired, silence this alert, which ends ${MEMORY_HOURS} hours after the cluster was last seen.`;
const CONTROLLER = "{{ $labels.controller }}";
const MEMBER = "{{ $labels.member }}";

/** A template for the cluster's name. A Prometheus's own external labels are not among an alert's `$labels`. */
function clusterName({ clusterLabel }: Scope): string {
  const byLabel = `{{ or $labels.${clusterLabel} $externalLabels.${clusterLabel} "default" }}`;
  return `{{ if eq $labels.rouse_cluster "default" }}${byLabel}{{ else }}{{ $labels.rouse_cluster }}{{ end }}`;
}

/** The installs that have a replica for which `condition` holds. */
function installsWhere(scope: Scope, condition: string, window?: string): string {
  const replicas = `${seen(FORWARDER_INFO, window)}\nand ignoring (rouse_cluster) ${condition}`;
  return aggregate("group", perInstall(scope), replicas);
}

function forwarderRules(scope: Scope): Rule[] {
  const cluster = clusterName(scope);
  const highest = (metric: string): string => aggregate("max", perInstall(scope), withCluster(scope, metric));
  const known = aggregate("group", perInstall(scope), seen(FORWARDER_INFO, MEMORY));
  // A leader that keeps crashing while it lists is often absent, so this looks back as far as RouseNoLeader waits.
  const led = installsWhere(scope, "max_over_time(rouse_leader[5m]) == 1", "5m");
  const checkedIn = aggregate("max", perCluster(scope), `max_over_time(${COUNTED_AT}{side="function"}[${MEMORY}])`);
  return [
    {
      alert: "RouseNoLeader",
      expr: `${known}\nunless ${installsWhere(scope, "rouse_leader == 1")}`,
      for: "5m",
      labels: { severity: "critical" },
      annotations: {
        summary: `No forwarder leads in the cluster ${cluster}`,
        description: `Its pods are gone, cannot be scraped, or cannot take the Lease. Run "rouse doctor" against the cluster. ${RETIRED}`,
      },
    },
    {
      alert: "RouseNotSynced",
      expr: `${led}\nunless ${installsWhere(scope, "rouse_synced == 1")}`,
      for: "10m",
      labels: { severity: "critical" },
      annotations: {
        summary: `The forwarder in the cluster ${cluster} has not listed every kind that it watches`,
        description: `It may lack a permission, or keep restarting. Run "rouse doctor" against the cluster, and read the forwarder's log.`,
      },
    },
    {
      alert: "RouseWatchSilent",
      expr: `${highest("rouse_watch_silence_seconds")} > 180`,
      for: "2m",
      labels: { severity: "warning" },
      annotations: {
        summary: `A watch in the cluster ${cluster} makes no progress`,
        description: `The forwarder may have missed the changes of the last {{ $value | humanizeDuration }}. Run "rouse doctor" against the cluster, and read the forwarder's log.`,
      },
    },
    {
      alert: "RouseHintsUnanswered",
      expr: `${highest("rouse_oldest_unanswered_hint_seconds")} > 300`,
      for: "5m",
      labels: { severity: "critical" },
      annotations: {
        summary: `Requests to reconcile go unanswered in the cluster ${cluster}`,
        description: `The oldest has waited {{ $value | humanizeDuration }}. Run "rouse doctor" against the cluster to find where they stop.`,
      },
    },
    {
      alert: "RouseCheckInsStopped",
      expr: unlessForwarder(
        scope,
        `time() - ${checkedIn} > 1800 < ${MEMORY_HOURS * 3600}`,
        "rouse_cluster",
        (...matchers) => seen(select(FORWARDER_INFO, matchers), MEMORY),
      ),
      for: "5m",
      labels: { severity: "critical" },
      annotations: {
        summary: `The cluster ${cluster} no longer checks in with its functions`,
        description: `The last check-in was {{ $value | humanizeDuration }} ago. Run "rouse doctor" against the cluster. ${RETIRED}`,
      },
    },
  ];
}

function controllerRules(scope: Scope): Rule[] {
  const cluster = clusterName(scope);
  const some = (state: PrimaryState): string =>
    `${aggregate("max", perController(scope), primariesOnce(scope, [`state="${state}"`], HANDOVER))} > 0`;
  const passes = (...matchers: string[]): string =>
    aggregate("sum", perController(scope), rateOnce(scope, PASSES, "10m", matchers));
  // Without a least number, one failure of an idle controller would be all of its passes.
  const failed = `(${passes('result="failed"')} >= 3 / 600)`;
  return [
    {
      alert: "RousePrimariesFailing",
      expr: some("failing"),
      for: "15m",
      labels: { severity: "warning" },
      annotations: {
        summary: `The controller ${CONTROLLER} has failing resources in the cluster ${cluster}`,
        description: `Failing resources: {{ $value }}. Run "rouse status" against the cluster to list them, and "rouse why" on one to see its error.`,
      },
    },
    {
      alert: "RousePrimariesStale",
      expr: some("stale"),
      for: "15m",
      labels: { severity: "warning" },
      annotations: {
        summary: `The controller ${CONTROLLER} has stale resources in the cluster ${cluster}`,
        description: `Resources that wait too long for a pass: {{ $value }}. Run "rouse status" against the cluster to list them, and "rouse doctor" to find the cause.`,
      },
    },
    {
      alert: "RousePassesFailing",
      expr: `${failed}\n/ ${passes()} > 0.25`,
      for: "15m",
      labels: { severity: "warning" },
      annotations: {
        summary: `Many passes of the controller ${CONTROLLER} fail in the cluster ${cluster}`,
        description: `{{ $value | humanizePercentage }} of them failed in the last 10 minutes. Run "rouse status" against the cluster, or search the function's log for "pass failed".`,
      },
    },
  ];
}

function fleetRules(scope: Scope): Rule[] {
  const hub = clusterName(scope);
  const perMember = (operator: string, metric: string): string =>
    aggregate(
      operator,
      `${perInstall(scope)}, member`,
      withCluster(scope, seen(metric, HANDOVER), { ownLabel: "member", window: HANDOVER }),
    );
  const lastContact = perMember("max", "rouse_fleet_member_last_contact_timestamp_seconds");
  // While the hub's own watch fails, every member comes to look silent.
  const watching = installsWhere(scope, `max_over_time(rouse_fleet_watching[${HANDOVER}]) == 1`, HANDOVER);
  const hubs = installsWhere(scope, seen("rouse_fleet_watching", MEMORY), MEMORY);
  return [
    {
      alert: "RouseMemberSilent",
      expr: [
        `${perMember("min", "rouse_fleet_member_silent")} == 1`,
        `and ${lastContact} > 0`,
        `and on (${perInstall(scope)}) ${watching}`,
      ].join("\n"),
      for: "2m",
      labels: { severity: "warning" },
      annotations: {
        summary: `The member ${MEMBER} no longer reports to the hub ${hub}`,
        description: `Rollouts skip it. Run "rouse fleet status" against the hub, and "rouse doctor" against the member. If the member was retired, run "rouse fleet remove ${MEMBER}".`,
      },
    },
    {
      alert: "RouseMemberNeverSeen",
      expr: `${lastContact} == 0`,
      for: "24h",
      labels: { severity: "warning" },
      annotations: {
        summary: `The member ${MEMBER} has joined the hub ${hub}, but has never reported`,
        description: `Apply the manifests from "rouse fleet join" to the member, and run "rouse doctor" against it.`,
      },
    },
    {
      alert: "RouseHubBlind",
      expr: `${hubs}\nunless ${installsWhere(scope, "rouse_fleet_watching == 1")}`,
      for: "5m",
      labels: { severity: "critical" },
      annotations: {
        summary: `No forwarder reports on the members of the hub ${hub}`,
        description: `A silent member would go unnoticed. Run "rouse doctor" and "rouse fleet status" against the hub. ${RETIRED}`,
      },
    },
  ];
}

export function alertRules(clusterLabel: string): RuleFile {
  const scope = { clusterLabel };
  return {
    groups: [
      { name: "rouse-forwarder", rules: forwarderRules(scope) },
      { name: "rouse-controllers", rules: controllerRules(scope) },
      { name: "rouse-fleet", rules: fleetRules(scope) },
    ],
  };
}

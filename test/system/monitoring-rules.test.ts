// The alert rules that `rouse render` prints, under promtool.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { CLI, tempFolder } from "../support/cli.js";
import { findPromtool, promtool } from "../support/prometheus.js";
import { firing, fn, forwarder, unitTest } from "./monitoring-series.js";

const render = (...flags) =>
  execFileSync(process.execPath, [CLI, "render", "--alerts", ...flags], { encoding: "utf8" });
const DAY = 24 * 60;

let rules;
beforeAll(async () => {
  rules = render();
  await findPromtool();
});
const ruleList = () => parse(rules).groups.flatMap((group) => group.rules);
const check = async (context, targets, expectations, more) =>
  expect(await unitTest(context, more?.rules ?? rules, targets, expectations, { ...more, rules: undefined })).toContain(
    "SUCCESS",
  );

const MEMBERS = { shop: { silent: 0, heard: 1 } };
const HEALTHY = { passes: { succeeded: 10 }, members: MEMBERS };
const WEB = { controller: "web" };
const SHOP = { member: "shop" };

/** What is wrong with a leader, and the alerts that follow, each with the labels that it has besides the cluster's. */
const FAULTS = {
  "is gone": [{ until: 10 }, { RouseNoLeader: {}, RouseHubBlind: {} }],
  "only stands by": [{ leads: false }, { RouseNoLeader: {} }],
  "never syncs": [{ synced: 0 }, { RouseNotSynced: {} }],
  "keeps crashing while it lists": [
    { synced: 0, members: undefined, down: (minute) => minute % 4 > 0 },
    { RouseNotSynced: {} },
  ],
  "has a silent watch": [{ silence: 200 }, { RouseWatchSilent: {} }],
  "gets no answer": [{ unanswered: 400 }, { RouseHintsUnanswered: {} }],
  "has failing primaries": [{ states: { failing: 2 } }, { RousePrimariesFailing: WEB }],
  "has stale primaries": [{ states: { stale: 2 } }, { RousePrimariesStale: WEB }],
  "fails many passes": [{ passes: { succeeded: 2, failed: 1 } }, { RousePassesFailing: WEB }],
  "has a silent member": [{ members: { shop: { silent: 1, heard: 1 } } }, { RouseMemberSilent: SHOP }],
  "cannot watch its members": [{ watching: 0, members: { shop: { silent: 1, heard: 1 } } }, { RouseHubBlind: {} }],
};

/** The labels that identify a cluster, and any others that its targets have. Every pod has the same IP. */
const SET_UPS = {
  "clusters with distinct names": (name) => [{ rouse_cluster: name }, { pod: `rouse-${name}` }],
  "clusters that are all named default": (name) => [{ rouse_cluster: "default", cluster: name }],
  "clusters with names and labels": (name) => [{ rouse_cluster: name, cluster: `eu-${name}`, namespace: "rouse" }],
};

test("promtool accepts the rules, and each has a severity, a command to run and a row in the manual", async (context) => {
  const file = join(tempFolder(context), "rules.yaml");
  writeFileSync(file, rules);
  expect(await promtool(["check", "rules", file])).toContain(`SUCCESS: ${ruleList().length} rules found`);
  const manual = ["monitoring", "fleet/monitoring"]
    .map((page) => readFileSync(`docs/guides/${page}.md`, "utf8"))
    .join();
  for (const { alert, labels, annotations } of ruleList()) {
    expect(annotations.summary).toContain("$labels.rouse_cluster");
    expect(annotations.description).toMatch(/[Rr]un "rouse \w+/);
    expect(manual).toContain(`| \`${alert}\` | ${labels.severity} |`);
  }
});

describe.each(Object.entries(SET_UPS))("one Prometheus for %s", (_, labelsOf) => {
  const pair = (name, options) => {
    const target = Object.assign({}, ...labelsOf(name));
    const standby = { leads: false, until: options.until, down: options.down };
    return [
      forwarder(target, { ...HEALTHY, ...options }),
      forwarder({ ...target, instance: "10.0.0.2:8080" }, standby),
    ];
  };
  const alert = (alertname, name, labels) => {
    const [{ namespace, ...cluster }] = labelsOf(name);
    return [alertname, { ...cluster, ...(labels.controller ? {} : { namespace }), ...labels }];
  };

  test("each cluster's fault fires its own alert, and the healthy cluster neither fires nor hides any", (context) => {
    const faults = Object.entries(FAULTS).map(([fault, rest]) => [fault.replaceAll(" ", "-"), ...rest]);
    const busy = pair("healthy", { passes: { succeeded: 1000 } });
    const alerts = faults.flatMap(([name, , fired]) =>
      Object.entries(fired).map(([alertname, labels]) => alert(alertname, name, labels)),
    );
    const targets = [...busy, ...faults.flatMap(([name, options]) => pair(name, options))];
    return check(context, targets, [firing(1), firing(30, ...alerts), firing(31, ...alerts)]);
  });

  test("a cluster that is gone alerts for a day, and a member that never reports alerts after one", (context) => {
    const until = DAY + 120;
    const hub = (name, heard) =>
      forwarder(Object.assign({}, ...labelsOf(name)), { until, members: { shop: { silent: heard ? 0 : 1, heard } } });
    const gone = [alert("RouseNoLeader", "old", {}), alert("RouseHubBlind", "old", {})];
    const expected = [firing(DAY - 30, ...gone), firing(DAY + 60, alert("RouseMemberNeverSeen", "a", SHOP))];
    return check(context, [...pair("old", { until: 10 }), hub("a", 0), hub("b", 1)], expected, { every: "30m" });
  });
});

const EDGE = { rouse_cluster: "edge" };
const EDGE_WEB = { ...EDGE, ...WEB };
const FAILING = { states: { failing: 2 }, passes: { failed: 1 } };
const BOTH_FAILING = (labels) => [
  ["RousePrimariesFailing", labels],
  ["RousePassesFailing", labels],
];

describe("two replicas", () => {
  /** Nobody leads in the minutes 20 and 21. */
  const handOver = (before, after = before) => [
    forwarder(EDGE, { ...before, until: 20 }),
    forwarder({ ...EDGE, instance: "10.0.0.2:8080" }, { ...after, leads: (minute) => minute >= 22 }),
  ];
  const SICK = { states: { failing: 1, stale: 1 }, members: { shop: { silent: 1, heard: 1 } } };
  const alerts = [
    ["RousePrimariesFailing", EDGE_WEB],
    ["RousePrimariesStale", EDGE_WEB],
    ["RouseMemberSilent", { ...EDGE, ...SHOP }],
  ];
  const throughout = (...fired) => [19, 20, 21, 22, 23, 26, 40].map((minute) => firing(minute, ...fired));

  test("a change of leader fires nothing", (context) => check(context, handOver(HEALTHY), throughout()));

  test("a change of leader resolves nothing", (context) => check(context, handOver(SICK), throughout(...alerts)));

  test("what the former leader reported does not outlast it", (context) =>
    check(context, handOver(SICK, HEALTHY), [firing(19, ...alerts), firing(24)]));

  test("a second install in the cluster does not hide that the first has no leader", (context) => {
    const [one, two] = ["one", "two"].map((namespace) => ({ ...EDGE, namespace }));
    return check(context, [forwarder(one, { leads: false }), forwarder(two)], [firing(10, ["RouseNoLeader", one])]);
  });
});

describe("a function that is scraped as well as its forwarder", () => {
  test.for([undefined, "central"])(
    "on the relay each alert fires once, with the function in %s",
    (cluster, context) => {
      const targets = [forwarder(EDGE, FAILING), fn({ ...EDGE, cluster }, FAILING)];
      return check(context, targets, [firing(30, ...BOTH_FAILING(EDGE_WEB))]);
    },
  );

  test("on the relay the forwarder's counts are the ones that count", (context) => {
    const rare = { passes: { failed: 0.2 } }; // Only the sum of both sides would be enough to fire.
    return check(context, [forwarder(EDGE, rare), fn(EDGE, { ...FAILING, ...rare })], [firing(30)]);
  });

  test("on sqs the forwarder's zeros do not hide the function's failed passes", (context) =>
    check(context, [forwarder(EDGE), fn(EDGE, FAILING)], [firing(30, ["RousePassesFailing", EDGE_WEB])]));

  test("the forwarder of one cluster named default does not hide the function of another", (context) => {
    const [a, b, c] = ["a", "b", "c"].map((cluster) => ({ rouse_cluster: "default", cluster }));
    const targets = [forwarder(a, HEALTHY), fn(a, FAILING), fn(b, FAILING), fn(c, { checkedIn: 0 })];
    return check(context, targets, [firing(40, ...BOTH_FAILING({ ...b, ...WEB }), ["RouseCheckInsStopped", c])]);
  });

  test("a forwarder that is gone fires one alert", (context) =>
    check(context, [forwarder(EDGE, { until: 5 }), fn(EDGE, { checkedIn: 0 })], [firing(50, ["RouseNoLeader", EDGE])]));
});

describe("only the replicas of a function are scraped", () => {
  const replica = (number, cluster, options) =>
    fn({ rouse_cluster: cluster, instance: `10.0.9.${number}:9464` }, options);

  test("each cluster's latest counts decide, whichever replica has them", (context) => {
    const sick = { failing: 2, stale: 1 };
    const takingTurns = (offset) => (minute) => minute - ((minute + offset) % 20);
    const targets = [
      replica(1, "mended", { states: sick, checkedIn: -1 }),
      replica(2, "mended"),
      replica(1, "edge", { states: sick, checkedIn: takingTurns(0) }),
      replica(2, "edge", { states: sick, checkedIn: takingTurns(10) }),
      replica(3, "edge", { checkedIn: -20 }),
    ];
    const alerts = ["RousePrimariesFailing", "RousePrimariesStale"].map((name) => [name, EDGE_WEB]);
    return check(context, targets, [firing(10), firing(25, ...alerts), firing(50, ...alerts)]);
  });

  test("the share of failed passes is that of all replicas together, for each cluster", (context) => {
    const targets = [
      replica(1, "edge", { passes: { failed: 0.2 } }),
      replica(2, "edge", { passes: { failed: 0.2, succeeded: 0.5 } }),
      replica(1, "busy", { passes: { failed: 1 } }),
      replica(2, "busy", { passes: { succeeded: 100 } }),
    ];
    return check(context, targets, [firing(10), firing(40, ["RousePassesFailing", EDGE_WEB])]);
  });

  test("a cluster that stops checking in alerts for a day, though the function keeps its last counts", (context) => {
    const until = DAY + 120;
    const targets = [
      replica(1, "edge", { until, checkedIn: 0, states: { failing: 1 } }),
      replica(1, "fine", { until }),
    ];
    const stopped = ["RouseCheckInsStopped", EDGE];
    const expected = [firing(30, ["RousePrimariesFailing", EDGE_WEB]), firing(90, stopped), firing(DAY - 30, stopped)];
    return check(context, targets, [...expected, firing(DAY + 30)], { every: "30m" });
  });
});

test("brief trouble, paused or waiting primaries, and having no fleet fire nothing", (context) => {
  const briefly = (value, minutes) => (minute) => (minute >= 10 && minute < 10 + minutes ? value : 0);
  const states = { paused: 1, waiting: 5, failing: briefly(1, 10), stale: briefly(1, 10) };
  const targets = [forwarder(EDGE, { states, silence: briefly(200, 2), unanswered: briefly(400, 4) })];
  const everyMinute = Array.from({ length: 40 }, (_, minute) => firing(minute));
  return check(context, targets, everyMinute);
});

test("a target that has two names at once does not stop the rules for other clusters", (context) => {
  const renamed = { series: 'rouse_forwarder_info{job="rouse",instance="b",rouse_cluster="old"}', values: "1+0x20" };
  const targets = [forwarder(EDGE, { unanswered: 400 }), forwarder({ rouse_cluster: "new", instance: "b" }), [renamed]];
  return check(context, targets, [firing(10, ["RouseHintsUnanswered", EDGE])]);
});

describe("the summary names the cluster", () => {
  const named = (context, labels, name, more) => {
    const { annotations } = ruleList().find(({ alert }) => alert === "RouseHintsUnanswered");
    const expected = {
      exp_labels: { severity: "critical", ...labels },
      exp_annotations: {
        summary: `Requests to reconcile go unanswered in the cluster ${name}`,
        description: annotations.description.replace(/\{\{.*\}\}/, "6m 40s"),
      },
    };
    const alert_rule_test = [{ eval_time: "10m", alertname: "RouseHintsUnanswered", exp_alerts: [expected] }];
    return check(context, [forwarder(labels, { unanswered: 400 })], [], { alert_rule_test, ...more });
  };
  const DEFAULT = { rouse_cluster: "default" };

  test("by its own name", (context) => named(context, { ...EDGE, cluster: "eu" }, "edge"));
  test("by a target's label", (context) => named(context, { ...DEFAULT, cluster: "eu" }, "eu"));
  test("by an external label", (context) => named(context, DEFAULT, "eu", { external_labels: { cluster: "eu" } }));
  test("as default, if nothing else does", (context) => named(context, DEFAULT, "default"));
  test("by the label that --cluster-label names", (context) =>
    named(context, { ...DEFAULT, site: "eu" }, "eu", { rules: render("--cluster-label", "site") }));
});

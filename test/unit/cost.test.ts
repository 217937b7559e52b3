import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { atRest, bills } from "../../infra/cli/cost/bill.js";
import { billLines } from "../../infra/cli/cost/lines.js";
import { WRITTEN } from "../../infra/cli/cost/metrics.js";
import { POD_PRICE } from "../../infra/cli/cost/prices.js";
import { STACK } from "../../infra/cli/cost/sweeps.js";
import { formatLines } from "../../infra/cli/operate/output.js";
import { callSample, passSamples, ROUND_SAMPLE } from "../../shared/protocol/metrics.js";
import { cloudWatchMeter } from "../../shared/telemetry/cloudwatch.js";
import { ROWS, withCosts } from "../bench/cost-figures.js";
import { runCli } from "../support/cli.js";
import { extended } from "./aws-plugin.js";

const PER_PASS = {
  sqs: { sqsRequests: 3, invocations: 1, gbSeconds: 0.1 },
  relay: { invocations: 3, gbSeconds: 0.05 },
};
const using = (gbSeconds) => ({ gbSeconds, logKb: 0.6, uploadedKb: 64 });
const PER_INVOCATION = {
  schedule: using(0.01),
  idle: using(0.5),
  cold: using(1),
  busy: using(2),
  nudge: using(0.25),
  nudged: using(3),
};
const DAYS = 730 / 24;
const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const BASE = {
  passesPerDay: 0,
  clusters: 1,
  operators: 5,
  replicas: 2,
  podPrice: 10,
  freeTier: true,
  checkInSeconds: 0,
  metrics: false,
};
const billsFor = (changes) =>
  Object.fromEntries(bills({ ...BASE, ...changes }, PER_PASS, PER_INVOCATION).map((bill) => [bill.option, bill]));
function printedFor(changes) {
  const workload = { ...BASE, ...changes };
  return formatLines(billLines(workload, bills(workload, PER_PASS, PER_INVOCATION)));
}

test("at rest, each delivery pays for its own pods, and beyond the free tier for its alarms and idle polling", () => {
  const { operators, local, sqs, relay } = billsFor({});
  expect([operators, local, relay].map(({ dollars }) => dollars.total)).toEqual([100, 20, 20.1]);
  expect(sqs.dollars.total).toBeCloseTo(20 + (5 * 0.648 - 1) * 0.5 + (17 - 10) * 0.1);
  expect(billsFor({ operators: 1 }).sqs.dollars.total).toBe(20);
  expect(billsFor({ operators: 1, freeTier: false }).sqs.dollars.sqs).toBeCloseTo(0.324);
});

test("each cluster checks in with each function every 10 minutes, at the price of one invocation", () => {
  const { local, sqs, relay } = billsFor({ clusters: 10, checkInSeconds: undefined });
  const checkIns = 10 * 5 * 6 * 730;
  expect(local.usage.invocations).toBe(0);
  expect(sqs.usage).toMatchObject({ invocations: checkIns, sqsRequests: 3 * checkIns + 5 * 648_000 });
  expect(relay.usage).toMatchObject({ invocations: checkIns, gbSeconds: expect.closeTo((checkIns * 0.05) / 3) });
});

test("a watched cluster costs an alarm and a metric, each beyond ten that are free", () => {
  const added = (changes) => {
    const [unwatched, watched] = [billsFor({ ...changes, watchedClusters: 0 }), billsFor(changes)];
    return ["local", "sqs", "relay"].map((option) => watched[option].dollars.total - unwatched[option].dollars.total);
  };
  const close = (...amounts) => amounts.map((amount) => expect.closeTo(amount));
  expect(added({ clusters: 20, watchedClusters: 20, freeTier: false })).toEqual(close(0, 8, 8));
  expect(added({ clusters: 20, watchedClusters: 20 })).toEqual(close(0, 5, 5));
  expect(added({ clusters: 5, watchedClusters: 5, operators: 1 })).toEqual(close(0, 0, 0));
});

test("a controller's metrics are billed for the hours that have a pass, however many clusters share them", () => {
  const charged = (changes) =>
    Object.values(billsFor({ metrics: true, freeTier: false, ...changes })).map(({ dollars }) => dollars.metrics);
  const close = (sqs, relay, podless) => [0, 0, sqs, relay, podless].map((amount) => expect.closeTo(amount));
  // With no pod, an idle cluster is taken to run a resync in each hour.
  expect(charged({})).toEqual(close(0, 0, 0.9));
  expect(charged({ passesPerDay: 6, clusters: 2 })).toEqual(close(0.45, 0.6, 2.25));
  for (const clusters of [1, 50]) expect(charged({ passesPerDay: 1000, clusters })).toEqual(close(4.5, 6, 4.5));
  expect(charged({ passesPerDay: 1000, controllers: 10 })).toEqual(close(9, 12, 9));
  expect(charged({ passesPerDay: 1000, metrics: false })).toEqual(close(0, 0, 0));
});

test("metrics share the ten free ones with the watched clusters, and add their log lines to the total", () => {
  const busy = { passesPerDay: 1_000_000, clusters: 4, watchedClusters: 4 };
  const [off, on] = [false, true].map((metrics) => billsFor({ ...busy, metrics }).sqs.dollars);
  const logGb = (4_000_000 * DAYS * WRITTEN.sqs.logKb) / 2 ** 20;
  expect(on).toMatchObject({ alarms: off.alarms, metrics: expect.closeTo((4 + 15 - 10) * 0.3) });
  expect(on.total - off.total).toBeCloseTo(on.metrics + (logGb - 5) * 0.5);
});

test("idle clusters with no pod share the price of the metrics", () => {
  const [off, on] = [false, true].map((metrics) => atRest({ ...BASE, clusters: 3, metrics }, PER_INVOCATION));
  expect(on.deployment - off.deployment).toBeCloseTo(3 * 0.9);
  expect(on.eachCluster).toBeCloseTo(off.eachCluster);
  expect(printedFor({})).toContain("Idle and without the free tier");
});

test("the bill's metrics are those that a Lambda writes for a pass", () => {
  const [calls, ending] = [[callSample("get", 200), callSample("apply", 200)], passSamples("succeeded", 123)];
  const whole = [[...calls, ...ending]];
  const invocations = { sqs: whole, podless: whole, relay: [[ROUND_SAMPLE], [ROUND_SAMPLE, ...calls, ...ending]] };
  for (const [delivery, { metrics, logKb }] of Object.entries(WRITTEN)) {
    const lines = [];
    const meter = cloudWatchMeter("Rouse/shop-prod", (line) => lines.push(line));
    for (const samples of invocations[delivery]) meter({ cluster: "east", controller: "greeting" }, samples);
    const names = lines.flatMap((line) => JSON.parse(line)._aws.CloudWatchMetrics[0].Metrics).map(({ Name }) => Name);
    expect([new Set(names).size, lines.join("").length / 1024]).toEqual([metrics, expect.closeTo(logKb, 1)]);
  }
});

test("the metrics are in the bill unless --no-metrics leaves them out", async (context) => {
  const charged = async (...flags) => {
    const { stdout } = await runCli(context, ["cost", "--no-free-tier", "--operators=2", "-o=json", ...flags]);
    return JSON.parse(stdout).bills.find(({ option }) => option === "sqs").dollars.metrics;
  };
  const amounts = await Promise.all([charged(), charged("--controllers=3"), charged("--no-metrics")]);
  expect(amounts).toEqual([expect.closeTo(1.8), expect.closeTo(2.7), 0]);
});

test("parcel is in no bill", async (context) => {
  const cost = (functions) => runCli(context, ["cost", "--functions", functions, "-o", "json"]);
  const [both, alone] = await Promise.all([cost("parcel,akri,fleet"), cost("parcel")]);
  expect(JSON.parse(both.stdout).workload.operators).toBe(2);
  expect(alone).toMatchObject({ code: 1, stderr: expect.stringContaining("has no cloud bill") });
});

test("clusters share the queues and the free tier", () => {
  // 7.3 million passes a month.
  const { sqs, relay } = billsFor({ clusters: 10, passesPerDay: 24_000, forwarderPrice: 1 });
  expect(sqs.dollars.pods).toBe(20);
  expect(sqs.dollars.sqs).toBeCloseTo((21.9 + 3.24 - 1) * 0.5);
  expect(sqs.dollars.lambda).toBeCloseTo(6.3 * 0.2 + 330_000 * 0.0000133334);
  expect(relay.dollars).toMatchObject({ sqs: 0, lambda: expect.closeTo(20.9 * 0.2) });
});

test.for(["sqs", "relay", "podless", "mixed"])(
  "the break-even point of %s is the last rate at which it costs less",
  (option) => {
    const changes = { clusters: 3, freeClusters: 1, forwarderPrice: 4 };
    for (const rival of ["operators", "local"]) {
      const rate = billsFor(changes)[option].breakEven[rival];
      const cheaper = [rate, rate + 1].map((passesPerDay) => {
        const all = billsFor({ ...changes, passesPerDay });
        return all[option].dollars.total < all[rival].dollars.total;
      });
      expect(cheaper).toEqual([true, false]);
    }
  },
);

test("with pods of one price and passes without pause, it says that local is cheapest", () => {
  const printed = printedFor({ passesPerDay: 1_000_000 });
  expect(printed).toContain("Cheapest: local.");
  expect(printed).toMatch(
    /^sqs costs less than always-on operators up to [\d,]+ passes .* never costs less than local/m,
  );
});

test("the default pod is a month of the smallest on Fargate", () => {
  expect(POD_PRICE).toBe(9.01);
});

test("a cluster with no pod pays at rest for a sweep a minute, of which one an hour is full and one cold", () => {
  const { pods, usage, dollars } = billsFor({ clusters: 2, freeTier: false }).podless;
  expect(pods).toBe(0);
  expect(usage).toMatchObject({
    invocations: expect.closeTo(3 * 43_800),
    gbSeconds: expect.closeTo(438 + 2 * 730 * (58 * 0.5 + 1 + 2)),
    logGb: expect.closeTo((3 * 43_800) / 2 ** 20, 5),
    decryptions: expect.closeTo(2 * 2 * 730),
    alarms: 4,
  });
  expect(dollars.total).toBeCloseTo(0.02628 + 0.62877 + 0.4 + 0.06266 + 0.00876, 4);
  const { deployment, eachCluster } = atRest({ ...BASE, clusters: 2 }, PER_INVOCATION);
  expect(deployment + 2 * eachCluster).toBeCloseTo(dollars.total, 6);
  expect(billsFor({ clusters: 2 }).podless.dollars.total).toBe(0);
  expect(billsFor({ sweepMinutes: 60 }).podless.usage.gbSeconds).toBeCloseTo(730 * (0.01 + 2));
});

test("the schedule is billed for a second's wait after each ten clusters", () => {
  const gbSecondsOf = (clusters) => billsFor({ clusters }).podless.usage.gbSeconds;
  const [tenth, eleventh] = [10, 11].map((clusters) => gbSecondsOf(clusters) - gbSecondsOf(clusters - 1));
  expect(eleventh - tenth).toBeCloseTo(43_800 * 0.5);
});

test("an edit costs a nudge and a sweep, and any other pass makes a scheduled sweep busy until all of them are", () => {
  const gbSecondsOf = (changes) => billsFor(changes).podless.usage.gbSeconds / DAYS;
  const added = (changes) => gbSecondsOf(changes) - gbSecondsOf({});
  expect(added({ passesPerDay: 10, editsPerDay: 10 })).toBeCloseTo(10 * 3.25);
  expect(added({ passesPerDay: 100 })).toBeCloseTo(10 * 3.25 + 90 * (2 - 0.5));
  expect(gbSecondsOf({ passesPerDay: 2440, editsPerDay: 0 })).toBeCloseTo(1440 * 2.01 + 1000 * 0.1);
});

test("it says when sweeps would pass their budget, and bills them in full", () => {
  const busy = { passesPerDay: 2440, editsPerDay: 400 };
  expect(billsFor(busy).podless.sweepMinutesPerDay).toBeCloseTo((1440 * 2 + 400 * 3 + 600 * 0.1) / 0.5 / 60);
  expect(printedFor(busy)).toContain("sweeps need 138 minutes a day");
  expect(printedFor({ passesPerDay: 200 })).not.toContain("budgetMinutes");
});

test("in a mix, only a paid pod that the cloud can reach is worth removing", () => {
  const mix = { clusters: 10, freeClusters: 4, unreachableClusters: 1, forwarderPrice: 3, freeTier: false };
  const all = billsFor(mix);
  const summary = Object.values(all).map(({ option, served, pods, dollars }) => [option, served, pods, dollars.pods]);
  expect(summary).toEqual([
    ["operators", 0, 100, 600],
    ["local", 0, 20, 120],
    ["sqs", 9, 20, 5 * 6 + 20],
    ["relay", 10, 20, 6 * 6],
    ["podless", 9, 2, 20],
    ["mixed", 5, 10, 20],
  ]);
  expect(all.mixed.usage).toEqual(billsFor({ clusters: 5 }).podless.usage);
  expect(printedFor(mix)).toContain("Cheapest: mixed.");
});

test("where every pod is free, or no cluster can be reached, it promises no saving", () => {
  const free = printedFor({ freeClusters: 1, freeTier: false });
  expect(free).toContain("Cheapest: always-on operators, local.");
  expect(free).toContain("podless never costs less than always-on operators, and never costs less than local.");
  expect(free).not.toContain("mixed");
  expect(Object.keys(billsFor({ unreachableClusters: 1 }))).toEqual(["operators", "local", "relay"]);
});

test("the flags of a mix reach the bill, and counts that cannot be are refused", async (context) => {
  const cost = (flags) => runCli(context, ["cost", "--clusters=5", "-o=json", ...flags.split(" ")]);
  const [mix, ...refused] = await Promise.all(
    [
      "--free-clusters=2 --unreachable-clusters=1 --edits-per-day=0 --passes-per-day=10 --sweep-minutes=60",
      "--free-clusters=3 --unreachable-clusters=3",
      "--edits-per-day=20000",
      "--sweep-minutes=61",
    ].map(cost),
  );
  const { served, usage } = JSON.parse(mix.stdout).bills.at(-1);
  expect([served, usage.invocations]).toEqual([2, expect.closeTo(3 * 730)]);
  expect(refused).toMatchObject(
    ["more than the 5 of --clusters", "each edit causes a pass", "from 1 to 60"].map((text) => ({
      code: 2,
      stderr: expect.stringContaining(text),
    })),
  );
});

test("the bill's stack is the one that is deployed", async () => {
  const { ofType } = await extended({ sqs: "none", relay: "none", sweep: "akri" });
  const alarms = ofType("AWS::CloudWatch::Alarm").length;
  const { params, provider } = parse(read("serverless.yml"));
  const { sweepMinutes, budgetMinutes } = params.default;
  expect(STACK).toEqual({ alarms, sweepMinutes, budgetMinutes, functionGb: provider.memorySize / 1024 });
});

test("the amounts in the docs' tables are those of rouse cost", () => {
  const pages = ["README.md", "docs/guides/cost.md"].map(read).join("\n");
  for (const start of Object.keys(ROWS)) expect(pages).toContain(`\n${start}`);
  expect(pages).toBe(withCosts(pages));
});

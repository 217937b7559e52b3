// The dashboard that `rouse render` prints: its values under promtool, and its queries on a Prometheus that scrapes the tour.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { freePort } from "../../infra/sandbox/ports.js";
import { eventually } from "../../infra/testing/eventually.js";
import { CLI, runCli, startCli, tempFolder } from "../support/cli.js";
import { fillIn, promtool, queriesOf, startPrometheus } from "../support/prometheus.js";
import { fn, forwarder, gives, unitTest } from "./monitoring-series.js";

const render = (flag) => execFileSync(process.execPath, [CLI, "render", flag], { encoding: "utf8" });
let dashboard;
beforeAll(() => {
  dashboard = JSON.parse(render("--dashboard"));
});

test("the panels count each pass and primary once, for all clusters or for the chosen ones", async (context) => {
  const [local, sqs, relay, served] = ["local", "sqs", "relay", "served"].map((name) => ({ rouse_cluster: name }));
  const [a, b] = ["a", "b"].map((cluster) => ({ rouse_cluster: "default", cluster }));
  const busy = { passes: { succeeded: 60 } };
  const relayed = { ...busy, rounds: 3 };
  const targets = [
    forwarder({ ...local, pod: "local" }, { ...busy, unanswered: 7 }),
    forwarder({ ...local, pod: "standby" }, { leads: false }),
    forwarder({ ...sqs, pod: "sqs" }),
    fn(sqs, busy),
    forwarder({ ...relay, pod: "relay" }, relayed),
    fn({ ...relay, cluster: "central" }, relayed),
    fn(served, relayed),
    fn({ ...served, instance: "other" }, { checkedIn: -5, states: { ready: 100 } }),
    forwarder(a, busy),
    forwarder(b, { ...busy, controller: "dns" }),
  ];
  /** Only the samples that are not zero, in thousandths. */
  const shows = (title, chosen, ...samples) => {
    const { expr } = queriesOf(dashboard, { __rate_interval: "4m", ...chosen }).find((each) => each.title === title);
    const scaled = samples.map(([labels, value]) => [labels, 1000 * value]);
    return gives(`round(1000 * (${expr})) > 0`, 15, scaled);
  };
  const printed = await unitTest(context, "groups: []", targets, [
    shows("Passes by result", {}, [{ result: "succeeded" }, 6]),
    ...["local", "sqs", "relay", "served"].flatMap((rouse_cluster) => [
      shows("Passes by result", { rouse_cluster }, [{ result: "succeeded" }, 1]),
      shows("Primaries by state", { rouse_cluster }, [{ state: "ready" }, 3]),
    ]),
    shows("Passes by result", { cluster: "(a|b)" }, [{ result: "succeeded" }, 2]),
    shows("Passes by result", { cluster: "central" }, [{ result: "succeeded" }, 1]),
    shows("Passes by result", { controller: "dns" }, [{ result: "succeeded" }, 1]),
    shows("Duration of a pass", {}, [{}, 0.075]),
    shows("Primaries by state", {}, [{ state: "ready" }, 18]),
    shows("API calls by verb and code", {}, [{ verb: "get", code: "200" }, 12]),
    shows("Relay rounds per pass", {}, [{ controller: "web" }, 3]),
    shows("Hints by cause", {}, [{ cause: "self" }, 5]),
    shows("Hints by cause", { cluster: "a" }, [{ cause: "self" }, 1]),
    shows("Oldest unanswered hint", {}, [local, 7]),
    shows("Leaders", {}, ...[local, sqs, relay, a, b].map((labels) => [labels, 1])),
    shows("Memory", { rouse_cluster: "local" }, [local, 60e6]),
  ]);
  expect(printed).toContain("SUCCESS");
});

/** Runs what `npm start` does after its build. Returns a function that waits for it to print a match. */
function startTour({ onTestFinished, onTestFailed }, flags) {
  const tour = spawn(process.execPath, ["--import", "tsx", "infra/tour/main.ts", ...flags]);
  const exited = once(tour, "close");
  let output = "";
  for (const stream of [tour.stdout, tour.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  onTestFinished(() => (tour.kill(), exited));
  onTestFailed(() => console.log(output));
  return async (pattern) => {
    await eventually(`the tour to print ${pattern}`, () => pattern.test(output) || tour.exitCode !== null, 180_000);
    expect(output).toMatch(pattern);
    return pattern.exec(output);
  };
}

/** Returns the page's text. */
async function checkPage(url) {
  const page = await eventually(`passes at ${url}`, async () => {
    const text = await (await fetch(url)).text();
    return text.includes("rouse_passes_total{") && text;
  });
  expect(await promtool(["check", "metrics"], page)).toBe("");
  return page;
}

test("every query returns data from a Prometheus that scrapes the tour, on sqs and on the relay", async (context) => {
  const [forwarderPort, functionPort, hubPort] = [await freePort(), await freePort(), await freePort()];
  const rules = join(tempFolder(context), "rules.yaml");
  writeFileSync(rules, render("--alerts"));
  const api = await startPrometheus(context, {
    global: { scrape_interval: "250ms", evaluation_interval: "1s" },
    rule_files: [rules],
    scrape_configs: Object.entries({ forwarder: forwarderPort, function: functionPort, hub: hubPort }).map(
      ([job_name, port]) => ({
        job_name,
        static_configs: [{ targets: [`127.0.0.1:${port}`], labels: { cluster: "eu" } }],
      }),
    ),
  });
  const ask = async (query, time) => (await api("query", { query, ...(time && { time }) })).result;
  const has = (query) => eventually(query, async () => (await ask(query)).length > 0);

  /** The titles of the panels that have a query with no data, whether a user chooses the tour or leaves "All". */
  async function emptyPanels(since, time) {
    const __rate_interval = `${Math.ceil(time - since)}s`;
    const choices = [{}, { cluster: "eu", rouse_cluster: "tour", controller: "amalthea" }];
    const empty = new Set();
    for (const { title, expr } of choices.flatMap((chosen) => queriesOf(dashboard, { __rate_interval, ...chosen }))) {
      const values = (await ask(expr, time)).map(({ value }) => Number(value[1]));
      if (values.length === 0 || !values.every(Number.isFinite)) empty.add(title);
    }
    return [...empty];
  }
  const now = () => Date.now() / 1000;

  await has("up"); // Prometheus takes some seconds to start scraping.
  const started = now();
  const printed = startTour(context, ["--keep", "--metrics-ports", `${forwarderPort},${functionPort}`]);
  const urls = [];
  for (const role of ["forwarder", "function"]) urls.push((await printed(new RegExp(`The ${role} .* at (\\S+)`)))[1]);

  await printed(/Do nothing/);
  const idle = now();
  await Promise.all(urls.map(checkPage));
  await printed(/Replace the queue/);
  const moved = now();
  // Halfway through the idle step, the passes have been scraped and the processes are still up.
  expect(await emptyPanels(started, (idle + moved) / 2)).toEqual(["Relay rounds per pass"]);

  const [, KUBECONFIG] = await printed(/export KUBECONFIG=(\S+)/);
  // A rate needs a pass after the first scrape of its series, and the tour's own may all have come before it.
  await has('rouse_relay_rounds_total{side="forwarder"}');
  expect(await runCli(context, ["poke", "ams/notebook"], { env: { KUBECONFIG } })).toMatchObject({ code: 0 });
  await eventually("data in every panel", async () => (expect(await emptyPanels(moved, now())).toEqual([]), true));
  await Promise.all(urls.map(checkPage));

  const offered = {};
  for (const { name, query } of dashboard.templating.list.filter(({ type }) => type === "query")) {
    const [, selector, label] = /^label_values\((.+), (\w+)\)$/.exec(fillIn(dashboard, query, {}));
    offered[name] = await api(`label/${label}/values`, { "match[]": selector });
  }
  expect(offered).toEqual({ cluster: ["eu"], rouse_cluster: ["tour"], controller: ["amalthea"] });

  // The rules too see real series: a hub that has a member which never reports, beside the tour's healthy install.
  const [, bin] = await printed(/export PATH=(\S+):/);
  const hubFlags = ["--functions", "fleet", "--cluster", "hub", "--install-crds", "--listen", `127.0.0.1:${hubPort}`];
  await startCli(context, ["run", ...hubFlags], { env: { KUBECONFIG } }).logged("watching");
  const member = { apiVersion: "fleet.rouse.dev/v1alpha1", kind: "Member", metadata: { name: "shop" }, spec: {} };
  execFileSync(join(bin, "kubectl"), ["--kubeconfig", KUBECONFIG, "create", "-f-"], { input: JSON.stringify(member) });
  await eventually("only the new member's alert", async () => {
    const { alerts } = await api("alerts");
    expect(alerts.map(({ annotations }) => annotations.summary)).toEqual([
      "The member shop has joined the hub hub, but has never reported",
    ]);
    return true;
  });
  const loaded = (await api("rules")).groups.flatMap((group) => group.rules);
  expect(loaded.filter(({ health }) => health !== "ok")).toEqual([]);
  const named = new Set(loaded.flatMap(({ query }) => query.match(/\brouse_(?!cluster)\w+/g)));
  expect(await api("label/__name__/values")).toEqual(expect.arrayContaining([...named]));
  expect(await checkPage(`http://127.0.0.1:${hubPort}/metrics`)).toContain("rouse_fleet_member_silent{");
});

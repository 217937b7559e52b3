// The flags with which `rouse render` prints alert rules or a dashboard. test/system/monitoring-*.test.ts run the queries.
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { runCli, tempFolder } from "../support/cli.js";

/** In an empty folder, with the variables that a user may have set for other commands. */
async function render(context, ...flags) {
  const cwd = tempFolder(context);
  const env = { ROUSE_NO_RECORD: undefined, ROUSE_CLUSTER: "prod", ROUSE_BUILT: "none", ROUSE_REGISTRY: "none.json" };
  const ended = await runCli(context, ["render", ...flags], { cwd, env });
  expect(readdirSync(cwd)).toEqual([]);
  return ended;
}

test("a PrometheusRule holds the same rules as the file, with the labels that select it", async (context) => {
  const [file, resource] = await Promise.all([
    render(context, "--alerts", "--no-record"),
    render(context, "--alerts", "--prometheus-rule", "--rule-label", "release=on"),
  ]);
  for (const ended of [file, resource]) expect(ended).toMatchObject({ code: 0, stderr: "" });
  expect(parse(resource.stdout, { version: "1.1" })).toEqual({
    apiVersion: "monitoring.coreos.com/v1",
    kind: "PrometheusRule",
    metadata: { name: "rouse", labels: { "app.kubernetes.io/name": "rouse", release: "on" } },
    spec: parse(file.stdout),
  });
});

test("the dashboard's panels fill the grid once, and use the chosen data source and cluster label", async (context) => {
  const { code, stdout, stderr } = await render(context, "--dashboard", "--cluster-label", "site");
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const { panels } = JSON.parse(stdout);
  const cells = panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    Array.from({ length: w * h }, (_, index) => 24 * (y + Math.floor(index / w)) + x + (index % w)),
  );
  expect(cells.sort((a, b) => a - b)).toEqual([...cells.keys()]);
  expect(new Set(panels.map(({ id }) => id)).size).toBe(panels.length);
  for (const { datasource, expr } of panels.flatMap(({ targets = [] }) => targets)) {
    expect(datasource).toEqual({ type: "prometheus", uid: "${datasource}" });
    expect(expr).toContain('site=~"$cluster"');
  }
  expect(stdout).not.toMatch(/[({ ]cluster[,=)}]/);
});

test.concurrent.for([
  ["--alerts --cluster prod", "--cluster is for an install, and --alerts prints the same for all; leave it out"],
  ["--dashboard --no-crds", "--no-crds is for an install, and --dashboard prints"],
  ["--alerts --dashboard", "'--dashboard' cannot be used with option '--alerts'"],
  ["--dashboard --prometheus-rule", "--prometheus-rule needs --alerts"],
  ["--alerts --rule-label a=b", "--rule-label needs --alerts --prometheus-rule"],
  ["--cluster-label site", "--cluster-label needs --alerts or --dashboard"],
  ["--alerts --cluster-label k8s.cluster", "It must be the name of a Prometheus label"],
  ["--alerts --cluster-label rouse_cluster", "Rouse sets that label itself"],
])("render %s is refused", async ([flags, message], context) => {
  const ended = await render(context, ...flags.split(" "));
  expect(ended).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
});

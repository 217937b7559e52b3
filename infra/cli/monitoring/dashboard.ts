// The Grafana dashboard, in the classic JSON model.
import { API_CALLS, PASS_SECONDS, PASSES, RELAY_ROUNDS } from "../../../shared/protocol/metrics.js";
import {
  aggregate,
  FORWARDER_INFO,
  indented,
  perController,
  perInstall,
  primariesOnce,
  rateOnce,
  select,
  withCluster,
  type Scope,
} from "./queries.js";

interface Graph {
  title: string;
  description: string;
  /** The id of one of Grafana's units. */
  unit: "ops" | "s" | "short" | "bytes";
  stacked?: boolean;
  /** By the name of a series. */
  colors?: Record<string, string>;
  /** By the format of its legend. */
  queries: Record<string, string>;
}

const DATASOURCE = { type: "prometheus", uid: "${datasource}" };
const WINDOW = "$__rate_interval";
const [GRID_WIDTH, GRAPHS_IN_LINE, GRAPH_HEIGHT] = [24, 2, 8];

function controllerGraphs(scope: Scope): Graph[] {
  const rate = (labels: string, metric: string): string => aggregate("sum", labels, rateOnce(scope, metric, WINDOW));
  const quantile = (percent: number): [string, string] => [
    `p${percent}`,
    `histogram_quantile${indented(`${percent / 100}, ${rate("le", `${PASS_SECONDS}_bucket`)}`)}`,
  ];
  const counts = aggregate("max", `${perController(scope)}, namespace, state`, primariesOnce(scope));
  const relayed = `${rate(perController(scope), PASSES)}\nand ${rate(perController(scope), RELAY_ROUNDS)} > 0`;
  return [
    {
      title: "Passes by result",
      description: "A pass is one call of reconcile. An idle controller makes none.",
      unit: "ops",
      stacked: true,
      colors: { succeeded: "green", failed: "red", unanswered: "orange", gone: "blue" },
      queries: { "{{result}}": rate("result", PASSES) },
    },
    {
      title: "Duration of a pass",
      description: "It includes the pass's reads and writes. The lines have gaps while there are no passes.",
      unit: "s",
      queries: Object.fromEntries([50, 90, 99].map(quantile)),
    },
    {
      title: "Primaries by state",
      description:
        'A primary is an object that a controller reconciles. "rouse status" lists those that are not ready.',
      unit: "short",
      stacked: true,
      colors: { ready: "green", waiting: "yellow", failing: "red", stale: "orange", paused: "blue" },
      queries: { "{{state}}": aggregate("sum", "state", counts) },
    },
    {
      title: "API calls by verb and code",
      description: "The calls that passes make. The code is 0 if no answer came.",
      unit: "ops",
      stacked: true,
      queries: { "{{verb}} {{code}}": rate("verb, code", API_CALLS) },
    },
    {
      title: "Relay rounds per pass",
      description: "A round is one request from the forwarder to the function. Only the relay delivery has rounds.",
      unit: "short",
      queries: {
        "{{controller}}": `${rate("controller", RELAY_ROUNDS)}\n/ ${aggregate("sum", "controller", relayed)}`,
      },
    },
  ];
}

function forwarderGraphs(scope: Scope): Graph[] {
  const install = `{{rouse_cluster}} {{${scope.clusterLabel}}} {{namespace}}`;
  const each = (operator: string, metric: string): string =>
    aggregate(operator, perInstall(scope), withCluster(scope, metric));
  const hints = withCluster(scope, `rate(rouse_hints_total[${WINDOW}])`, { ownLabel: "cause" });
  return [
    {
      title: "Hints by cause",
      description: "A hint is the forwarder's request for a pass.",
      unit: "ops",
      stacked: true,
      queries: { "{{cause}}": aggregate("sum", "cause", hints) },
    },
    {
      title: "Oldest unanswered hint",
      description: 'If it keeps growing, run "rouse doctor" against that cluster.',
      unit: "s",
      queries: { [install]: each("max", "rouse_oldest_unanswered_hint_seconds") },
    },
    {
      title: "Leaders",
      description: "Each install should have exactly one.",
      unit: "short",
      queries: { [install]: each("sum", "rouse_leader") },
    },
    {
      title: "Memory",
      description: "The resident memory of each install's largest replica.",
      unit: "bytes",
      queries: { [install]: each("max", "process_resident_memory_bytes") },
    },
  ];
}

function panelOf({ title, description, unit, stacked, colors = {}, queries }: Graph): object {
  const custom = { fillOpacity: stacked ? 30 : 0, stacking: { mode: stacked ? "normal" : "none", group: "A" } };
  const overrides = Object.entries(colors).map(([name, fixedColor]) => ({
    matcher: { id: "byName", options: name },
    properties: [{ id: "color", value: { mode: "fixed", fixedColor } }],
  }));
  return {
    type: "timeseries",
    title,
    description,
    datasource: DATASOURCE,
    fieldConfig: { defaults: { unit, min: 0, custom }, overrides },
    options: {
      legend: { showLegend: true, displayMode: "list", placement: "bottom", calcs: [] },
      tooltip: { mode: "multi", sort: "desc" },
    },
    targets: Object.entries(queries).map(([legendFormat, expr], index) => ({
      refId: String.fromCharCode("A".charCodeAt(0) + index),
      datasource: DATASOURCE,
      expr,
      legendFormat,
      range: true,
    })),
  };
}

/** Lays the rows out from the top. The last graph of a row fills its line. */
function panelsOf(rows: Record<string, Graph[]>): object[] {
  const panels: object[] = [];
  const width = GRID_WIDTH / GRAPHS_IN_LINE;
  let y = 0;
  for (const [title, graphs] of Object.entries(rows)) {
    panels.push({ type: "row", title, collapsed: false, panels: [], gridPos: { x: 0, y: y++, w: GRID_WIDTH, h: 1 } });
    for (const [index, graph] of graphs.entries()) {
      const x = (index % GRAPHS_IN_LINE) * width;
      const w = index === graphs.length - 1 ? GRID_WIDTH - x : width;
      panels.push({ ...panelOf(graph), gridPos: { x, y, w, h: GRAPH_HEIGHT } });
      if (x + w === GRID_WIDTH) y += GRAPH_HEIGHT;
    }
  }
  return panels.map((panel, index) => ({ id: index + 1, ...panel }));
}

function labelVariable(name: string, label: string, selector: string, source = name): object {
  return {
    type: "query",
    name,
    label,
    datasource: DATASOURCE,
    query: `label_values(${selector}, ${source})`,
    refresh: 2, // Whenever the time range changes.
    sort: 1, // Alphabetically.
    multi: true,
    includeAll: true,
    // It also matches series that lack the label.
    allValue: ".*",
    current: { selected: true, text: ["All"], value: ["$__all"] },
  };
}

export function dashboard(clusterLabel: string): object {
  const [byLabel, byName] = [`${clusterLabel}=~"$cluster"`, 'rouse_cluster=~"$rouse_cluster"'];
  const scope = { clusterLabel, clusters: [byLabel, byName], controllers: ['controller=~"$controller"'] };
  // Either a forwarder or a function may be all that is scraped.
  const anyProcess = `__name__=~"${FORWARDER_INFO}|${PASSES}"`;
  return {
    uid: "rouse-overview",
    title: "Rouse",
    tags: ["rouse"],
    schemaVersion: 39,
    editable: true,
    graphTooltip: 1, // The panels share a crosshair.
    timezone: "browser",
    time: { from: "now-6h", to: "now" },
    refresh: "1m",
    templating: {
      list: [
        { type: "datasource", name: "datasource", label: "Data source", query: "prometheus", refresh: 1 },
        labelVariable("cluster", "Scraped in", select("", [anyProcess]), clusterLabel),
        labelVariable("rouse_cluster", "Cluster", select("", [anyProcess, byLabel])),
        labelVariable("controller", "Controller", select(PASSES, scope.clusters)),
      ],
    },
    panels: panelsOf({ Controllers: controllerGraphs(scope), Forwarders: forwarderGraphs(scope) }),
  };
}

import { describe, expect, test } from "vitest";
import { countStates } from "../../infra/forwarder/primary-states.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { callSample, passSamples, stateSamples } from "../../shared/protocol/metrics.js";
import { logTo, silentLog } from "../../shared/runtime/log.js";
import { cloudWatchMeter } from "../../shared/telemetry/cloudwatch.js";
import { tracerFrom } from "../../shared/telemetry/otlp.js";
import { MetricStore } from "../../shared/telemetry/prometheus.js";
import { widgetController } from "../cluster/core/widget.js";
import { metricIn, startCollector } from "../support/collector.js";
import { START } from "../support/relay.js";

const ABOUT = { cluster: "edge", controller: "widget" };
const NONE = { ready: 0, waiting: 0, failing: 0, stale: 0, paused: 0 };
const logInto = (lines) => logTo((_level, message, fields) => lines.push({ message, ...fields }));

describe("the metrics for Prometheus", () => {
  test("add up counters, keep a gauge's last value, and fill a histogram's buckets", () => {
    const store = new MetricStore("function", silentLog);
    const labels = { text: 'a "b"\\\n' };
    for (const ms of [20, 700])
      store.meter(ABOUT, [...passSamples("succeeded", ms), { type: "gauge", name: "left", value: ms, labels }]);
    const page = store.text();
    const passes = (result) =>
      metricIn(page, "rouse_passes_total", { result, side: "function", rouse_cluster: "edge" });
    const bucket = (le) => metricIn(page, "rouse_pass_duration_seconds_bucket", { le });
    expect([passes("succeeded"), passes("failed")]).toEqual([2, 0]);
    expect(["0.01", "0.025", "0.5", "1", "+Inf"].map(bucket)).toEqual([0, 1, 1, 2, 2]);
    expect(metricIn(page, "rouse_pass_duration_seconds_sum")).toBeCloseTo(0.72);
    expect(page).toContain(String.raw`text="a \"b\"\\\n"} 700`);
  });

  test("drop a controller's series past the limit, say so once, and keep Rouse's own", () => {
    const lines = [];
    const store = new MetricStore("function", logInto(lines));
    const own = (id) => ({ type: "counter", name: "seen_total", value: 1, labels: { id: String(id) } });
    store.meter(ABOUT, [...Array.from({ length: 503 }, (_, id) => own(id)), own(0), callSample("get", 200)]);
    store.meter({ ...ABOUT, controller: "other" }, [own(0)]);
    const of = (name, controller = "widget") => metricIn(store.text(), name, { controller });
    expect([
      of("seen_total"),
      of("rouse_dropped_samples_total"),
      of("rouse_api_calls_total"),
      of("seen_total", "other"),
    ]).toEqual([501, 3, 1, 1]);
    expect(lines).toMatchObject([{ message: "a metric was dropped", error: expect.stringContaining("500 series") }]);
  });
});

describe("the metrics for CloudWatch", () => {
  function linesFor(samples, cause) {
    const lines = [];
    cloudWatchMeter("Rouse/shop", (line) => lines.push(JSON.parse(line)))({ ...ABOUT, cause }, samples);
    return lines;
  }

  test("have no dimension that would multiply the bill", () => {
    const directive = (Dimensions, Metrics) => ({
      CloudWatchMetrics: [{ Namespace: "Rouse/shop", Dimensions, Metrics }],
    });
    expect(linesFor([...passSamples("failed", 250), callSample("get", 200), callSample("apply", 403)])).toMatchObject([
      {
        _aws: directive([["controller", "result"]], [{ Name: "rouse_passes_total" }]),
        result: "failed",
        rouse_passes_total: 1,
      },
      {
        _aws: directive(
          [["controller"]],
          [{ Name: "rouse_pass_duration_seconds", Unit: "Seconds" }, { Unit: "Count" }],
        ),
        ...{ controller: "widget", rouse_cluster: "edge", rouse_pass_duration_seconds: 0.25, rouse_api_calls_total: 2 },
      },
    ]);
  });

  test("leave out a resync that goes well, so that an idle controller costs nothing, but keep the author's own", () => {
    const own = { type: "gauge", name: "left", value: 3 };
    const lines = linesFor([...passSamples("succeeded", 250), callSample("get", 200), own], "resync");
    expect(lines.flatMap(({ _aws }) => _aws.CloudWatchMetrics[0].Metrics)).toEqual([{ Name: "left", Unit: "None" }]);
    expect(linesFor(passSamples("failed", 250), "resync")[0]).toMatchObject({ result: "failed" });
  });

  test("say nothing at a check-in unless a primary is not ready", () => {
    expect(linesFor(stateSamples({ ...NONE, ready: 9 }, 0))).toEqual([]);
    expect(linesFor(stateSamples({ ...NONE, ready: 7, failing: 2 }, 0))).toMatchObject([
      { state: "failing", rouse_primaries_by_state: 2 },
    ]);
  });
});

test.for([
  ["must be named", (metrics) => metrics.count("rouse_mine_total")],
  ["must be named", (metrics) => metrics.set("a b", 1)],
  ["must end in _total", (metrics) => metrics.count("sent")],
  ["not negative", (metrics) => metrics.count("sent_total", -1)],
  ["a finite number", (metrics) => metrics.observe("lag_seconds", NaN)],
  ['the label "controller"', (metrics) => metrics.set("left", 1, { controller: "x" })],
  ['the label "counter"', (metrics) => metrics.set("left", 1, { counter: "x" })],
  ["needs text", (metrics) => metrics.set("left", 1, { code: 200 })],
  ["may record 100 samples", (metrics) => Array.from({ length: 101 }, () => metrics.count("sent_total"))],
])("a controller's own metric is refused with the words '%s'", async ([words, record]) => {
  const fn = hostFunction("test", widgetController({ reconcile: (_widget, ctx) => void record(ctx.metrics) }), "one");
  const { fault } = await fn.decide(START, { settings: {}, log: silentLog, signal: new AbortController().signal });
  expect(fault).toMatchObject({ reason: "ControllerBug", message: expect.stringContaining(words) });
});

describe("tracing", () => {
  const tracerFor = (env, lines = []) => tracerFrom(env, { service: "rouse-function", batches: false }, logInto(lines));
  const URL = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" };
  const hint = (id) => ({ cluster: "edge", id: String(id) });

  test.for([{}, { ...URL, OTEL_SDK_DISABLED: "TRUE" }, { ...URL, OTEL_TRACES_EXPORTER: "none" }])(
    "is off with %j",
    (env) => {
      expect(tracerFor(env)).toBeUndefined();
    },
  );

  test.for([
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:t0ken@127.0.0.1:1"],
    ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "t0ken:4318"],
    ["OTEL_EXPORTER_OTLP_HEADERS", "authorization=t0ken%0Ax"],
    ["OTEL_EXPORTER_OTLP_HEADERS", "t0ken"],
    ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"],
    ["OTEL_EXPORTER_OTLP_TIMEOUT", "1s"],
    ["OTEL_TRACES_SAMPLER", "xray"],
  ])("names a wrong %s without quoting it, and stays off", ([name, value]) => {
    const lines = [];
    expect(tracerFor({ ...URL, [name]: value }, lines)).toBeUndefined();
    expect(lines).toMatchObject([{ message: "tracing is off", error: expect.stringMatching(`^${name} must be`) }]);
    expect(lines[0].error).not.toContain("t0ken");
  });

  test("sends what the standard variables say", async (context) => {
    const collector = await startCollector(context);
    const tracer = tracerFor({
      OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.env.OTEL_EXPORTER_OTLP_ENDPOINT}/otlp/`,
      OTEL_EXPORTER_OTLP_HEADERS: "Authorization=Basic%20YQ==, x-team = a",
      OTEL_RESOURCE_ATTRIBUTES: "deployment.environment.name=prod",
      OTEL_SERVICE_NAME: "shop",
    });
    const before = Date.now();
    tracer.start(hint(1), "pass", "consumer", { count: 2, unset: undefined }).end();
    await tracer.flush();
    expect(collector.requests).toMatchObject([
      { path: "/otlp/v1/traces", headers: { authorization: "Basic YQ==", "x-team": "a" } },
    ]);
    const [{ resource, attributes, startTimeUnixNano }] = collector.spans;
    expect([resource, attributes]).toEqual([
      { "service.name": "shop", "deployment.environment.name": "prod" },
      { count: "2" },
    ]);
    expect(startTimeUnixNano).toHaveLength(String(before).length + 6);
  });

  test("keeps the same share of hints in each process, and follows a parent's choice", () => {
    const sampling = () =>
      tracerFor({ ...URL, OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0.25" });
    const kept = (tracer) =>
      Array.from({ length: 400 }, (_, id) => tracer.start(hint(id), "x", "server")?.traceId ?? []).flat();
    expect(kept(sampling())).toEqual(kept(sampling()));
    expect(Math.round(kept(sampling()).length / 40)).toBeOneOf([2, 3]);
    const below = (flags) => ({ ...hint(1), traceparent: `00-${"f".repeat(32)}-${"1".repeat(16)}-${flags}` });
    expect(["01", "00"].map((flags) => sampling().start(below(flags), "x", "server")?.traceId)).toEqual([
      "f".repeat(32),
      undefined,
    ]);
  });

  test("warns of a collector that fails, and then leaves it alone for a while", async (context) => {
    const [collector, lines] = [Object.assign(await startCollector(context), { code: 503 }), []];
    const tracer = tracerFor(collector.env, lines);
    for (const id of [1, 2, 3]) {
      tracer.start(hint(id), "pass", "consumer").end();
      await tracer.flush();
    }
    expect(collector.requests).toHaveLength(1);
    expect(lines).toMatchObject([{ message: "spans were not exported", error: "the collector answered 503" }]);
  });
});

test("a primary whose hint goes unanswered is stale, whatever its last pass said, unless it is paused", () => {
  const unanswered = (since, more) => ({
    state: "stalled",
    unansweredSince: since,
    answer: { failed: false },
    ...more,
  });
  const primaries = [
    unanswered(0),
    unanswered(0, { answer: { failed: true } }),
    unanswered(50_000),
    unanswered(0, { shown: "paused" }),
  ];
  expect(countStates(primaries, 60_000)).toEqual({ ...NONE, stale: 2, waiting: 1, paused: 1 });
});

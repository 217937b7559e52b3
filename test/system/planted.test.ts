// One failure, planted in a deployed function, is followed through its log, its metrics and its trace.
import { Event, Secret } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { afterAll, expect, test } from "vitest";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { metricIn, startCollector } from "../support/collector.js";
import { buildPlanted, HOSTS, lineOf, scrape } from "./planted-hosts.js";
import { Plant } from "./planted-project/functions/planted/index.js";
import { useCluster } from "./release/cluster.js";

const TOKEN = "s3cret-Zq8vKx41-planted";
const MESSAGE = 'the step "publish" failed: cannot publish: the provider does not know the token ***';
const AT = lineOf("provider.ts", "The planted failure");

const cluster = useCluster();
let building;
afterAll(async () => (await building)?.remove());

async function prepare(context) {
  const project = await buildPlanted(context);
  await cluster.applyCrds(project.crds);
  return project;
}

function checkTrace(spans, delivery) {
  const named = (name) => spans.filter((span) => span.name === name);
  const parentOf = ({ parentSpanId }) => spans.find(({ spanId }) => spanId === parentSpanId);
  const [hint] = named("hint planted");
  const [pass] = named("pass planted");
  expect(spans.filter((span) => !parentOf(span))).toEqual([hint]);
  expect(parentOf(pass)).toBe(hint);
  const [file, line] = AT.split(":");
  expect(pass).toMatchObject({
    status: { code: 2, message: MESSAGE },
    attributes: { "rouse.step": "publish", "code.file.path": file, "code.line.number": line, "rouse.primary": "weed" },
  });
  // The relay has run the pass from the top in each round, and each call and step is still there once.
  for (const name of ["pass planted", "get secrets", "apply configmaps", "step prepare", "step publish"])
    expect(named(name), name).toHaveLength(1);
  expect(parentOf(named("get secrets")[0])).toBe(pass);
  expect([named("step prepare")[0].status, named("step publish")[0].status?.code]).toEqual([undefined, 2]);
  const around = parentOf(named("step publish")[0]);
  expect(delivery === "relay" ? parentOf(around) : around).toBe(pass);
  expect(named("round planted").length > 3).toBe(delivery === "relay");
  expect(new Set(spans.map(({ resource }) => resource["service.name"])).size).toBe(
    /^(sqs|relay)$/.test(delivery) ? 2 : 1,
  );
}

async function checkMetrics(metric, delivery) {
  // The pass is retried, so the counts are compared at a moment between two passes.
  await eventually("each pass, and what its code counts, to be counted once", async () => {
    const failed = await metric("rouse_passes_total", { result: "failed" });
    expect(failed).toBeGreaterThan(0);
    expect(await metric("rouse_pass_duration_seconds_count")).toBe(failed);
    expect(await metric("planted_starts_total")).toBe(failed);
    expect(await metric("planted_effects_total", { stage: "first" })).toBe(failed);
    expect(await metric("rouse_api_calls_total")).toBeGreaterThan(2 * failed);
    expect((await metric("rouse_relay_rounds_total")) > failed).toBe(delivery === "relay");
    return true;
  });
}

test.concurrent.for(Object.keys(HOSTS))(
  "with %s, a failure shows its line, step, metric and trace, and no Secret",
  async (name, context) => {
    const [delivery] = name.split(",");
    const [project, user, collector] = await Promise.all([
      (building ??= prepare(context)),
      cluster.newClient(context),
      startCollector(context),
    ]);
    await user.create(Secret, { metadata: { name: "token" }, stringData: { token: TOKEN } });
    await user.create(Plant, { metadata: { name: "weed" }, spec: {} });
    const host = await HOSTS[name]({
      context,
      project,
      cluster,
      namespace: user.namespace,
      env: { ...collector.env, OTEL_EXPORTER_OTLP_TIMEOUT: "20000" },
    });

    const line = await eventually("the function's line", () =>
      host.logs().find(({ message }) => message === "pass failed"),
    );
    expect(line).toMatchObject({ level: "warn", error: MESSAGE, step: "publish", at: AT, name: "weed", failures: 1 });
    const weed = await user.until(Plant, "weed", (plant) => receiptOf(plant, "planted"));
    expect(conditionOf(weed, "Reconciled").message).toBe(MESSAGE);
    expect(receiptOf(weed, "planted").error).toBe(`${AT}: ${MESSAGE}`);

    await eventually("the whole trace", () => {
      checkTrace(
        collector.spans.filter(({ traceId }) => traceId === line.trace),
        delivery,
      );
      return true;
    });

    if (host.metric) await checkMetrics(host.metric, delivery);
    if (delivery === "relay") await checkMetrics(host.forwarder.metric, delivery);
    const page = host.forwarder && (await scrape(host.forwarder));
    const failing = { rouse_cluster: "edge", controller: "planted", state: "failing" };
    if (page) expect(metricIn(page, "rouse_primaries_by_state", failing)).toBe(1);

    const shown = JSON.stringify([
      host.logs(),
      host.forwarder?.stderr,
      page,
      collector.requests,
      weed,
      await user.list(Event),
    ]);
    for (const secret of [TOKEN, btoa(TOKEN), TOKEN.slice(7, 15)]) expect(shown).not.toContain(secret);
  },
);

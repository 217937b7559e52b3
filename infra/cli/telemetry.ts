// The metrics and the tracing of a command that runs until it is stopped.
import { COUNTED_AT, PRIMARIES, stateSamples } from "../../shared/protocol/metrics.js";
import type { Log } from "../../shared/runtime/log.js";
import type { Telemetry } from "../../shared/runtime/telemetry.js";
import { MetricStore, processMetrics } from "../../shared/telemetry/prometheus.js";
import type { Forwarder } from "../forwarder/forwarder.js";
import { serveMetrics, type Address } from "../forwarder/monitor.js";

export interface ProcessTelemetry extends Telemetry {
  /** It is there only if something can scrape it. */
  store?: MetricStore;
}

export async function telemetryFor(
  side: "forwarder" | "function",
  listen: Address | undefined,
  log: Log,
): Promise<ProcessTelemetry> {
  const store = listen && new MetricStore(side, log);
  const mayTrace = Object.keys(process.env).some((name) => name.startsWith("OTEL_"));
  const otlp = mayTrace ? await import("../../shared/telemetry/otlp.js") : undefined;
  const tracer = otlp?.tracerFrom(process.env, { service: `rouse-${side}`, batches: true }, log);
  return { store, meter: store?.meter, tracer };
}

/** A standby has no forwarder and counts no primaries, so that those of a former term do not outlast it. */
export function metricsByController(
  { cluster, telemetry }: { cluster: string; telemetry?: ProcessTelemetry },
  forwarder: Forwarder | undefined,
): string {
  for (const name of [PRIMARIES, COUNTED_AT]) telemetry?.store?.forget(name);
  for (const counts of forwarder?.states() ?? [])
    telemetry?.meter?.({ cluster, controller: counts.controller }, stateSamples(counts, Date.now()));
  return telemetry?.store?.text() ?? "";
}

/** Runs the work of `serve` or `worker` with its metrics served at `listen`, and sends the last spans when it ends. */
export async function withFunctionTelemetry(
  listen: Address | undefined,
  log: Log,
  work: (telemetry: Telemetry) => Promise<void>,
): Promise<void> {
  const telemetry = await telemetryFor("function", listen, log);
  const monitor = listen && (await serveMetrics(listen, { metrics: () => processMetrics() + telemetry.store?.text() }));
  if (monitor) log.info("serving health and metrics", { port: monitor.port });
  try {
    await work(telemetry);
  } finally {
    monitor?.close();
    await telemetry.tracer?.flush();
  }
}

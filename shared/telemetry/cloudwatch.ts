// CloudWatch's embedded metric format: a log line that CloudWatch also turns into metrics.
//
// CloudWatch bills each combination of a name and dimensions, for each hour in which it gets a value. So the cluster, a
// call's verb and its code are no dimensions, and an idle controller sends nothing: its counts of ready primaries are left
// out, and so are Rouse's metrics for a periodic resync that goes well.
import { API_CALLS, COUNTED_AT, PASSES, PRIMARIES } from "../protocol/metrics.js";
import { printable } from "../runtime/log.js";
import type { Meter, Sample } from "../runtime/telemetry.js";

const isWorthSending = ({ name, value, labels }: Sample): boolean =>
  name !== COUNTED_AT && (name !== PRIMARIES || (value > 0 && labels?.state !== "ready"));

function unitOf({ name, type }: Sample): string {
  if (name.endsWith("_seconds")) return "Seconds";
  return type === "counter" || name === PRIMARIES ? "Count" : "None";
}

/** Counts are added up, the last value of a gauge stands, and a histogram keeps each value. */
function valueOf(samples: readonly Sample[]): number | number[] {
  const values = samples.map(({ value }) => value);
  const type = samples[0]?.type;
  if (type === "counter") return values.reduce((sum, value) => sum + value);
  return type === "histogram" && values.length > 1 ? values : (values.at(-1) ?? 0);
}

function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

/** It writes one line for each set of dimensions. */
export function cloudWatchMeter(namespace: string, write: (line: string) => void): Meter {
  return ({ cluster, controller, cause }, given) => {
    const isRoutine =
      cause === "resync" && given.every(({ name, labels }) => name !== PASSES || labels?.result === "succeeded");
    const kept = given.filter((sample) => isWorthSending(sample) && !(isRoutine && sample.name.startsWith("rouse_")));
    const samples = kept.map((sample) => {
      // CloudWatch refuses a dimension with no value.
      const labels = sample.name === API_CALLS ? [] : Object.entries(sample.labels ?? {}).filter(([, text]) => text);
      return { ...sample, labels: Object.fromEntries(labels.sort()) };
    });
    for (const alike of groupBy(samples, ({ labels }) => JSON.stringify(labels))) {
      const dimensions = { controller, ...alike[0].labels };
      const metrics = groupBy(alike, ({ name }) => name);
      const directive = {
        Namespace: namespace,
        Dimensions: [Object.keys(dimensions)],
        Metrics: metrics.map(([first]) => ({ Name: first.name, Unit: unitOf(first) })),
      };
      const line = {
        _aws: { Timestamp: Date.now(), CloudWatchMetrics: [directive] },
        rouse_cluster: cluster,
        ...dimensions,
        ...Object.fromEntries(metrics.map((each) => [each[0].name, valueOf(each)])),
      };
      write(`${printable(JSON.stringify(line))}\n`);
    }
  };
}

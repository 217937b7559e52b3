// `ctx.metrics`. A sample goes to the host at once, which on the relay drops those that a replay repeats.
import type { Metrics } from "../author/context.js";
import { misuse } from "../author/errors.js";
import { LABEL_NAME, METRIC_NAME, MOST, type Sample } from "../runtime/telemetry.js";
import type { PassHost } from "./decision.js";

function problemOf({ type, name, value, labels = {} }: Sample): string | undefined {
  if (!METRIC_NAME.test(name))
    return "must be named with up to 100 lower-case letters, digits and underscores, not begin with rouse_ or process_, and not be controller, counter or message";
  if ((type === "counter") !== name.endsWith("_total")) return "must end in _total if it is counted, and only then";
  if (!Number.isFinite(value) || (type === "counter" && value < 0))
    return `needs a finite number${type === "counter" ? " that is not negative" : ""}`;
  const entries = Object.entries(labels);
  if (entries.length > MOST.labels) return `has more than ${MOST.labels} labels`;
  for (const [label, text] of entries) {
    if (!LABEL_NAME.test(label) || label === name)
      return `cannot have the label ${JSON.stringify(label)}: use lower-case letters, digits and underscores, and not the metric's name, controller, counter, le, message, rouse_cluster or side`;
    if (typeof text !== "string" || text.length > MOST.labelLength)
      return `needs text of up to ${MOST.labelLength} characters for the label ${label}`;
  }
  return undefined;
}

export function ownMetrics(host: PassHost): Metrics {
  let count = 0;
  function record(sample: Sample): void {
    const problem = problemOf(sample);
    if (problem) throw misuse(`the metric ${JSON.stringify(sample.name)} ${problem}`);
    if (++count > MOST.samples) throw misuse(`a pass may record ${MOST.samples} samples; add them up first`);
    host.measure?.({ ...sample, labels: { ...sample.labels } });
  }
  return {
    count: (name, value = 1, labels) => record({ type: "counter", name, value, labels }),
    set: (name, value, labels) => record({ type: "gauge", name, value, labels }),
    observe: (name, value, labels) => record({ type: "histogram", name, value, labels }),
  };
}

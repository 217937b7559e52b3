// What a month of the Lambdas' own metrics uses of CloudWatch. shared/telemetry/cloudwatch.ts writes them.
import { HOURS_A_MONTH, KB_A_GB, type Usage } from "./prices.js";

/** For passes that succeed: how many metrics one controller has, and the size of one pass's lines in the log. */
export const WRITTEN = {
  sqs: { metrics: 3, logKb: 0.6 },
  relay: { metrics: 4, logKb: 0.95 },
  podless: { metrics: 3, logKb: 0.6 },
};

/**
 * A metric is billed only for the hours in which it gets a value, and all clusters write to the same metrics. This errs on
 * the dear side: each pass takes an hour of one controller's metrics to itself, until every such hour is taken.
 */
export function metricsUsage(
  delivery: keyof typeof WRITTEN,
  passesPerMonth: number,
  controllers: number,
): Pick<Usage, "metrics" | "logGb"> {
  const { metrics, logKb } = WRITTEN[delivery];
  return {
    metrics: metrics * Math.min(controllers, passesPerMonth / HOURS_A_MONTH),
    logGb: (passesPerMonth * logKb) / KB_A_GB,
  };
}

import { toYaml } from "../../install/yaml.js";
import { alertRules } from "./alerts.js";
import { dashboard } from "./dashboard.js";
import type { MonitoringFlags } from "./options.js";

/** What `rouse render` prints for `--alerts` or `--dashboard`. */
export function monitoringText({ alerts, prometheusRule, ruleLabel, clusterLabel }: MonitoringFlags): string {
  if (!alerts) return `${JSON.stringify(dashboard(clusterLabel), null, 2)}\n`;
  const spec = alertRules(clusterLabel);
  // It names no namespace, so that it can be applied to whichever one the user's Prometheus reads rules from.
  const metadata = { name: "rouse", labels: { "app.kubernetes.io/name": "rouse", ...ruleLabel } };
  const resource = { apiVersion: "monitoring.coreos.com/v1", kind: "PrometheusRule", metadata, spec };
  return toYaml([prometheusRule ? resource : spec]);
}

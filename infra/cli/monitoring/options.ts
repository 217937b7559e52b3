// The options with which `rouse render` prints alert rules or a dashboard, in place of an install.
import { InvalidArgumentError, Option, type Command } from "commander";
import { labelPair, type Pairs } from "../pairs.js";
import { UsageError } from "../usage.js";

export interface MonitoringFlags {
  alerts?: boolean;
  prometheusRule?: boolean;
  ruleLabel?: Pairs;
  dashboard?: boolean;
  clusterLabel: string;
}

const MONITORING_FLAGS = ["alerts", "prometheus-rule", "rule-label", "dashboard", "cluster-label"];
const OWN_LABELS = ["rouse_cluster", "controller", "side", "result", "state", "verb", "code", "le", "cause", "member"];

function clusterLabel(text: string): string {
  if (!/^(?!__)[a-zA-Z_]\w*$/.test(text))
    throw new InvalidArgumentError("It must be the name of a Prometheus label, such as k8s_cluster.");
  if (OWN_LABELS.includes(text))
    throw new InvalidArgumentError("Rouse sets that label itself. Name the one that your Prometheus adds.");
  return text;
}

export function withMonitoringOptions(command: Command): Command {
  return command
    .option("--alerts", "print Prometheus's alert rules for all clusters, and no install")
    .option("--prometheus-rule", "alerts: print them as a PrometheusRule, for prometheus-operator")
    .option("--rule-label <key=value>", "alerts: a label for the PrometheusRule; may be repeated", labelPair)
    .addOption(
      new Option("--dashboard", "print a Grafana dashboard for all clusters, and no install").conflicts("alerts"),
    )
    .option(
      "--cluster-label <name>",
      "alerts or dashboard: the label with which your Prometheus tells clusters apart",
      clusterLabel,
      "cluster",
    );
}

/** Only flags that were typed can conflict, since a variable such as ROUSE_CLUSTER is set for other commands too. */
export function checkMonitoringFlags(flags: MonitoringFlags, command: Command): void {
  const typed = command.options.filter((option) => command.getOptionValueSource(option.attributeName()) === "cli");
  const mode = flags.alerts ? "--alerts" : flags.dashboard && "--dashboard";
  const forInstall = typed.find((option) => ![...MONITORING_FLAGS, "no-record"].includes(option.name()));
  if (flags.prometheusRule && !flags.alerts) throw new UsageError("--prometheus-rule needs --alerts");
  if (flags.ruleLabel && !flags.prometheusRule) throw new UsageError("--rule-label needs --alerts --prometheus-rule");
  if (!mode && command.getOptionValueSource("clusterLabel") === "cli")
    throw new UsageError("--cluster-label needs --alerts or --dashboard");
  if (mode && forInstall)
    throw new UsageError(`${forInstall.long} is for an install, and ${mode} prints the same for all; leave it out`);
}

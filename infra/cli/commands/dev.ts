import type { Command } from "commander";
import type { LogLevel } from "../../../shared/runtime/log.js";
import type { DevOptions } from "../dev/develop.js";
import { clusterOption, functionsOption, logFor, logLevelOption, namespacesOption, withExample } from "../options.js";
import { listenOption, withWebhookOptions } from "../replica-options.js";

async function dev(flags: DevOptions & { logLevel: LogLevel }): Promise<void> {
  const { develop } = await import("../dev/develop.js");
  await develop(flags, logFor(flags));
}

export function addDevCommand(program: Command): void {
  const command = program
    .command("dev")
    .summary("start a sandbox, install the CRDs, run the functions, and reload them on save")
    .description(
      "start a sandbox, install the CRDs, run the functions under their generated RBAC, and reload them on save",
    )
    .addOption(functionsOption())
    .addOption(namespacesOption())
    .option("--context <name>", "use this kubeconfig context instead of a sandbox")
    .option("--kubeconfig <path>", "use this kubeconfig instead of a sandbox")
    .option("--admin", 'run with your own permissions, and not under the RBAC that "rouse render" generates')
    .addOption(listenOption())
    .addOption(clusterOption())
    .addOption(logLevelOption())
    .action(dev);
  withExample(withWebhookOptions(command), "rouse dev", "rouse dev --context kind-kind --namespace scratch");
}

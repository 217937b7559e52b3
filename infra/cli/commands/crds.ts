import type { Command } from "commander";
import { builtOption, functionsOption, withExample } from "../options.js";

async function printCrds(flags: { functions?: string[]; built?: string }): Promise<void> {
  const { loadFunctions } = await import("../../build/load.js");
  const { crdsOf } = await import("../../install/crds.js");
  const { toYaml } = await import("../../install/yaml.js");
  process.stdout.write(toYaml(crdsOf(await loadFunctions(flags.functions, flags.built))));
}

export function addCrdsCommand(program: Command): void {
  const command = program
    .command("crds")
    .description("print the functions' CRDs, and the two of Rouse's own")
    .addOption(functionsOption())
    .addOption(builtOption())
    .action(printCrds);
  withExample(command, "rouse crds --functions amalthea | kubectl apply --server-side --field-manager=rouse -f -");
}

import type { Command } from "commander";
import { builtOption, functionsOption, withExample } from "../options.js";
import { installNamespaceOption } from "../replica-options.js";

interface CrdsFlags {
  functions?: string[];
  built?: string;
  installNamespace: string;
  selectableFields: boolean;
}

async function printCrds(flags: CrdsFlags): Promise<void> {
  const { loadFunctions } = await import("../../build/load.js");
  const { crdsOf } = await import("../../install/crds.js");
  const { toYaml } = await import("../../install/yaml.js");
  const { withoutSelectableFields } = await import("../../../shared/schema/crd.js");
  const crds = crdsOf(await loadFunctions(flags.functions, flags.built), flags.installNamespace);
  process.stdout.write(toYaml(flags.selectableFields ? crds : crds.map(withoutSelectableFields)));
}

export function addCrdsCommand(program: Command): void {
  const command = program
    .command("crds")
    .description("print the functions' CRDs, and the two of Rouse's own")
    .addOption(functionsOption())
    .addOption(builtOption())
    .addOption(installNamespaceOption())
    .option("--no-selectable-fields", "leave out selectable fields, which Kubernetes 1.29 refuses")
    .action(printCrds);
  withExample(command, "rouse crds --functions amalthea | kubectl apply --server-side --field-manager=rouse -f -");
}

import type { Command } from "commander";
import { builtOption, functionsOption, withExample } from "../options.js";

async function printCrds(flags: { functions?: string[]; built?: string; selectableFields: boolean }): Promise<void> {
  const { loadFunctions } = await import("../../build/load.js");
  const { crdsOf } = await import("../../install/crds.js");
  const { toYaml } = await import("../../install/yaml.js");
  const { needsConversionHook } = await import("../../../shared/schema/convert.js");
  const { withoutSelectableFields } = await import("../../../shared/schema/crd.js");
  const functions = await loadFunctions(flags.functions, flags.built);
  const crds = crdsOf(functions);
  process.stdout.write(toYaml(flags.selectableFields ? crds : crds.map(withoutSelectableFields)));
  for (const { plural, group } of new Set(functions.flatMap(({ resources }) => resources.filter(needsConversionHook))))
    process.stderr.write(`${plural}.${group} needs a conversion webhook.\n`);
}

export function addCrdsCommand(program: Command): void {
  const command = program
    .command("crds")
    .description("print the functions' CRDs, and the two of Rouse's own")
    .addOption(functionsOption())
    .addOption(builtOption())
    .option("--no-selectable-fields", "leave out selectable fields, which Kubernetes 1.29 refuses")
    .action(printCrds);
  withExample(command, "rouse crds --functions amalthea | kubectl apply --server-side --field-manager=rouse -f -");
}

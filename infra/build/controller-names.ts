import type { HostedFunction } from "../../shared/pass/hosted.js";

/** Two controllers of one name and one primary, as a copied folder gives, would overwrite each other's receipts for ever. */
export function checkControllerNames(functions: readonly Pick<HostedFunction, "description">[]): void {
  const homes = new Map<string, string>();
  for (const { description } of functions) {
    for (const { name, primary } of description.controllers) {
      const controller = `controller ${JSON.stringify(name)} for ${primary.resource.plural}.${primary.resource.group}`;
      const other = homes.get(controller);
      if (other)
        throw new Error(`the functions ${other} and ${description.name} both have a ${controller}; rename one`);
      homes.set(controller, description.name);
    }
  }
}

import type { Registry } from "../../shared/registry/registry.js";

export interface RegistryFlags {
  registry: string;
}

/** Runs a command on one cluster's entries, or on all when there is no `cluster`. */
export async function withRegistry(
  flags: RegistryFlags,
  cluster: string | undefined,
  action: (registry: Registry) => Promise<void>,
): Promise<void> {
  const { openRegistry } = await import("../../shared/registry/registry.js");
  const { checkClusterName } = await import("../../shared/protocol/hint.js");
  if (cluster !== undefined) checkClusterName(cluster);
  const registry = openRegistry(flags.registry, undefined, advise);
  await action(registry).finally(registry.close);
}

/** Advice goes to stderr, so that stdout can be piped. */
export function advise(...lines: string[]): void {
  process.stderr.write(`${lines.join("\n")}\n`);
}

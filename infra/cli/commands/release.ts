import type { Command } from "commander";
import { allNamespacesOption, operating, type OperateFlags } from "../operate/flags.js";
import { finish } from "../operate/output.js";
import type { ReleaseRequest } from "../operate/release.js";
import { namespaceList, word } from "../options.js";

type ReleaseFlags = Omit<OperateFlags, "namespace"> & Omit<ReleaseRequest, "words"> & { namespace?: string[] };

async function run(words: string[], { namespace: namespaces, ...flags }: ReleaseFlags): Promise<void> {
  const { openScope } = await import("../operate/scope.js");
  const { releaseFinalizers, releaseLines } = await import("../operate/release.js");
  const scope = await openScope({ ...flags, namespace: namespaces?.[0] });
  const released = await releaseFinalizers(scope, { ...flags, words, namespaces });
  finish(flags, released, releaseLines(released, flags.dryRun), released.results.some(({ error }) => error) ? 1 : 0);
}

export function addReleaseCommand(program: Command): void {
  const command = program
    .command("release")
    .summary("remove the finalizers of a controller that no longer runs, and give up its clean-up")
    .description(
      "remove the finalizers of a controller that no longer runs, as after a rollback. What it made outside the " +
        "cluster is then never cleaned up. Finalizers that are not Rouse's stay",
    )
    .argument("[kind/name...]", "as for kubectl; default: every object with the chosen finalizers")
    .option("--controller <name>", "only this controller's finalizers", word)
    .option("--finalizer <name>", "only this finalizer", word)
    .option("--dry-run", "print what would change, and change nothing")
    .option("--force", "go on even though a running install serves the controller")
    .option("-n, --namespace <names>", "default: the context's", namespaceList)
    .addOption(allNamespacesOption("in the whole cluster"))
    .action(run);
  operating(command, {
    namespace: false,
    examples: ["rouse release website/shop -n team", "rouse release --controller website -A --dry-run"],
    exitCodes: "0 done",
  });
}

import { Option, type Command } from "commander";
import { relayIdentityOption, repeated } from "../delivery-options.js";
import type { DoctorFlags } from "../doctor/doctor.js";
import { allNamespacesOption, FOUND, operating, staleAfterOption } from "../operate/flags.js";
import { finish } from "../operate/output.js";
import { registryOption } from "../options.js";

async function run(flags: DoctorFlags): Promise<void> {
  const { openScope } = await import("../operate/scope.js");
  const { diagnose, doctorLines } = await import("../doctor/doctor.js");
  const checks = await diagnose(await openScope(flags), flags);
  finish(flags, { checks }, doctorLines(checks), checks.some(({ result }) => result === "fail") ? FOUND : 0);
}

export function addDoctorCommand(program: Command): void {
  const command = program
    .command("doctor")
    .description(
      "check the CRDs, RBAC, the leader or the sweeps, the queue, URL or nudge, hooks, check-ins, the epoch and finalizers, and say how to fix each",
    )
    .addOption(
      new Option("--queue-url <url>", "check this queue instead of the forwarder's; as for rouse forward")
        .argParser(repeated)
        .conflicts("relayUrl"),
    )
    .option("--relay-url <url>", "check this URL instead of the forwarder's; as for rouse forward", repeated)
    .option("--allow-insecure", "let --relay-url be plain HTTP beyond loopback")
    .addOption(relayIdentityOption())
    .option("--hub <file>", 'for a member that runs as a process: check the hub with the file of "rouse run --hub"')
    .addOption(registryOption())
    .addOption(allNamespacesOption())
    .addOption(staleAfterOption())
    .action(run);
  operating(command, {
    namespace: "all that are served",
    examples: [
      "rouse doctor --context prod",
      "rouse doctor --registry ssm:/rouse/prod",
      "rouse doctor --functions parcel --hub shop-7.kubeconfig",
    ],
    exitCodes: "0 no check failed; 3 a check failed",
  });
}

import type { Command } from "commander";
import { shutdownSignal, untilAborted } from "../../../shared/runtime/shutdown.js";
import { withExample } from "../options.js";

async function runSandbox(): Promise<void> {
  const { startSandbox } = await import("../../sandbox/index.js");
  const { kubectlAdvice } = await import("../../sandbox/advice.js");
  const sandbox = await startSandbox({ onProgress: (line) => console.error(line) });
  const signal = shutdownSignal();
  process.stdout.write(`${kubectlAdvice(sandbox)}\n`);
  await untilAborted(signal);
  await sandbox.stop();
}

export function addSandboxCommand(program: Command): void {
  const command = program
    .command("sandbox")
    .description("start a throwaway cluster on loopback: a real control plane with simulated nodes")
    .action(runSandbox);
  withExample(command, "rouse sandbox");
}

import type { Command } from "commander";
import { operating, type OperateFlags } from "../operate/flags.js";
import { finish } from "../operate/output.js";

const PROGRESS_EVERY = 500;

async function run(words: string[], { dryRun, ...flags }: OperateFlags & { dryRun?: boolean }): Promise<void> {
  const { openCluster } = await import("../operate/cluster.js");
  const { localFunctions } = await import("../operate/scope.js");
  const { migrate } = await import("../migrate/migrate.js");
  const { migrationLines } = await import("../migrate/report.js");
  const functions = await localFunctions(flags);
  const { connection } = await openCluster(flags);
  const onProgress = (resource: string, done: number, of: number): void => {
    if (done % PROGRESS_EVERY === 0) process.stderr.write(`${resource}: ${done} of ${of}\n`);
  };
  const migrations = await migrate(connection, functions, { words, dryRun, onProgress });
  const failed = migrations.some(({ failures }) => failures.length > 0);
  finish(flags, { dryRun: Boolean(dryRun), migrations }, migrationLines(migrations, dryRun), failed ? 1 : 0);
}

export function addMigrateCommand(program: Command): void {
  const command = program
    .command("migrate")
    .summary("rewrite a resource's objects in its stored version, and retire the other versions")
    .description(
      "rewrite a resource's objects in the version that its CRD stores, in all namespaces, and retire the other " +
        "versions so that they can be removed. No spec or status changes. Run it from the code that is installed; " +
        "it is safe to stop it and to run it again",
    )
    .argument("[resources...]", "by kind, plural or CRD name; default: all whose CRDs Rouse has installed")
    .option("--dry-run", "have the API server check each write, and change nothing")
    .action(run);
  operating(command, {
    namespace: false,
    functions: "those in functions/, else the bundled",
    examples: ["rouse migrate apps --dry-run", "rouse migrate apps.example.com --context prod"],
    exitCodes: "0 done",
  });
}

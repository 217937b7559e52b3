import type { Command } from "commander";
import type { RestoreOptions } from "../backup/restore.js";
import { allNamespacesOption, FOUND, operating, type OperateFlags } from "../operate/flags.js";
import { finish, formatJson, formatLines } from "../operate/output.js";
import { commaList } from "../options.js";

async function runBackup(file: string, { force, ...flags }: OperateFlags & { force?: boolean }): Promise<void> {
  const { checkDestination, writeBackup } = await import("../backup/file.js");
  const { collectBackup } = await import("../backup/collect.js");
  const { backupLines, savedIn } = await import("../backup/report.js");
  const { openScope } = await import("../operate/scope.js");
  const { inUse } = await import("../operate/in-use.js");
  await checkDestination(file, force);
  const collected = await collectBackup(await inUse(await openScope(flags)), flags.namespace);
  await writeBackup(file, collected.backup, force);
  const saved = savedIn(file, collected);
  const code = saved.gaps.length > 0 ? FOUND : 0;
  if (file !== "-") return finish(flags, saved, backupLines(saved), code);
  process.stderr.write(flags.output ? formatJson(saved) : formatLines(backupLines(saved)), () => process.exit(code));
}

async function runRestore(file: string, flags: OperateFlags & RestoreOptions, command: Command): Promise<void> {
  const { readBackup } = await import("../backup/file.js");
  const { restore } = await import("../backup/restore.js");
  const { restoreExitCode, restoreLines } = await import("../backup/report.js");
  const { openCluster } = await import("../operate/cluster.js");
  const backup = await readBackup(file);
  const { connection } = await openCluster(flags);
  const installNamespace =
    command.getOptionValueSource("installNamespace") === "default" ? undefined : flags.installNamespace;
  const results = await restore(connection, backup, { ...flags, installNamespace });
  const data = { dryRun: Boolean(flags.dryRun), results };
  finish(flags, data, restoreLines(results, flags.dryRun), restoreExitCode(results));
}

export function addBackupCommand(program: Command): void {
  const command = program
    .command("backup")
    .summary("save the functions' resources, their children and the Secrets that they read to one file")
    .description(
      "save the functions' resources with their status, their children, their volume claims, and the Secrets and " +
        "ConfigMaps that they read. The file holds Secrets and is not encrypted. It does not hold the contents of volumes",
    )
    .argument("<file>", "the file to write, or - for standard output")
    .option("--force", "replace the file if it exists")
    .addOption(allNamespacesOption())
    .action(runBackup);
  operating(command, {
    namespace: "all",
    examples: ["rouse backup prod.json", "rouse backup - -n team | gpg --encrypt -r ops@example.com > team.json.gpg"],
    exitCodes: `0 done; ${FOUND} saved, but something could not be read`,
  });
}

export function addRestoreCommand(program: Command): void {
  const command = program
    .command("restore")
    .summary("create what a backup holds and the cluster lacks")
    .description(
      "create what a backup holds and the cluster lacks. Resources stay paused until their Secrets, claims and status " +
        "are back, so the forwarder may be running. Nothing that exists is overwritten, and it is safe to run it again. " +
        "Receipt objects go to the namespace that they came from, unless --install-namespace is given",
    )
    .argument("<file>", 'a file from "rouse backup", or - for standard input')
    .option("--dry-run", "print what would be restored, and change nothing")
    .option("--new-volumes", "give claims new, empty volumes in place of those that they had")
    .option("--functions <names>", "default: all in the backup", commaList)
    .addOption(allNamespacesOption())
    .action(runRestore);
  operating(command, {
    namespace: "all in the backup",
    functions: false,
    examples: ["rouse restore prod.json --dry-run", "gpg --decrypt team.json.gpg | rouse restore - --context new"],
    exitCodes: `0 done; ${FOUND} done, but something differs from the backup or was skipped`,
  });
}

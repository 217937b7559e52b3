import type { Command } from "commander";
import { addBackupCommand, addRestoreCommand } from "./commands/backup.js";
import { addBuildCommand } from "./commands/build.js";
import { addClusterCommand } from "./commands/cluster.js";
import { addCostCommand } from "./commands/cost.js";
import { addCrdsCommand } from "./commands/crds.js";
import { addDevCommand } from "./commands/dev.js";
import { addDlqCommand } from "./commands/dlq.js";
import { addDoctorCommand } from "./commands/doctor.js";
import { addFleetCommand } from "./commands/fleet.js";
import { addForwardCommand } from "./commands/forward.js";
import { addInitCommand } from "./commands/init.js";
import { addKeyCommand } from "./commands/key.js";
import { addMigrateCommand } from "./commands/migrate.js";
import { addPauseCommand } from "./commands/pause.js";
import { addPlanCommand } from "./commands/plan.js";
import { addRegistryCommand } from "./commands/registry.js";
import { addPruneCommand } from "./commands/prune.js";
import { addReleaseCommand } from "./commands/release.js";
import { addRenderCommand } from "./commands/render.js";
import { addRunCommand } from "./commands/run.js";
import { addSandboxCommand } from "./commands/sandbox.js";
import { addServeCommand } from "./commands/serve.js";
import { addSettingCommand } from "./commands/setting.js";
import { addStatusCommand } from "./commands/status.js";
import { addTypesCommand } from "./commands/types.js";
import { addUninstallCommand } from "./commands/uninstall.js";
import { addWhyCommand } from "./commands/why.js";
import { addWorkerCommand } from "./commands/worker.js";

/** A command's file only declares it, and imports the rest when it runs, so that every command starts quickly. */
export function addAllCommands(program: Command): void {
  program.commandsGroup("Write:");
  for (const add of [addInitCommand, addDevCommand, addTypesCommand]) add(program);
  program.commandsGroup("Run:");
  for (const add of [addRunCommand, addForwardCommand, addWorkerCommand, addServeCommand, addSandboxCommand])
    add(program);
  program.commandsGroup("Deploy:");
  for (const add of [
    addBuildCommand,
    addCrdsCommand,
    addRenderCommand,
    addClusterCommand,
    addKeyCommand,
    addSettingCommand,
    addRegistryCommand,
    addMigrateCommand,
    addPruneCommand,
    addUninstallCommand,
  ])
    add(program);
  program.commandsGroup("Operate:");
  for (const add of [
    addStatusCommand,
    addWhyCommand,
    addPlanCommand,
    addPauseCommand,
    addReleaseCommand,
    addBackupCommand,
    addRestoreCommand,
    addDoctorCommand,
    addDlqCommand,
    addCostCommand,
    addFleetCommand,
  ])
    add(program);
}

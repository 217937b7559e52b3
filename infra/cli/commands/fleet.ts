import { Option, type Command } from "commander";
import { repeated } from "../delivery-options.js";
import { addJoinCommand } from "../fleet/join.js";
import { operating, staleAfterOption, withWatch } from "../operate/flags.js";
import { commaList, namespaceName, registryOption, withExample, word } from "../options.js";

const onHub = (command: Command, examples: string[], exitCodes = "0 done"): Command =>
  operating(command, { namespace: false, functions: false, examples, exitCodes });

function addLooks(fleet: Command): void {
  const status = fleet
    .command("status")
    .description("show each member's last contact, versions and counts, and each app's rollout")
    .addOption(staleAfterOption())
    .action(async (flags) => (await import("../fleet/status.js")).showFleetStatus(flags));
  onHub(
    withWatch(status),
    ["rouse fleet status", "rouse fleet status --watch --context hub"],
    "0 nothing is wrong, though a rollout may be under way or wait for approval; 3 a member is silent or failing, an app has failed or diverged in one, or the hub's function is behind",
  );
  const why = fleet
    .command("why <member>")
    .description("explain what is failing or waiting in a member, and what to do")
    .addOption(staleAfterOption())
    .action(async (member, flags) => (await import("../fleet/why.js")).showWhy(member, flags));
  onHub(why, ["rouse fleet why shop-7"], "0 nothing is failing or waiting; 3 something is");
}

function addApp(fleet: Command): void {
  const app = fleet
    .command("app <name>")
    .description("write a FleetApp from manifests, or from the output of Helm or Kustomize; it needs no cluster")
    .requiredOption("-f, --filename <path>", "a file, a folder or - (standard input); may be repeated", repeated)
    .option("-l, --selector <labels>", "the members that run it, as for kubectl")
    .addOption(new Option("--all-members", "every member runs it").conflicts("selector"))
    .option(
      "-n, --namespace <name>",
      "for manifests that name none; it is not created (default: default)",
      namespaceName,
    )
    .option(
      "--secret <names>",
      "send this Secret of the hub's rouse-fleet, in place of any manifest of that name; or NAME=NAME_ON_THE_HUB",
      commaList,
    )
    .option("--adopt", "take over objects that exist in a member and have no owner")
    .option("--keep-hooks", "apply Helm's install and upgrade hooks as ordinary objects")
    .option("--update <file>", "replace the manifests in this file, and keep the rest of it")
    .action(async (name, flags) => (await import("../fleet/app.js")).writeApp(name, flags));
  withExample(
    app,
    "rouse fleet app shop -f manifests/ --selector region=north > shop.yaml",
    "helm template shop ./chart --include-crds | rouse fleet app shop -f - --update shop.yaml",
  );
}

function addApprove(fleet: Command): void {
  const approve = fleet
    .command("approve")
    .description("release a gate of a rollout, or let the hub's revision replace one from which it does not descend")
    .argument("[app]", "a FleetApp's name, or KIND/NAME of a resource of your own; with --diverged, all unless given")
    .option("--stage <name>", "this stage (default: the first that waits)", word)
    .option("--removal", "the removal of the app from members, which nothing else releases")
    .option("--revision <id>", "only if this is still the revision", word)
    .addOption(
      new Option("--diverged", "replace what members have kept, as after a restore of the hub").conflicts([
        "stage",
        "revision",
      ]),
    )
    .option("--member <names>", "with --diverged: in these members", commaList)
    .addOption(new Option("--all-members", "with --diverged: in every member").conflicts("member"))
    .option("--dry-run", "show what it would release")
    .action(async (app, flags) => (await import("../fleet/approve.js")).approve(app, flags));
  operating(approve, {
    functions: false,
    examples: [
      "rouse fleet approve shop --stage everywhere",
      "rouse fleet approve shop --removal",
      "rouse fleet approve --diverged --member shop-7",
    ],
    exitCodes: "0 done",
  });
}

function addRemovals(fleet: Command): void {
  const removal = (how: "remove" | "abandon", description: string): Command =>
    fleet
      .command(`${how} <member>`)
      .description(description)
      .addOption(registryOption())
      .option("--dry-run", "only list what is on it")
      .action(async (member, flags) => (await import("../fleet/remove.js")).removeMember(how, member, flags));
  onHub(removal("remove", "revoke a member's credential and relay keys; its workloads stay"), [
    "rouse fleet remove shop-7 --registry ssm:/rouse/prod",
  ]);
  const abandon = removal(
    "abandon",
    "give up on a member that will never return: list what is left on it, and revoke it",
  );
  onHub(abandon.option("--force", "even if it is connected"), [
    "rouse fleet abandon shop-7 --registry ssm:/rouse/prod > left-on-shop-7.txt",
  ]);
}

export function addFleetCommand(program: Command): void {
  const fleet = program.command("fleet").description("see and manage member clusters from their hub");
  for (const add of [addJoinCommand, addApp, addLooks, addApprove, addRemovals]) add(fleet);
  withExample(fleet, "rouse fleet status");
}

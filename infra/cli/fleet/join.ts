import { InvalidArgumentError, type Command } from "commander";
import { FLEET, MEMBER_LABEL, MEMBER_NAME } from "../../../shared/fleet/names.js";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import { printable } from "../../../shared/runtime/log.js";
import { MANAGED_LABEL } from "../../install/names.js";
import { positiveInteger, registryOption, withExample, withKubeconfig, word } from "../options.js";
import { labelPair, pair, type Pairs } from "../pairs.js";
import { withInstallOptions, withRecordOptions } from "../render/options.js";
import { UsageError } from "../usage.js";
import { advise } from "../with-registry.js";
import type { AddressFlags } from "./join-credential.js";
import type { ManifestFlags } from "./join-manifest.js";

const INSTALL_OPTIONS = "Options of the printed install:";

interface JoinFlags extends KubeconfigOptions, AddressFlags, ManifestFlags {
  label?: Pairs;
  value?: Pairs;
  hubFile?: string;
  forget?: string[];
  timeout: number;
}

function memberName(text: string): string {
  if (MEMBER_NAME.test(text)) return text;
  throw new InvalidArgumentError("It must be at most 50 lower-case letters, digits and inner dashes.");
}

function label(text: string, earlier?: Pairs): Pairs {
  const labels = labelPair(text, earlier);
  if (MEMBER_LABEL in labels) throw new InvalidArgumentError("Every Member has that label already, with its name.");
  if (MANAGED_LABEL in labels) throw new InvalidArgumentError("That label is set by --managed.");
  return labels;
}

function path(text: string): string {
  if (text) return text;
  throw new InvalidArgumentError("It must not be empty.");
}

function hubUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "https:" && url.href === url.origin + url.pathname) return url.href.replace(/\/$/, "");
  throw new InvalidArgumentError("It must be an https URL with no user name or query, such as https://hub:6443.");
}

/** Throws for whatever would stop the file. Returns the function that writes it. */
async function prepareFile(name: string, path: string, command: Command): Promise<(text: string) => Promise<void>> {
  const { checkHubFile, writeHubFile } = await import("./join-credential.js");
  const idle = command.options.find(
    (option) =>
      option.helpGroupHeading === INSTALL_OPTIONS &&
      option.long !== "--managed" &&
      command.getOptionValueSource(option.attributeName()) === "cli",
  );
  if (idle)
    throw new UsageError(
      `--hub-file writes only the credential, so ${idle.long} would do nothing; leave out one of them`,
    );
  await checkHubFile(path, name);
  return async (kubeconfig) => {
    await writeHubFile(path, kubeconfig);
    advise(`Wrote its credential to ${printable(path)}. Give that to "rouse run" or "rouse render" as --hub.`);
  };
}

async function join(name: string, given: JoinFlags, command: Command): Promise<void> {
  const { recallChoices } = await import("../render/choices.js");
  const { connect } = await import("../../../shared/kube/connection.js");
  const { kubeconfigAccess } = await import("../../../shared/kube/kubeconfig.js");
  const { logInAtTerminal } = await import("../connect.js");
  const { checkReachable } = await import("../preflight.js");
  const { hubAddress, issueToken, kubeconfigText } = await import("./join-credential.js");
  const { admit, checkJoin } = await import("./join-member.js");
  const { partForgotten, recallAddress } = await import("./join-address.js");
  const { address: forgotten, install: others } = partForgotten(given.forget);
  if (forgotten.length > 0)
    command.setOptionValueWithSource(
      "forget",
      others.length > 0 ? others : undefined,
      others.length > 0 ? "cli" : "default",
    );
  const choosing = { cluster: name, named: true, isMember: true };
  const record = given.hubFile === undefined ? await recallChoices(command, choosing) : undefined;
  const flags = command.opts<JoinFlags>();
  const { value: values = {}, rebuilt = false, timeout: timeoutSeconds, hubFile } = flags;
  const labels = { ...flags.label, ...(flags.managed && { [MANAGED_LABEL]: "true" }) };
  const joining = { name, labels, values, rebuilt, timeoutSeconds };
  const deliver =
    hubFile === undefined
      ? await (await import("./join-manifest.js")).prepareManifest(name, flags, command)
      : await prepareFile(name, hubFile, command);
  const access = await kubeconfigAccess(flags);
  await logInAtTerminal(access);
  const hub = connect(access);
  try {
    await checkReachable(hub);
    const member = await checkJoin(hub, joining);
    const route = await recallAddress(hub, { name, isNew: !member, forgotten }, flags);
    const address = await hubAddress(access, route.choices);
    await admit(hub, joining, member);
    await route.save();
    const { token, note } = await issueToken(hub, name);
    advise(`${member ? "Issued a new credential for" : "Created"} the Member ${name}. ${note}`);
    advise(`It will reach the hub at ${printable(address.server)}. The flag --hub-url sets that address.`);
    if (hubFile === undefined && !flags.managed && member?.metadata.labels?.[MANAGED_LABEL])
      advise(
        `This install is not managed, so it will refuse the hub's. Join again with --managed, or: kubectl label members.${FLEET.group} ${name} ${MANAGED_LABEL}-`,
      );
    await deliver(kubeconfigText(name, address, token), address.server);
    await record?.();
  } finally {
    hub.close();
  }
}

export function addJoinCommand(fleet: Command): void {
  const command = fleet
    .command("join")
    .description("make a cluster a member: create its Member on the hub, and print the manifest to apply in it")
    .argument("<name>", "the member's name, which is also the cluster's name as functions see it", memberName)
    .option("--label <key=value>", "for FleetApps to select it by; may be repeated", label)
    .option("--value <key=value>", "text for ${member.values.KEY} in manifests; may be repeated", pair)
    .option("--hub-file <file>", "write only the member's kubeconfig for the hub, to this file", path)
    .option(
      "--hub-url <url>",
      "where the member reaches the hub (default: as at its last join, or else where you do)",
      hubUrl,
    )
    .option("--hub-ca <file>", 'the authorities that the member trusts there, or "system" (default: those that you do)')
    .option("--hub-server-name <name>", "the name in the hub's certificate, if --hub-url has another", word)
    .option("--rebuilt", "accept a new cluster under this name, and revoke the old one's credential")
    .option("--timeout <seconds>", "how long to wait for the hub to make the member's account", positiveInteger, 90);
  withRecordOptions(withInstallOptions(withKubeconfig(command).optionsGroup(INSTALL_OPTIONS)))
    .option("--relay-key", "add a new relay key to the registry, and to the manifest")
    .addOption(registryOption())
    .action(join);
  withExample(
    command,
    "rouse fleet join shop-7 --label region=north > shop-7.join.yaml",
    "rouse fleet join shop-7 --label region=north --hub-file shop-7.kubeconfig",
  );
}

import { Option, type Command } from "commander";
import { memberOfNamespace } from "../../../shared/fleet/names.js";
import { INSTALL } from "../../install/names.js";
import type { Install } from "../../install/shape.js";
import { unnamedCluster } from "../delivery-options.js";
import { checkMonitoringFlags, withMonitoringOptions, type MonitoringFlags } from "../monitoring/options.js";
import { storeHubLine } from "../operate/advice.js";
import { clusterOption, withExample } from "../options.js";
import { labelPair, type Pairs } from "../pairs.js";
import {
  objectName,
  withInstallOptions,
  withPodlessOptions,
  withRecordOptions,
  type InstallFlags,
  type PodlessFlags,
} from "../render/options.js";
import { UsageError } from "../usage.js";

interface RenderFlags extends InstallFlags, PodlessFlags, MonitoringFlags {
  cluster: string;
  helm?: string;
  hub?: string | true;
  fleetApp?: string;
  select?: Pairs;
  canary?: Pairs;
}

/** A member's kubeconfig names the member, and so the cluster. Nothing else of it is rendered. */
async function clusterNamedBy(hubFile: string, flags: RenderFlags, command: Command): Promise<string> {
  const { chooseContext } = await import("../../../shared/kube/kubeconfig-files.js");
  const member = memberOfNamespace((await chooseContext([hubFile], undefined)).namespace);
  if (!member) throw new Error(`${hubFile} is not a member's kubeconfig; "rouse fleet join --hub-file" writes one`);
  if (command.getOptionValueSource("cluster") !== "cli" || flags.cluster === member) return member;
  throw new UsageError(`${hubFile} is the credential of ${member}, not of ${flags.cluster}; leave out --cluster`);
}

function memberNotes({ namespace, member }: Install, { hub }: RenderFlags): string[] {
  if (!member) return [];
  const file = typeof hub === "string" ? hub : "FILE";
  return [
    ...(member.namespaces
      ? [`Each of these namespaces must exist before this is applied: ${member.namespaces.join(", ")}.`]
      : []),
    `No credential is rendered. The pods wait for the Secret ${INSTALL.hubSecret}, with what "rouse fleet join --hub-file" wrote:`,
    `  ${storeHubLine({ chosenBy: [], installNamespace: namespace }, file)}`,
  ];
}

async function renderInstall(given: RenderFlags, command: Command): Promise<void> {
  const { recallChoices } = await import("../render/choices.js");
  const { installFor, notesOn } = await import("../render/install-for.js");
  const { podlessNotes } = await import("../render/podless.js");
  const { accountManifests, installManifests } = await import("../../install/install.js");
  const { toYaml } = await import("../../install/yaml.js");
  const { hub, helm, fleetApp, select, canary } = given;
  if (!fleetApp && (select || canary)) throw new UsageError("--select and --canary need --fleet-app");
  if (fleetApp && command.getOptionValueSource("cluster") === "cli")
    throw new UsageError("a FleetApp names each cluster as its Member is named; leave out --cluster");
  const cluster = typeof hub === "string" ? await clusterNamedBy(hub, given, command) : given.cluster;
  const named = typeof hub === "string" || command.getOptionValueSource("cluster") !== "default";
  const record = fleetApp ? undefined : await recallChoices(command, { cluster, named, isMember: Boolean(hub) });
  const flags = { ...command.opts<RenderFlags>(), ...(fleetApp && { managed: true }) };
  const { install, values } = await installFor(flags, command, { cluster, isMember: Boolean(flags.hub ?? fleetApp) });

  if (fleetApp) {
    const { fleetAppFor } = await import("../../install/fleet-app.js");
    process.stdout.write(toYaml([fleetAppFor(install, values, { name: fleetApp, select, canary })]));
  } else if (flags.accountOnly) {
    process.stdout.write(toYaml(accountManifests(install, values)));
  } else if (helm === undefined) {
    process.stdout.write(toYaml(Object.values(installManifests(install, values)).flat()));
  } else {
    const { chartFiles, fitsRelease, writeChart } = await import("../../install/chart.js");
    const files = chartFiles(install, values, command.parent?.version() ?? "0.0.0");
    await writeChart(helm, files);
    console.error(`Wrote a chart to ${helm}.`);
    if (!fitsRelease(files)) {
      const smaller = install.bundle
        ? "pass --image or name fewer --functions"
        : 'pass --no-crds and apply "rouse crds"';
      console.error(
        `Warning: "helm install" keeps a release in one Secret of 1 MiB, and this chart is likely too large for that. Apply the output of "helm template", or ${smaller}.`,
      );
    }
  }
  await record?.();
  const unnamed = !fleetApp && !named && unnamedCluster(command, flags);
  if (unnamed) console.error(`${unnamed}.`);
  const last = fleetApp
    ? ["Apply this to the hub. It is for members that joined with --managed."]
    : (install.podless ? podlessNotes : memberNotes)(install, flags);
  for (const note of [...notesOn(install), ...last]) console.error(note);
}

async function render(flags: RenderFlags, command: Command): Promise<void> {
  checkMonitoringFlags(flags, command);
  if (!flags.alerts && !flags.dashboard) return renderInstall(flags, command);
  const { monitoringText } = await import("../monitoring/render.js");
  process.stdout.write(monitoringText(flags));
}

export function addRenderCommand(program: Command): void {
  const command = program
    .command("render")
    .description(
      "print the manifests or write the Helm chart that installs Rouse, or print alert rules or a dashboard",
    );
  const fleetApp = new Option("--fleet-app <name>", "print a FleetApp that rolls this install out to managed members");
  withRecordOptions(withPodlessOptions(withInstallOptions(command)))
    .addOption(clusterOption())
    .option("--helm <dir>", "write a chart here instead of printing")
    .option(
      "--hub [file]",
      "render a member of a fleet; its kubeconfig for the hub names the cluster, and is not rendered",
    )
    .addOption(fleetApp.argParser(objectName).conflicts(["helm", "hub", "forget"]))
    .option("--select <key=value>", "fleet app: only for managed members with this label; may be repeated", labelPair)
    .option(
      "--canary <key=value>",
      "fleet app: members with this label go first, and the rest wait for approval",
      labelPair,
    );
  withMonitoringOptions(command).action(render);
  withExample(
    command,
    "rouse render --functions amalthea | kubectl apply --server-side --field-manager=rouse -f -",
    "rouse render --functions amalthea --cluster edge --relay-url $FUNCTION_URL --helm chart",
    "rouse render --functions amalthea --cluster prod --podless --sweep-url $SWEEP_URL --registry ssm:/rouse/prod",
    "rouse render --functions amalthea --fleet-app rouse --canary ring=0",
    "rouse render --alerts > rouse-rules.yaml",
    "rouse render --dashboard > rouse-dashboard.json",
  );
}

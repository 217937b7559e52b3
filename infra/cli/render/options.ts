// The options that shape an install. `rouse render` and `rouse fleet join` share them.
import { InvalidArgumentError, Option, type Command } from "commander";
import { parseIdentity } from "../../../shared/delivery/relay/identity-choice.js";
import { PARCELS_NAMESPACE } from "../../../shared/fleet/names.js";
import { DELIVERIES, NODE_IMAGE } from "../../install/names.js";
import {
  deliveryOf,
  hookUrlOption,
  relayIdentityOption,
  repeated,
  withDeliveryOptions,
  type DeliveryFlags,
} from "../delivery-options.js";
import { parcelNamespaceOption, trialOption } from "../member-options.js";
import {
  builtOption,
  checkInOption,
  commaList,
  concurrencyOption,
  functionsOption,
  namespacesOption,
  positiveInteger,
  registryOption,
  word,
} from "../options.js";
import { admissionOption, installNamespaceOption } from "../replica-options.js";
import { UsageError } from "../usage.js";

export interface InstallFlags extends DeliveryFlags {
  functions?: string[];
  built?: string;
  image?: string;
  nodeImage?: string;
  runAsUser: boolean;
  namespace?: string[];
  installNamespace: string;
  replicas: number;
  crds: boolean;
  ownCrds: boolean;
  selectableFields: boolean;
  admission?: boolean;
  checkInSeconds?: number;
  concurrency?: number;
  local?: string[];
  parcelNamespace?: string[];
  managed?: boolean;
  trialSeconds?: number;
  serviceAccountAnnotation?: Record<string, string>;
  imagePullSecret?: string[];
  memory?: number;
  caConfigMap?: string;
  awsRoleArn?: string;
  functionUser?: string[];
  functionGroup?: string[];
  functionToken?: boolean;
}

/** These are only for `rouse render`, since a member of a fleet needs a pod. */
export interface PodlessFlags {
  podless?: boolean;
  sweepUrl?: string;
  sweepCaFile?: string;
  registry?: string;
  accountOnly?: boolean;
}

/** The flags that shape a pod, or choose what it sends its hints to. */
export const POD_FLAGS = [
  ...["image", "node-image", "no-run-as-user", "image-pull-secret", "replicas", "memory", "concurrency"],
  ...["ca-config-map", "service-account-annotation", "aws-role-arn", "local", "check-in-seconds"],
  ...["delivery", "queue-url", "relay-url", "hook-url", "relay-identity", "allow-insecure"],
];
const SWEEP_FLAGS = ["sweep-url", "sweep-ca-file", "account-only"];

export interface RecordFlags {
  record: boolean;
  forget?: string[];
}

/** The API server takes no other form. */
function sweepUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === "https:" && url.href === url.origin + url.pathname) return url.href.replace(/\/+$/, "");
  throw new InvalidArgumentError(
    "It must be an https URL with no user name or query, as the API server calls no other.",
  );
}

function annotation(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ""] = /^((?:[-a-z0-9.]+\/)?[A-Za-z0-9][-\w.]{0,62})=(.*)$/s.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError("It must be key=value, with a valid annotation key.");
  return { ...earlier, [key]: value };
}

export function objectName(text: string): string {
  if (/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("It must be an object's name: lower-case letters, digits, and inner dashes or dots.");
}

function mebibytes(text: string): number {
  const [, count, unit] = /^([1-9]\d{0,5})([MG])i$/.exec(text) ?? [];
  if (count) return Number(count) * (unit === "G" ? 1024 : 1);
  throw new InvalidArgumentError("It must be a whole number of Mi or Gi, such as 512Mi.");
}

function checkMemberFlags(flags: InstallFlags, isMember: boolean): void {
  const { parcelNamespace, managed, trialSeconds, installNamespace } = flags;
  if (!isMember && (parcelNamespace || managed))
    throw new UsageError("--parcel-namespace and --managed are for a member of a fleet; pass --hub");
  if (managed && parcelNamespace)
    throw new UsageError("a managed install changes cluster-wide objects, so it takes no --parcel-namespace");
  if (trialSeconds && !managed) throw new UsageError("--trial-seconds needs --managed");
  const own = parcelNamespace?.find((name) => [installNamespace, PARCELS_NAMESPACE].includes(name));
  if (own)
    throw new UsageError(
      `--parcel-namespace cannot include ${own}, or a Parcel could take over Rouse and lift its limit`,
    );
}

export function checkPodlessFlags(
  { podless, sweepUrl, sweepCaFile }: PodlessFlags,
  command: Command,
  isMember: boolean,
): void {
  const isSet = (option: Option): boolean =>
    (command.getOptionValueSource(option.attributeName()) ?? "default") !== "default";
  const [forPod, forSweeps] = [POD_FLAGS, SWEEP_FLAGS].map(
    (names) => command.options.find((option) => names.includes(option.name()) && isSet(option))?.long,
  );
  const without =
    command.getOptionValueSource("podless") === "config" ? "pass --forget podless" : "leave out --podless";
  if (!podless && forSweeps) throw new UsageError(`${forSweeps} needs --podless`);
  if (podless && isMember)
    throw new UsageError(`a member of a fleet needs a pod for its link, and only a hub can do without; ${without}`);
  if (podless && forPod)
    throw new UsageError(`${forPod} is for an install with a pod, and this one has none; leave it out, or ${without}`);
  if (sweepCaFile && !sweepUrl) throw new UsageError("--sweep-ca-file needs --sweep-url");
}

export function checkInstallFlags(flags: InstallFlags & PodlessFlags, isMember: boolean): void {
  const delivery = deliveryOf(flags);
  const { awsRoleArn, functionUser, functionGroup, functionToken } = flags;
  const identity = flags.relayIdentity && parseIdentity(flags.relayIdentity).kind;
  if (identity && delivery !== "relay" && !flags.hookUrl)
    throw new UsageError("--relay-identity needs --relay-url or --hook-url");
  if (identity === "file")
    throw new UsageError(
      "a rendered pod has no file of yours; for its own token, pass --relay-identity kubernetes:AUDIENCE",
    );
  if (
    delivery !== "sqs" &&
    !flags.podless &&
    ((awsRoleArn && identity !== "aws") || functionUser || functionGroup || functionToken)
  ) {
    throw new UsageError(
      "--aws-role-arn and --function-user, -group and -token are for the sqs delivery; pass --queue-url",
    );
  }
  if (delivery !== "sqs" && flags.hookUrl) throw new UsageError("--hook-url is for the sqs delivery; pass --queue-url");
  if (delivery !== "relay" && !flags.hookUrl && flags.allowInsecure)
    throw new UsageError("--allow-insecure needs --relay-url or --hook-url");
  if (delivery === "local" && flags.checkInSeconds !== undefined)
    throw new UsageError("--check-in-seconds needs --queue-url or --relay-url");
  if (delivery === "local" && flags.local) throw new UsageError("--local needs --queue-url or --relay-url");
  checkMemberFlags(flags, isMember);
}

export function withInstallOptions(command: Command): Command {
  command
    .addOption(functionsOption())
    .addOption(builtOption())
    .option(
      "--image <reference>",
      "an image built from the Dockerfile (default: none; the code goes into ConfigMaps)",
      word,
    )
    .addOption(
      new Option(
        "--node-image <reference>",
        `with no --image: the stock image that runs the code (default: ${NODE_IMAGE})`,
      )
        .argParser(word)
        .conflicts("image"),
    )
    .addOption(
      new Option("--no-run-as-user", "with no --image: name no user in the pod, as OpenShift assigns one").conflicts(
        "image",
      ),
    );
  return withDeliveryOptions(command, DELIVERIES)
    .option(
      "--local <names>",
      "with a queue or a relay: functions that run in the forwarder's pods all the same",
      commaList,
    )
    .addOption(namespacesOption())
    .addOption(installNamespaceOption())
    .option("--replicas <n>", "one leads and the others stand by", positiveInteger, 2)
    .option("--memory <size>", "each pod's limit (default: 512Mi on local, else 256Mi)", mebibytes)
    .option(
      "--image-pull-secret <name>",
      "a Secret for a private registry; may be repeated",
      (text, earlier?: string[]) => repeated(objectName(text), earlier),
    )
    .option("--ca-config-map <name>", "also trust the authorities in this ConfigMap's ca.crt", objectName)
    .option("--no-crds", "leave the functions' CRDs out, as when the cluster has the upstream project's")
    .option("--no-own-crds", "leave out the CRDs of Receipt and CheckIn, as when another install has brought them")
    .option("--no-selectable-fields", "leave selectable fields out of the CRDs, as Kubernetes 1.29 refuses them")
    .addOption(admissionOption())
    .addOption(hookUrlOption())
    .addOption(relayIdentityOption())
    .addOption(checkInOption())
    .addOption(concurrencyOption())
    .option("--service-account-annotation <key=value>", "for the forwarder's account; may be repeated", annotation)
    .option(
      "--aws-role-arn <arn>",
      "sqs or --relay-identity aws: assume this role with the service account's token",
      word,
    )
    .option("--function-user <name>", "sqs or no pod: give this user the function's roles; may be repeated", repeated)
    .option("--function-group <name>", "sqs or no pod: give this group the function's roles; may be repeated", repeated)
    .option("--function-token", "sqs: have Kubernetes issue a lasting token for the function's account")
    .addOption(parcelNamespaceOption())
    .option("--managed", 'member: let the hub change this install, with a FleetApp from "rouse render --fleet-app"')
    .addOption(trialOption());
}

export function withPodlessOptions(command: Command): Command {
  const accountOnly = new Option(
    "--account-only",
    "no pod: print only the account and its token, to register the cluster with",
  );
  return command
    .option("--podless", "render no pod: sweeps from outside the cluster do its work")
    .option("--sweep-url <url>", "no pod: the function's URL, for nudges and hooks; needs --registry", sweepUrl)
    .option("--sweep-ca-file <path>", "no pod: the authorities to trust at that URL (default: the system's)")
    .addOption(registryOption())
    .addOption(accountOnly.conflicts("helm"));
}

export function withRecordOptions(command: Command): Command {
  const ignoring = new Option("--no-record", "neither read nor write the cluster's recorded flags in rouse-installs/");
  return command
    .option(
      "--forget <flags>",
      "take these flags, named without dashes, out of the cluster's recorded flags",
      commaList,
    )
    .addOption(ignoring.env("ROUSE_NO_RECORD"));
}

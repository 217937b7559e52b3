import { InvalidArgumentError, type Command } from "commander";
import type { FunctionDescription } from "../../../shared/protocol/description.js";
import { DELIVERIES, INSTALL, type DeliveryName } from "../../install/names.js";
import type { Install } from "../../install/shape.js";
import {
  deliveryOf,
  hookUrlOption,
  repeated,
  unnamedCluster,
  urlsFor,
  withDeliveryOptions,
  type DeliveryFlags,
} from "../delivery-options.js";
import {
  builtOption,
  checkInOption,
  concurrencyOption,
  clusterOption,
  functionsOption,
  namespacesOption,
  positiveInteger,
  withExample,
  word,
} from "../options.js";
import { admissionOption, installNamespaceOption } from "../replica-options.js";
import { UsageError } from "../usage.js";

interface RenderFlags extends DeliveryFlags {
  functions?: string[];
  built?: string;
  image: string;
  cluster: string;
  namespace?: string[];
  installNamespace: string;
  replicas: number;
  crds: boolean;
  ownCrds: boolean;
  selectableFields: boolean;
  admission?: boolean;
  checkInSeconds?: number;
  concurrency?: number;
  helm?: string;
  serviceAccountAnnotation?: Record<string, string>;
  imagePullSecret?: string[];
  memory?: number;
  caConfigMap?: string;
  awsRoleArn?: string;
  functionUser?: string[];
  functionGroup?: string[];
  functionToken?: boolean;
}

function annotation(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ""] = /^((?:[-a-z0-9.]+\/)?[A-Za-z0-9][-\w.]{0,62})=(.*)$/s.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError("It must be key=value, with a valid annotation key.");
  return { ...earlier, [key]: value };
}

function objectName(text: string): string {
  if (/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(text)) return text;
  throw new InvalidArgumentError("It must be an object's name: lower-case letters, digits, and inner dashes or dots.");
}

function mebibytes(text: string): number {
  const [, count, unit] = /^([1-9]\d{0,5})([MG])i$/.exec(text) ?? [];
  if (count) return Number(count) * (unit === "G" ? 1024 : 1);
  throw new InvalidArgumentError("It must be a whole number of Mi or Gi, such as 512Mi.");
}

function checkFlags(flags: RenderFlags, delivery: DeliveryName): void {
  const { awsRoleArn, functionUser, functionGroup, functionToken } = flags;
  if (delivery !== "sqs" && (awsRoleArn || functionUser || functionGroup || functionToken)) {
    throw new UsageError(
      "--aws-role-arn and --function-user, -group and -token are for the sqs delivery; pass --queue-url",
    );
  }
  if (delivery !== "sqs" && flags.hookUrl) throw new UsageError("--hook-url is for the sqs delivery; pass --queue-url");
  if (delivery !== "relay" && !flags.hookUrl && flags.allowInsecure)
    throw new UsageError("--allow-insecure needs --relay-url or --hook-url");
  if (delivery === "local" && flags.checkInSeconds !== undefined)
    throw new UsageError("--check-in-seconds needs --queue-url or --relay-url");
}

/** A URL that the forwarder would refuse is refused here, not in a crash loop. */
async function urlLookup(flags: RenderFlags, descriptions: FunctionDescription[]): Promise<Install["urlOf"]> {
  const delivery = deliveryOf(flags);
  if (delivery === "local") return () => "";
  const urlOf = urlsFor(delivery, flags, descriptions);
  if (delivery === "sqs") return urlOf;
  const { checkUrl } = await import("../../../shared/delivery/relay/client.js");
  for (const { name } of descriptions) checkUrl(urlOf(name), flags.allowInsecure ?? false);
  return urlOf;
}

async function hookUrlLookup(flags: RenderFlags, descriptions: FunctionDescription[]): Promise<Install["hookUrlOf"]> {
  const { hookedFunctions } = await import("../../install/hooks.js");
  const names = hookedFunctions({ descriptions, admission: flags.admission }).map(({ name }) => name);
  if (deliveryOf(flags) !== "sqs" || names.length === 0) return undefined;
  if (!flags.hookUrl) {
    throw new UsageError(
      `a queue cannot carry the hooks of ${names.join(", ")}: pass --hook-url, the URL of the relay Lambda or of "rouse worker --hook-port"`,
    );
  }
  const urlOf = urlsFor(
    "hooks",
    flags,
    names.map((name) => ({ name })),
  );
  const { checkUrl } = await import("../../../shared/delivery/relay/client.js");
  for (const name of names) checkUrl(urlOf(name), flags.allowInsecure ?? false);
  return urlOf;
}

/** What someone who is about to apply the install should know, in whole sentences. */
async function notesOn(install: Install): Promise<string[]> {
  const { admissionOff, admits, conversionsOf } = await import("../../install/hooks.js");
  const { amountsToAdministrator } = await import("../../install/rbac.js");
  const notes = amountsToAdministrator(install.descriptions, install.served);
  const off = admissionOff(install);
  if (off) notes.push(`Note that ${off}.`);
  if (install.admission && !admits(install))
    notes.push('No controller has "default" or "validate", so --admission adds only two empty webhook configurations.');
  if (install.hookUrlOf)
    notes.push(`The pods wait for the Secret ${INSTALL.relayKeySecret}, whose key signs the hooks.`);
  const converted = conversionsOf(install.descriptions).join(", ");
  if (converted && install.crds.length === 0)
    notes.push(
      `The pods convert ${converted} only if each CRD names the Service ${install.namespace}/${INSTALL.webhook}.`,
    );
  return notes;
}

async function render(given: RenderFlags, command: Command): Promise<void> {
  // The default is not rendered, since an image of a release from before check-ins would refuse the flag.
  const flags =
    command.getOptionValueSource("checkInSeconds") === "default" ? { ...given, checkInSeconds: undefined } : given;
  const { checkClusterName } = await import("../../../shared/protocol/hint.js");
  const { withoutSelectableFields } = await import("../../../shared/schema/crd.js");
  const { loadFunctions } = await import("../../build/load.js");
  const { resourceCrdsOf } = await import("../../install/crds.js");
  const { defaultValues, installManifests } = await import("../../install/install.js");
  const delivery = deliveryOf(flags);
  checkFlags(flags, delivery);
  const hosted = await loadFunctions(flags.functions?.toSorted(), flags.built);
  const descriptions = hosted.map(({ description }) => description);
  const whole = flags.crds ? resourceCrdsOf(hosted, flags.installNamespace) : [];
  const crds = flags.selectableFields ? whole : whole.map(withoutSelectableFields);
  const install: Install = {
    namespace: flags.installNamespace,
    cluster: checkClusterName(flags.cluster),
    served: [...new Set(flags.namespace)].sort(),
    delivery,
    descriptions,
    admission: flags.admission,
    crds,
    ownCrds: flags.ownCrds,
    checkInSeconds: flags.checkInSeconds,
    concurrency: flags.concurrency,
    urlOf: await urlLookup(flags, descriptions),
    hookUrlOf: await hookUrlLookup(flags, descriptions),
    allowInsecure: flags.allowInsecure,
    caConfigMap: flags.caConfigMap,
    awsRoleArn: flags.awsRoleArn,
    functionUsers: flags.functionUser,
    functionGroups: flags.functionGroup,
    functionToken: flags.functionToken,
  };
  const { image, replicas, serviceAccountAnnotation: serviceAccountAnnotations = {} } = flags;
  const imagePullSecrets = [...new Set(flags.imagePullSecret)].map((name) => ({ name }));
  const values = {
    image,
    replicas,
    ...defaultValues(delivery, flags.memory),
    serviceAccountAnnotations,
    imagePullSecrets,
  };

  if (flags.helm === undefined) {
    const { toYaml } = await import("../../install/yaml.js");
    process.stdout.write(toYaml(Object.values(installManifests(install, values)).flat()));
  } else {
    const { chartFiles, writeChart } = await import("../../install/chart.js");
    await writeChart(flags.helm, chartFiles(install, values, command.parent?.version() ?? "0.0.0"));
    console.error(`Wrote a chart to ${flags.helm}.`);
  }
  const unnamed = unnamedCluster(command, flags);
  if (unnamed) console.error(`${unnamed}.`);
  const names = crds.map(({ metadata }) => metadata.name).join(", ");
  if (names) console.error(`This includes the CRDs ${names}. Pass --no-crds if another project has installed any.`);
  for (const note of await notesOn(install)) console.error(note);
}

export function addRenderCommand(program: Command): void {
  const command = program
    .command("render")
    .description("print the manifests that install Rouse in a cluster, or write them as a Helm chart")
    .addOption(functionsOption())
    .addOption(builtOption())
    .requiredOption("--image <reference>", "the image built from the Dockerfile", word);
  withDeliveryOptions(command, DELIVERIES)
    .addOption(clusterOption())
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
    .addOption(checkInOption())
    .addOption(concurrencyOption())
    .option("--helm <dir>", "write a chart here instead of printing")
    .option("--service-account-annotation <key=value>", "for the forwarder's account; may be repeated", annotation)
    .option("--aws-role-arn <arn>", "sqs: assume this role with the service account's token", word)
    .option("--function-user <name>", "sqs: give this user the function's roles; may be repeated", repeated)
    .option("--function-group <name>", "sqs: give this group the function's roles; may be repeated", repeated)
    .option("--function-token", "sqs: have Kubernetes issue a lasting token for the function's account")
    .action(render);
  withExample(
    command,
    "rouse render --functions amalthea --image $IMAGE | kubectl apply --server-side --field-manager=rouse -f -",
    "rouse render --functions amalthea --image $IMAGE --cluster edge --relay-url $FUNCTION_URL --helm chart",
  );
}

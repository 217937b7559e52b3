// From a command's flags to the install that they describe.
import type { Command } from "commander";
import { checkUrl } from "../../../shared/delivery/relay/client.js";
import { PARCELS } from "../../../shared/fleet/names.js";
import { resourceName } from "../../../shared/kube/transport.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import type { FunctionDescription } from "../../../shared/protocol/description.js";
import { checkClusterName } from "../../../shared/protocol/hint.js";
import { withoutSelectableFields } from "../../../shared/schema/crd.js";
import { checkControllerNames } from "../../build/controller-names.js";
import { loadFunctions } from "../../build/load.js";
import { bundleManifests } from "../../install/bundle.js";
import { resourceCrdsOf } from "../../install/crds.js";
import { admissionOff, admits, conversionsOf, hookedFunctions } from "../../install/hooks.js";
import { defaultValues } from "../../install/install.js";
import { INSTALL, NODE_IMAGE } from "../../install/names.js";
import { amountsToAdministrator } from "../../install/rbac.js";
import { remoteOf } from "../../install/record.js";
import type { Install, Values } from "../../install/shape.js";
import { PARCEL_FUNCTION } from "../../link/parcel-function.js";
import { deliveryOf, urlsFor } from "../delivery-options.js";
import { loadLocalFunctions } from "../member-options.js";
import { UsageError } from "../usage.js";
import { checkInstallFlags, checkPodlessFlags, type InstallFlags, type PodlessFlags } from "./options.js";
import { withoutPod } from "./podless.js";

/** A URL that the forwarder would refuse is refused here, not in a crash loop. */
function urlLookup(flags: InstallFlags, descriptions: FunctionDescription[]): Install["urlOf"] {
  const delivery = deliveryOf(flags);
  if (delivery === "local") return () => "";
  const urlOf = urlsFor(delivery, flags, descriptions);
  if (delivery === "sqs") return urlOf;
  for (const { name } of descriptions) checkUrl(urlOf(name), flags.allowInsecure ?? false);
  return urlOf;
}

function hookUrlLookup(flags: InstallFlags, descriptions: FunctionDescription[]): Install["hookUrlOf"] {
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
  for (const name of names) checkUrl(urlOf(name), flags.allowInsecure ?? false);
  return urlOf;
}

async function functionsFor(flags: InstallFlags, isMember: boolean): Promise<HostedFunction[]> {
  const { functions, local = [], built, parcelNamespace } = flags;
  const names = functions?.length ? functions : undefined;
  const hosted = await loadLocalFunctions(names, { built, hub: isMember, parcelNamespace });
  const lacking = local.filter((name) => !hosted.some(({ description }) => description.name === name));
  if (lacking.length > 0) hosted.push(...(await loadFunctions(lacking, built)));
  checkControllerNames(hosted);
  return hosted.sort((a, b) => (a.description.name < b.description.name ? -1 : 1));
}

const sorted = (names: readonly string[] = []): string[] => [...new Set(names)].sort();

/** `isMember` adds the link to a hub, and the function `parcel`. */
export async function installFor(
  flags: InstallFlags & PodlessFlags,
  command: Command,
  { cluster, isMember }: { cluster: string; isMember: boolean },
): Promise<{ install: Install; values: Values }> {
  checkPodlessFlags(flags, command, isMember);
  const delivery = deliveryOf(flags);
  // The default is not rendered, since an image of a release from before check-ins would refuse the flag.
  const checkInSeconds =
    command.getOptionValueSource("checkInSeconds") === "default" ? undefined : flags.checkInSeconds;
  checkInstallFlags({ ...flags, checkInSeconds }, isMember);
  const hosted = flags.accountOnly ? [] : await functionsFor(flags, isMember);
  const descriptions = hosted.map(({ description }) => description);
  const inPod = delivery === "local" ? [] : sorted([...(flags.local ?? []), ...(isMember ? [PARCEL_FUNCTION] : [])]);
  const local = inPod.length > 0 ? inPod : undefined;
  const remote = remoteOf({ delivery, local }, descriptions);
  if (remote.length === 0 && delivery !== "local")
    throw new UsageError(
      `no function is left for the ${delivery} delivery; name one with --functions, or drop its URL`,
    );
  // No other project brings the Parcel's CRD, so --no-crds leaves it in.
  const withCrds = hosted.filter(({ description }) => flags.crds || (isMember && description.name === PARCEL_FUNCTION));
  const crds = resourceCrdsOf(withCrds, flags.installNamespace);
  const namespaces = flags.parcelNamespace && sorted(flags.parcelNamespace);
  const install: Install = {
    namespace: flags.installNamespace,
    cluster: checkClusterName(cluster),
    served: sorted(flags.namespace),
    delivery,
    descriptions,
    local,
    member: isMember ? { namespaces, managed: flags.managed } : undefined,
    admission: flags.admission,
    crds: flags.selectableFields ? crds : crds.map(withoutSelectableFields),
    ownCrds: flags.ownCrds,
    checkInSeconds,
    concurrency: flags.concurrency,
    trialSeconds: flags.trialSeconds,
    urlOf: urlLookup(flags, remote),
    hookUrlOf: hookUrlLookup(flags, remote),
    relayIdentity: flags.relayIdentity,
    allowInsecure: flags.allowInsecure,
    caConfigMap: flags.caConfigMap,
    awsRoleArn: flags.awsRoleArn,
    functionUsers: flags.functionUser,
    functionGroups: flags.functionGroup,
    functionToken: flags.functionToken,
  };
  const {
    image = flags.nodeImage ?? NODE_IMAGE,
    replicas,
    serviceAccountAnnotation: serviceAccountAnnotations = {},
  } = flags;
  const imagePullSecrets = [...new Set(flags.imagePullSecret)].map((name) => ({ name }));
  const values = {
    image,
    replicas,
    ...defaultValues(delivery, flags.memory),
    serviceAccountAnnotations,
    imagePullSecrets,
  };
  if (flags.podless) return { install: await withoutPod(install, flags), values };
  if (flags.image) return { install, values };
  const { podCodeFor } = await import("./pod-code.js");
  const bundle = bundleManifests(await podCodeFor(install, flags.built), install.namespace);
  return { install: { ...install, bundle, runAsUser: flags.runAsUser }, values };
}

/** What someone who is about to apply the install should know, in whole sentences. */
export function notesOn(install: Install): string[] {
  const names = install.crds.map(({ metadata }) => metadata.name).filter((name) => name !== resourceName(PARCELS));
  const { member, descriptions, served } = install;
  const notes = amountsToAdministrator(
    descriptions.filter(({ name }) => !member || name !== PARCEL_FUNCTION),
    served,
  );
  if (names.length > 0)
    notes.unshift(`This includes the CRDs ${names.join(", ")}. Pass --no-crds if another project has installed any.`);
  if (member && !member.namespaces) {
    const limit = member.managed ? "" : " To limit it to some namespaces, pass --parcel-namespace.";
    notes.push(`The hub may change anything in this member.${limit}`);
  }
  if (member?.namespaces?.includes("kube-system"))
    notes.push("The hub may change anything in kube-system, which amounts to cluster administrator.");
  const off = admissionOff(install);
  if (off) notes.push(`Note that ${off}.`);
  if (install.admission && !admits(install))
    notes.push('No controller has "default" or "validate", so --admission adds only two empty webhook configurations.');
  if (install.hookUrlOf)
    notes.push(`The pods wait for the Secret ${INSTALL.relayKeySecret}, whose key signs the hooks.`);
  const converted = conversionsOf(install.descriptions).join(", ");
  if (converted && names.length === 0 && !install.podless)
    notes.push(
      `The pods convert ${converted} only if each CRD names the Service ${install.namespace}/${INSTALL.webhook}.`,
    );
  return notes;
}

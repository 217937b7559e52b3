// The objects that tell the API server where the hooks are, and how each is brought up to date.
import { isDeepStrictEqual } from "node:util";
import { Service } from "../../shared/kube/builtin-kinds.js";
import { bodyOf, isAbsent } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import type { Call, Resource, Transport } from "../../shared/kube/transport.js";
import { digest } from "../../shared/protocol/fingerprint.js";
import { CRDS, conversionAddressOf, isRousesCrd } from "../install/crds.js";
import {
  configurationFor,
  configurationName,
  CONFIGURATIONS,
  serviceAddress,
  type AdmissionType,
  type ClientConfig,
  type Configuration,
  type HookScope,
} from "../install/hooks.js";
import { INSTALL } from "../install/names.js";
import { MANAGER } from "./key-store.js";
import { caBundleOf, type Keys } from "./keys.js";
import { pathFor } from "./paths.js";

/** A write that is guarded by the version that was read, nothing to do, or why the object is left alone. */
export type Change = { verb: "create" | "patch"; body: object } | undefined | { leftAlone: string };

export interface Target {
  resource: Resource;
  name: string;
  changeFor(live: KubeObject | undefined, keys: Keys): Change | Promise<Change>;
  /** Undoes what was published, for a process whose address ends with it. */
  withdraw?(): Promise<void>;
}

const URL_ANNOTATION = "rouse.dev/webhooks-url";
const DIGEST_ANNOTATION = "rouse.dev/webhooks-digest";

/** Reads a cluster-scoped object, which may be missing. */
export async function readObject(
  transport: Transport,
  resource: Resource,
  name: string,
  signal?: AbortSignal,
): Promise<KubeObject | undefined> {
  const call: Call = { verb: "get", resource, name };
  const reply = await transport.call(call, signal);
  return isAbsent(reply) ? undefined : bodyOf(call, reply);
}

function guarded({ metadata }: KubeObject, values: [path: string, value: unknown][]): Change {
  const all = [["/metadata/resourceVersion", metadata.resourceVersion], ...values];
  return { verb: "patch", body: all.map(([path, value]) => ({ op: "add", path, value })) };
}

/**
 * Gives up the fields that were published. While a second manager owns them, a server-side apply cannot remove the
 * webhook or the conversion that holds them, and is refused for what it leaves.
 */
function disown(live: KubeObject): Change {
  const { managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ manager }) => manager !== MANAGER);
  if (others.length === managedFields.length) return undefined;
  // An empty list would mean "no change".
  return guarded(live, [["/metadata/managedFields", others.length > 0 ? others : [{}]]]);
}

export function webhooksOf(live: KubeObject): NonNullable<Configuration["webhooks"]> {
  return (live as KubeObject & Configuration).webhooks ?? []; // It was read as a webhook configuration.
}

export const namesService = ({ service }: ClientConfig, namespace: string): boolean =>
  service?.namespace === namespace && service.name === INSTALL.webhook;

function viaService(before: ClientConfig, keys: Keys, path: string): object {
  return { service: { ...before.service, path }, caBundle: caBundleOf(keys) };
}

/** A rendered configuration. Only the path and the caBundle are written, which no manifest sets. */
export function renderedConfiguration(type: AdmissionType, namespace: string): Target {
  return {
    resource: CONFIGURATIONS[type].resource,
    name: configurationName(namespace),
    changeFor(live, keys) {
      if (!live) return { leftAlone: 'it is missing; apply "rouse render --admission" again' };
      const changes = webhooksOf(live).flatMap(({ name, clientConfig }, index): [string, object][] => {
        const wanted = viaService(clientConfig, keys, pathFor(keys, "admission", name));
        const isDue = namesService(clientConfig, namespace) && !isDeepStrictEqual(clientConfig, wanted);
        return isDue ? [[`/webhooks/${index}/clientConfig`, wanted]] : [];
      });
      return changes.length > 0 ? guarded(live, changes) : disown(live);
    },
  };
}

const CRD_ADDRESS = "/spec/conversion/webhook/clientConfig";
const NO_CONVERSION = { leftAlone: "it is missing, or asks for no conversion; apply the functions' CRDs again" };

/** A rendered CRD. It names the one install that converts for it, so two installs do not take it from each other. */
export function renderedCrd(name: string, namespace: string): Target {
  return {
    resource: CRDS,
    name,
    changeFor(live, keys) {
      const address = conversionAddressOf(live);
      if (!live || !address) return NO_CONVERSION;
      if (!namesService(address, namespace)) return { leftAlone: "it names another address for its conversion" };
      const wanted = viaService(address, keys, pathFor(keys, "conversion", name));
      return isDeepStrictEqual(address, wanted) ? disown(live) : guarded(live, [[CRD_ADDRESS, wanted]]);
    },
  };
}

/**
 * A configuration of a process outside the cluster, which makes and removes the whole object. It takes it from another
 * such process only once, at its start, so two of them do not fight.
 */
export function ownConfiguration(
  transport: Transport,
  type: AdmissionType,
  { name, url, scope }: { name: string; url: string; scope: HookScope },
): Target {
  const { resource } = CONFIGURATIONS[type];
  const isOwn = (live: KubeObject): boolean => live.metadata.annotations?.[URL_ANNOTATION] === url;
  let held = false;
  return {
    resource,
    name,
    changeFor(live, keys) {
      if (live && held && !isOwn(live)) return { leftAlone: "another process now serves these hooks" };
      held ||= live !== undefined && isOwn(live);
      const { webhooks = [], ...rest } = configurationFor(type, name, scope, (hook) => ({
        url: url + pathFor(keys, "admission", hook.name),
        caBundle: caBundleOf(keys),
      }));
      const annotations = { [URL_ANNOTATION]: url, [DIGEST_ANNOTATION]: digest(JSON.stringify([url, webhooks])) };
      const metadata = { name, labels: { [INSTALL.label]: scope.namespace }, annotations };
      if (!live) return { verb: "create", body: { ...rest, metadata, webhooks } };
      if (live.metadata.annotations?.[DIGEST_ANNOTATION] === annotations[DIGEST_ANNOTATION]) return undefined;
      const { resourceVersion } = live.metadata;
      return { verb: "patch", body: { metadata: { ...metadata, resourceVersion }, webhooks } };
    },
    async withdraw() {
      const live = await readObject(transport, resource, name);
      if (!live || !isOwn(live)) return;
      const call: Call = { verb: "delete", resource, name, resourceVersion: live.metadata.resourceVersion };
      const reply = await transport.call(call);
      if (reply.code !== 409 && !isAbsent(reply)) bodyOf(call, reply);
    },
  };
}

/** Whether an install's pods convert at this address. One that was uninstalled has left no Service. */
export async function isServedByPods(transport: Transport, { service, caBundle }: ClientConfig): Promise<boolean> {
  if (!service || !caBundle) return false;
  const { namespace, name } = service;
  return !isAbsent(await transport.call({ verb: "get", resource: Service.resource, namespace, name }));
}

/**
 * A CRD that a process outside the cluster converts for. It too is taken from another such process only once,
 * and it is never taken from an install.
 */
export function borrowedCrd(transport: Transport, name: string, url: string, namespace: string): Target {
  const isOwn = (address: ClientConfig | undefined): boolean => address?.url?.startsWith(`${url}/`) ?? false;
  let held = false;
  return {
    resource: CRDS,
    name,
    async changeFor(live, keys) {
      const address = conversionAddressOf(live);
      if (!live || !address) return NO_CONVERSION;
      if (!isRousesCrd(live)) return { leftAlone: "Rouse did not install it" };
      if (await isServedByPods(transport, address)) return { leftAlone: "an install in the cluster converts for it" };
      held ||= isOwn(address);
      if (held && address.url && !isOwn(address)) return { leftAlone: "another process now converts for it" };
      const wanted = { url: url + pathFor(keys, "conversion", name), caBundle: caBundleOf(keys) };
      return isDeepStrictEqual(address, wanted) ? disown(live) : guarded(live, [[CRD_ADDRESS, wanted]]);
    },
    // The strategy stays, so a conversion fails and loses no field. Rendered manifests could not be applied over a URL.
    async withdraw() {
      const address = conversionAddressOf(await readObject(transport, CRDS, name));
      if (!isOwn(address)) return;
      const body = [
        { op: "test", path: `${CRD_ADDRESS}/url`, value: address?.url },
        { op: "add", path: CRD_ADDRESS, value: serviceAddress(namespace) },
      ];
      const write: Call = { verb: "patch", resource: CRDS, name, manager: MANAGER, body };
      const change = disown(bodyOf(write, await transport.call(write)));
      if (change && "verb" in change) await transport.call({ ...write, ...change });
    },
  };
}

import { isDeepStrictEqual } from "node:util";
import { Namespace } from "../../shared/kube/builtin-kinds.js";
import { ApiError, bodyOf } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { succeeded, type Call, type Resource, type Transport } from "../../shared/kube/transport.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import { pause, systemClock } from "../../shared/runtime/clock.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { isRecord } from "../../shared/runtime/json.js";
import type { Log } from "../../shared/runtime/log.js";
import { needsConversionHook } from "../../shared/schema/versions.js";
import { crdFor, type CustomResourceDefinition } from "../../shared/schema/crd.js";
import type { ResourceDefinition } from "../../shared/schema/definition.js";
import { applyCrd } from "./apply-crd.js";
import { serviceAddress, type ClientConfig } from "./hooks.js";
import { INSTALL } from "./names.js";
import { OWN_CRDS } from "./own-crds.js";

export const CRDS: Resource = { group: "apiextensions.k8s.io", version: "v1", plural: "customresourcedefinitions" };

export const MANAGED_BY = "app.kubernetes.io/managed-by";
const SERVED_WITHIN_MS = 60_000;

/** Deleting a CRD deletes its objects and all that they own, so these tell Argo CD, Flux and Helm never to. */
export const NEVER_PRUNE = {
  "argocd.argoproj.io/sync-options": "Prune=false,Delete=false,ServerSideApply=true",
  "kustomize.toolkit.fluxcd.io/prune": "disabled",
  "helm.sh/resource-policy": "keep",
};

export function neverPruned(crd: CustomResourceDefinition): CustomResourceDefinition {
  const metadata = { ...crd.metadata, annotations: NEVER_PRUNE };
  return { ...crd, metadata };
}

/** The CRDs of Receipt and CheckIn. */
export const ownCrds = (): CustomResourceDefinition[] => OWN_CRDS.map(neverPruned);

/** Helm replaces the label with its own name, and leaves the annotations. */
export const isRousesCrd = ({ metadata: { labels, annotations } }: KubeObject): boolean =>
  labels?.[MANAGED_BY] === "rouse" || Object.entries(NEVER_PRUNE).every(([key, value]) => annotations?.[key] === value);

/** Where a CRD has its versions converted, or `undefined` if it has no conversion webhook. */
export function conversionAddressOf(crd: object | undefined): ClientConfig | undefined {
  const address = readPath(crd, ["spec", "conversion", "webhook", "clientConfig"]);
  return isRecord(address) ? address : undefined;
}

export function convertedAt<T extends { spec?: object }>(crd: T, clientConfig: ClientConfig): T {
  const webhook = { conversionReviewVersions: ["v1"], clientConfig };
  return { ...crd, spec: { ...crd.spec, conversion: { strategy: "Webhook", webhook } } };
}

/**
 * A CRD has its strategy from the start, though the address works only once a server has published the rest of it. Until
 * then conversions fail. Under the default strategy they would succeed, and drop the fields that the other version lacks.
 */
function installedCrd(definition: ResourceDefinition, namespace: string): CustomResourceDefinition {
  const crd = crdFor(definition);
  return needsConversionHook(definition) ? convertedAt(crd, serviceAddress(namespace)) : crd;
}

/** The CRDs of the resources that the functions define. The install in `namespace` converts their versions. */
export function resourceCrdsOf(
  functions: readonly Pick<HostedFunction, "resources">[],
  namespace: string = INSTALL.namespace,
): CustomResourceDefinition[] {
  const unique = new Map<string, CustomResourceDefinition>();
  for (const crd of functions.flatMap(({ resources }) => resources.map((each) => installedCrd(each, namespace)))) {
    const { name } = crd.metadata;
    if (!isDeepStrictEqual(unique.get(name) ?? crd, crd))
      throw new Error(`the resource ${name} is defined twice, and differently; define it once and import it`);
    unique.set(name, crd);
  }
  const sorted = [...unique.values()].sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return sorted.map(neverPruned);
}

/** The functions' CRDs, and then the two of Rouse's own. */
export function crdsOf(
  functions: readonly Pick<HostedFunction, "resources">[],
  namespace?: string,
): CustomResourceDefinition[] {
  return [...resourceCrdsOf(functions, namespace), ...ownCrds()];
}

export async function untilServed(transport: Transport, resource: Resource): Promise<void> {
  const call: Call = { verb: "list", resource, limit: 1, metadataOnly: true };
  for (const ends = Date.now() + SERVED_WITHIN_MS; ; await pause(systemClock, 50)) {
    const reply = await transport.call(call);
    // An account that may install CRDs but not list everywhere cannot tell. The forwarder probes for itself.
    if (reply.code === 403) return;
    if (reply.code !== 404 || Date.now() > ends) return bodyOf(call, reply);
  }
}

/** For a kind whose list could wait for a conversion that nothing serves yet. */
export async function untilDiscovered(transport: Transport, { group, version, plural }: Resource): Promise<void> {
  const call: Call = { verb: "discover", group, version };
  for (const ends = Date.now() + SERVED_WITHIN_MS; Date.now() < ends; await pause(systemClock, 50)) {
    const reply = await transport.call(call);
    const resources = reply.code === 404 ? [] : bodyOf<{ resources: { name: string }[] }>(call, reply).resources;
    if (resources.some(({ name }) => name === plural)) return;
  }
  throw new Error(`the API server does not serve ${plural}.${group} at ${version}; see the conditions of its CRD`);
}

/** `crd`, with the conversion that `live` has now. Whoever serves that goes on, and keeps its path and caBundle. */
export function keepingConversion(crd: CustomResourceDefinition, live: object | undefined): CustomResourceDefinition {
  const { url, service } = conversionAddressOf(live) ?? {};
  if (!conversionAddressOf(crd) || !(url ?? service)) return crd;
  return convertedAt(crd, service ? { service: { ...service, path: undefined } } : { url });
}

/** Installs or updates a CRD, and waits until it is served. One that Rouse did not install is `kept` as it is. */
export async function installCrd(transport: Transport, crd: CustomResourceDefinition): Promise<"installed" | "kept"> {
  const target = { resource: CRDS, name: crd.metadata.name };
  const read: Call = { verb: "get", ...target };
  const reply = await transport.call(read);
  const live = reply.code === 404 ? undefined : bodyOf<KubeObject>(read, reply);
  if (live && live.metadata.labels?.[MANAGED_BY] !== "rouse") return "kept";
  await applyCrd(transport, { verb: "apply", ...target, body: keepingConversion(crd, live) });
  const { group, names, versions } = crd.spec;
  const resource = { group, version: versions[0].name, plural: names.plural };
  await (conversionAddressOf(crd) ? untilDiscovered : untilServed)(transport, resource);
  return "installed";
}

/** Tells whether it had to be created. */
export async function ensureNamespace(transport: Transport, name: string): Promise<boolean> {
  const target = { resource: Namespace.resource, name };
  if (succeeded(await transport.call({ verb: "get", ...target }))) return false;
  const create: Call = { verb: "create", ...target, body: { metadata: { name } } };
  const reply = await transport.call(create);
  if (reply.code !== 409) bodyOf(create, reply);
  return reply.code !== 409;
}

/**
 * Installs Rouse's own CRDs, and creates `namespace` for their objects if it is given. Rouse works without them, so
 * what the cluster refuses is logged and left out.
 */
export async function prepareRecords(transport: Transport, log: Log, namespace?: string): Promise<void> {
  const goOn = (message: string, name: string) => (error: unknown) => {
    if (!(error instanceof ApiError && [400, 403, 422].includes(error.code))) throw error;
    log.warn(message, {
      name,
      error: error.message,
      effect: "unless it is there, a refused receipt has no other home",
    });
  };
  for (const crd of ownCrds()) {
    const { name } = crd.metadata;
    const outcome = await installCrd(transport, crd).catch(goOn("going on without installing a CRD", name));
    if (outcome === "installed") log.debug("installed a CRD", { name });
  }
  if (!namespace) return;
  const created = await ensureNamespace(transport, namespace).catch(
    goOn("going on without creating a namespace", namespace),
  );
  if (created) log.info("created a namespace", { name: namespace });
}

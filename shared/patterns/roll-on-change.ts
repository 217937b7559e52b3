import type { V1PodSpec, V1PodTemplateSpec } from "@kubernetes/client-node";
import type { Context } from "../author/context.js";
import { ConfigMap, Deployment, Secret, StatefulSet, type Wire } from "../kube/builtin-kinds.js";
import type { Live, Manifest } from "../kube/kind.js";
import { digest } from "../protocol/fingerprint.js";
import { canonicalJson, isRecord } from "../runtime/json.js";

const SEEN_ANNOTATION = "rouse.dev/inputs";
const REVISION_ANNOTATION = "rouse.dev/inputs-revision";

/** A Secret or ConfigMap that pods read when they start. */
export interface PodInput {
  kind: "Secret" | "ConfigMap";
  name: string;
  /** The keys in use: all of them unless given. */
  keys?: readonly string[];
  /** Pods start without it, so its coming and going are changes too. */
  optional?: boolean;
}

type WorkloadKind = typeof Deployment | typeof StatefulSet;
type Reader = Pick<Context, "get">;
type Digests = Record<string, string>;

function input(
  kind: PodInput["kind"],
  source: { name?: string; optional?: boolean; key?: string; items?: { key: string }[] } | undefined,
): PodInput[] {
  if (!source?.name) return [];
  const items = source.items?.length ? source.items.map(({ key }) => key) : undefined;
  return [{ kind, name: source.name, keys: source.key ? [source.key] : items, optional: source.optional }];
}

function inputsOf({ volumes = [], containers = [], initContainers = [] }: Partial<Wire<V1PodSpec>> = {}): PodInput[] {
  const mounted = volumes.flatMap(({ secret, configMap, projected }) => [
    { secret: secret && { ...secret, name: secret.secretName }, configMap },
    ...(projected?.sources ?? []),
  ]);
  const inEnvironment = [...initContainers, ...containers].flatMap(({ env = [], envFrom = [] }) => [
    ...env.map(({ valueFrom }) => ({ secret: valueFrom?.secretKeyRef, configMap: valueFrom?.configMapKeyRef })),
    ...envFrom.map(({ secretRef, configMapRef }) => ({ secret: secretRef, configMap: configMapRef })),
  ]);
  return [...mounted, ...inEnvironment].flatMap(({ secret, configMap }) => [
    ...input("Secret", secret),
    ...input("ConfigMap", configMap),
  ]);
}

const objectId = ({ kind, name }: PodInput): string => `${kind}/${name}`;
/** A different choice of keys is a different input, and so no change to an old one. */
const inputId = (each: PodInput): string => [objectId(each), ...[...(each.keys ?? [])].sort()].join("/");

/** `undefined` if pods cannot start, for lack of the object or of a key. */
function digestOf(
  { keys, optional }: PodInput,
  object: Live<typeof Secret | typeof ConfigMap> | undefined,
): string | undefined {
  if (!object) return optional ? "absent" : undefined;
  const data = { ...object.data, ...(object.kind === "ConfigMap" ? object.binaryData : {}) };
  if (!optional && keys?.some((key) => !Object.hasOwn(data, key))) return undefined;
  const used = Object.entries(data).filter(([key]) => keys?.includes(key) ?? true);
  // The uid is a salt that those who can read only the workload lack, so they cannot test guesses at a password.
  return digest(canonicalJson([object.kind === "Secret" ? object.metadata.uid : "", Object.fromEntries(used)]));
}

function parseSeen(annotation = "{}"): Record<string, unknown> {
  try {
    const seen: unknown = JSON.parse(annotation);
    return isRecord(seen) ? seen : {};
  } catch {
    return {};
  }
}

async function readInputs(
  ctx: Reader,
  inputs: PodInput[],
  namespace: string | undefined,
): Promise<{ digests: Digests; missing: PodInput[] }> {
  const distinct = [...new Map(inputs.map((each) => [objectId(each), each]))];
  const reads = distinct.map(async ([id, { kind, name }]) => {
    const object = await ctx.get(kind === "Secret" ? Secret : ConfigMap, name, { namespace });
    return [id, object] as const;
  });
  const objects = new Map(await Promise.all(reads));
  const digests: Digests = {};
  const missing = new Map<string, PodInput>();
  for (const each of inputs) {
    const value = digestOf(each, objects.get(objectId(each)));
    if (value === undefined) missing.set(objectId(each), each);
    else digests[inputId(each)] = value;
  }
  return { digests, missing: [...missing.values()] };
}

/**
 * Prepares a Deployment or StatefulSet for `ctx.apply`, so that its pods roll once when the content of a Secret or
 * ConfigMap in its volumes or environment changes. `also` names inputs that the pod template does not.
 *
 * Guarantees: the pod template stays as it is when an input first appears, when only its metadata or an unused key
 * changes, and when a workload is adopted. What was seen is kept on the workload and written with the roll, so a crash
 * neither loses nor repeats one. No digest of a Secret can be guessed from the workload.
 *
 * Assumes: the controller declares the workload's kind and those of its inputs, applies inputs that it generates
 * before this call, and applies the result. A Secret that is deleted and made again counts as changed. A change made
 * before any pass has seen all inputs present counts as their first appearance.
 *
 * Gets stuck: while an input is `missing`, new pods could not start, so a roll waits for it. Report those.
 *
 * @example
 * const { manifest, missing } = await rollOnChange(ctx, deploymentFor(site));
 * await ctx.apply(manifest);
 * ctx.condition("InputsReady", missing.length === 0);
 */
export async function rollOnChange<M extends Manifest<WorkloadKind>>(
  ctx: Reader,
  workload: M,
  { also = [] }: { also?: readonly PodInput[] } = {},
): Promise<{ manifest: M; missing: PodInput[]; live: Extract<Live<WorkloadKind>, { kind: M["kind"] }> | undefined }> {
  const { name, namespace, annotations } = workload.metadata;
  const template: Wire<V1PodTemplateSpec> = workload.spec?.template ?? {};
  // The workload first: a slow pass that paired old inputs with a newer workload would roll it back.
  const live = await ctx.get(workload.kind === "Deployment" ? Deployment : StatefulSet, name, { namespace });
  const { digests, missing } = await readInputs(ctx, [...inputsOf(template.spec), ...also], namespace);

  const stored = live?.metadata.annotations?.[SEEN_ANNOTATION];
  const seen = parseSeen(stored);
  const complete = missing.length === 0;
  const changed = complete && Object.entries(digests).some(([id, now]) => (seen[id] ?? now) !== now);
  const before = live?.spec?.template.metadata?.annotations?.[REVISION_ANNOTATION];
  const revision = changed ? String((Number(before?.match(/^\d{1,9}$/)?.[0]) || 0) + 1) : before;
  const record = complete ? canonicalJson(digests) : stored;

  const stamped = { ...template.metadata?.annotations, [REVISION_ANNOTATION]: revision };
  const manifest: M = {
    ...workload,
    metadata: { ...workload.metadata, annotations: { ...annotations, ...(record && { [SEEN_ANNOTATION]: record }) } },
    ...(revision && {
      spec: { ...workload.spec, template: { ...template, metadata: { ...template.metadata, annotations: stamped } } },
    }),
  };
  // It was read as the manifest's own kind.
  return { manifest, missing, live: live as Extract<Live<WorkloadKind>, { kind: M["kind"] }> | undefined };
}

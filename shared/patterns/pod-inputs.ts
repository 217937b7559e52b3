import type { V1PodSpec } from "@kubernetes/client-node";
import type { Context } from "../author/context.js";
import { ConfigMap, Secret, type Wire } from "../kube/builtin-kinds.js";
import type { Live } from "../kube/kind.js";
import { digest } from "../protocol/fingerprint.js";
import { originalUid } from "../protocol/identity.js";
import { canonicalJson } from "../runtime/json.js";

/**
 * A Secret or ConfigMap that pods read when they start.
 *
 * @example
 * const input: PodInput = { kind: "Secret", name: "database", keys: ["password"], optional: true };
 */
export interface PodInput {
  /** The kind of the object. */
  kind: "Secret" | "ConfigMap";
  /** The name of the object. */
  name: string;
  /** The keys that the pods use. The default is all of them. */
  keys?: readonly string[];
  /**
   * With `true`, the pods can start without the object, so its creation and its deletion count as changes. The default
   * is `false`.
   */
  optional?: boolean;
}

export type Reader = Pick<Context, "get">;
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
  return digest(canonicalJson([object.kind === "Secret" ? originalUid(object) : "", Object.fromEntries(used)]));
}

/**
 * Reads the Secrets and ConfigMaps that a pod spec names in its volumes and its environment, and returns a digest of
 * each. It is the reading half of `rollOnChange`, for a workload that you do not own. The controller must declare both
 * kinds. Someone who cannot read a Secret cannot test guesses against its digest.
 *
 * @example
 * const deployment = await ctx.get(Deployment, "shop");
 * const { digests, missing } = await readPodInputs(ctx, deployment?.spec?.template.spec, {
 *   namespace: deployment?.metadata.namespace,
 *   also: [{ kind: "ConfigMap", name: "feature-flags" }],
 * });
 */
export async function readPodInputs(
  ctx: Reader,
  pod: Wire<V1PodSpec> | undefined,
  {
    namespace,
    also = [],
  }: {
    /** The namespace of the inputs. The default is the same as for `ctx.get`. */
    namespace?: string;
    /** More inputs, which the pod spec does not name. */
    also?: readonly PodInput[];
  } = {},
): Promise<{
  /** For each input, a digest of the keys that are in use. */
  digests: Digests;
  /** The required inputs that are absent or lack a key, without which the pod could not start. */
  missing: PodInput[];
}> {
  const inputs = [...inputsOf(pod), ...also];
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

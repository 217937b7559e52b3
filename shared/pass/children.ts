import type { ApplyOptions, EnsureOptions, InNamespace } from "../author/context.js";
import { misuse } from "../author/errors.js";
import type { AnyKind, Manifest } from "../kube/kind.js";
import { isControlledBy, type KubeObject, type Labels } from "../kube/object.js";
import { hasLabels } from "../kube/selector.js";
import { APPLIED_ANNOTATION } from "../protocol/identity.js";
import { parsePath, readPath, withPath } from "../runtime/json-path.js";
import { asJson, isRecord } from "../runtime/json.js";
import { targetKey, type Attempt, type Target } from "./attempt.js";
import { authorCopy, withoutReceipts } from "./author-copy.js";
import {
  bearsIdentity,
  identityLabels,
  isOurs,
  notOurs,
  ownerReferenceTo,
  takenOverFields,
  withoutIdentity,
} from "./ownership.js";
import { getTracked, listTracked } from "./reads.js";
import { resolve, resolveAll } from "./resolve.js";
import { isSecret, manifestDigest, provablyUnchanged, type Body } from "./unchanged.js";
import { deleteTarget, patchTarget } from "./writes.js";

type AnyManifest = Manifest<AnyKind>;

/** No stored object has this version, so an apply that carries it can create but cannot overwrite. */
const ONLY_IF_ABSENT = "1";

function targetOf(attempt: Attempt, manifest: AnyManifest, { retain }: EnsureOptions): Target {
  const { name = "", namespace, labels } = manifest.metadata;
  const candidates = resolveAll(attempt, manifest, "apply", { namespace, name });
  const found = candidates.find(({ source }) => hasLabels(labels, source.labels));
  if (!found) throw misuse(`${manifest.kind} ${name} lacks the labels that "owns" narrows its kind to`);
  if (!retain && attempt.namespace && found.namespace !== attempt.namespace) {
    throw misuse(
      `${manifest.kind} ${name} is outside its primary's namespace, so it can have no owner: pass { retain: true }`,
    );
  }
  return { ...found, name };
}

/** The version that the controller last saw, since that is what its manifest may rest on. */
async function lastRead(attempt: Attempt, target: Target): Promise<KubeObject | undefined> {
  const key = targetKey(target);
  attempt.kept.add(key);
  if (!attempt.children.has(key)) return getTracked(attempt, target);
  const live = attempt.children.get(key);
  attempt.recorder.read(target.source, { namespace: target.namespace ?? "", name: target.name }, live);
  return live;
}

/** `stringData` is never stored, so apply could not tell when a key in it is dropped. */
function withEncodedData(manifest: AnyManifest): AnyManifest {
  if (!isSecret(manifest) || !("stringData" in manifest) || !isRecord(manifest.stringData)) return manifest;
  const { stringData, ...rest } = manifest;
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(String(text)).toString("base64")]);
  const data = "data" in rest && isRecord(rest.data) ? rest.data : {};
  return Object.assign(rest, { data: { ...data, ...Object.fromEntries(encoded) } });
}

function bodyFor(attempt: Attempt, target: Target, manifest: AnyManifest, { retain }: EnsureOptions): Body {
  const { [APPLIED_ANNOTATION]: _applied, ...annotations } = withoutReceipts(manifest.metadata.annotations);
  const metadata = {
    name: target.name,
    namespace: target.namespace,
    labels: { ...withoutIdentity(manifest.metadata.labels), ...identityLabels(attempt, target.namespace) },
    annotations,
    finalizers: manifest.metadata.finalizers,
    ownerReferences: retain ? undefined : [ownerReferenceTo(attempt.input.primary)],
  };
  return asJson({ ...manifest, status: undefined, metadata });
}

function preserving(manifest: AnyManifest, live: KubeObject, paths: readonly string[]): AnyManifest {
  const merged = paths
    .map(parsePath)
    .reduce<unknown>((result, path) => withPath(result, path, readPath(live, path)), manifest);
  return merged as AnyManifest; // Each value came from the same place in an object of the same kind.
}

export async function applyChild(
  attempt: Attempt,
  given: AnyManifest,
  options: ApplyOptions = {},
): Promise<KubeObject> {
  const manifest = withEncodedData(asJson(given));
  const target = targetOf(attempt, manifest, options);
  let live = await lastRead(attempt, target);
  if (live && !isOurs(attempt, live, options.adopt)) throw notOurs(live, target.source.labels);
  if (live?.metadata.deletionTimestamp) return authorCopy(live);

  const body = bodyFor(attempt, target, live ? preserving(manifest, live, options.preserve ?? []) : manifest, options);
  if (live && provablyUnchanged(body, live, attempt.manager)) return authorCopy(live);

  const managedFields = live && takenOverFields(attempt, live);
  if (live && managedFields) live = await patchTarget(attempt, target, live, { metadata: { managedFields } });

  const metadata = {
    ...body.metadata,
    annotations: Object.assign({}, body.metadata.annotations, { [APPLIED_ANNOTATION]: manifestDigest(body) }),
    // Without the uid, an apply would bring back an object that was deleted since it was read.
    uid: live?.metadata.uid,
    resourceVersion: live?.metadata.resourceVersion ?? ONLY_IF_ABSENT,
  };
  const { source, namespace, name } = target;
  const call = { resource: source.resource, namespace, name, manager: attempt.manager, body: { ...body, metadata } };
  const applied = await attempt.write({ verb: "apply", ...call });
  attempt.wrote(target, applied);
  return authorCopy(applied);
}

export async function ensureChild(
  attempt: Attempt,
  given: AnyManifest,
  options: EnsureOptions = {},
): Promise<KubeObject> {
  const manifest = withEncodedData(asJson(given));
  const target = targetOf(attempt, manifest, options);
  const live = await lastRead(attempt, target);
  if (!live) {
    const { source, namespace, name } = target;
    const body = bodyFor(attempt, target, manifest, options);
    const created = await attempt.write({
      verb: "create",
      resource: source.resource,
      namespace,
      name,
      manager: attempt.manager,
      body,
    });
    attempt.wrote(target, created);
    return authorCopy(created);
  }
  if (!isOurs(attempt, live, options.adopt)) throw notOurs(live, target.source.labels);
  const needsOwner = !options.retain && !isControlledBy(live, attempt.input.primary);
  if (live.metadata.deletionTimestamp || (!needsOwner && bearsIdentity(attempt, live))) return authorCopy(live);
  const metadata = {
    labels: identityLabels(attempt, target.namespace),
    ownerReferences: needsOwner ? [ownerReferenceTo(attempt.input.primary)] : undefined,
  };
  return authorCopy(await patchTarget(attempt, target, live, { metadata }));
}

export function keepChild(attempt: Attempt, child: KubeObject): void {
  const { namespace, name } = child.metadata;
  attempt.kept.add(targetKey({ ...resolve(attempt, child, "apply", { namespace, name }), name }));
}

export async function pruneChildren(
  attempt: Attempt,
  kind: AnyKind,
  options: InNamespace & { labels?: Labels } = {},
): Promise<void> {
  const { source, namespace } = resolve(attempt, kind, "apply", { namespace: options.namespace });
  const labels = options.labels ?? identityLabels(attempt, attempt.namespace);
  const candidates = await listTracked(attempt, source, namespace, { labels });
  const deletions = candidates.map(async (child) => {
    const target = { source, namespace: child.metadata.namespace, name: child.metadata.name };
    if (attempt.kept.has(targetKey(target)) || child.metadata.deletionTimestamp) return;
    if (isControlledBy(child, attempt.input.primary)) await deleteTarget(attempt, target, child);
  });
  for (const result of await Promise.allSettled(deletions)) if (result.status === "rejected") throw result.reason;
}

// Turns a saved object into one that can be created again, and that does nothing until the restore releases it.
import { heldBy } from "../../../shared/kube/managed-fields.js";
import { statusOf, type KubeObject, type ManagedFieldsEntry } from "../../../shared/kube/object.js";
import { BUILTIN_GROUP } from "../../../shared/pass/unchanged.js";
import { RECEIPT_PREFIX, withoutStatusReceipts } from "../../../shared/protocol/fingerprint.js";
import { isPaused, keepingOriginalUid, PAUSED_ANNOTATION } from "../../../shared/protocol/identity.js";
import { readPath, withPath } from "../../../shared/runtime/json-path.js";
import { isRecord } from "../../../shared/runtime/json.js";
import { resourceOf, typeOf, type Entry } from "./file.js";
import { itemsAt } from "./reader.js";

/** On an object that a restore has created and not yet finished, it holds the uid of the saved one. */
export const RESTORING = "rouse.dev/restoring";

/** What Kubernetes notes about a binding or a rollout, and would misread on a new object. */
const STALE_ANNOTATION =
  /^(pv\.kubernetes\.io\/(bind-completed|bound-by-controller)|volume\.(beta\.)?kubernetes\.io\/(selected-node|storage-provisioner)|deployment\.kubernetes\.io\/revision)$/;
/** Kubernetes adds these itself. */
const OWN_FINALIZER = /^(orphan|foregroundDeletion)$|^([^/]*\.)?(kubernetes|k8s)\.io\//;
const JOB_LABELS = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/**
 * The field of `spec` that holds a workload back. A Job must not start before its status says that it has ended. A
 * Deployment would copy the annotations of the restore to its ReplicaSet, from where a rollback would bring them back.
 */
const HELD_BY: Record<string, string> = { "jobs.batch": "suspend", "deployments.apps": "paused" };

const without = (root: unknown, ...paths: string[][]): unknown =>
  paths.reduce((result, path) => withPath(result, path, undefined), root);

/** A receipt names the old uid. The other annotations with its prefix have a dot in their names, and still hold. */
const isReceipt = (key: string): boolean => key.startsWith(RECEIPT_PREFIX) && !key.includes(".", RECEIPT_PREFIX.length);

function withoutAllocations(service: unknown, saved: KubeObject): unknown {
  const set = readPath(heldBy(saved.metadata.managedFields ?? []), ["f:spec"]);
  const isHeadless = readPath(saved, ["spec", "clusterIP"]) === "None";
  const allocated = ["ipFamilies", "ipFamilyPolicy", "clusterIPs", ...(isHeadless ? [] : ["clusterIP"])];
  return without(service, ...allocated.filter((key) => !readPath(set, [`f:${key}`])).map((key) => ["spec", key]));
}

/** For a Service whose node ports are taken. */
export function withoutNodePorts(service: object): object {
  const ports = itemsAt(service, "spec", "ports").map((port) => without(port, ["nodePort"]));
  return Object(without(withPath(service, ["spec", "ports"], ports), ["spec", "healthCheckNodePort"]));
}

function forItsKind(body: unknown, entry: Entry): unknown {
  switch (typeOf(entry)) {
    case "services":
      return withoutAllocations(body, entry.object);
    case "serviceaccounts":
      return without(body, ["secrets"]);
    case "persistentvolumes":
      return without(body, ["spec", "claimRef", "uid"], ["spec", "claimRef", "resourceVersion"]);
    case "jobs.batch":
      if (readPath(body, ["spec", "manualSelector"])) return body;
      return without(
        body,
        ["spec", "selector"],
        ...JOB_LABELS.map((key) => ["metadata", "labels", key]),
        ...JOB_LABELS.map((key) => ["spec", "template", "metadata", "labels", key]),
      );
    default:
      return body;
  }
}

/** The status that the object is to get back, if any. */
export function savedStatus(entry: Entry): Record<string, unknown> | undefined {
  const status = statusOf(withoutStatusReceipts(entry.object));
  // These count pods, and none of those is restored.
  const counts = typeOf(entry) === "jobs.batch" ? ["active", "ready", "terminating", "uncountedTerminatedPods"] : [];
  const kept = Object.entries(status).filter(([key]) => !counts.includes(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** It has no owner yet, since the garbage collector would delete an object whose owner has the old uid. */
export function bodyFor(entry: Entry): object {
  const { object, role } = entry;
  const { name, namespace, uid, labels, annotations = {}, finalizers } = object.metadata;
  const kept = Object.entries(annotations).filter(([key]) => !STALE_ANNOTATION.test(key) && !isReceipt(key));
  const metadata = {
    name,
    namespace,
    labels,
    annotations: {
      ...Object.fromEntries(kept),
      ...((role === "primary" || typeOf(entry) === "secrets") && keepingOriginalUid(object)),
      ...(role === "primary" && !isPaused(object) && { [PAUSED_ANNOTATION]: "true" }),
      [RESTORING]: role === "definition" || role === "volume" ? undefined : uid,
    },
    finalizers: finalizers?.filter((each) => !OWN_FINALIZER.test(each)),
  };
  const body = forItsKind({ ...object, metadata, status: savedStatus(entry) }, entry);
  const hold = HELD_BY[typeOf(entry)];
  return Object(hold ? withPath(body, ["spec", hold], true) : body);
}

/** The merge patch that takes back all that `bodyFor` added in order to hold the object. */
export function releaseOf(entry: Entry): { metadata: object; spec?: object } {
  const { object, role } = entry;
  const paused = object.metadata.annotations?.[PAUSED_ANNOTATION] ?? null;
  const hold = HELD_BY[typeOf(entry)];
  return {
    metadata: { annotations: { [RESTORING]: null, ...(role === "primary" && { [PAUSED_ANNOTATION]: paused }) } },
    spec: hold ? { [hold]: readPath(object, ["spec", hold]) ?? null } : undefined,
  };
}

/**
 * The saved record of who set which field, with the owners' new uids. Without it the restore would own every field, and
 * the next `kubectl apply --server-side` would meet conflicts. There is none if it would need a conversion webhook.
 */
export function managedFieldsFor(entry: Entry, uids: ReadonlyMap<string, string>): ManagedFieldsEntry[] | undefined {
  const { apiVersion, metadata } = entry.object;
  const { managedFields = [] } = metadata;
  const needsConversion = (each: ManagedFieldsEntry): boolean =>
    each.apiVersion !== apiVersion && !BUILTIN_GROUP.test(resourceOf(entry).group);
  if (managedFields.length === 0 || managedFields.some(needsConversion)) return undefined;
  const path = ["fieldsV1", "f:metadata", "f:ownerReferences"];
  return managedFields.map((each) => {
    const owners = readPath(each, path);
    if (!isRecord(owners)) return each;
    const renamed = Object.entries(owners).map(([key, held]) => [
      key.replace(/(?<="uid":")[^"]+/, (uid) => uids.get(uid) ?? uid),
      held,
    ]);
    return Object(withPath(each, path, Object.fromEntries(renamed)));
  });
}

import { ReconcileError } from "../author/errors.js";
import { heldBy } from "../kube/managed-fields.js";
import {
  appliedEntry,
  isControlledBy,
  objectKey,
  type KubeObject,
  type Labels,
  type ManagedFieldsEntry,
  type OwnerReference,
} from "../kube/object.js";
import { hasLabels } from "../kube/selector.js";
import {
  APPLIED_ANNOTATION,
  childLabels,
  CONTROLLER_LABEL,
  keeperOf,
  NAMESPACE_LABEL,
  PRIMARY_LABEL,
  SET_LABEL,
  UID_LABEL,
} from "../protocol/identity.js";
import { readPath } from "../runtime/json-path.js";
import type { Attempt } from "./attempt.js";

export function identityLabels(attempt: Attempt, childNamespace: string | undefined): Labels {
  const { namespace } = attempt;
  const labels = childLabels(attempt.controller.name, attempt.primaryPlace.name);
  return namespace && namespace !== childNamespace ? { ...labels, [NAMESPACE_LABEL]: namespace } : labels;
}

export function withoutIdentity(labels: Labels = {}): Labels {
  const own = [CONTROLLER_LABEL, PRIMARY_LABEL, NAMESPACE_LABEL, UID_LABEL, SET_LABEL];
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !own.includes(key)));
}

export function bearsIdentity(attempt: Attempt, { metadata: { labels = {}, namespace } }: KubeObject): boolean {
  const identity = identityLabels(attempt, namespace);
  return [CONTROLLER_LABEL, PRIMARY_LABEL, NAMESPACE_LABEL].every((key) => labels[key] === identity[key]);
}

function ownerReferenceTo({ apiVersion, kind, metadata: { name, uid } }: KubeObject): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

/** Whether an object in this namespace is *far*: Kubernetes lets it have no owner reference to the primary. */
export const isFar = (attempt: Attempt, namespace: string | undefined): boolean =>
  attempt.namespace !== undefined && attempt.namespace !== namespace;

/** The uid of the primary of this name for which a far child was made. A retained object has none. */
export function farOwnerOf(attempt: Attempt, object: KubeObject): string | undefined {
  const { namespace, labels, annotations, managedFields, ownerReferences } = object.metadata;
  if (!isFar(attempt, namespace) || ownerReferences?.some(({ controller }) => controller)) return undefined;
  // Kubernetes copies labels, as from a Service to its Endpoints, so those alone do not show that Rouse made it.
  const made = annotations?.[APPLIED_ANNOTATION] || managedFields?.some(({ manager }) => manager === attempt.manager);
  return made && bearsIdentity(attempt, object) ? labels?.[UID_LABEL] : undefined;
}

/** Whether the object goes when this very primary does. */
export function isChild(attempt: Attempt, object: KubeObject): boolean {
  const { primary } = attempt.input;
  return isControlledBy(object, primary) || farOwnerOf(attempt, object) === primary.metadata.uid;
}

/** What marks an object in this namespace as the primary's. */
export function ownerMarks(
  attempt: Attempt,
  namespace: string | undefined,
  retain = false,
): { labels: Labels; ownerReferences?: OwnerReference[] } {
  const { primary } = attempt.input;
  const labels = identityLabels(attempt, namespace);
  if (retain) return { labels };
  if (isFar(attempt, namespace)) return { labels: { ...labels, [UID_LABEL]: primary.metadata.uid } };
  return { labels, ownerReferences: [ownerReferenceTo(primary)] };
}

export function isOurs(attempt: Attempt, object: KubeObject, adopt?: (live: KubeObject) => boolean): boolean {
  if (farOwnerOf(attempt, object) !== undefined) return true;
  if (object.metadata.ownerReferences?.length) return isControlledBy(object, attempt.input.primary);
  return bearsIdentity(attempt, object) || (adopt?.(object) ?? false);
}

/** Permanent if the object is watched, as a pass then runs when it changes or goes. One outside `labels` is not. */
export function notOurs(object: KubeObject, labels?: Labels): ReconcileError {
  const owners = object.metadata.ownerReferences ?? [];
  const owner = owners.find(({ controller }) => controller) ?? owners[0];
  const whose = owner ? `belongs to ${owner.kind} ${owner.name} (uid ${owner.uid})` : "was not made for this resource";
  return new ReconcileError(
    `${object.kind} ${objectKey(object.metadata)} exists and ${whose}; delete or rename one of them`,
    {
      reason: "NotOwned",
      permanent: hasLabels(object.metadata.labels, labels),
    },
  );
}

/** The fields that a controller's applies have set, and that nobody has changed since. */
export function heldFields(object: KubeObject, manager: string): object | undefined {
  const [own, kept] = [manager, keeperOf(manager)].map((each) => appliedEntry(object, each));
  return own && kept ? heldBy([own, kept]) : own?.fieldsV1;
}

/**
 * The object's managedFields with its former operator's fields moved to Rouse, or `undefined` if there is nothing to
 * move. Without the move, a field that the operator wrote and Rouse leaves out would stay for ever. The former operator
 * is whoever set the owner reference or the identity labels, or is named in `replaces`. A keeper's fields move back too.
 */
export function takenOverFields(attempt: Attempt, object: KubeObject): ManagedFieldsEntry[] | undefined {
  const entries = object.metadata.managedFields ?? [];
  const [own, keeper] = [attempt.manager, keeperOf(attempt.manager)].map((manager) => appliedEntry(object, manager));
  // A claim's spec is immutable, so dropping what a restore tool wrote there (its volumeName) would be refused.
  if (!keeper && (own || object.kind === "PersistentVolumeClaim")) return undefined;
  const marks = [
    ["f:metadata", "f:ownerReferences", `k:${JSON.stringify({ uid: attempt.input.primary.metadata.uid })}`],
    ["f:metadata", "f:labels", `f:${PRIMARY_LABEL}`],
  ];
  const wasOperators = ({ manager = "", subresource, fieldsV1 }: ManagedFieldsEntry): boolean =>
    !subresource &&
    (attempt.controller.options.replaces?.includes(manager) || marks.some((path) => readPath(fieldsV1, path)));
  const former = entries.filter((entry) => (keeper ? entry === keeper || entry === own : wasOperators(entry)));
  if (former.length === 0) return undefined;
  const fieldsV1 = heldBy(former);
  const ours = {
    manager: attempt.manager,
    operation: "Apply",
    apiVersion: object.apiVersion,
    fieldsType: "FieldsV1",
    fieldsV1,
  };
  return [...entries.filter((entry) => !former.includes(entry)), ours];
}

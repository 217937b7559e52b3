import type { KubeObject, LiveMetadata } from "../kube/object.js";
import { declaredSources, selects, type ControllerDescription, type Source } from "./description.js";
import { digest, fingerprint, type Version } from "./fingerprint.js";
import { childrenFinalizer, managerOf } from "./identity.js";
import { receiptAnnotation } from "./receipt.js";

/**
 * Whether an object of a controller's primary kind gets passes. A resource of the controller's own that has left the
 * filter is left as it is, since a change of label must destroy nothing. Once it is deleted it is served again, to be
 * finalized. A foreign one is served until its last pass has taken the finalizers off.
 */
export function serves(controller: ControllerDescription, { metadata }: KubeObject): boolean {
  if (selects(controller.primary, metadata)) return true;
  return (
    (controller.primary.foreign === true || metadata.deletionTimestamp !== undefined) && holds(controller, metadata)
  );
}

/** Whether its primaries get a last pass when they leave its filter. */
export const hasLastPass = ({ primary }: ControllerDescription): boolean =>
  Boolean(primary.foreign && (primary.labels || primary.annotations));

/** Whether a pass over this primary is to be its last. */
export const hasLeft = ({ primary }: ControllerDescription, { metadata }: KubeObject): boolean =>
  primary.foreign === true && !selects(primary, metadata);

/** Stands for a foreign primary that is no longer served, and whose changes the forwarder may not see. */
export const LEFT = digest("left");

/** What a receipt's `self` must be for a primary. */
export function selfOf(controller: ControllerDescription, primary: KubeObject, version?: Version): string {
  return controller.primary.foreign && !serves(controller, primary)
    ? LEFT
    : fingerprint(controller.primary, primary, version);
}

/** Whether it declares children that can have no owner reference: those outside their primary's namespace. */
function mayHaveFarChildren(controller: ControllerDescription): boolean {
  const { primary } = controller;
  const isFar = ({ namespaced, namespace }: Source): boolean => !namespaced || namespace !== undefined;
  return primary.namespaced && declaredSources(controller).some((each) => each.verbs.includes("apply") && isFar(each));
}

/** The finalizers that a controller may put on a primary. */
export function finalizersOf(controller: ControllerDescription): string[] {
  const own = controller.finalizer ? [controller.finalizer] : [];
  return mayHaveFarChildren(controller) ? [...own, childrenFinalizer(controller.name)] : own;
}

/** Whether a finalizer of this controller's is on an object outside its filter. */
export function holds({ name, finalizer }: ControllerDescription, metadata: LiveMetadata): boolean {
  if (metadata.finalizers?.includes(childrenFinalizer(name))) return true;
  if (!finalizer || !metadata.finalizers?.includes(finalizer)) return false;
  // A renamed finalizer may be another operator's too, which serves the objects outside this filter.
  if (finalizer === `rouse.dev/${name}` || metadata.annotations?.[receiptAnnotation(name)] !== undefined) return true;
  return metadata.managedFields?.some(({ manager }) => manager === managerOf(name)) ?? false;
}

/** What must be watched to see every object that a controller `serves`. */
export function candidatesOf(controller: ControllerDescription): Source {
  const { primary } = controller;
  return finalizersOf(controller).length > 0 ? { ...primary, labels: undefined } : primary;
}

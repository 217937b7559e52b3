import type { KubeObject, LiveMetadata } from "../kube/object.js";
import { hasLabels } from "../kube/selector.js";
import type { ControllerDescription, Source } from "./description.js";
import { managerOf } from "./identity.js";
import { receiptAnnotation } from "./receipt.js";

/**
 * Whether an object of a controller's primary kind gets passes. One that has lost the controller's labels is left as it
 * is, since a change of label must destroy nothing. Once it is deleted it is served again, to be finalized.
 */
export function serves(controller: ControllerDescription, { metadata }: KubeObject): boolean {
  if (hasLabels(metadata.labels, controller.primary.labels)) return true;
  return metadata.deletionTimestamp !== undefined && holds(controller, metadata);
}

/** Whether this controller's finalizer is on an object outside its labels. */
export function holds({ name, finalizer }: ControllerDescription, metadata: LiveMetadata): boolean {
  if (!finalizer || !metadata.finalizers?.includes(finalizer)) return false;
  // A renamed finalizer may be another operator's too, which serves the objects outside these labels.
  if (finalizer === `rouse.dev/${name}` || metadata.annotations?.[receiptAnnotation(name)] !== undefined) return true;
  return metadata.managedFields?.some(({ manager }) => manager === managerOf(name)) ?? false;
}

/** What must be watched to see every object that a controller `serves`. */
export function candidatesOf({ primary, finalizer }: ControllerDescription): Source {
  return finalizer ? { ...primary, labels: undefined } : primary;
}

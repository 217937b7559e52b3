/**
 * This is zod 4, the schema library in which you write a resource's spec and status and a controller's settings.
 *
 * @example
 * const spec = z.object({ image: z.string().min(1), replicas: z.int().min(0).default(1) });
 */
export { z } from "zod";

export { defineController, type Controller } from "./author/controller.js";
export type { AdmissionContext, Submitted, ValidationContext } from "./author/admission.js";
export type { Unvalidated } from "./author/options.js";
export { defineResource, type CustomResource } from "./schema/resource.js";
export { field } from "./schema/field.js";
export type { Context, JsonPatchOperation, ServiceResponse, SetOutcome, Waiting } from "./author/context.js";
export { timestamp, type Condition } from "./kube/conditions.js";
export { ReconcileError } from "./author/errors.js";
export { labelValue, originalUid } from "./protocol/identity.js";

export * from "./kube/builtin-kinds.js";
export { ApiError } from "./kube/errors.js";
export { defineKind, type AnyKind, type Kind, type Live, type Manifest, type PlainManifest } from "./kube/kind.js";
export { allKinds, kindsIn } from "./kube/run-time-kinds.js";
export { isControlledBy, type KubeObject } from "./kube/object.js";
export type { LabelSelector } from "./kube/selector.js";

export { parseDuration, parseDurationNanos } from "./kube/duration.js";
export { parseQuantity } from "./kube/quantity.js";
export { secretText } from "./patterns/secret-text.js";
export { reportSpec } from "./patterns/report-spec.js";
export { isRolledOut } from "./patterns/rollout.js";
export { holdBack, type HoldBackOptions } from "./patterns/update-strategy.js";
export {
  advanceRollout,
  statefulSetHealth,
  type RolloutMember,
  type RolloutStep,
  type StatefulSetHealth,
} from "./patterns/gated-rollout.js";
export { matchesTemplate, templateDigest } from "./patterns/template-match.js";
export { readPodInputs, type PodInput } from "./patterns/pod-inputs.js";
export { rollOnChange } from "./patterns/roll-on-change.js";
export { removeForeignEntries, type ForeignEntries } from "./patterns/foreign-entries.js";
export { overlay, type OverlayOptions } from "./patterns/overlay.js";
export { podRefusal } from "./patterns/pod-refusal.js";
export { placementFor, type Placement } from "./patterns/topology.js";
export { holdReference, syncReferences, type SharedReference } from "./patterns/shared-reference.js";
export {
  operationRecord,
  runOperation,
  type OperationOptions,
  type OperationProgress,
  type OperationResult,
} from "./patterns/operation.js";
export { runOnce, type RunOnceOptions, type RunOnceResult } from "./patterns/run-once.js";

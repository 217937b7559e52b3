import { storedConditions, type Condition } from "../kube/conditions.js";
import { statusOf, type KubeObject } from "../kube/object.js";
import { asJson, mergePatch } from "../runtime/json.js";

/** The part of the stored status that is the controller's to change, as a copy. */
export function editableStatus(primary: KubeObject): Record<string, unknown> {
  const { conditions: _conditions, observedGeneration: _generation, ...rest } = statusOf(primary);
  return structuredClone(rest);
}

/**
 * The merge patch for `status`, or `undefined` if the CRD would store the same. Another project's CRD may prune the
 * generations that Rouse adds; a status that Rouse wrote and that lacks them shows it. Any other pruned field costs a
 * write that changes nothing, and no further pass, since the receipt records the server's reply.
 */
export function statusPatch(
  primary: KubeObject,
  edited: object,
  conditions: Condition[],
  generation: number | undefined,
): object | undefined {
  const stored = statusOf(primary);
  const whole = asJson({ ...edited, conditions, observedGeneration: generation });
  const ours = storedConditions(stored).find(({ type }) => type === "Reconciled");
  if (!ours) return mergePatch(stored, whole);
  const storable = asJson({
    ...whole,
    observedGeneration: "observedGeneration" in stored ? generation : undefined,
    conditions: conditions.map((each) =>
      "observedGeneration" in ours ? each : { ...each, observedGeneration: undefined },
    ),
  });
  return mergePatch(stored, storable) && mergePatch(stored, whole);
}

import { storedConditions, type Condition } from "../../shared/kube/conditions.js";

export function conditionOf(object: { status?: unknown } | undefined, type: string): Condition | undefined {
  return storedConditions(object?.status).find((condition) => condition.type === type);
}

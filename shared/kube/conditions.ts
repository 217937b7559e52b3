import { isRecord } from "../runtime/json.js";

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** RFC 3339 in whole seconds, as Kubernetes writes its own timestamps. */
export function timestamp(time: Date | number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, "Z");
}

export function storedConditions(status: unknown): Condition[] {
  if (!isRecord(status) || !Array.isArray(status.conditions)) return [];
  return status.conditions.filter((each): each is Condition => isRecord(each) && typeof each.type === "string");
}

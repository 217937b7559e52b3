// Built-in kinds that upstream's manifests rely on, and that Rouse does not export.
import { defineKind } from "rouse";

export const PriorityClass = defineKind()({
  group: "scheduling.k8s.io",
  version: "v1",
  kind: "PriorityClass",
  plural: "priorityclasses",
  scope: "Cluster",
});

import { matchesTemplate, type RolloutMember } from "rouse";
import type { Group } from "./groups.js";
import { ANNOTATION } from "./names.js";

type Patch = NonNullable<RolloutMember["update"]>;

const annotationsOf = ({ set }: Group) => set.metadata.annotations ?? {};
const batchSize = (text = ""): number | undefined => (/^\+?0*[1-9]\d{0,8}$/.test(text) ? Number(text) : undefined);
const wantsRepair = (group: Group): boolean => annotationsOf(group)[ANNOTATION.repair] === "enabled";

export const isOnDelete = ({ set }: Group): boolean => set.spec?.updateStrategy?.type === "OnDelete";
export const isInProgress = (group: Group): boolean => ANNOTATION.inProgress in annotationsOf(group);
export const isRepairing = (group: Group): boolean => annotationsOf(group)[ANNOTATION.repair] === "in-progress";

export function isApproved(group: Group): boolean {
  const { [ANNOTATION.update]: update, [ANNOTATION.parallelUpdate]: parallel } = annotationsOf(group);
  return update === "enabled" || batchSize(parallel) !== undefined || wantsRepair(group);
}

export function badBatchSize(group: Group): string | undefined {
  const text = annotationsOf(group)[ANNOTATION.parallelUpdate];
  if (text === undefined || batchSize(text)) return undefined;
  return `${ANNOTATION.parallelUpdate} on ${group.set.metadata.name} must be a whole number from 1`;
}

export function differs(group: Group): boolean {
  const { set, desired } = group;
  return (
    set.spec?.updateStrategy?.type !== desired.spec.updateStrategy.type ||
    !matchesTemplate(desired.spec.template, set.spec?.template, annotationsOf(group)[ANNOTATION.template], set)
  );
}

function setEntries(group: Group, map: "labels" | "annotations", entries: Record<string, string | undefined>): Patch {
  return Object.entries(entries).flatMap(([key, value]): Patch => {
    const path = `/metadata/${map}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    if (value !== undefined) return [{ op: "add", path, value }];
    return group.set.metadata[map]?.[key] === undefined ? [] : [{ op: "remove", path }];
  });
}

/**
 * Writes the template and consumes the user's annotations. Replacing the template whole drops removed fields, and the
 * server puts its defaults back, so Kubernetes restarts nothing if nothing differs.
 */
function updatePatch(group: Group): Patch {
  const { metadata, spec } = group.desired;
  const { [ANNOTATION.parallelUpdate]: asked, [ANNOTATION.inProgress]: running } = annotationsOf(group);
  // Also when nothing differs, as the mark is what lets an OnDelete set resize.
  const batch = batchSize(asked) ?? (spec.updateStrategy.type === "OnDelete" ? (batchSize(running) ?? 1) : undefined);
  return [
    { op: "replace", path: "/spec/template", value: spec.template },
    { op: "replace", path: "/spec/updateStrategy", value: spec.updateStrategy },
    ...setEntries(group, "labels", metadata.labels),
    ...setEntries(group, "annotations", {
      ...metadata.annotations,
      [ANNOTATION.update]: undefined,
      [ANNOTATION.parallelUpdate]: undefined,
      [ANNOTATION.inProgress]: batch?.toString(),
      [ANNOTATION.repair]: wantsRepair(group) ? "in-progress" : undefined,
    }),
  ];
}

/** What a set's annotations ask of the rollout. */
export function rolloutMember(group: Group): RolloutMember {
  return {
    ...group,
    update: isApproved(group) ? updatePatch(group) : undefined,
    repair: wantsRepair(group),
    repairing: isRepairing(group),
    batch: isInProgress(group) ? (batchSize(annotationsOf(group)[ANNOTATION.inProgress]) ?? 1) : undefined,
  };
}

export const clearMarks = (group: Group): Patch =>
  setEntries(group, "annotations", {
    [ANNOTATION.inProgress]: undefined,
    ...(isRepairing(group) && { [ANNOTATION.repair]: undefined }),
  });

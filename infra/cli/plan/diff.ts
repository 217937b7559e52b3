import { structuredPatch } from "diff";
import { stringify } from "yaml";
import { LAST_APPLIED } from "../../../shared/hooks/secrets.js";
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import { isSecret } from "../../../shared/pass/unchanged.js";
import { RECEIPT_PREFIX, withoutStatusReceipts } from "../../../shared/protocol/fingerprint.js";
import { APPLIED_ANNOTATION } from "../../../shared/protocol/identity.js";
import { isRecord } from "../../../shared/runtime/json.js";
import type { Colour, Line } from "../operate/output.js";
import type { Mask } from "./mask.js";
import type { Entry } from "./overlay.js";

export interface Change {
  action: "create" | "update" | "delete";
  kind: string;
  namespace?: string;
  name: string;
  /** Whether the server tried the write as a dry run. */
  checked: boolean;
  /** The lines of a unified diff of its YAML. */
  diff: string[];
}

const isBookkeeping = (key: string): boolean =>
  key === LAST_APPLIED || key === APPLIED_ANNOTATION || key.startsWith(RECEIPT_PREFIX);

/** These change with every edit, and would bury what else does. */
function withoutStamps(status: Record<string, unknown>): object {
  const { observedGeneration: _generation, lastTransitionTime: _time, conditions, ...rest } = status;
  return Array.isArray(conditions) ? { ...rest, conditions: conditions.filter(isRecord).map(withoutStamps) } : rest;
}

/** Without what the server and Rouse keep for themselves. */
function contentOf(stored: KubeObject | undefined): Record<string, unknown> | undefined {
  if (!stored) return undefined;
  const object = withoutStatusReceipts(stored);
  const { name, namespace, labels, finalizers, ownerReferences, deletionTimestamp } = object.metadata;
  const kept = Object.entries(object.metadata.annotations ?? {}).filter(([key]) => !isBookkeeping(key));
  const annotations = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  const owners = ownerReferences?.map(({ uid: _uid, ...owner }) => owner);
  const metadata = { name, namespace, labels, annotations, finalizers, ownerReferences: owners, deletionTimestamp };
  const status = "status" in object && isRecord(object.status) ? { status: withoutStamps(object.status) } : {};
  return { ...object, metadata, ...status };
}

function yamlOf(object: KubeObject | undefined, other: KubeObject | undefined, side: string, mask: Mask): string {
  if (!object) return "";
  const opposite = contentOf(other);
  const fields = Object.entries(contentOf(object) ?? {}).map(([key, value]) => {
    const whole = isSecret(object) && (key === "data" || key === "stringData");
    return [key, mask.copy(value, opposite?.[key], side, whole)];
  });
  return stringify(Object.fromEntries(fields), { sortMapEntries: true, lineWidth: 0, aliasDuplicateObjects: false });
}

export function changesIn(entries: Iterable<Entry>, mask: Mask): Change[] {
  function change(before: KubeObject | undefined, after: KubeObject | undefined, checked: boolean): Change[] {
    const object = after ?? before;
    if (!object) return [];
    const texts = [yamlOf(before, after, "before", mask), yamlOf(after, before, "after", mask)] as const;
    const { hunks } = structuredPatch("", "", ...texts, "", "", { context: 3 });
    const diff = hunks.flatMap(({ lines }, index) => (index > 0 ? ["@@", ...lines] : lines));
    const deleted = !after || (after.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp);
    const action = deleted ? "delete" : before ? "update" : "create";
    const { namespace, name } = object.metadata;
    return diff.length > 0 ? [{ action, kind: object.kind, namespace, name, checked, diff }] : [];
  }
  return [...entries]
    .sort((a, b) => a.resource.localeCompare(b.resource))
    .flatMap(({ before, after, checked }) =>
      before && after && before.metadata.uid !== after.metadata.uid
        ? [...change(before, undefined, true), ...change(undefined, after, checked)]
        : change(before, after, checked),
    );
}

const COLOURS: Record<string, Colour> = { "+": "green", "-": "red", "@": "gray" };

export function changeLines({ action, kind, checked, diff, ...place }: Change): Line[] {
  return [
    { text: `${action} ${kind} ${objectKey(place)}${checked ? "" : " (not checked by the server)"}`, colour: "bold" },
    ...diff.map((text) => ({ text, colour: COLOURS[text.charAt(0)] })),
    "",
  ];
}

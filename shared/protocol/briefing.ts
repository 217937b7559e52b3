// A briefing is what the forwarder already knows when it sends a hint. It saves the pass some reads, and proves
// nothing: every write that rests on it is guarded, and the next receipt disagrees if it was out of date.
import * as z from "zod/mini";
import type { KubeObject } from "../kube/object.js";
import { formatSelector } from "../kube/selector.js";
import { ALL_NAMESPACES, type Source } from "./description.js";
import { childLabels } from "./identity.js";
import type { InputName } from "./receipt.js";

const text = z.string();

const childSchema = z.object({
  /** `namespace/name`, or only the name if the kind is cluster-scoped. */
  key: text,
  /** Given only for an object that the primary controls, that Rouse has applied, and that is not terminating. */
  guard: z.optional(z.object({ uid: text, resourceVersion: text, applied: text })),
});

export const childrenSchema = z.record(text, z.array(childSchema));

export type KnownChild = z.infer<typeof childSchema>;
/** By source id, every member of that source's `childList`. Nothing is known of a source that is left out. */
export type KnownChildren = z.infer<typeof childrenSchema>;

export interface Briefing {
  /** The primary as the watch last showed it. It is never older than the last pass. */
  primary?: KubeObject;
  children?: KnownChildren;
  /** What the last pass read. */
  inputs?: readonly InputName[];
  /** Hints with the very same object here are to reach one instance of the function together. */
  batch?: object;
}

export type ListName = Extract<InputName, { selector: string }>;

/** The list in which a primary's children of one source are found, if they are all in one. */
export function childList(
  controller: string,
  source: Source,
  primary: { namespace?: string; name: string },
): ListName | undefined {
  const fixed = source.namespace === ALL_NAMESPACES ? undefined : source.namespace;
  const elsewhere = primary.namespace && (!source.namespaced || (fixed ?? primary.namespace) !== primary.namespace);
  if (elsewhere || !source.verbs.includes("apply")) return undefined;
  const selector = formatSelector({ matchLabels: childLabels(controller, primary.name) });
  return { kind: source.id, namespace: primary.namespace ?? fixed ?? "", selector };
}

// The writes that no hook judges. A stored object may be invalid by today's rules, and these must go through even then.
import type { KubeObject } from "../kube/object.js";
import { ALL_NAMESPACES, selects, type Source } from "../protocol/description.js";
import { RECEIPT_PREFIX } from "../protocol/fingerprint.js";
import { PAUSED_ANNOTATION, POKED_ANNOTATION } from "../protocol/identity.js";
import { canonicalJson } from "../runtime/json.js";
import { LAST_APPLIED } from "./secrets.js";

function isSelected(primary: Source, { metadata }: KubeObject): boolean {
  const { name = metadata.name, namespace = ALL_NAMESPACES } = primary;
  return (
    name === metadata.name && [ALL_NAMESPACES, metadata.namespace].includes(namespace) && selects(primary, metadata)
  );
}

/**
 * The annotations whose change no hook judges. `kubectl apply` and `kubectl edit` rewrite the last one with any change,
 * even one that only drops a finalizer.
 */
export const BOOKKEEPING = { prefix: RECEIPT_PREFIX, keys: [PAUSED_ANNOTATION, POKED_ANNOTATION, LAST_APPLIED] };

const isBookkeeping = (key: string): boolean => key.startsWith(BOOKKEEPING.prefix) || BOOKKEEPING.keys.includes(key);

/** What an object's author wrote. Finalizers and owner references are left out, since deletion must be able to edit them. */
function contentOf(object: KubeObject): string {
  const { labels = {}, annotations = {} } = object.metadata;
  const written = Object.entries(annotations ?? {}).filter(([key]) => !isBookkeeping(key));
  const metadata = { labels, annotations: Object.fromEntries(written) };
  return canonicalJson({ ...object, status: undefined, metadata });
}

/** Another controller may change more of a terminating object in the write that lets go of it. */
function letsGo(object: KubeObject, { metadata }: KubeObject): boolean {
  const { finalizers = [], deletionTimestamp } = metadata;
  return Boolean(deletionTimestamp) && finalizers.some((each) => !object.metadata.finalizers?.includes(each));
}

/** It looks at what a write changes and not at who makes it, so no name of a user lets a change past the hooks. */
export function isExempt(primary: Source, object: KubeObject, old: KubeObject | undefined): boolean {
  if (!isSelected(primary, object)) return true;
  return old !== undefined && (letsGo(object, old) || contentOf(object) === contentOf(old));
}

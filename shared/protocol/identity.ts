// The names by which Rouse marks its work on objects.
import { objectKey, type KubeObject, type Labels, type LiveMetadata } from "../kube/object.js";
import { isLabelValue } from "../kube/selector.js";
import { digest, RECEIPT_PREFIX } from "./fingerprint.js";

/** On a primary, it stops passes from running the controller. */
export const PAUSED_ANNOTATION = "rouse.dev/paused";
export const isPaused = ({ metadata }: { metadata: Pick<LiveMetadata, "annotations"> }): boolean =>
  (metadata.annotations?.[PAUSED_ANNOTATION] ?? "false") !== "false";
/** On a primary, `rouse poke` sets it to the time, which causes a pass. */
export const POKED_ANNOTATION = "rouse.dev/poked";
/** On a child, it holds the digest of the manifest that was last applied. */
export const APPLIED_ANNOTATION = "rouse.dev/applied";

const ORIGINAL_UID_ANNOTATION = "rouse.dev/original-uid";

/** The annotation names its object, so that it means nothing on a copy. */
const originalUidPrefix = ({ kind, metadata }: KubeObject): string => `${kind}/${objectKey(metadata)}=`;

/**
 * The uid that an object had before `rouse restore` made it anew, or else its own. Use it in place of `metadata.uid` in
 * a digest or a key that must stay the same across a restore, such as the key of `runOnce`. Only primaries and Secrets
 * keep their original uid. Whoever can annotate the object can change it, so it is no proof of identity.
 *
 * @example
 * const bucket = `data-${originalUid(site)}`;
 */
export function originalUid(object: KubeObject): string {
  const [text, prefix] = [object.metadata.annotations?.[ORIGINAL_UID_ANNOTATION], originalUidPrefix(object)];
  return text?.startsWith(prefix) ? text.slice(prefix.length) : object.metadata.uid;
}

/** The annotation with which a restored object keeps the original uid of the one that was saved. */
export const keepingOriginalUid = (saved: KubeObject): Record<string, string> => ({
  [ORIGINAL_UID_ANNOTATION]: originalUidPrefix(saved) + originalUid(saved),
});

export const CONTROLLER_LABEL = "rouse.dev/controller";
export const PRIMARY_LABEL = "rouse.dev/primary";
/** On a child outside its primary's namespace. */
export const NAMESPACE_LABEL = "rouse.dev/primary-namespace";
/** On a child that can have no owner reference, it holds its primary's uid. A retained child has none. */
export const UID_LABEL = "rouse.dev/primary-uid";
/** On a member of a set of children, it holds the set's name. */
export const SET_LABEL = "rouse.dev/set";

/** On a primary that has children outside its namespace, which the garbage collector would not delete. */
export const childrenFinalizer = (controller: string): string => `children.rouse.dev/${controller}`;

/** The field manager under which a controller writes. */
export const managerOf = (controller: string): string => `rouse-${controller}`;

/**
 * Turns a name into a valid label value. It returns `name` itself if that is valid. Otherwise, as for a name of more
 * than 63 characters, it returns the start of the name and a digest of the whole name.
 *
 * @example
 * const labels = { app: labelValue(site.metadata.name) };
 */
export function labelValue(name: string): string {
  if (isLabelValue(name)) return name;
  const start = name
    .replace(/[^-\w.]/g, "-")
    .replace(/^[-_.]+/, "")
    .slice(0, 50);
  return `${start || "x"}-${Buffer.from(digest(name), "base64url").toString("hex").slice(0, 12)}`;
}

/** The labels of a primary's children. They name it, and not its uid, so that they hold after a restore from backup. */
export function childLabels(controller: string, primaryName: string): Labels {
  return { [CONTROLLER_LABEL]: controller, [PRIMARY_LABEL]: labelValue(primaryName) };
}

/**
 * On a primary whose CRD makes its conditions one value, this says which of them a controller set. It shares the
 * receipts' prefix, so that no fingerprint includes it.
 */
export const authorshipAnnotation = (controller: string): string => `${RECEIPT_PREFIX}${controller}.conditions`;

/** On a primary, or on the Receipt object of a foreign one, this names the run-time kinds of which it may have children. */
export const kindsAnnotation = (controller: string): string => `${RECEIPT_PREFIX}${controller}.kinds`;

/** The field manager that holds some of a busy child's fields for a while. No controller's name has a dot in it. */
export const keeperOf = (manager: string): string => `${manager}.keeper`;

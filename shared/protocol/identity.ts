// The names by which Rouse marks its work on objects.
import { isLabelValue } from "../kube/selector.js";
import { digest } from "./fingerprint.js";

/** On a primary, it stops passes from running the controller. */
export const PAUSED_ANNOTATION = "rouse.dev/paused";
/** On a child, it holds the digest of the manifest that was last applied. */
export const APPLIED_ANNOTATION = "rouse.dev/applied";

/** The field manager under which a controller writes. */
export const managerOf = (controller: string): string => `rouse-${controller}`;

/** `name` if it fits a label value, else its start and a digest of the whole. */
export function labelValue(name: string): string {
  if (isLabelValue(name)) return name;
  const start = name
    .replace(/[^-\w.]/g, "-")
    .replace(/^[-_.]+/, "")
    .slice(0, 50);
  return `${start || "x"}-${Buffer.from(digest(name), "base64url").toString("hex").slice(0, 12)}`;
}

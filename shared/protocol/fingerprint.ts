import { hash } from "node:crypto";
import type { KubeObject } from "../kube/object.js";
import { parsePath, readPath } from "../runtime/json-path.js";
import { canonicalJson } from "../runtime/json.js";
import type { Source } from "./description.js";

export const RECEIPT_PREFIX = "receipt.rouse.dev/";

/** Recorded in place of a fingerprint that the pass cannot vouch for. No object has it, so the receipt disagrees. */
export const UNSURE = "?";

/** 16 characters. The bytes are cut, as a slice of the text would keep the whole of it in the view. */
export function digest(text: string): string {
  return hash("sha256", text, "buffer").toString("base64url", 0, 12);
}

/** Status is in: a write to it by someone else must be noticed. Receipts are out: writing one must wake nobody. */
function contentOf({ apiVersion: _version, kind: _kind, metadata, ...content }: KubeObject): object {
  const { resourceVersion: _resourceVersion, managedFields: _managed, annotations = {}, ...meta } = metadata;
  const kept = Object.entries(annotations).filter(([key]) => !key.startsWith(RECEIPT_PREFIX));
  return { ...content, metadata: { ...meta, annotations: Object.fromEntries(kept) } };
}

/** The one definition of "changed", for forwarder and function alike. */
export function fingerprint(source: Pick<Source, "builtin" | "fields">, object: KubeObject): string {
  const { uid, resourceVersion, deletionTimestamp } = object.metadata;
  if (source.fields) {
    const content = contentOf(object);
    const values = source.fields.map((path) => readPath(content, parsePath(path)));
    return digest(canonicalJson([uid, deletionTimestamp !== undefined, values]));
  }
  return digest(source.builtin ? `${uid}/${resourceVersion}` : canonicalJson(contentOf(object)));
}

export function needsOnlyMetadata({ builtin, fields }: Pick<Source, "builtin" | "fields">): boolean {
  return fields ? fields.every((path) => parsePath(path)[0] === "metadata") : builtin;
}

/** A list's digest, from its members' fingerprints in any order. */
export function listDigest(members: Iterable<string>): string {
  return digest([...members].sort().join());
}

import { hash } from "node:crypto";
import type { KubeObject } from "../kube/object.js";
import { parsePath, readPath, withPath } from "../runtime/json-path.js";
import { canonicalJson, isRecord } from "../runtime/json.js";
import { selects, type Source } from "./description.js";

export const RECEIPT_PREFIX = "receipt.rouse.dev/";

/** Recorded in place of a fingerprint that the pass cannot vouch for. No object has it, so the receipt disagrees. */
export const UNSURE = "?";

/** 16 characters. The bytes are cut, as a slice of the text would keep the whole of it in the view. */
export function digest(text: string): string {
  return hash("sha256", text, "buffer").toString("base64url", 0, 12);
}

/** The version of a receipt, which is also the version of the fingerprints in it. */
export type Version = 1 | 2;

/** Another project may keep something else under `status.receipts`, so an entry of Rouse's is known by its start. */
const isReceiptText = (value: unknown): boolean => typeof value === "string" && value.startsWith('{"v":2,');

/** The object without the receipts in its status, or the very same object if there are none. */
export function withoutStatusReceipts<T extends object>(object: T): T {
  const status = "status" in object ? object.status : undefined;
  if (!isRecord(status) || !isRecord(status.receipts) || !Object.values(status.receipts).some(isReceiptText))
    return object;
  const { receipts, ...rest } = status;
  const others = Object.entries(receipts).filter(([, value]) => !isReceiptText(value));
  if (others.length > 0) rest.receipts = Object.fromEntries(others);
  return { ...object, status: Object.keys(rest).length > 0 ? rest : undefined };
}

/** The status is included, so that another writer's change to it is noticed. Writing a receipt must wake nobody. */
function contentOf({ apiVersion: _version, kind: _kind, metadata, ...content }: KubeObject, version: Version): object {
  const { resourceVersion: _resourceVersion, managedFields: _managed, annotations = {}, ...meta } = metadata;
  const kept = Object.entries(annotations).filter(([key]) => !key.startsWith(RECEIPT_PREFIX));
  return {
    ...(version === 1 ? content : withoutStatusReceipts(content)),
    metadata: { ...meta, annotations: Object.fromEntries(kept) },
  };
}

/** What a source's fingerprints depend on. */
export type Fingerprinted = Pick<Source, "builtin" | "fields" | "foreign" | "labels" | "annotations"> & {
  kind?: string;
};

/** A Secret's data must not reach the forwarder, so it is known by its version even as a primary. */
const isSecret = ({ builtin, kind }: Fingerprinted): boolean => builtin && kind === "Secret";

/** Its status is another's to write, and is left out unless `fields` names it. So is the generation, which can follow it. */
function foreignText(source: Fingerprinted, object: KubeObject): string {
  const { fields } = source;
  const { uid, deletionTimestamp, finalizers, annotations = {} } = object.metadata;
  const content = contentOf(object, 2);
  if (!fields) return canonicalJson(withPath({ ...content, status: undefined }, ["metadata", "generation"], undefined));
  const requests = Object.entries(annotations).filter(([key]) => key.startsWith("rouse.dev/"));
  const values = fields.map((path) => readPath(content, parsePath(path)));
  return canonicalJson([
    uid,
    deletionTimestamp !== undefined,
    selects(source, object.metadata),
    finalizers,
    Object.fromEntries(requests),
    values,
  ]);
}

/** All of an object that its fingerprint covers. */
export function fingerprintedText(source: Fingerprinted, object: KubeObject, version: Version = 2): string {
  const { uid, resourceVersion, deletionTimestamp } = object.metadata;
  if (source.foreign && !isSecret(source)) return foreignText(source, object);
  if (source.fields) {
    const content = contentOf(object, version);
    const values = source.fields.map((path) => readPath(content, parsePath(path)));
    return canonicalJson([uid, deletionTimestamp !== undefined, values]);
  }
  return source.builtin ? `${uid}/${resourceVersion}` : canonicalJson(contentOf(object, version));
}

/**
 * The one definition of "changed", for forwarder and function alike. The versions differ only for an object with
 * receipts in its status, which version 1 does not know to leave out.
 */
export function fingerprint(source: Fingerprinted, object: KubeObject, version?: Version): string {
  return digest(fingerprintedText(source, object, version));
}

export function needsOnlyMetadata(source: Fingerprinted): boolean {
  const { builtin, fields, foreign } = source;
  if (fields) return fields.every((path) => parsePath(path)[0] === "metadata");
  return foreign ? isSecret(source) : builtin;
}

/** A list's digest, from its members' fingerprints in any order. */
export function listDigest(members: Iterable<string>): string {
  return digest([...members].sort().join());
}

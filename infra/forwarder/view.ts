import { appliedEntry, objectKey, type KubeObject, type Labels } from "../../shared/kube/object.js";
import { labelOf, matches, parseSelector, type Requirement } from "../../shared/kube/selector.js";
import type { KnownChild, ListName } from "../../shared/protocol/briefing.js";
import type { Source } from "../../shared/protocol/description.js";
import { fingerprint, listDigest, withoutStatusReceipts, type Version } from "../../shared/protocol/fingerprint.js";
import { APPLIED_ANNOTATION, CONTROLLER_LABEL, keeperOf, managerOf } from "../../shared/protocol/identity.js";
import type { InputName } from "../../shared/protocol/receipt.js";
import { Multimap } from "./multimap.js";
import type { Subscriber } from "./watch.js";

/** All that is kept of a watched object. */
interface Entry {
  /** `namespace/name`. */
  key: string;
  uid: string;
  fingerprint: string;
  labels: Labels | undefined;
  /** Only where it differs, as it does for an object with receipts in its status. */
  fingerprintV1?: string;
  /** Of a child that can be written unread: its controller's uid, its version and the applied digest, joined by spaces. */
  guard?: string;
}

const namespaceOf = ({ key }: Entry): string => key.slice(0, Math.max(0, key.indexOf("/")));
const fingerprintOf = (entry: Entry, version: Version): string =>
  (version === 1 && entry.fingerprintV1) || entry.fingerprint;

/** A child must be read if there may be fields to take over: a former operator's, or those of a busy child's keeper. */
function guardOf(object: KubeObject): string | undefined {
  const { annotations, labels, ownerReferences, resourceVersion, deletionTimestamp } = object.metadata;
  const [applied, controller] = [annotations?.[APPLIED_ANNOTATION], labels?.[CONTROLLER_LABEL]];
  const owner = ownerReferences?.find((reference) => reference.controller);
  if (!applied || applied.length > 64 || !controller || !owner || deletionTimestamp) return undefined;
  if (appliedEntry(object, keeperOf(managerOf(controller)))) return undefined;
  return appliedEntry(object, managerOf(controller)) && [owner.uid, resourceVersion, applied].join(" ");
}

export interface Reader {
  inputChanged(): void;
}

/** The label keys that a selector fixes. Objects and selectors that agree on their values share a bucket. */
interface Shape {
  id: number;
  keys: string[];
  perNamespace: boolean;
}

/** Controllers use a handful. Past this, as forged receipts might cause, selectors share their namespace's bucket. */
const MAX_SHAPES = 32;
const WORTH_CACHING = 16;

function bucketOf(
  { id, keys, perNamespace }: Shape,
  namespace: string,
  labels: Labels | undefined,
): string | undefined {
  const values = keys.map((key) => labelOf(labels, key));
  return values.includes(undefined) ? undefined : `${id}/${perNamespace ? namespace : ""}/${values.join()}`;
}

/** One kind's share of the view, indexed both ways: from a selector to its members, and from an object to its readers. */
export class KindView implements Subscriber {
  /** Set this before the first object arrives, if some pass can write this kind's objects unread. */
  keepsGuards = false;
  readonly #source: Pick<Source, "builtin" | "fields">;
  readonly #entries = new Map<string, Entry>();
  readonly #nameReaders = new Multimap<Reader>();
  readonly #listReaders = new Multimap<Reader>();
  readonly #shapes = new Map<string, Shape>();
  readonly #members = new Multimap<Entry>();
  readonly #digests = new Map<string, { selector: string; version: Version; digest: string }>();

  constructor(source: Pick<Source, "builtin" | "fields">) {
    this.#source = source;
  }

  get size(): number {
    return this.#entries.size;
  }

  put(object: KubeObject): void {
    const { uid, labels } = object.metadata;
    const entry: Entry = {
      key: objectKey(object.metadata),
      uid,
      labels,
      fingerprint: fingerprint(this.#source, object),
    };
    if (withoutStatusReceipts(object) !== object) entry.fingerprintV1 = fingerprint(this.#source, object, 1);
    if (this.keepsGuards) entry.guard = guardOf(object);
    this.#replace(entry.key, entry);
  }

  remove(key: string): void {
    this.#replace(key, undefined);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  /** What the input's fingerprint would be now. `selfUid` is a primary of this kind, which lists leave out. */
  current(input: InputName, selfUid: string | undefined, version: Version): string | null {
    if ("name" in input) {
      const entry = this.#entries.get(objectKey(input));
      return entry ? fingerprintOf(entry, version) : null;
    }
    const requirements = parseSelector(input.selector);
    const bucket = this.#bucketFor(input.namespace, requirements);
    const cached = selfUid ? undefined : this.#digests.get(bucket);
    if (cached?.selector === input.selector && cached.version === version) return cached.digest;
    const members = this.#matching(bucket, requirements).filter(({ uid }) => uid !== selfUid);
    const digest = listDigest(members.map((member) => fingerprintOf(member, version)));
    if (!selfUid && members.length >= WORTH_CACHING)
      this.#digests.set(bucket, { selector: input.selector, version, digest });
    return digest;
  }

  /** The members of a primary's list of children, for its briefing. */
  children({ namespace, selector }: ListName, primaryUid: string): KnownChild[] {
    const requirements = parseSelector(selector);
    const members = this.#matching(this.#bucketFor(namespace, requirements), requirements);
    return members
      .filter(({ uid }) => uid !== primaryUid)
      .map(({ key, uid, guard }) => {
        const [owner, resourceVersion = "", applied = ""] = guard?.split(" ") ?? [];
        return owner === primaryUid ? { key, guard: { uid, resourceVersion, applied } } : { key };
      });
  }

  subscribe(input: InputName, reader: Reader): void {
    if ("name" in input) this.#nameReaders.add(objectKey(input), reader);
    else this.#listReaders.add(this.#bucketFor(input.namespace, parseSelector(input.selector)), reader);
  }

  unsubscribe(input: InputName, reader: Reader): void {
    if ("name" in input) this.#nameReaders.delete(objectKey(input), reader);
    else this.#listReaders.delete(this.#bucketFor(input.namespace, parseSelector(input.selector)), reader);
  }

  #replace(key: string, next: Entry | undefined): void {
    const old = this.#entries.get(key);
    const alike = old?.fingerprint === next?.fingerprint && old?.fingerprintV1 === next?.fingerprintV1;
    if (alike && JSON.stringify(old?.labels) === JSON.stringify(next?.labels)) {
      // With `.fields()`, the version can move while the fingerprint stays.
      if (old && this.keepsGuards) old.guard = next?.guard;
      return;
    }
    if (next) this.#entries.set(key, next);
    else this.#entries.delete(key);

    const readers = new Set(this.#nameReaders.get(key));
    for (const shape of this.#shapes.values()) {
      for (const entry of [old, next]) {
        const bucket = entry && bucketOf(shape, namespaceOf(entry), entry.labels);
        if (!entry || !bucket) continue;
        if (entry === old) this.#members.delete(bucket, entry);
        else this.#members.add(bucket, entry);
        this.#digests.delete(bucket);
        for (const reader of this.#listReaders.get(bucket)) readers.add(reader);
      }
    }
    for (const reader of readers) reader.inputChanged();
  }

  #matching(bucket: string, requirements: Requirement[]): Entry[] {
    return this.#members.get(bucket).filter(({ labels }) => matches(requirements, labels));
  }

  #bucketFor(namespace: string, requirements: Requirement[]): string {
    const fixed = requirements.flatMap(({ key, values, negated }) =>
      !negated && values?.length === 1 ? [[key, values[0]]] : [],
    );
    const labels: Labels = Object.fromEntries(fixed);
    return bucketOf(this.#shape(Object.keys(labels).sort(), namespace !== ""), namespace, labels) ?? "";
  }

  #shape(keys: string[], perNamespace: boolean): Shape {
    const name = `${perNamespace}:${keys.join()}`;
    const known = this.#shapes.get(name);
    if (known) return known;
    if (this.#shapes.size >= MAX_SHAPES && keys.length > 0) return this.#shape([], perNamespace);
    const shape = { id: this.#shapes.size, keys, perNamespace };
    this.#shapes.set(name, shape);
    for (const entry of this.#entries.values()) {
      const bucket = bucketOf(shape, namespaceOf(entry), entry.labels);
      if (bucket) this.#members.add(bucket, entry);
    }
    return shape;
  }
}

import { objectKey, type KubeObject, type Labels } from "../../shared/kube/object.js";
import { labelOf, matches, parseSelector, type Requirement } from "../../shared/kube/selector.js";
import type { Source } from "../../shared/protocol/description.js";
import { fingerprint, listDigest } from "../../shared/protocol/fingerprint.js";
import type { Input } from "../../shared/protocol/receipt.js";
import { Multimap } from "./multimap.js";
import type { Subscriber } from "./watch.js";

/** All that is kept of a watched object. */
interface Entry {
  namespace: string;
  uid: string;
  fingerprint: string;
  labels: Labels | undefined;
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
  readonly #source: Pick<Source, "builtin" | "fields">;
  readonly #entries = new Map<string, Entry>();
  readonly #nameReaders = new Multimap<Reader>();
  readonly #listReaders = new Multimap<Reader>();
  readonly #shapes = new Map<string, Shape>();
  readonly #members = new Multimap<Entry>();
  readonly #digests = new Map<string, { selector: string; digest: string }>();

  constructor(source: Pick<Source, "builtin" | "fields">) {
    this.#source = source;
  }

  get size(): number {
    return this.#entries.size;
  }

  put(object: KubeObject): void {
    const { namespace = "", uid, labels } = object.metadata;
    this.#replace(objectKey(object.metadata), {
      namespace,
      uid,
      labels,
      fingerprint: fingerprint(this.#source, object),
    });
  }

  remove(key: string): void {
    this.#replace(key, undefined);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  /** What the input's fingerprint would be now. `selfUid` is a primary of this kind, which lists leave out. */
  current(input: Input, selfUid: string | undefined): string | null {
    if ("name" in input) return this.#entries.get(objectKey(input))?.fingerprint ?? null;
    const requirements = parseSelector(input.selector);
    const bucket = this.#bucketFor(input.namespace, requirements);
    const cached = selfUid ? undefined : this.#digests.get(bucket);
    if (cached?.selector === input.selector) return cached.digest;
    const members = this.#members
      .get(bucket)
      .filter(({ uid, labels }) => uid !== selfUid && matches(requirements, labels));
    const digest = listDigest(members.map((member) => member.fingerprint));
    if (!selfUid && members.length >= WORTH_CACHING) this.#digests.set(bucket, { selector: input.selector, digest });
    return digest;
  }

  subscribe(input: Input, reader: Reader): void {
    if ("name" in input) this.#nameReaders.add(objectKey(input), reader);
    else this.#listReaders.add(this.#bucketFor(input.namespace, parseSelector(input.selector)), reader);
  }

  unsubscribe(input: Input, reader: Reader): void {
    if ("name" in input) this.#nameReaders.delete(objectKey(input), reader);
    else this.#listReaders.delete(this.#bucketFor(input.namespace, parseSelector(input.selector)), reader);
  }

  #replace(key: string, next: Entry | undefined): void {
    const old = this.#entries.get(key);
    if (old?.fingerprint === next?.fingerprint && JSON.stringify(old?.labels) === JSON.stringify(next?.labels)) return;
    if (next) this.#entries.set(key, next);
    else this.#entries.delete(key);

    const readers = new Set(this.#nameReaders.get(key));
    for (const shape of this.#shapes.values()) {
      for (const entry of [old, next]) {
        const bucket = entry && bucketOf(shape, entry.namespace, entry.labels);
        if (!entry || !bucket) continue;
        if (entry === old) this.#members.delete(bucket, entry);
        else this.#members.add(bucket, entry);
        this.#digests.delete(bucket);
        for (const reader of this.#listReaders.get(bucket)) readers.add(reader);
      }
    }
    for (const reader of readers) reader.inputChanged();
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
      const bucket = bucketOf(shape, entry.namespace, entry.labels);
      if (bucket) this.#members.add(bucket, entry);
    }
    return shape;
  }
}

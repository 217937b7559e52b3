// Finds the members of a list from its selector, and the lists that an object is in from its labels.
import type { Labels } from "../../shared/kube/object.js";
import { labelOf, matches, parseSelector, type Requirement } from "../../shared/kube/selector.js";
import type { ListName } from "../../shared/protocol/briefing.js";
import { Multimap } from "./multimap.js";

export interface Member {
  /** `namespace/name`. */
  key: string;
  labels: Labels | undefined;
}

type List = Pick<ListName, "namespace" | "selector">;

/** The label keys to which a selector gives values. Objects and selectors that agree on those share a bucket. */
interface Shape {
  id: number;
  keys: string[];
  perNamespace: boolean;
}

interface Plan {
  requirements: Requirement[];
  /** Every member is in one of these. */
  buckets: string[];
  /** Where the list is filed, so that an object finds it. */
  slots: string[];
  /** The list is exactly its one bucket, as a primary's list of children is. */
  exact: boolean;
}

/** A list that is not exact. All of its readers share it, so an object is tested against its selector only once. */
interface Query<Reader> extends Plan {
  id: string;
  readers: Set<Reader>;
}

/** Controllers use a handful. Past this, as forged receipts might cause, a selector is filed by one key alone. */
const MAX_SHAPES = 32;
/** A selector has a bucket for each combination of its values. Past this many, further keys are only tested. */
const MAX_BUCKETS = 256;
const WORTH_CACHING = 16;

const namespaceOf = ({ key }: Member): string => key.slice(0, Math.max(0, key.indexOf("/")));
const queryId = ({ namespace, selector }: List): string => `${namespace} ${selector}`;
const keySlot = (namespace: string, key: string): string => `has/${namespace}/${key}`;
const bucketName = ({ id, perNamespace }: Shape, namespace: string, values: readonly unknown[]): string =>
  `${id}/${perNamespace ? namespace : ""}/${values.join()}`;

function bucketOf(shape: Shape, member: Member): string | undefined {
  const values = shape.keys.map((key) => labelOf(member.labels, key));
  return values.includes(undefined) ? undefined : bucketName(shape, namespaceOf(member), values);
}

/** The values that `=` and `in` allow for each key, as far as their combinations are few enough. */
function indexedValues(requirements: readonly Requirement[]): Map<string, string[]> {
  const indexed = new Map<string, string[]>();
  let buckets = 1;
  for (const { key, values, negated } of requirements) {
    if (negated || !values || indexed.has(key) || buckets * values.length > MAX_BUCKETS) continue;
    buckets *= values.length;
    indexed.set(key, [...new Set(values)]);
  }
  return indexed;
}

/**
 * A selector is filed under the values that it asks for, else under a key that it needs. One that only excludes matches
 * any object in its namespace by default, so it is filed there. Only the readers of a list that an object is in, or has
 * left, are told of a change to it.
 */
export class ListIndex<Entry extends Member, Reader extends object> {
  readonly #shapes = new Map<string, Shape>();
  readonly #members = new Multimap<Entry>();
  /** Those of exact lists, by bucket. There is such a list for nearly every primary, so nothing else is kept of it. */
  readonly #readers = new Multimap<Reader>();
  readonly #queries = new Map<string, Query<Reader>>();
  readonly #filed = new Multimap<Query<Reader>>();
  /** By the bucket of an exact list, or by the id of a query. */
  readonly #summaries = new Map<string, { variant: unknown; text: string }>();

  /** `all` is read when a selector needs a new index. */
  constructor(private readonly all: () => Iterable<Entry>) {}

  members(list: List): Entry[] {
    return this.#matching(this.#queries.get(queryId(list)) ?? this.#plan(list));
  }

  /** Gives `summarise` of the members, which is remembered for one `variant` until a member changes. */
  summary(list: List, variant: unknown, summarise: (members: Entry[]) => string): string {
    const query = this.#queries.get(queryId(list));
    const plan = query ?? this.#plan(list);
    const id = plan.exact ? plan.buckets[0] : query?.id;
    const known = id === undefined ? undefined : this.#summaries.get(id);
    if (known && known.variant === variant) return known.text;
    const members = this.#matching(plan);
    const text = summarise(members);
    if (id !== undefined && (query || members.length >= WORTH_CACHING)) this.#summaries.set(id, { variant, text });
    return text;
  }

  subscribe(list: List, reader: Reader): void {
    const id = queryId(list);
    let query = this.#queries.get(id);
    if (!query) {
      const plan = this.#plan(list);
      if (plan.exact) return this.#readers.add(plan.buckets[0] ?? "", reader);
      query = { ...plan, id, readers: new Set() };
      this.#queries.set(id, query);
      for (const slot of query.slots) this.#filed.add(slot, query);
    }
    query.readers.add(reader);
  }

  unsubscribe(list: List, reader: Reader): void {
    const query = this.#queries.get(queryId(list));
    if (!query) {
      const { exact, buckets } = this.#plan(list);
      if (exact) this.#readers.delete(buckets[0] ?? "", reader);
    } else if (query.readers.delete(reader) && query.readers.size === 0) {
      this.#queries.delete(query.id);
      this.#summaries.delete(query.id);
      for (const slot of query.slots) this.#filed.delete(slot, query);
    }
  }

  /** Puts `next` in the place of `old`, and adds the readers of every list that holds either of them to `readers`. */
  replace(old: Entry | undefined, next: Entry | undefined, readers: Set<Reader>): void {
    for (const entry of [old, next]) {
      if (!entry) continue;
      for (const shape of this.#shapes.values()) {
        const bucket = bucketOf(shape, entry);
        if (!bucket) continue;
        if (entry === old) this.#members.delete(bucket, entry);
        else this.#members.add(bucket, entry);
        this.#summaries.delete(bucket);
        for (const reader of this.#readers.get(bucket)) readers.add(reader);
        this.#touch(bucket, entry, readers);
      }
      if (this.#queries.size === 0) continue;
      for (const key of Object.keys(entry.labels ?? {}))
        for (const namespace of new Set([namespaceOf(entry), ""])) this.#touch(keySlot(namespace, key), entry, readers);
    }
  }

  #touch(slot: string, { labels }: Entry, readers: Set<Reader>): void {
    for (const query of this.#filed.get(slot)) {
      if (!matches(query.requirements, labels)) continue;
      this.#summaries.delete(query.id);
      for (const reader of query.readers) readers.add(reader);
    }
  }

  #matching({ buckets, requirements }: Plan): Entry[] {
    return buckets.flatMap((bucket) => this.#members.get(bucket)).filter(({ labels }) => matches(requirements, labels));
  }

  #plan({ namespace, selector }: List): Plan {
    const requirements = parseSelector(selector);
    const indexed = indexedValues(requirements);
    const shape = this.#shape([...indexed.keys()].sort(), namespace !== "");
    const buckets = shape.keys
      .reduce<string[][]>(
        (rows, key) => rows.flatMap((row) => (indexed.get(key) ?? []).map((value) => [...row, value])),
        [[]],
      )
      .map((values) => bucketName(shape, namespace, values));
    const needed = shape.keys.length === 0 ? requirements.find(({ negated }) => !negated) : undefined;
    const exact = buckets.length === 1 && shape.keys.length === requirements.length;
    return { requirements, buckets, slots: needed ? [keySlot(namespace, needed.key)] : buckets, exact };
  }

  #shape(keys: string[], perNamespace: boolean): Shape {
    const name = `${perNamespace}:${keys.join()}`;
    const known = this.#shapes.get(name);
    if (known) return known;
    if (this.#shapes.size >= MAX_SHAPES && keys.length > 0) return this.#shape([], perNamespace);
    const shape = { id: this.#shapes.size, keys, perNamespace };
    this.#shapes.set(name, shape);
    for (const entry of this.all()) {
      const bucket = bucketOf(shape, entry);
      if (bucket) this.#members.add(bucket, entry);
    }
    return shape;
  }
}

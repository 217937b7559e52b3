import fc from "fast-check";
import { expect, test } from "vitest";
import { Backlog } from "../../../infra/forwarder/backlog.js";
import { KindView } from "../../../infra/forwarder/view.js";
import { formatSelector, matches, parseSelector } from "../../../shared/kube/selector.js";
import { fingerprint, listDigest } from "../../../shared/protocol/fingerprint.js";

const SOURCE = { kind: "Pod", builtin: true };
let version = 0;
const pod = (namespace, name, labels) => ({
  metadata: { namespace, name, uid: name, resourceVersion: `${++version}`, labels },
});
const listOf = (namespace, ...matchExpressions) => ({ namespace, selector: formatSelector({ matchExpressions }) });

const key = fc.constantFrom("a", "b", "c", "d", "e", "f");
const value = fc.constantFrom("", "1", "2");
const expression = fc.record({
  key,
  operator: fc.constantFrom("In", "In", "In", "NotIn", "Exists", "DoesNotExist"),
  values: fc.array(value, { minLength: 1, maxLength: 3 }),
});
const anyList = fc
  .tuple(fc.constantFrom("", "x", "y"), fc.array(expression, { maxLength: 4 }))
  .map(([namespace, expressions]) => listOf(namespace, ...expressions));
const anyChange = fc.record({
  namespace: fc.constantFrom("x", "y"),
  name: fc.nat(40).map(String),
  labels: fc.option(fc.dictionary(key, value), { nil: undefined }),
  gone: fc.boolean(),
  toggle: fc.nat(),
});

test("a change is told to exactly the readers of the lists that it touches, whose digests then follow it", () => {
  const [lists, changes] = [anyList, anyChange].map((each) => fc.array(each, { maxLength: 90, size: "max" }));
  const holds = ({ namespace, selector }, object) =>
    object &&
    [object.metadata.namespace, ""].includes(namespace) &&
    matches(parseSelector(selector), object.metadata.labels);
  const property = fc.property(lists, changes, (lists, changes) => {
    const [view, objects, told] = [new KindView(SOURCE), new Map(), new Set()];
    const readers = lists.map((list, id) => ({ id, list, on: true, inputChanged: () => told.add(id) }));
    for (const reader of readers) view.subscribe(reader.list, reader);
    for (const { namespace, name, labels, gone, toggle } of changes) {
      const toggled = readers[toggle % readers.length];
      if (toggled) {
        toggled.on = !toggled.on;
        view[toggled.on ? "subscribe" : "unsubscribe"](toggled.list, toggled);
      }
      const [old, next] = [objects.get(`${namespace}/${name}`), gone ? undefined : pod(namespace, name, labels)];
      objects.set(`${namespace}/${name}`, next);
      told.clear();
      if (next) view.put(next);
      else view.remove(`${namespace}/${name}`);
      const touched = readers.filter(({ list, on }) => on && (holds(list, old) || holds(list, next)));
      expect(told).toEqual(new Set(touched.map(({ id }) => id)));
      const digestOf = (list) =>
        listDigest([...objects.values()].filter((each) => holds(list, each)).map((each) => fingerprint(SOURCE, each)));
      const some = lists.slice(0, 12);
      expect(some.map((list) => view.current(list, undefined, 2))).toEqual(some.map(digestOf));
    }
  });
  fc.assert(property, { numRuns: 60 });
});

test.for([
  ["in, shared", () => ({ key: "app", operator: "In", values: ["a", "b"] })],
  ["in, distinct", (i) => ({ key: "app", operator: "In", values: [`a${i}`, `b${i}`] })],
  ["exists, distinct", (i) => ({ key: `key${i}`, operator: "Exists" })],
  ["equality, on distinct keys", (i) => ({ key: `key${i}`, operator: "In", values: ["a"] })],
  ["notin, shared", () => ({ key: "app", operator: "NotIn", values: ["other"] })],
  ["does not exist, shared", () => ({ key: "app", operator: "DoesNotExist" })],
])("an unrelated object costs the same with 100 or 1,000 readers of selectors with %s", ([, expressionFor]) => {
  const lookupsWith = (readers) => {
    const view = new KindView(SOURCE);
    let lookups = 0;
    for (let i = 0; i < readers; i++) view.subscribe(listOf("x", expressionFor(i)), { inputChanged: () => lookups++ });
    const counted = { getOwnPropertyDescriptor: (...given) => (lookups++, Reflect.getOwnPropertyDescriptor(...given)) };
    view.put(pod("x", "unrelated", new Proxy({ app: "other" }, counted)));
    return lookups;
  };
  expect(lookupsWith(1000)).toBe(lookupsWith(100));
});

test("the backlog yields to the event loop, and evaluates once whatever is added again meanwhile", () => {
  let now = 0;
  const timers = [];
  const backlog = new Backlog({ now: () => now, after: (_ms, callback) => timers.push(callback) });
  const items = Array.from({ length: 10 }, () => ({
    count: 0,
    evaluate() {
      this.count++;
      now++;
    },
  }));
  for (let round = 0; round < 3; round++) items.forEach((item) => backlog.add(item));
  backlog.delete(items[9]);
  expect(now).toBe(2);
  while (timers.length > 0) timers.pop()();
  expect(items.map(({ count }) => count)).toEqual([2, 2, 1, 1, 1, 1, 1, 1, 1, 0]);
});

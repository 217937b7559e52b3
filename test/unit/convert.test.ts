import fc from "fast-check";
import { defineResource, field, z } from "rouse";
import { describe, expect, test } from "vitest";
import { convertReview } from "../../shared/schema/convert.js";
import { needsConversionHook } from "../../shared/schema/versions.js";

const identity = { group: "example.com", version: "v1", kind: "App" };
const text = z.string().optional();
const name = z.string();

/** Between its versions a field is renamed, a list becomes one value, and each has fields that the other lacks. */
const App = defineResource({
  ...identity,
  spec: z.object({
    replicas: z.int().optional(),
    tier: text,
    ports: z.array(z.int()).optional(),
    limits: z.object({ cpu: text, memory: text }).optional(),
    workers: field.listMap(z.object({ name, image: text, zone: text }), "name").optional(),
    rules: z.array(z.object({ path: text, weight: text })).optional(),
  }),
  status: z.object({ ready: z.int(), url: z.string() }),
  versions: {
    v1beta1: {},
    v1alpha1: {
      spec: {
        schema: z.strictObject({
          size: z.int().optional(),
          legacy: text,
          port: z.int().optional(),
          cpu: text,
          workers: field.listMap(z.object({ name, image: text }), "name").optional(),
          rules: z.array(z.strictObject({ path: text })).optional(),
        }),
        toMain: ({ size, port, cpu, ...rest }) => ({
          ...rest,
          replicas: size,
          ports: port === undefined ? [] : [port],
          limits: { cpu },
        }),
        fromMain: ({ replicas, ports, limits, ...rest }) => ({
          ...rest,
          size: replicas,
          port: ports?.[0],
          cpu: limits?.cpu,
        }),
      },
      status: {
        schema: z.object({ up: z.int() }),
        toMain: ({ up }) => ({ ready: up }),
        fromMain: ({ ready }) => ({ up: ready }),
      },
    },
  },
});

const metadata = { namespace: "team", name: "shop" };
const at = (version, body) => ({ apiVersion: `example.com/${version}`, kind: "App", metadata, ...body });
const answer = (object, version, resource = App) =>
  convertReview([resource.definition], {
    request: { uid: "7", desiredAPIVersion: `example.com/${version}`, objects: [object] },
  }).response;
function convert(object, version) {
  const { result, convertedObjects } = answer(object, version);
  expect(result).toEqual({ status: "Success" });
  return JSON.parse(JSON.stringify(convertedObjects[0]));
}
function afterOldEdit(spec, edit) {
  const old = convert(at("v1", { spec }), "v1alpha1");
  edit(old.spec, old.metadata);
  return convert(old, "v1").spec;
}

test("only versions that differ in more than name need the function", () => {
  const renamed = defineResource({ ...identity, spec: z.object({}), versions: { v1beta1: { deprecated: true } } });
  expect([App, renamed].map(({ definition }) => needsConversionHook(definition))).toEqual([true, false]);
});

test("conditions, observedGeneration, receipts and metadata pass through untouched", () => {
  const standard = { conditions: [{ type: "Ready", status: "True" }], observedGeneration: 2, receipts: { app: "{}" } };
  const meta = { ...metadata, labels: { a: "b" }, annotations: { c: "d" }, finalizers: ["e/f"] };
  const old = at("v1alpha1", { metadata: meta, spec: { size: 3, port: 80 }, status: { ...standard, up: 1 } });
  const spec = { replicas: 3, ports: [80], limits: {} };
  for (const version of ["v1", "v1beta1"])
    expect(convert(old, version)).toEqual(at(version, { metadata: meta, spec, status: { ...standard, ready: 1 } }));
});

test("a part that an object lacks is not made up", () => {
  expect(convert(at("v1alpha1", {}), "v1")).toEqual(at("v1", {}));
});

test("what the status loses is kept in the status, and what the spec loses in one annotation each", () => {
  const spec = { tier: "gold", ports: [], limits: { memory: "1Gi" } };
  const old = convert(at("v1", { spec, status: { url: "u" } }), "v1alpha1");
  expect(old.spec).toEqual({});
  expect(Object.keys(old.metadata.annotations)).toEqual(["kept.rouse.dev/v1.tier", "kept.rouse.dev/v1.limits.memory"]);
  expect(Object.keys(old.status.otherVersions)).toEqual(["kept.rouse.dev/v1.url"]);
});

test("any object comes back as it was from a round trip, in either direction", () => {
  const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
  const [word, number] = [fc.constantFrom("a", "b", "c"), fc.integer({ min: 0, max: 2 })];
  const workers = (fields) =>
    fc.uniqueArray(fc.record({ name: word, ...fields }, { requiredKeys: ["name"] }), { selector: (each) => each.name });
  const main = some({
    spec: some({
      replicas: number,
      tier: word,
      unknown: word,
      ports: fc.array(number),
      limits: some({ cpu: word, memory: word }),
      workers: workers({ image: word, zone: word }),
      rules: fc.array(some({ path: word, weight: word })),
    }),
    status: some({ ready: number, url: word, observedGeneration: number }),
  });
  const old = some({
    spec: some({ size: number, legacy: word, port: number, cpu: word, workers: workers({ image: word }) }),
    status: some({ up: number, unknown: word }),
  });
  for (const [bodies, from, to] of [
    [main, "v1", "v1alpha1"],
    [main, "v1beta1", "v1alpha1"],
    [old, "v1alpha1", "v1"],
  ]) {
    const survives = (body) => {
      const there = convert(at(from, body), to);
      expect(convert(there, from)).toEqual(at(from, body));
      expect(convert(convert(there, from), to)).toEqual(there);
    };
    fc.assert(fc.property(bodies, survives), { numRuns: 100, seed: 1 });
  }
});

describe("after an edit in the old version", () => {
  test("fields that it lacks stay, also beside the edited one", () => {
    const spec = { replicas: 1, tier: "gold", ports: [80, 443], limits: { cpu: "1", memory: "1Gi" } };
    expect(afterOldEdit(spec, (old) => Object.assign(old, { size: 2, port: 81, cpu: "2" }))).toEqual({
      replicas: 2,
      tier: "gold",
      ports: [81, 443],
      limits: { cpu: "2", memory: "1Gi" },
    });
  });

  test("a kept value that would undo the edit is dropped, and the others stay", () => {
    const spec = afterOldEdit({ tier: "gold", ports: [80, 443] }, (old) => delete old.port);
    expect(spec).toEqual({ tier: "gold", ports: [] });
  });

  test("the fields of a list's items follow their keys, and go with a removed item", () => {
    const workers = ["a", "b", "c"].map((name) => ({ name, image: "1", zone: `zone-${name}` }));
    const edited = [{ name: "c", image: "2" }, { name: "d" }, { name: "a" }];
    expect(afterOldEdit({ workers }, (old) => (old.workers = edited)).workers).toEqual([
      { name: "c", image: "2", zone: "zone-c" },
      { name: "d" },
      { name: "a", zone: "zone-a" },
    ]);
  });

  test("items with no key keep their fields when they move, or when one is edited in place", () => {
    const rules = ["a", "b"].map((path) => ({ path, weight: `of-${path}` }));
    expect(afterOldEdit({ rules }, (old) => old.rules.reverse()).rules).toEqual(rules.toReversed());
    expect(afterOldEdit({ rules }, (old) => (old.rules[0].path = "c")).rules).toEqual([
      { path: "c", weight: "of-a" },
      rules[1],
    ]);
  });

  test("a hand-written annotation cannot override a field that the old version shows, and a broken one is ignored", () => {
    const spec = afterOldEdit({ tier: "gold" }, (_, { annotations }) =>
      Object.assign(annotations, {
        "kept.rouse.dev/v1.replicas": '{"path":["replicas"],"value":99}',
        "kept.rouse.dev/v1.proto": '{"path":["__proto__","polluted"],"value":true}',
        "kept.rouse.dev/v1.broken": "{",
      }),
    );
    expect([spec.replicas, spec.tier, {}.polluted]).toEqual([undefined, "gold", undefined]);
  });
});

describe("a failure", () => {
  const failing = (toMain) =>
    defineResource({
      ...identity,
      spec: z.object({}),
      versions: { v1alpha1: { spec: { schema: z.object({}), toMain, fromMain: (spec) => spec } } },
    });

  test.each([
    [({ token }) => JSON.parse(token), "threw SyntaxError"],
    [({ a }) => a.b, "threw TypeError; a conversion must allow for any field to be missing"],
    [() => Promise.reject(new Error("later")), "returned a promise; a conversion must not be async"],
    [() => undefined, "did not return an object"],
    [() => ({ a: 1n }), "returned a value that JSON cannot hold"],
  ])("names the object, the versions and the conversion, and quotes no value (%#)", (toMain, cause) => {
    const message = `cannot convert App team/shop from v1alpha1 to v1: versions.v1alpha1.spec.toMain ${cause}`;
    const old = at("v1alpha1", { spec: { token: "hunter2" } });
    expect(answer(old, "v1", failing(toMain))).toEqual({ uid: "7", result: { status: "Failure", message } });
  });

  test("of the way back refuses the way there, so that nothing unreadable is stored", () => {
    const resource = failing(({ a }) => a.b);
    expect(answer(at("v1", { spec: {} }), "v1alpha1", resource).result.message).toContain("toMain threw");
  });

  test.each([
    [at("v2", {}), "from v2 to v1alpha1: the function's code has no version v2"],
    [{ ...at("v1", {}), kind: "Other" }, "the function's code does not define this resource"],
    [at("v1", { spec: { tier: "x".repeat(300_000) } }), "the fields that v1alpha1 lacks do not fit"],
    ["text", "not a ConversionReview: see request.objects.0"],
  ])("has a clear cause (%#)", (object, cause) => {
    expect(answer(object, "v1alpha1").result).toEqual({ status: "Failure", message: expect.stringContaining(cause) });
  });

  test("is the answer to anything that is no review", () => {
    const fails = (review) => convertReview([App.definition], review).response.result.status === "Failure";
    fc.assert(fc.property(fc.anything(), fails), { seed: 1 });
  });
});

test("a stored object gets the defaults of the version that it is read in, and a part of one gets none", () => {
  const same = ({ size }) => ({ size });
  const { definition } = defineResource({
    ...identity,
    spec: z.object({ size: z.int(), tier: z.string().default("basic") }),
    versions: { v1alpha1: { spec: { schema: z.object({ size: z.int() }), toMain: same, fromMain: same } } },
  });
  const objects = [{ uid: "u" }, { uid: "u", resourceVersion: "7" }, undefined].map((metadata) => ({
    ...{ apiVersion: "example.com/v1alpha1", kind: "App", metadata },
    spec: { size: 1 },
  }));
  const request = { uid: "r", desiredAPIVersion: "example.com/v1", objects };
  const { convertedObjects } = convertReview([definition], { request }).response;
  expect(convertedObjects.map(({ spec }) => spec.tier)).toEqual(["basic", undefined, undefined]);
});

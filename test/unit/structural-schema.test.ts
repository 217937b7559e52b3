import { createRequire } from "node:module";
import { describe, expect, expectTypeOf, it } from "vitest";
import { z } from "zod";
import { field } from "../../shared/schema/field.js";
import { structuralSchema, type JsonSchema } from "../../shared/schema/structural-schema.js";

const convert = (schema: z.ZodType) => structuralSchema(schema, "spec");
const open = { "x-kubernetes-preserve-unknown-fields": true } as const;
const text = { type: "string" } as const;
const integer = { type: "integer", format: "int64" } as const;
const either: JsonSchema = { anyOf: [{ type: "integer" }, text], "x-kubernetes-int-or-string": true };
const named = z.object({ name: z.string() });

describe("structuralSchema", () => {
  it.each<[string, z.ZodType, JsonSchema]>([
    ["the tightest lengths", z.string().min(2).min(1).max(5).max(9), { ...text, minLength: 2, maxLength: 5 }],
    ["bounds", z.int().positive().min(0).max(9), { ...integer, minimum: 0, exclusiveMinimum: true, maximum: 9 }],
    [
      "a step",
      z.number().lt(1).multipleOf(0.5),
      { type: "number", maximum: 1, exclusiveMaximum: true, multipleOf: 0.5 },
    ],
    ["int32", z.int32().min(0), { type: "integer", format: "int32", minimum: 0, maximum: 2147483647 }],
    ["an enum", z.enum(["a", "b"]).default("a"), { ...text, enum: ["a", "b"], default: "a" }],
    ["a union of literals", z.union([z.literal(1), z.literal(2)]), { type: "integer", enum: [1, 2] }],
    ["a falsy default", z.boolean().default(false), { type: "boolean", default: false }],
    ["nullable", z.string().nullish(), { ...text, nullable: true }],
    ["a nullable enum", z.enum(["a", "b"]).nullable(), { ...text, nullable: true, pattern: "^(a|b)$" }],
    ["base64, which may be empty", z.base64(), { ...text, pattern: "^[A-Za-z0-9+/]*={0,2}$" }],
    ["a host name, which may end in a digit", z.hostname(), { ...text, pattern: "^[A-Za-z0-9][-A-Za-z0-9.]*$" }],
    ["a union with null", z.union([z.string(), z.null()]), { ...text, nullable: true }],
    ["the outermost description", z.string().describe("a").optional().describe("b"), { ...text, description: "b" }],
    ["a format", z.url(), { ...text, format: "uri" }],
    ["a timestamp", field.timestamp(), { ...text, format: "date-time" }],
    ["two patterns", z.string().regex(/a/).regex(/b/i), { ...text, pattern: "a", allOf: [{ pattern: "(?i)b" }] }],
    ["a list", z.array(z.string()).length(2), { type: "array", items: text, minItems: 2, maxItems: 2 }],
    ["a record", z.record(z.string(), z.string()), { type: "object", additionalProperties: text }],
    ["a record of anything", z.record(z.string(), z.unknown()), { type: "object", ...open }],
    ["a record of known keys", z.partialRecord(z.enum(["a"]), z.string()), { type: "object", properties: { a: text } }],
    ["unknown", z.unknown(), open],
    ["an opaque object", field.opaque<{ image: string }>(), { type: "object", ...open }],
    [
      "a strict object",
      z.strictObject({ a: z.string() }),
      { type: "object", properties: { a: text }, required: ["a"] },
    ],
    ["int-or-string", field.intOrString(), either],
    [
      "an integer or a word",
      z.union([z.int().min(1), z.literal("a.b")]),
      { ...either, minimum: 1, pattern: "^(a\\.b)$" },
    ],
  ])("expresses %s", (_name, schema, expected) => {
    expect(convert(schema)).toStrictEqual(expected);
  });

  it("requires only fields with no default, and keeps unknown ones", () => {
    const limits = z.object({ max: z.int().default(3) }).prefault({});
    expect(convert(z.object({ a: z.string(), b: z.string().optional(), limits }))).toStrictEqual({
      type: "object",
      ...open,
      required: ["a"],
      properties: {
        a: text,
        b: text,
        limits: { type: "object", ...open, default: {}, properties: { max: { ...integer, default: 3 } } },
      },
    });
  });

  it("spells out a default that a rule will be run on", () => {
    const limits = field.rule(z.object({ max: z.int().default(3) }), "self.max > 0", "must be positive");
    expect(convert(limits.prefault({})).default).toEqual({ max: 3 });
  });

  it.each([
    [/^(?<year>\d{4})\u00e9[^]$/, "^(\\d{4})\\x{00e9}[\\s\\S]$"],
    [/[(?=[:]\(?=/, "[(?=\\[:]\\(?="],
    [/\p{Lu}\p{Script=Greek}/u, "\\p{Lu}\\p{Greek}"],
  ])("writes %s in RE2", (pattern, expected) => {
    expect(convert(z.string().regex(pattern)).pattern).toBe(expected);
  });

  it("reads a schema from another copy of zod, and one that is used twice", () => {
    const other: typeof z = createRequire(import.meta.url)("zod");
    expect(other.ZodObject).not.toBe(z.ZodObject);
    const [theirs, ours] = [other, z].map((zod) => {
      const name = field.immutable(zod.string().describe("A name")).default("a");
      return convert(zod.object({ first: name, last: name }));
    });
    expect(theirs).toEqual(ours);
    expect(theirs?.properties?.last?.description).toBe("A name");
  });

  const tree: z.ZodType = z.lazy(() => z.object({ children: z.array(tree) }));
  const endless = (): z.ZodType => z.object({ next: z.lazy(endless) });
  it.each<[string, z.ZodType, RegExp]>([
    ["a date", z.date(), /field\.timestamp/],
    ["a bigint", z.bigint(), /z\.int/],
    ["a transform", z.string().transform(Number), /convert it in reconcile/],
    ["a coercion", z.coerce.number(), /z\.coerce/],
    ["a rewrite", z.string().trim(), /\.trim/],
    ["another union", z.union([named, z.string()]), /this union.*optional fields/],
    ["mixed literals", z.literal(["a", 1]), /these literals/],
    ["recursion", tree, /\.children\[\]: .*recursive.*field\.opaque/],
    ["recursion through a function", endless(), /recursive/],
    ["a lookahead", z.string().regex(/^(?!a)/), /lookahead.*field\.checkedInPass/],
    ["a lookbehind", z.string().regex(/(?<=a)b/), /lookbehind/],
    ["a backreference", z.string().regex(/(a)\1/), /backreference/],
    ["a large repeat", z.string().regex(/a{1,1001}/), /repeat count/],
    ["a bare refinement", z.string().optional().refine(Boolean), /refinement.*field\.rule/],
    ["a refinement added to a helper", field.duration().refine(Boolean), /refinement/],
    ["a refinement below a mark", field.checkedInPass(z.array(z.string().refine(Boolean))), /refinement/],
    ["constrained record keys", z.record(z.string().min(1), z.string()), /keys of a record/],
    ["a default that changes", z.number().default(Math.random), /default that changes/],
    ["an invalid default", z.int().min(1).default(0), /default 0 is not valid/],
    ["a set of objects", field.set(named), /field\.listMap/],
    ["nullable numeric literals", z.literal([1, null]), /Use \.optional/],
    ["an optional list key", field.listMap(named.partial(), "name"), /\.name: .*required or has a default/],
    ["immutability in a plain list", z.array(field.immutable(z.string())), /field\.listMap/],
    ["a rule on unknown", field.immutable(z.unknown()), /unknown type/],
  ])("refuses %s, naming the field and the way out", (_name, schema, message) => {
    const attempt = () => convert(z.object({ items: z.array(z.object({ bad: schema })) }));
    expect(attempt).toThrow(/^spec\.items\[\]\.bad/);
    expect(attempt).toThrow(message);
  });
});

describe("field", () => {
  const rules = (schema: z.ZodType) => convert(schema)["x-kubernetes-validations"]?.map(({ rule }) => rule);

  it("keeps marks and types through chaining, and leaves the original unmarked", () => {
    const plain = z.string().describe("A name");
    const marked = field.rule(field.immutable(plain).min(1), "self != 'x'", "no x").max(9).default("a").optional();
    expectTypeOf<z.output<typeof marked>>().toEqualTypeOf<string | undefined>();
    expect(rules(marked.describe("Other"))).toEqual(["self != 'x'", "self == oldSelf"]);
    expect(convert(marked)).toMatchObject({ description: "A name", minLength: 1, maxLength: 9, default: "a" });
    expect(rules(field.rule(named, "true", "yes").extend({ age: z.int() }).partial())).toEqual(["true"]);
    expect(rules(plain)).toBeUndefined();
  });

  it("allows a refinement beside a rule, or one that is left to the pass", () => {
    const refined = z.string().refine((value) => value !== "x");
    expect(rules(field.rule(refined, "self != 'x'", "no x"))).toEqual(["self != 'x'"]);
    expect(convert(field.checkedInPass(refined.regex(/(?=a)/).optional()))).toEqual(text);
    expect(field.checkedInPass(refined).safeParse("x").success).toBe(false);
  });

  it("refuses a rule whose message the API server would", () => {
    expect(() => field.rule(named, "true", "two\nlines")).toThrow("one line");
  });

  it("keeps an optional immutable field from being added or removed", () => {
    const fixed = field.immutable(z.string());
    const schema = z.object({ a: fixed, b: fixed.default(""), namespace: fixed.optional(), "c-d": fixed.optional() });
    expect(rules(schema)).toEqual([
      "has(self.__namespace__) == has(oldSelf.__namespace__)",
      "has(self.c__dash__d) == has(oldSelf.c__dash__d)",
    ]);
  });

  it("marks list types, and refuses duplicates in the pass too", () => {
    const [map, set] = [field.listMap(named, "name").max(4), field.set(z.string())];
    expect(convert(map)).toMatchObject({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] });
    expect(convert(set)).toMatchObject({ "x-kubernetes-list-type": "set" });
    expect(map.safeParse([{ name: "a" }, { name: "b" }]).success).toBe(true);
    expect(map.safeParse([{ name: "a" }, { name: "a" }]).success).toBe(false);
    expect(set.safeParse(["a", "b"]).success).toBe(true);
    expect(set.safeParse(["a", "a"]).success).toBe(false);
  });

  it.each<[string, z.ZodType, unknown[], unknown[]]>([
    ["quantity", field.quantity(), [2, "1.5Gi"], [0.5, "1GB", "1e999"]],
    ["duration", field.duration(), ["0", "1h30m"], [5, "1d", "9999999h"]],
    ["timestamp", field.timestamp(), ["2026-01-31T12:00:00Z", "2026-01-31T12:00:00.5+01:00"], ["2026-01-31"]],
    ["opaque", field.opaque(), [{ a: { b: 1 } }], ["text", [], null]],
  ])("%s passes good values unchanged and refuses bad ones", (_name, schema, good, bad) => {
    expect(good.map((value) => schema.parse(value))).toEqual(good);
    expect(bad.filter((value) => schema.safeParse(value).success)).toEqual([]);
  });
});

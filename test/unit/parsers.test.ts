import { Writable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { audit } from "../../infra/forwarder/audit.js";
import { formatSelector, matches, parseSelector } from "../../shared/kube/selector.js";
import { fingerprint } from "../../shared/protocol/fingerprint.js";
import { MAX_HINT_BYTES, parseHint } from "../../shared/protocol/hint.js";
import {
  formatReceipt,
  inputBytes,
  MAX_INPUT_BYTES,
  MAX_RECEIPT_BYTES,
  parseReceipt,
  receiptAnnotation,
} from "../../shared/protocol/receipt.js";
import { brief, MAX_OVERWROTE_LENGTH } from "../../shared/protocol/warning.js";
import { checkJsonBounds, MAX_JSON_DEPTH } from "../../shared/runtime/json-bounds.js";
import { parsePath, readPath, withPath } from "../../shared/runtime/json-path.js";
import { canonicalJson } from "../../shared/runtime/json.js";
import { lineSplitter } from "../../shared/runtime/lines.js";
import { createLog } from "../../shared/runtime/log.js";
import { mirror } from "../cluster/core/widget.js";

const holds = (...args) => fc.assert(fc.property(...args), { numRuns: 500 });
const anyText = fc.string({ unit: "binary" });

describe("watch lines", () => {
  test("read the same wherever the stream is cut, in mid-character too", () => {
    const line = fc.string({ unit: "grapheme", minLength: 1 }).map((text) => JSON.stringify(text));
    holds(fc.array(line), fc.array(fc.nat(12), { minLength: 1 }), (lines, sizes) => {
      const read = [];
      const feed = lineSplitter((each) => read.push(each));
      const bytes = Buffer.from(lines.map((each) => `${each}\n`).join("") + '{"unfinished');
      for (let at = 0, i = 0; at < bytes.length; i++) feed(bytes.subarray(at, (at += sizes[i % sizes.length] + 1)));
      expect(read).toEqual(lines);
    });
  });

  test("are refused past the limit, before the line ends", () => {
    const feed = lineSplitter(() => {}, 100);
    feed(Buffer.alloc(100, "x"));
    expect(() => feed(Buffer.from("x"))).toThrow("longer than 100 bytes");
  });
});

test("nesting is counted exactly, whatever quotes, escapes and brackets the strings hold", () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\[]{}é') });
  holds(fc.array(text), (texts) => {
    const json = (depth) => `[${JSON.stringify([texts])},${"[".repeat(depth - 1)}${"]".repeat(depth)}`;
    checkJsonBounds(json(MAX_JSON_DEPTH), "it");
    expect(() => checkJsonBounds(json(MAX_JSON_DEPTH + 1), "it")).toThrow("it nests deeper than");
  });
});

describe("label selectors", () => {
  const key = fc.constantFrom("a", "b", "x.io/c", "constructor");
  const value = fc.constantFrom("", "1", "two", "in");
  const labels = fc.dictionary(key, value);
  const operator = fc.constantFrom("In", "NotIn", "Exists", "DoesNotExist");
  const expression = fc.record({ key, operator, values: fc.array(value, { minLength: 1 }) });

  test("select after a round trip what Kubernetes says they select", () => {
    // With more terms, nearly every selector would select nothing.
    const few = fc.dictionary(key, value, { maxKeys: 1 });
    holds(few, fc.array(expression, { maxLength: 2 }), labels, (matchLabels, matchExpressions, given) => {
      const has = new Map(Object.entries(given));
      const meets = ({ key, operator, values }) =>
        ({
          In: values.includes(has.get(key)),
          NotIn: !values.includes(has.get(key)),
          Exists: has.has(key),
          DoesNotExist: !has.has(key),
        })[operator];
      const expected =
        Object.entries(matchLabels).every(([key, value]) => has.get(key) === value) && matchExpressions.every(meets);
      expect(matches(parseSelector(formatSelector({ matchLabels, matchExpressions })), given)).toBe(expected);
    });
  });

  test("keep a value as one value, or refuse it", () => {
    holds(fc.string({ unit: fc.constantFrom(..."ab=,!() \n") }), (text) => {
      const attempt = () => parseSelector(formatSelector({ matchLabels: { a: text } }));
      if (/^[ab]*$/.test(text)) expect(attempt()).toEqual([{ key: "a", values: [text], negated: false }]);
      else expect(attempt).toThrow("is not a valid label value");
    });
  });

  test("are read with nothing left out, or refused with a plain error, whatever the text", () => {
    const pieces = fc.constantFrom(..."aaab=,,!()/ ", " in (", " notin (", "a in (b)");
    const bare = (text) => text.replace(/=| in \(|\)/g, "");
    holds(fc.string({ unit: pieces, maxLength: 5 }), (text) => {
      let requirements;
      try {
        requirements = parseSelector(text);
      } catch (error) {
        return void expect(error.message).toMatch(/malformed|not a valid label/);
      }
      const terms = requirements.map(({ key, values, negated }) =>
        values ? `${key}${negated ? " notin (" : ""}${values}` : `${negated ? "!" : ""}${key}`,
      );
      expect(terms.join()).toBe(bare(text));
    });
  });
});

describe("receipts", () => {
  const id = "x".repeat(64);
  const base = {
    hint: id,
    uid: id,
    generation: 2 ** 53 - 1,
    epoch: id,
    v: 2,
    self: id,
    inputs: [],
    at: 0,
    wakeAt: 1e12,
    wake: "resync",
    failures: 1e9,
  };

  test("read back as written", () => {
    const input = fc.oneof(
      fc.record({ kind: anyText, namespace: anyText, name: anyText, fingerprint: fc.constantFrom("f", null) }),
      fc.record({
        kind: anyText,
        namespace: anyText,
        selector: fc.constantFrom("", "a=b,!c"),
        fingerprint: fc.constant("f"),
      }),
    );
    holds(
      fc.array(input),
      (inputs) => void expect(parseReceipt(formatReceipt({ ...base, inputs }), id)).toEqual({ ...base, inputs }),
    );
  });

  test("fit their limit with the most inputs and the worst error", () => {
    const input = { kind: "K", namespace: "", name: "", fingerprint: null };
    input.name = "n".repeat(MAX_INPUT_BYTES[2] - inputBytes([input]));
    const text = formatReceipt({
      ...base,
      inputs: [input],
      over: Array(3).fill("d".repeat(16)),
      error: "\u0000".repeat(5000),
      warning: { reason: "R".repeat(32), message: brief('"\u0000é'.repeat(5000)) },
      overwrote: brief("\\".repeat(5000), MAX_OVERWROTE_LENGTH),
    });
    expect(parseReceipt(text, id).inputs).toEqual([input]);
  });

  test("count as missing, or read as well-formed, whatever is done to a field", () => {
    const stored = JSON.parse(formatReceipt(base));
    const nearMiss = fc.constantFrom(-1, 0.5, "", "soon", "+999999-01-01T00:00:00Z", [[]], [["K", "", {}, "f"]]);
    holds(fc.constantFrom(...Object.keys(stored)), fc.oneof(nearMiss, fc.jsonValue()), (field, value) => {
      const read = parseReceipt(JSON.stringify({ ...stored, [field]: value }), id);
      expect(
        read === undefined ||
          (Number.isFinite(read.wakeAt - read.at) && Array.isArray(read.inputs) && read.failures >= 0),
      ).toBe(true);
    });
  });

  test("count as missing when too long, too deep, another uid's or holding a bad selector", () => {
    const bad = formatReceipt({ ...base, inputs: [{ kind: "K", namespace: "", selector: "a==", fingerprint: "f" }] });
    for (const text of [
      formatReceipt(base) + " ".repeat(MAX_RECEIPT_BYTES),
      "[".repeat(8000) + "]".repeat(8000),
      formatReceipt({ ...base, uid: "another" }),
      bad,
    ]) {
      expect(parseReceipt(text, id)).toBeUndefined();
    }
  });

  test("cannot send whoever audits them to another namespace", async () => {
    const inputs = ["home", "other"].map((namespace) => ({
      kind: "ConfigMap",
      namespace,
      name: "a",
      fingerprint: "f",
    }));
    const annotations = { [receiptAnnotation("widget")]: formatReceipt({ ...base, inputs }) };
    const asked = [];
    const transport = { call: async ({ namespace }) => (asked.push(namespace), { code: 404, body: {} }) };
    await audit(transport, mirror.description, id, { metadata: { namespace: "home", uid: id, annotations } });
    expect(asked).toEqual(["home"]);
  });
});

test("a bad hint is refused with its cause", () => {
  const hint = { v: 1, id: "i", cluster: "c", controller: "w", name: "n", uid: "u", cause: "new" };
  expect(parseHint(JSON.stringify({ ...hint, later: true }))).toEqual(hint);
  expect(() => parseHint(JSON.stringify({ ...hint, name: "../x" }))).toThrow("see name");
  expect(() => parseHint(" ".repeat(MAX_HINT_BYTES + 1))).toThrow("at most 4096 bytes");
  expect(() => parseHint("{")).toThrow("not JSON");
});

test("canonical JSON keeps every value, ignores key order and takes any depth", () => {
  holds(
    fc.jsonValue(),
    (value) => void expect(JSON.parse(canonicalJson(value))).toEqual(JSON.parse(JSON.stringify(value))),
  );
  expect(canonicalJson({ b: 1, a: 2 })).toBe(canonicalJson({ a: 2, b: 1 }));
  const deep = "[".repeat(100_000) + "]".repeat(100_000);
  expect(canonicalJson(JSON.parse(deep))).toBe(deep);
});

test("a field path reaches keys with dots and list items by key", () => {
  const object = {
    labels: { "a.io/b": "x" },
    list: [
      { type: "A", on: 1 },
      { type: "B", on: 2 },
    ],
  };
  expect(readPath(object, parsePath('labels["a.io/b"]'))).toBe("x");
  expect(withPath(object, parsePath("list[type=B].on"), 3).list).toEqual([
    { type: "A", on: 1 },
    { type: "B", on: 3 },
  ]);
  expect(withPath(object, parsePath("list[type=C].on"), 3)).toEqual(object);
  for (const path of ["", ".a", "a..b", "a[0]", "__proto__"])
    expect(() => parsePath(path)).toThrow("is not a field path");
});

test("an object gets a fingerprint whatever stands where a field path expects a key", () => {
  const source = { builtin: false, fields: ["status.conditions[type=Ready].status"] };
  const ready = { type: "Ready", status: "True" };
  const of = (conditions) => fingerprint(source, { metadata: { uid: "u" }, status: { conditions } });
  for (const type of [{ toString: 0 }, ["Ready"], JSON.parse("[".repeat(9000) + "]".repeat(9000)), null])
    expect(of([{ type }, ready])).toBe(of([ready]));
});

test.each([true, false])("a log entry is one line with no control character (terminal: %s)", (isTTY) => {
  holds(anyText, (text) => {
    let written = "";
    const stream = Object.assign(new Writable(), { isTTY, write: (line) => (written += line) });
    createLog(stream).info(`${text}\x1b]0;x\n`, { name: text });
    const plain = written.replaceAll("\x1b[", "").slice(0, -1);
    expect(plain).not.toMatch(/\p{Cc}/u);
    if (!isTTY) expect(JSON.parse(written).name).toBe(text);
  });
});

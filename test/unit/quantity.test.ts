import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseQuantity } from "../../shared/kube/quantity.js";

describe("parseQuantity", () => {
  it.each([
    [2, 2],
    ["-0", 0],
    ["700m", 0.7],
    ["250000000n", 0.25],
    ["5u", 0.000005],
    ["+.5k", 500],
    ["1.", 1],
    ["-2G", -2e9],
    ["1.5Gi", 1_610_612_736],
    ["1E", 1e18],
    ["1Ei", 2 ** 60],
    ["1E3", 1000],
    ["12e-1", 1.2],
  ])("reads %j as %d", (quantity, value) => {
    expect(parseQuantity(quantity)).toBe(value);
  });

  it.each(["", "Mi", ".", "1K", "1ki", "1GB", "1 Gi", "1e", "1e1.5", "0x10", "1e999", "1\n", NaN, Infinity])(
    "refuses %j",
    (quantity) => {
      expect(() => parseQuantity(quantity)).toThrow("Invalid quantity");
    },
  );

  it("refuses a long text without repeating it", () => {
    expect(() => parseQuantity("1".repeat(1e6))).toThrow(/^Invalid quantity: longer than 64 characters$/);
  });

  it("gives one value however a quantity is spelled", () => {
    fc.assert(
      fc.property(fc.nat(), (count) => {
        expect(parseQuantity(`${count}m`)).toBe(count / 1000);
        expect(parseQuantity(`${count}M`)).toBe(parseQuantity(`${count}e6`));
        expect(parseQuantity(`${count}Mi`)).toBe(parseQuantity(`${count * 1024}Ki`));
      }),
    );
  });

  it("answers any text with a finite number or its own error", () => {
    const nearMiss = fc.string({ unit: fc.constantFrom(..."001999.+-eEKkMmi ") });
    fc.assert(
      fc.property(fc.oneof(nearMiss, fc.string({ unit: "binary" })), (text) => {
        try {
          return Number.isFinite(parseQuantity(text));
        } catch (error) {
          return String(error).startsWith("Error: Invalid quantity");
        }
      }),
      { numRuns: 5000 },
    );
  });
});

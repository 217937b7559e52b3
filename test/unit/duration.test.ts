import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseDuration, parseDurationNanos } from "../../shared/kube/duration.js";

describe("parseDuration", () => {
  it.each([
    ["0", 0],
    ["-0s", 0],
    ["+5s", 5000],
    ["1h30m", 5_400_000],
    ["-1.5h", -5_400_000],
    ["1m5ms", 60_005],
    [".5s", 500],
    ["1.s", 1000],
    ["1.1s", 1100],
    ["1us1µs1μs", 0.003],
    ["1.9ns", 0.000001],
    ["87600h", 315_360_000_000],
  ])("reads %s as %d ms", (text, milliseconds) => {
    expect(parseDuration(text)).toBe(milliseconds);
  });

  it.each(["", "5", "00", "-", "s", ".s", "1d", "1H", "1h 5m", "1h-5m", "1e3s", "1s\n"])("refuses %j", (text) => {
    expect(() => parseDuration(text)).toThrow(`Invalid duration ${JSON.stringify(text)}: write numbers with the units`);
  });

  it("is exact up to the ends of Go's range, and refuses what lies beyond", () => {
    expect(parseDurationNanos("2562047h47m16.854775807s")).toBe(2n ** 63n - 1n);
    expect(parseDurationNanos("-2562047h47m16.854775808s")).toBe(-(2n ** 63n));
    expect(() => parseDuration("2562047h47m16.854775808s")).toThrow("292 years");
  });

  it("refuses a long text without repeating it", () => {
    expect(() => parseDuration("1s".repeat(1e6))).toThrow(/^Invalid duration: longer than 64 characters$/);
  });

  it("adds up any sequence of parts", () => {
    const unit = fc.constantFrom(...Object.entries({ ms: 1, s: 1000, m: 60_000, h: 3_600_000 }));
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(99_999), unit), { minLength: 1, maxLength: 8 }), (parts) => {
        const text = parts.map(([count, [name]]) => `${count}${name}`).join("");
        expect(parseDuration(text)).toBe(parts.reduce((sum, [count, [, size]]) => sum + count * size, 0));
      }),
    );
  });

  it("answers any text with a finite number or its own error", () => {
    const nearMiss = fc.string({ unit: fc.constantFrom(..."0019.+-nuµmsh ") });
    fc.assert(
      fc.property(fc.oneof(nearMiss, fc.string({ unit: "binary" })), (text) => {
        try {
          return Number.isFinite(parseDuration(text));
        } catch (error) {
          return String(error).startsWith("Error: Invalid duration");
        }
      }),
      { numRuns: 5000 },
    );
  });
});

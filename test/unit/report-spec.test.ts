import { reportSpec } from "rouse";
import { expect, test } from "vitest";

const refused = { reason: "InvalidName", message: "too long" };

test.for([
  ["nothing to report", undefined, ["condition", true, undefined, undefined]],
  ["ignored fields", { ignored: ["a", "b"] }, ["condition", true, "FieldsIgnored", "Not honoured: a, b"]],
  [
    "its own separator",
    { ignored: ["a", "b"], separator: "; " },
    ["condition", true, "FieldsIgnored", "Not honoured: a; b"],
  ],
  [
    "a refusal, which outranks ignored fields",
    { ignored: ["a"], refused },
    ["condition", false, "InvalidName", "too long"],
  ],
  ["a refusal that waits", { refused: { ...refused, wait: true } }, ["wait", "InvalidName", "too long"]],
])("SpecAccepted is set once for a spec with %s", ([, findings, [method, ...expected]]) => {
  const calls = [];
  const ctx = {
    condition: (...args) => calls.push(["condition", ...args]),
    wait: (...args) => calls.push(["wait", ...args]),
  };
  expect(reportSpec(ctx, findings)).toBe(expected.at(-1));
  expect(calls).toEqual([[method, "SpecAccepted", ...expected]]);
});

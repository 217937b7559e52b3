import { expect, test } from "vitest";
import { briefingIn, messageFor } from "../../shared/delivery/sqs/message.js";
import { parseHint } from "../../shared/protocol/hint.js";

const hint = { v: 1, id: "a", cluster: "c", controller: "widget", namespace: "ns", name: "w", uid: "u", cause: "self" };
const list = { kind: "ConfigMap", namespace: "ns", selector: "rouse.dev/primary=w" };
const secret = { kind: "Secret", namespace: "ns", name: "login" };

function received(count, moreInputs = []) {
  const names = Array.from({ length: count }, (_, i) => `child-${i}`);
  const guard = { uid: "content", resourceVersion: "content", applied: "content" };
  const inputs = [...names.map((name) => ({ kind: "ConfigMap", namespace: "ns", name })), secret, list, ...moreInputs];
  const message = messageFor(hint, {
    primary: { spec: "content" },
    children: { ConfigMap: names.map((name) => ({ key: `ns/${name}`, guard })) },
    inputs: inputs.map((input) => ({ ...input, fingerprint: "content" })),
  });
  expect(message).not.toContain("content");
  return briefingIn(parseHint(message));
}

test("a message carries the names in a briefing, each once, and nothing else of it", () => {
  expect(received(2)).toEqual({
    children: { ConfigMap: [{ key: "ns/child-0" }, { key: "ns/child-1" }] },
    inputs: [secret, list],
  });
});

test("the list of the children stands in for their names when those do not fit", () => {
  expect(received(1000)).toEqual({ children: undefined, inputs: [secret, list] });
});

test("inputs that do not fit are left out whole, so that the function takes them from the receipt", () => {
  const many = Array.from({ length: 200 }, (_, i) => ({ ...secret, name: `secret-${i}` }));
  expect(received(1, many)).toEqual({ children: { ConfigMap: [{ key: "ns/child-0" }] }, inputs: undefined });
});

// A message on the queue is a hint with the names from its briefing, as far as they fit.
import { objectKey } from "../../kube/object.js";
import type { Briefing } from "../../protocol/briefing.js";
import { MAX_HINT_BYTES, type Hint } from "../../protocol/hint.js";
import { nameFrom, storedName } from "../../protocol/receipt.js";

const mapValues = <From, To>(record: Record<string, From>, map: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));

export function messageFor(hint: Hint, { children: known, inputs: read }: Briefing = {}): string {
  const skip = hint.namespace ? hint.namespace.length + 1 : 0;
  const children = known && mapValues(known, (members) => members.map(({ key }) => key.slice(skip)));
  const keys = mapValues(known ?? {}, (members) => new Set(members.map(({ key }) => key)));
  // The inputs include the list of each kind's children, which stands in for their names if those do not fit.
  const inputs: Hint["inputs"] = read
    ?.filter((input) => !("name" in input && keys[input.kind]?.has(objectKey(input))))
    .map(storedName);
  for (const names of [{ children, inputs }, { inputs }, { children }]) {
    const message = JSON.stringify({ ...hint, ...names });
    if (Buffer.byteLength(message) <= MAX_HINT_BYTES) return message;
  }
  return JSON.stringify(hint);
}

export function briefingIn({ namespace: own, children, inputs }: Hint): Briefing {
  return {
    children:
      children && mapValues(children, (names) => names.map((name) => ({ key: objectKey({ namespace: own, name }) }))),
    inputs: inputs?.map(nameFrom),
  };
}

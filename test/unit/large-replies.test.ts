import { setImmediate as turn } from "node:timers/promises";
import { ConfigMap, defineController } from "rouse";
import { expect, test } from "vitest";
import { Prefetcher } from "../../shared/pass/prefetch.js";
import { readBody } from "../../shared/runtime/http.js";
import { LargeBodies } from "../../shared/runtime/large-bodies.js";
import { Gadget } from "./simulation/system.js";

const KIB = 1024;

/** Reads a body of two chunks. Its second is asked for only once it has its turn, and comes when `finish` is called. */
function reading(bodies, bytes, signal) {
  const state = { hasTurn: false };
  async function* chunks() {
    yield Buffer.alloc(bytes);
    state.hasTurn = true;
    await new Promise((resolve) => (state.finish = resolve));
    yield Buffer.alloc(1);
  }
  return Object.assign(state, { done: readBody(bodies.inTurn(chunks(), signal), Infinity) });
}

test("four large bodies are read at once, and neither a small one nor one that is given up waits", async () => {
  const [bodies, giveUp] = [new LargeBodies(), new AbortController()];
  const large = Array.from({ length: 7 }, (_, i) => reading(bodies, 200 * KIB, i === 4 ? giveUp.signal : undefined));
  const small = reading(bodies, 100 * KIB);
  await turn();
  const turns = () => large.map(({ hasTurn }) => Number(hasTurn)).join("");
  expect([turns(), small.hasTurn]).toEqual(["1111000", true]);

  giveUp.abort(new Error("out of time"));
  await expect(large[4].done).rejects.toThrow("out of time");
  large[1].finish();
  expect(await large[1].done).toHaveLength(200 * KIB + 1);
  await turn();
  expect(turns()).toBe("1111010");
});

test("a prefetch that has no room left gives up the replies that are on their way", async () => {
  const { description } = defineController({ name: "gadget", for: Gadget, reads: [ConfigMap], reconcile() {} });
  let read = 0;
  let previous = Promise.resolve();
  // The replies come one after another, as over one link.
  const call = ({ name }, signal) =>
    (previous = previous.then(turn).then(() => {
      if (signal.aborted) return { code: 0, body: {} };
      read++;
      return { code: 200, body: { metadata: { name }, data: { value: "x".repeat(900 * KIB) } } };
    }));
  const frame = { controller: description, hint: { namespace: "ns", name: "a" }, transport: { call } };
  const prefetcher = new Prefetcher(frame, undefined, new AbortController().signal);
  await prefetcher.fetch(Array.from({ length: 100 }, (_, i) => ({ kind: "ConfigMap", namespace: "ns", name: `${i}` })));
  expect([prefetcher.results.length, read]).toEqual([2, 3]);
});

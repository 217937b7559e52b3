import { once } from "node:events";
import { createServer } from "node:http";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { connect } from "../../shared/kube/connection.js";
import { noAnswer } from "../../shared/kube/errors.js";
import { guardSilence, PROBE, PROBE_MS, SHUN_MS, SUSPECT_AFTER_MS } from "../../shared/registry/silence-guard.js";
import { systemClock } from "../../shared/runtime/clock.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A server that takes `delays.call` for a call and `delays.probe` for the probe. */
function setUp(delays) {
  const seen = { calls: 0, closed: 0 };
  const call = (made, signal) =>
    new Promise((resolve) => {
      seen.calls++;
      const ms = made === PROBE ? delays.probe : delays.call;
      const timer = ms < Infinity ? setTimeout(resolve, ms, { code: made === PROBE ? 403 : 200 }) : undefined;
      signal.addEventListener("abort", () => (clearTimeout(timer), resolve(noAnswer(signal.reason.message))));
    });
  const transport = guardSilence({ server: "https://east", call, close: () => seen.closed++ }, systemClock);
  async function codeAfter(ms, signal) {
    let code;
    void transport.call({}, signal).then((reply) => (code = reply.code));
    await vi.advanceTimersByTimeAsync(ms);
    return code;
  }
  return { seen, codeAfter };
}

test("a silent server's calls end after the probe, fail at once for a while, and are then tried again", async () => {
  const delays = { call: Infinity, probe: Infinity };
  const { seen, codeAfter } = setUp(delays);
  expect(await codeAfter(SUSPECT_AFTER_MS + PROBE_MS)).toBe(0);
  delays.call = 1;
  expect([await codeAfter(SHUN_MS), seen.calls]).toEqual([0, 2]);
  expect(await codeAfter(1)).toBe(200);
});

test("a slow call is left alone while the server answers the probe, even with a refusal", async () => {
  expect(await setUp({ call: 20_000, probe: 100 }).codeAfter(20_000)).toBe(200);
});

test("a server that falls silent after one probe is caught by the next", async () => {
  const delays = { call: Infinity, probe: 1 };
  const ended = setUp(delays).codeAfter(2 * (SUSPECT_AFTER_MS + PROBE_MS));
  setTimeout(() => (delays.probe = Infinity), 2 * SUSPECT_AFTER_MS);
  expect(await ended).toBe(0);
});

test("nothing is left running once the last call has ended, by an answer or by its caller", async () => {
  const { codeAfter } = setUp({ call: 2000, probe: Infinity });
  expect([await codeAfter(2000), vi.getTimerCount()]).toEqual([200, 0]);
  const caller = new AbortController();
  setTimeout(() => caller.abort(new Error("out of time")), 1500);
  expect([await codeAfter(1500, caller.signal), vi.getTimerCount()]).toEqual([0, 0]);
  expect(await codeAfter(2000)).toBe(200);
});

test("connections that lay idle through a long freeze are not used again", async () => {
  const { seen, codeAfter } = setUp({ call: 1 });
  await codeAfter(60_000);
  await codeAfter(600_000);
  expect(seen.closed).toBe(0);
  expect([await codeAfter(1), seen.closed]).toEqual([200, 1]);
});

test("a server that answers 429 for longer than the probe lasts is not taken for silent", async () => {
  vi.useRealTimers();
  let calls = 0;
  const server = createServer(({ url }, response) => {
    const served = url.endsWith("/wanted") && ++calls > 3;
    response.writeHead(served ? 200 : 429, { "retry-after": "2" }).end("{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const connection = connect({ server: `http://127.0.0.1:${server.address().port}`, credentials: async () => ({}) });
  expect(await guardSilence(connection, systemClock).call({ ...PROBE, name: "wanted" })).toEqual({
    code: 200,
    body: {},
  });
});

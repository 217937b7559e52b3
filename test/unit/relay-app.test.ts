import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { formatRelayKey, newRelayKey, parseRelayKey } from "../../shared/delivery/relay/key.js";
import { relayApp } from "../../shared/delivery/relay/receive.js";
import { relayDelivery } from "../../shared/delivery/relay/send.js";
import { claimHeaders, signReply, signRequest } from "../../shared/delivery/relay/signature.js";
import { MAX_JSON_BYTES, MAX_WIRE_BYTES, pack, unpack } from "../../shared/delivery/relay/wire.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { listen } from "../../shared/runtime/http-server.js";
import { toJson } from "../../shared/runtime/json.js";
import { logTo, silentLog } from "../../shared/runtime/log.js";
import { configMap, mirror, widgetController } from "../cluster/core/widget.js";
import { findKey, KEY, relayTo, START } from "../support/relay.js";

const bodyOf = ({ head, hint } = {}) =>
  Buffer.concat(
    [
      { v: 1, msLeft: 30_000, ...head },
      { ...START, hint: { ...START.hint, ...hint } },
    ].map((line) => pack(JSON.stringify(line)).bytes),
  );

function signed({ body = bodyOf(), secret = KEY.secret, ...changes } = {}) {
  const claim = { function: "test", cluster: "edge", keyId: KEY.id, time: Date.now(), ...changes };
  return { method: "POST", body, headers: claimHeaders(claim, signRequest(secret, claim, body)) };
}

const withHeaders = (request, headers) => ({ ...request, headers: { ...request.headers, ...headers } });

async function send(request, { reconcile = () => {}, ...options } = {}) {
  const seen = { passes: 0, logs: [] };
  const controller = widgetController({ reconcile: (...given) => (seen.passes++, reconcile(...given)) });
  const log = logTo((_level, _message, fields) => seen.logs.push(fields));
  const app = relayApp(hostFunction("test", controller, "one"), { findKey, settings: {}, log, ...options });
  return { response: await app.request("/any/path", request), ...seen };
}

describe("the relay app", () => {
  test("logs a failed pass as one, even if the function's bundle is too old to say where", async () => {
    const fn = hostFunction("test", widgetController({ reconcile: () => Promise.reject(new Error("no")) }), "one");
    const old = { ...fn, decide: async (...given) => ({ ...(await fn.decide(...given)), fault: undefined }) };
    const lines = [];
    const log = logTo((level, message, fields) => level === "debug" || lines.push({ message, ...fields }));
    await relayApp(old, { findKey, settings: {}, log }).request("/", signed());
    expect(lines).toMatchObject([{ message: "pass failed", error: "no", failures: 1 }]);
  });

  test("answers a signed request on any path, and signs the reply", async () => {
    const request = signed();
    const { response, passes } = await send(request);
    const body = new Uint8Array(await response.arrayBuffer());
    expect(unpack(body)).toMatchObject([{ v: 1, next: "close" }]);
    expect(passes).toBe(1);
    expect(response.headers.get("rouse-signature")).toBe(
      signReply(KEY.secret, request.headers["rouse-signature"], body),
    );
  });

  test.for([
    ["unsigned", 401, "Unsigned", () => ({ method: "POST", body: bodyOf() })],
    ["six minutes old", 401, "Stale", () => signed({ time: Date.now() - 360_000 })],
    ["from the future", 401, "Stale", () => signed({ time: Date.now() + 600_000 })],
    [
      "old, with a fresh time",
      401,
      "BadSignature",
      () => withHeaders(signed({ time: 1 }), { "rouse-time": `${Date.now()}` }),
    ],
    ["signed with another secret", 401, "BadSignature", () => signed({ secret: newRelayKey().secret })],
    ["changed after signing", 401, "BadSignature", () => ({ ...signed(), body: bodyOf({ hint: { name: "x" } }) })],
    ["signed with an unknown key", 401, "UnknownKey", () => signed({ keyId: "retired" })],
    ["from an unknown cluster", 401, "UnknownKey", () => signed({ cluster: "other" })],
    ["about another cluster", 403, "WrongCluster", () => signed({ body: bodyOf({ hint: { cluster: "other" } }) })],
    ["for another function", 404, "WrongFunction", () => signed({ function: "other" })],
    ["for an unknown controller", 404, "Unanswered", () => signed({ body: bodyOf({ hint: { controller: "x" } }) })],
    [
      "said to be too long",
      413,
      "Oversized",
      () => withHeaders(signed(), { "content-length": `${MAX_WIRE_BYTES + 1}` }),
    ],
    ["too long", 413, "Oversized", () => signed({ body: Buffer.alloc(MAX_WIRE_BYTES + 1) })],
    ["too long once unpacked", 413, "Oversized", () => signed({ body: gzipSync(Buffer.alloc(MAX_JSON_BYTES + 1)) })],
    ["not gzip", 400, "Unreadable", () => signed({ body: Buffer.from("{}") })],
    ["of a later version", 400, "Unreadable", () => signed({ body: bodyOf({ head: { v: 2 } }) })],
  ])("refuses a request that is %s, before any work", async ([, status, counter, request]) => {
    const { response, passes, logs } = await send(request());
    expect({ status: response.status, passes, logs }).toMatchObject({ status, passes: 0, logs: [{ counter }] });
    expect(JSON.stringify([logs, await response.json()])).not.toContain(KEY.secret);
  });

  test.for([
    ["is answered", bodyOf(), 200],
    ["is refused if it is too long", Buffer.alloc(MAX_WIRE_BYTES + 1), 413],
  ])("a request that arrives in chunks %s", async ([, body, status], { onTestFinished }) => {
    const fn = hostFunction("test", widgetController({ reconcile() {} }), "one");
    const server = await listen(relayApp(fn, { findKey, settings: {}, log: silentLog }), {
      host: "127.0.0.1",
      port: 0,
    });
    onTestFinished(() => server.close(0));
    const response = await fetch(server.url, { ...signed({ body }), body: new Blob([body]).stream(), duplex: "half" });
    expect(response.status).toBe(status);
  });

  test("tells only its log why the registry cannot be read", async () => {
    const { response, logs } = await send(signed(), { findKey: () => Promise.reject(new Error("role x is denied")) });
    expect([response.status, await response.json()]).toEqual([503, { v: 1, error: "the registry cannot be read" }]);
    expect(logs).toMatchObject([{ error: "role x is denied" }]);
  });

  test("answers a pass as failed if its calls would not fit a reply", async () => {
    const reconcile = (_widget, ctx) =>
      Promise.all([ctx.step("big", () => randomBytes(MAX_WIRE_BYTES).toString("hex")), ctx.apply(configMap("a"))]);
    const { response } = await send(signed(), { reconcile });
    const [reply] = unpack(new Uint8Array(await response.arrayBuffer()));
    expect(reply).toMatchObject({ next: "close", events: [{ reason: "RelayLimitExceeded" }] });
  });
});

describe("the relay delivery", () => {
  const { description } = hostFunction("test", mirror, "one");
  const transport = { call: async () => ({ code: 200, body: START.primary }) };
  /** It connects to nothing until a hint is sent. */
  const create = (url, allowInsecure) => () =>
    relayDelivery({ url, allowInsecure, description, transport, key: () => KEY, log: silentLog });

  test.for(["http://relay.invalid", "http://127.0.0.1.invalid", "http://localhost@relay.invalid"])(
    "insists on TLS for %s unless told otherwise",
    (url) => {
      expect(create(url)).toThrow("has no TLS");
      expect(create(url, true)).not.toThrow();
    },
  );

  test.for(["https://relay.invalid/a", "http://127.0.0.1:8080", "http://[::1]/a", "http://localhost"])(
    "takes %s",
    (url) => expect(create(url)).not.toThrow(),
  );

  test.for(["", "relay.invalid", "ftp://localhost"])("refuses %j as a URL", (url) =>
    expect(create(url, true)).toThrow("must start with https://"),
  );

  test.for([
    ["an unsigned reply", () => new Response(pack('{"v":1,"next":"gone"}').bytes), "not signed for this request"],
    ["a redirect", () => new Response(null, { status: 307, headers: { location: "/b" } }), "answered HTTP 307"],
    ["a refusal", () => Response.json({ error: "stale" }, { status: 401 }), "answered HTTP 401: stale"],
    ["a reply that is too long", () => new Response(Buffer.alloc(MAX_WIRE_BYTES + 1)), "a reply holds at most"],
  ])("leaves the hint unanswered after %s", async ([, respond, error], context) => {
    const send = await relayTo(context, respond, { description, transport });
    await expect(send(START.primary)).rejects.toThrow(error);
  });
});

test("a message carries an object that nests too deep for JSON.stringify", () => {
  const text = `${"[".repeat(9000)}${"]".repeat(9000)}`;
  expect(toJson(unpack(pack(text).bytes)[0])).toBe(text);
});

describe("a relay key", () => {
  test("reads the same however its line was saved", () => {
    expect(parseRelayKey(`\ufeff${formatRelayKey(KEY)}\r\n`)).toEqual(KEY);
  });

  test.for(["", "id.tooshort", KEY.secret, `a b.${KEY.secret}`, `a.${KEY.secret}\nb.${KEY.secret}`])(
    "is refused without being quoted when malformed (%$)",
    (text) => {
      expect(() => parseRelayKey(text)).toThrow(/^not a relay key/);
      expect(() => parseRelayKey(text)).not.toThrow(KEY.secret);
    },
  );
});

import { X509Certificate } from "node:crypto";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { createAnswerer } from "../../infra/webhook/answer.js";
import { caBundleOf, DEFAULT_ROTATION, newKeySet, nextStep } from "../../infra/webhook/keys.js";
import { pathFor } from "../../infra/webhook/paths.js";
import { startHookServer } from "../../infra/webhook/server.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { silentLog } from "../../shared/runtime/log.js";
import { defineDial, dialController } from "../cluster/hooks/webhook-fixtures.js";

const HOST = "127.0.0.1";
const HOOK = "validate.dial.rouse.dev";
const REVIEW = JSON.stringify({ request: { uid: "u" } });
const keySet = (host = HOST, now = Date.now()) => newKeySet(host, now, DEFAULT_ROTATION);

async function serve({ onTestFinished }, hook = async () => ({ passed: "on" })) {
  const { Dial, crd } = defineDial();
  const asked = [];
  const { description } = hostFunction("dials", dialController(Dial), "");
  const delivery = { hook: (given) => (asked.push(given), hook()) };
  const answer = createAnswerer(() => [{ description, delivery }], "c", silentLog);
  const server = await startHookServer({ address: { host: HOST, port: 0 }, answer, whyUnready: () => undefined });
  onTestFinished(() => server.close(0));
  const keys = { current: await keySet() };
  server.use(keys);
  const send = (path, write = (outgoing) => outgoing.end(REVIEW), headers = {}) =>
    new Promise((resolve, reject) => {
      const options = { host: HOST, port: server.port, path, method: "POST", ca: atob(caBundleOf(keys)), headers };
      const outgoing = request({ ...options, agent: false }, async (reply) =>
        resolve({ code: reply.statusCode, body: await text(reply) }),
      );
      write(outgoing.on("error", reject));
    });
  return { server, keys, crd, asked, send };
}

test("a request reaches the function only with the secret of its own purpose", async (context) => {
  const { keys, crd, asked, send } = await serve(context);
  const { admission, conversion } = keys.current;
  const wrong = [
    `/admission/${conversion}/${HOOK}`,
    `/conversion/${admission}/${crd}`,
    `/admission/${"0".repeat(48)}/${HOOK}`,
    `/admission/${HOOK}`,
    "/",
  ];
  for (const path of wrong) expect((await send(path)).code).toBe(404);
  expect((await send(`/conversion/${conversion}/${HOOK}`)).body).toContain("no function that Rouse runs here has");
  expect(asked).toEqual([]);

  expect(await send(`${pathFor(keys, "admission", HOOK)}?timeout=10s`)).toEqual({ code: 200, body: '{"passed":"on"}' });
  await send(pathFor(keys, "conversion", crd));
  const review = JSON.parse(REVIEW);
  expect(asked).toEqual([
    { type: "validate", controller: "dial", cluster: "c", review },
    { type: "convert", cluster: "c", review },
  ]);
});

test("a body that is too long or is no review is refused, and the function is not asked", async (context) => {
  const { keys, asked, send } = await serve(context);
  const path = pathFor(keys, "admission", HOOK);
  const tooLong = { code: 413, body: "the review is longer than 8388608 bytes\n" };
  expect(await send(path, (outgoing) => outgoing.flushHeaders(), { "content-length": 2 ** 30 })).toEqual(tooLong);
  expect(await send(path, (outgoing) => outgoing.write(Buffer.alloc(8 * 2 ** 20 + 1)))).toEqual(tooLong);
  for (const body of ["", "[", "{}"]) expect((await send(path, (outgoing) => outgoing.end(body))).code).toBe(400);
  expect(asked).toEqual([]);
});

test("a conversion whose function is down fails with the cause, and gives no object", async (context) => {
  const { keys, crd, send } = await serve(context, () => Promise.reject(new Error("it is gone")));
  expect(JSON.parse((await send(pathFor(keys, "conversion", crd))).body).response).toEqual({
    uid: "u",
    result: { status: "Failure", message: expect.stringContaining("from the function dials: it is gone") },
  });
});

test("a server that is shutting down is unready, and still answers", async (context) => {
  const { server, keys, send } = await serve(context);
  expect((await send("/readyz")).code).toBe(200);
  server.drain();
  expect((await send("/readyz")).code).toBe(503);
  expect((await send(pathFor(keys, "admission", HOOK))).code).toBe(200);
});

test.for(["rouse-webhook.rouse-system.svc", "192.0.2.1", "2001:db8::1"])(
  "a certificate is valid for %s",
  async (host) => {
    const { certificate, authority } = await keySet(host);
    const issued = new X509Certificate(certificate);
    expect(host.endsWith(".svc") ? issued.checkHost(host) : issued.checkIP(host)).toBe(host);
    expect([issued.ca, issued.verify(new X509Certificate(authority).publicKey)]).toEqual([false, true]);
  },
);

test("each step of a rotation waits for the one before, unless the certificate is of no use", async () => {
  const [current, next] = [await keySet(HOST, 0), await keySet(HOST, 0)];
  const step = (keys, more) => nextStep(keys, { host: HOST, now: 1, settled: false, ...more }, DEFAULT_ROTATION);
  for (const keys of [{ current }, { current, next }, { previous: next, current }])
    expect(await step(keys)).toBeUndefined();
  expect(await step({ current, next }, { settled: true })).toEqual({ previous: current, current: next });
  expect(await step({ previous: next, current }, { settled: true })).toEqual({ current });
  for (const more of [{ now: DEFAULT_ROTATION.validMs }, { host: "elsewhere" }]) {
    const replaced = await step({ current, next }, more);
    expect([Object.keys(replaced), replaced.current.key === current.key]).toEqual([["current"], false]);
  }
});

test("an admission secret that an outage may have shown is replaced, and nothing that a CRD holds", async () => {
  const current = await keySet();
  const situation = { host: HOST, now: Date.now(), settled: false, exposed: current.admission };
  const keys = await nextStep({ current }, situation, DEFAULT_ROTATION);
  expect(keys.next).toEqual({ ...current, admission: expect.not.stringContaining(current.admission) });
  expect(caBundleOf(keys)).toBe(caBundleOf({ current }));
});

test("a function that never answers is given up before the API server's 10 s have passed", async ({
  onTestFinished,
}) => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const { description } = hostFunction("dials", dialController(defineDial().Dial), "");
  const answer = createAnswerer(
    () => [{ description, delivery: { hook: () => new Promise(() => {}) } }],
    "c",
    silentLog,
  );
  let response;
  const question = { purpose: "admission", name: HOOK, uid: "u", review: {} };
  void answer(question, new AbortController().signal).then((review) => ({ response } = review));
  await vi.advanceTimersByTimeAsync(9500);
  expect(response).toMatchObject({ allowed: false, status: { message: expect.stringContaining("no answer in 9 s") } });
});

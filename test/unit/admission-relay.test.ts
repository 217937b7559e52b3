import { ConfigMap, Secret, Service } from "rouse";
import { describe, expect, test } from "vitest";
import { relayClient } from "../../shared/delivery/relay/client.js";
import { relayApp } from "../../shared/delivery/relay/receive.js";
import { relayDelivery } from "../../shared/delivery/relay/send.js";
import { pack } from "../../shared/delivery/relay/wire.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { systemClock } from "../../shared/runtime/clock.js";
import { listen } from "../../shared/runtime/http-server.js";
import { logTo, silentLog } from "../../shared/runtime/log.js";
import { Widget } from "../cluster/core/resources.js";
import { widgetController } from "../cluster/core/widget.js";
import { findKey, KEY, scripted } from "../support/relay.js";
import { ALLOWED, responseOf, reviewOf } from "../support/reviews.js";

const widget = (metadata) => Widget.of({ metadata: { name: "w", namespace: "home", ...metadata }, spec: {} });
const hosted = (validate) =>
  hostFunction("test", widgetController({ reads: [Secret], services: [Service], reconcile() {}, validate }), "one");
const VALIDATE = { type: "validate", controller: "widget", cluster: "edge", review: reviewOf(widget()) };

/** A forwarder's `hook`, to a function that answers with `respond`. Every object that it reads has one value. */
async function lineTo({ onTestFinished }, respond) {
  const [calls, requests] = [[], []];
  const fetch = (request) => (requests.push(request), respond(request));
  const { url, close } = await listen({ fetch }, { host: "127.0.0.1", port: 0 });
  onTestFinished(() => close(0));
  async function call(made) {
    calls.push(made);
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "dmFsdWU=" };
    const object = { metadata: { name: made.name ?? "a", annotations }, data: { key: "dmFsdWU=" } };
    return { code: 200, body: made.verb === "list" ? { items: [object] } : object };
  }
  const { description } = hosted(() => {});
  const { hook } = relayDelivery({ url, key: () => KEY, log: silentLog, description, transport: { call } });
  return { calls, requests, hook: (request = VALIDATE) => hook(request, AbortSignal.timeout(20_000)) };
}

const serving = (validate, log = silentLog) => relayApp(hosted(validate), { findKey, settings: {}, log }).fetch;

/** Asks for these calls, and gives their replies as its review. */
const asking = (...calls) =>
  scripted((_, [round]) =>
    round
      ? { next: "review", review: { replies: round.map(({ result }) => result) } }
      : { next: "calls", epoch: "one", rounds: [calls.map((call, index) => ({ key: `${index}`, about: "", call }))] },
  );
const at = (kind, namespace = "home") => ({ resource: kind.resource, namespace, name: "a" });

describe("the forwarder, for a hook", () => {
  test("makes no write, though a pass may, and reads only what is declared", async (context) => {
    const line = await lineTo(
      context,
      asking(
        { verb: "apply", ...at(ConfigMap), body: { metadata: { name: "a" } } },
        { verb: "patch", ...at(Widget), name: "w", body: {} },
        { verb: "service", namespace: "home", name: "a", port: 80, method: "GET", path: "/" },
        { verb: "get", ...at(Service) },
        { verb: "get", ...at(ConfigMap, "other") },
        { verb: "get", ...at(ConfigMap) },
      ),
    );
    expect((await line.hook()).replies.map(({ code }) => code)).toEqual([403, 403, 403, 403, 403, 200]);
    expect(line.calls).toEqual([{ verb: "get", ...at(ConfigMap) }]);
  });

  test("keeps the values of a Secret that it reads in the cluster", async (context) => {
    const line = await lineTo(context, asking({ verb: "get", ...at(Secret) }, { verb: "list", ...at(Secret) }));
    const blank = { metadata: { name: "a", annotations: {} }, data: { key: "" } };
    expect((await line.hook()).replies.map(({ body }) => body)).toEqual([blank, { items: [blank] }]);
  });

  test("reads nothing for a conversion", async (context) => {
    const line = await lineTo(context, asking({ verb: "get", ...at(ConfigMap) }));
    await expect(line.hook({ type: "convert", cluster: "edge", review: {} })).rejects.toThrow("which reads nothing");
    expect(line.calls).toEqual([]);
  });

  test("lets a finalizer go while the function is down, and says why it cannot judge another write", async (context) => {
    const line = await lineTo(context, () => new Response("", { status: 502 }));
    const review = reviewOf(widget(), widget({ finalizers: ["rouse.dev/widget"] }));
    expect(responseOf(await line.hook({ ...VALIDATE, review }))).toEqual(ALLOWED);
    await expect(line.hook()).rejects.toThrow(/the function at http:.* answered HTTP 502/);
  });

  test("refuses a review that the relay cannot carry", async (context) => {
    const line = await lineTo(
      context,
      serving(() => {}),
    );
    const review = { text: "x".repeat(17 * 1024 * 1024) };
    await expect(line.hook({ type: "convert", cluster: "edge", review })).rejects.toThrow(
      "more than the relay carries",
    );
  });
});

describe("the function, for a hook", () => {
  test("takes one round for reads that are made together, and logs each line once", async (context) => {
    const lines = [];
    async function validate(_, ctx) {
      ctx.log.info("before");
      await Promise.all(["a", "b", "a"].map((name) => ctx.get(ConfigMap, name)));
      await ctx.get(ConfigMap, "c");
      ctx.log.info("after");
    }
    const line = await lineTo(
      context,
      serving(
        validate,
        logTo((_, message) => lines.push(message)),
      ),
    );
    expect(responseOf(await line.hook())).toEqual(ALLOWED);
    expect([line.requests.length, line.calls.map(({ name }) => name), lines]).toEqual([
      3,
      ["a", "b", "c"],
      ["before", "after"],
    ]);
  });

  test("fails one that never stops reading", async (context) => {
    async function validate(_, ctx) {
      for (let index = 0; ; index++) await ctx.get(ConfigMap, `link-${index}`);
    }
    const { status } = responseOf(await (await lineTo(context, serving(validate))).hook());
    expect(status.message).toContain("it needs more than 20 rounds of reads");
  });

  test("refuses a request in the name of a cluster that is not the key's", async (context) => {
    const anyCluster = async (_, id) => findKey("edge", id);
    const app = relayApp(
      hosted(() => {}),
      { findKey: anyCluster, settings: {}, log: silentLog },
    );
    const { url, close } = await listen(app, { host: "127.0.0.1", port: 0 });
    context.onTestFinished(() => close(0));
    const exchange = relayClient("test", { url, key: () => KEY, clock: systemClock });
    const body = pack(
      [
        { v: 1, msLeft: 100 },
        { hook: VALIDATE, now: 0 },
      ]
        .map((line) => JSON.stringify(line))
        .join("\n"),
    );
    await expect(exchange("other", body.bytes, AbortSignal.timeout(20_000))).rejects.toThrow(
      "a key of other cannot speak for edge",
    );
  });
});

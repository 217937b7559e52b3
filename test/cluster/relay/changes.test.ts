import { ConfigMap, Secret } from "rouse";
import { expect } from "vitest";
import { newRelayKey } from "../../../shared/delivery/relay/key.js";
import { relayApp } from "../../../shared/delivery/relay/receive.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { findKey, KEY, relayTo } from "../../support/relay.js";
import { scenarios } from "../../support/scenarios.js";
import { configMap, createWidget, mirror, widgetController, widgetReceipt } from "../core/widget.js";
import { failureOf } from "./passes.js";

const appOf = (controller, epoch, options) =>
  relayApp(hostFunction("test", controller, epoch), { findKey, settings: {}, log: silentLog, ...options });
const { description } = hostFunction("test", mirror, "old");

/** Relays one pass over a new Widget. `respond` gets each request with its number, from 1. */
async function pass(rouse, context, respond, options) {
  let count = 0;
  const counted = (request) => respond(request, ++count);
  const send = await relayTo(context, counted, { description, transport: rouse.admin, ...options });
  await send(await createWidget(rouse));
}

scenarios(
  "in the middle of a relayed pass",
  { controllers: mirror, deliveries: ["relay"], start: false },
  (scenario) => {
    scenario("a deploy starts it again, on the new code", async (rouse, context) => {
      const rewritten = widgetController({ reconcile: (_widget, ctx) => ctx.apply(configMap("w", { value: "new" })) });
      const [before, after] = [appOf(mirror, "old"), appOf(rewritten, "new")];
      await pass(rouse, context, (request, round) => (round <= 2 ? before : after).fetch(request));
      expect((await rouse.get(ConfigMap, "w")).data).toEqual({ value: "new" });
      expect(await widgetReceipt(rouse)).toMatchObject({ epoch: "new", failures: 0 });
    });

    scenario("code that keeps changing leaves it unanswered", async (rouse, context) => {
      const passing = pass(rouse, context, (request, round) => appOf(mirror, `e${round}`).fetch(request));
      await expect(passing).rejects.toThrow("the function's code or settings kept changing");
      expect(await widgetReceipt(rouse)).toBeUndefined();
    });

    scenario("a call that only newer code declares fails it, and says so", async (rouse, context) => {
      const app = appOf(
        widgetController({ reads: [Secret], reconcile: (_widget, ctx) => ctx.get(Secret, "s") }),
        "new",
      );
      await pass(rouse, context, (request) => app.fetch(request));
      expect((await failureOf(rouse)).message).toMatch(/the forwarder refused: .* may get secrets/);
    });

    scenario("a key rotation loses nothing, even if the old key is retired under a request", async (rouse, context) => {
      let key = KEY;
      const used = [];
      const app = appOf(mirror, "old", { findKey: async (_cluster, id) => (id === key.id ? key.secret : undefined) });
      const respond = async (request, round) => {
        if (round === 2) key = newRelayKey();
        const response = await app.fetch(request);
        used.push([request.headers.get("rouse-key"), response.status]);
        return response;
      };
      await pass(rouse, context, respond, { key: () => key });
      expect(used).toEqual([
        [KEY.id, 200],
        [KEY.id, 401],
        [key.id, 200],
        [key.id, 200],
      ]);
      expect(await widgetReceipt(rouse)).toMatchObject({ failures: 0, inputs: [{ name: "w" }] });
    });

    scenario("a throttled request is sent again", async (rouse, context) => {
      const app = appOf(mirror, "old");
      await pass(rouse, context, (request, round) =>
        round === 2 ? new Response("", { status: 429 }) : app.fetch(request),
      );
      expect(await widgetReceipt(rouse)).toMatchObject({ failures: 0 });
    });

    scenario("a reply that was signed for an earlier request is not believed", async (rouse, context) => {
      const app = appOf(mirror, "old");
      let first;
      const passing = pass(rouse, context, async (request) => (first ??= await app.fetch(request)).clone());
      await expect(passing).rejects.toThrow("is not signed for this request");
      expect(await widgetReceipt(rouse)).toBeUndefined();
    });
  },
);

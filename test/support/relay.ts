import { randomUUID } from "node:crypto";
import { Hono } from "hono";
import { newRelayKey } from "../../shared/delivery/relay/key.js";
import { relayDelivery } from "../../shared/delivery/relay/send.js";
import { SIGNATURE_HEADER, signReply } from "../../shared/delivery/relay/signature.js";
import { pack, unpack } from "../../shared/delivery/relay/wire.js";
import { listen } from "../../shared/runtime/http-server.js";
import { silentLog } from "../../shared/runtime/log.js";

export const KEY = newRelayKey();
export const findKey = async (cluster, id) => (cluster === "edge" && id === KEY.id ? KEY.secret : undefined);

export const hintFor = ({ metadata: { namespace, name, uid } }) => ({
  v: 1,
  id: randomUUID(),
  cluster: "edge",
  controller: "widget",
  namespace,
  name,
  uid,
  cause: "new",
});

/** Serves `respond(request)` on loopback until the test ends, and returns a `send(primary)` that relays a pass to it. */
export async function relayTo({ onTestFinished }, respond, options) {
  const app = new Hono().all("*", (c) => respond(c.req.raw));
  const { url, close } = await listen(app, { host: "127.0.0.1", port: 0 });
  onTestFinished(() => close(0));
  const delivery = relayDelivery({ url, key: () => KEY, log: silentLog, ...options });
  return (primary) => delivery.send(hintFor(primary), new AbortController().signal);
}

/** A function that holds the key but not the library's manners: `decide(start, rounds)` writes its replies. */
export const scripted = (decide) => async (request) => {
  const [, start, ...rounds] = unpack(new Uint8Array(await request.arrayBuffer()));
  const { bytes } = pack(JSON.stringify({ v: 1, ...decide(start, rounds) }));
  const signature = signReply(KEY.secret, request.headers.get(SIGNATURE_HEADER), bytes);
  return new Response(bytes, { headers: { [SIGNATURE_HEADER]: signature } });
};

const primary = {
  apiVersion: "test.rouse.dev/v1",
  kind: "Widget",
  metadata: { name: "w", namespace: "home", uid: "u", resourceVersion: "7", generation: 1 },
  spec: {},
};

/** The fixed part of a pass that needs no cluster. */
export const START = { hint: hintFor(primary), primary, last: false, now: 0, seed: "s".repeat(43) };

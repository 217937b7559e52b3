import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { turnedAway } from "../../shared/hooks/review.js";
import { readBody } from "../../shared/runtime/http.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { parseJsonObject } from "../../shared/runtime/json.js";
import { messageOf } from "../../shared/runtime/text.js";
import type { Address } from "../forwarder/monitor.js";
import type { Answerer } from "./answer.js";
import type { Keys } from "./keys.js";
import { readHookPath } from "./paths.js";

/** A request to the API server holds 3 MiB, and a review has the object twice. A conversion can hold a whole list. */
const MAX_BYTES = { probe: 64 * 1024, admission: 8 * 1024 * 1024, conversion: 32 * 1024 * 1024 };
/** Longer than the API server keeps an idle connection, so that it is the one to close it. */
const IDLE_MS = 620_000;
const RECEIVE_MS = 30_000;

/** A review sent here is always refused, in these words. That shows that the API server can reach this server. */
export const PROBE = { path: "/probe", message: "the probe reached Rouse" };

export interface HookServer {
  port: number;
  /** Takes effect with the next connection. No connection succeeds before the first call. */
  use(keys: Keys): void;
  /** Goes on answering, and asks each caller to connect anew, so that it finds another replica. */
  drain(): void;
  /** Takes no new request, and resolves when those under way have ended. After `graceMs` they are cut off. */
  close(graceMs: number): Promise<void>;
}

export interface HookServerOptions {
  address: Address;
  answer: Answerer;
  /** For `/readyz`. */
  whyUnready(): string | undefined;
}

type Page = [code: number, body: string | object];

export async function startHookServer({ address, answer, whyUnready }: HookServerOptions): Promise<HookServer> {
  let keys: Keys | undefined;
  let draining = false;

  async function pageFor(request: IncomingMessage, signal: AbortSignal): Promise<Page> {
    const [path = ""] = (request.url ?? "").split("?");
    if (path === "/readyz") {
      const problem = draining ? "shutting down" : whyUnready();
      return [problem ? 503 : 200, problem ?? "ok"];
    }
    const hook = keys && readHookPath(path, keys);
    if (request.method !== "POST" || (!hook && path !== PROBE.path)) return [404, "there is no such hook"];
    const limit = MAX_BYTES[hook?.purpose ?? "probe"];
    const tooLong = `the review is longer than ${limit} bytes`;
    if (Number(request.headers["content-length"]) > limit) return [413, tooLong];
    const body = await readBody(request.iterator({ destroyOnReturn: false }), limit).catch(() => undefined);
    if (!body) return [413, tooLong];
    const review = parseJsonObject(body.toString());
    const uid = readPath(review, ["request", "uid"]);
    if (typeof uid !== "string") return [400, "the body is not a review: it must be JSON with request.uid"];
    if (!hook) return [200, turnedAway({ uid }, PROBE.message)];
    return [200, await answer({ ...hook, uid, review }, signal)];
  }

  const timeouts = { keepAliveTimeout: IDLE_MS, requestTimeout: RECEIVE_MS, handshakeTimeout: RECEIVE_MS };
  const server = createServer(timeouts, (request, response) => {
    const caller = new AbortController();
    response.once("close", () => caller.abort(new Error("the API server stopped waiting")));
    pageFor(request, caller.signal)
      .then(([code, body]) => {
        const isText = typeof body === "string";
        // The rest of a refused body is not read, so its connection cannot be used again.
        if (draining || code !== 200) response.setHeader("connection", "close");
        response.writeHead(code, { "content-type": isText ? "text/plain" : "application/json" });
        response.end(isText ? `${body}\n` : JSON.stringify(body));
      })
      .catch(() => response.destroy());
  });
  // `closeAllConnections` misses one whose handshake has not ended.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  await once(server.listen(address), "listening").catch((cause: unknown) => {
    throw new Error(`cannot serve hooks: ${messageOf(cause)}; choose another --webhook-listen`, { cause });
  });

  return {
    port: (server.address() as AddressInfo).port, // It listens on TCP.
    use(next) {
      const { certificate: cert, key } = next.current;
      if (cert !== keys?.current.certificate) server.setSecureContext({ cert, key });
      keys = next;
    },
    drain: () => void (draining = true),
    async close(graceMs) {
      draining = true;
      const cutOff = setTimeout(() => sockets.forEach((socket) => socket.destroy()), graceMs);
      await once(server.close(), "close");
      clearTimeout(cutOff);
    },
  };
}

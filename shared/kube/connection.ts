import http from "node:http";
import https from "node:https";
import { createSecureContext } from "node:tls";
import { systemClock } from "../runtime/clock.js";
import { readBody, sendRequest, withRetries } from "../runtime/http.js";
import { checkJsonBounds } from "../runtime/json-bounds.js";
import { parseJsonObject } from "../runtime/json.js";
import { LargeBodies } from "../runtime/large-bodies.js";
import { lineSplitter } from "../runtime/lines.js";
import { messageOf } from "../runtime/text.js";
import { withDiscovery } from "./discovery.js";
import { noAnswer, tooLarge } from "./errors.js";
import { requestFor, watchRequestFor, type HttpRequest } from "./request.js";
import type { Connection, Reply, WatchEvent } from "./transport.js";

export interface Credentials {
  /** The value of the Authorization header. */
  authorization?: string;
  /** The kubeconfig's `as` user. */
  impersonate?: string;
  tls?: Pick<https.AgentOptions, "ca" | "cert" | "key" | "rejectUnauthorized" | "servername" | "secureContext">;
  /** An agent that goes through a proxy. */
  agent?: http.Agent;
}

export interface Access {
  server: string;
  /** Called about once a minute, and with `refused` true after a 401. */
  credentials(refused: boolean): Promise<Credentials>;
}

const CREDENTIALS_LIFE_MS = 60_000;
const CALL_SILENCE_MS = 60_000;
const MAX_THROTTLED_TRIES = 6;
const MAX_RETRY_AFTER_S = 30;
const MAX_BODY_BYTES = 256 * 1024 * 1024;
/** Lower, because any pod behind a Service can write its reply, and the function's memory is shared with other passes. */
const MAX_SERVICE_BODY_BYTES = 16 * 1024 * 1024;

async function readReply(
  response: http.IncomingMessage,
  chunks: AsyncIterable<Uint8Array> = response,
  maxBytes = MAX_BODY_BYTES,
): Promise<Reply> {
  const code = response.statusCode ?? 0;
  const text = (await readBody(chunks, maxBytes)).toString();
  checkJsonBounds(text, "the reply");
  const body = parseJsonObject(text);
  if (body) return { code, body };
  if (code < 300) throw new Error("the reply is not a JSON object");
  return { code, body: { message: `HTTP ${code} ${text.slice(0, 200).trim()}` } };
}

function parseEvent(line: string): WatchEvent {
  checkJsonBounds(line, "a watch line");
  const event = parseJsonObject(line);
  if (typeof event?.type !== "string") throw new Error("a watch line is not an event");
  return { type: event.type as WatchEvent["type"], object: event.object }; // The watcher ignores other types.
}

function retryAfterMs({ statusCode = 0, headers }: http.IncomingMessage): number | undefined {
  const seconds = Number(headers["retry-after"] ?? (statusCode === 429 ? 1 : NaN));
  if (!(statusCode === 429 || statusCode >= 500) || !(seconds >= 0)) return undefined;
  return Math.min(seconds, MAX_RETRY_AFTER_S) * 1000;
}

/** Node would otherwise parse the certificates anew, and keep a copy, for each connection. */
function withSharedContext(credentials: Credentials): Credentials {
  const { tls } = credentials;
  if (!tls) return credentials;
  const secureContext = createSecureContext({ ca: tls.ca, cert: tls.cert, key: tls.key });
  return { ...credentials, tls: { ...tls, secureContext } };
}

/** Plain JSON over one keep-alive agent. Honours `Retry-After`, and renews credentials once after a 401. */
export function connect(access: Access): Connection {
  const url = new URL(access.server);
  const protocol = url.protocol === "http:" ? http : https;
  const hostname = url.hostname.replace(/^\[|\]$/g, "");
  const prefix = url.pathname.replace(/\/+$/, "");
  const agent = new protocol.Agent({ keepAlive: true, keepAliveMsecs: 15_000, scheduling: "lifo" });
  const largeBodies = new LargeBodies();
  let cached: { credentials: Promise<Credentials>; expires: number } | undefined;

  function credentials(refused: boolean): Promise<Credentials> {
    if (refused || !cached || cached.expires <= Date.now()) {
      cached = {
        credentials: access.credentials(refused).then(withSharedContext),
        expires: Date.now() + CREDENTIALS_LIFE_MS,
      };
      cached.credentials.catch(() => (cached = undefined));
    }
    return cached.credentials;
  }

  function send(request: HttpRequest, using: Credentials, options: SendOptions): Promise<http.IncomingMessage> {
    const headers: Record<string, string> = { ...request.headers, "user-agent": "rouse" };
    if (using.authorization) headers.authorization = using.authorization;
    if (using.impersonate) headers["impersonate-user"] = using.impersonate;
    if (request.body !== undefined) headers["content-length"] = String(Buffer.byteLength(request.body));
    const start = (): http.ClientRequest => {
      const outgoing = protocol.request({
        ...using.tls,
        hostname,
        port: url.port,
        method: request.method,
        path: prefix + request.path,
        headers,
        agent: using.agent ?? agent,
        signal: options.signal,
        timeout: options.silenceMs,
      });
      return outgoing.on("timeout", () => outgoing.destroy(new Error("the API server went silent")));
    };
    return sendRequest(start, request.body, options);
  }

  async function open(request: HttpRequest, options: SendOptions): Promise<http.IncomingMessage> {
    let renewed = false;
    let using = await credentials(false);
    return withRetries({
      clock: systemClock,
      signal: options.signal,
      send: () => send(request, using, options),
      async retryIn(response, tries) {
        if (response.statusCode === 401 && !renewed) {
          response.resume();
          renewed = true;
          using = await credentials(true);
          return 0;
        }
        const mayRepeat = options.repeatable || response.statusCode === 429;
        const wait = mayRepeat && tries < MAX_THROTTLED_TRIES ? retryAfterMs(response) : undefined;
        if (wait !== undefined) response.resume();
        return wait;
      },
    });
  }

  const failure = (error: unknown, signal?: AbortSignal): Reply =>
    noAnswer(`no answer from ${url.origin}: ${messageOf(signal?.aborted ? signal.reason : error)}`);

  return {
    server: access.server,
    async call(call, signal) {
      let request: HttpRequest;
      try {
        request = requestFor(call);
      } catch (error) {
        return { code: 400, body: { reason: "BadRequest", message: messageOf(error) } };
      }
      try {
        signal?.throwIfAborted();
        const repeatable = call.verb !== "service" || call.method === "GET";
        const silenceMs = (call.verb === "service" && call.timeoutMs) || CALL_SILENCE_MS;
        const options = { signal, repeatable, silenceMs };
        const ask = async (each: HttpRequest): Promise<Reply> => {
          const response = await open(each, options);
          return readReply(
            response,
            largeBodies.inTurn(response, signal),
            "maxBytes" in call ? call.maxBytes : undefined,
          );
        };
        if (call.verb !== "service") return await withDiscovery(call, request, ask);
        const response = await open(request, options);
        return { code: response.statusCode ?? 0, body: (await readBody(response, MAX_SERVICE_BODY_BYTES)).toString() };
      } catch (error) {
        return error instanceof RangeError ? tooLarge(error.message) : failure(error, signal);
      }
    },
    async watch(request, onEvent, signal) {
      try {
        const response = await open(watchRequestFor(request), { signal, repeatable: true, silenceMs: 0 });
        if (response.statusCode !== 200) return await readReply(response);
        const feed = lineSplitter((line) => onEvent(parseEvent(line)));
        for await (const chunk of response as AsyncIterable<Buffer>) feed(chunk);
        return { code: 200, body: {} };
      } catch (error) {
        return failure(error, signal);
      }
    },
    close: () => agent.destroy(),
  };
}

interface SendOptions {
  signal?: AbortSignal;
  /** Safe to send twice. Every write that Rouse makes to the API server is guarded or idempotent. */
  repeatable: boolean;
  silenceMs: number;
}

import http from "node:http";
import https from "node:https";
import { backoff, pause, type Clock } from "../../runtime/clock.js";
import { isRecord } from "../../runtime/json.js";
import { messageOf } from "../../runtime/text.js";
import type { RelayKey } from "./key.js";
import { checkReply, type RelayReply } from "./messages.js";
import { claimHeaders, sameSignature, SIGNATURE_HEADER, signReply, signRequest } from "./signature.js";
import { BODY_TYPE, BYTE_LIMITS, MAX_WIRE_BYTES, unpack } from "./wire.js";

export interface RelayClientOptions {
  url: string;
  /** Called for every request, so that a new key takes effect in the middle of a pass. */
  key(): Promise<RelayKey> | RelayKey;
  /** Allows plain HTTP to a host other than this one. */
  allowInsecure?: boolean;
  clock: Clock;
}

/** Sends one signed request. Rejects unless the function's signed reply to that very request comes back. */
export type Exchange = (cluster: string, body: Buffer, signal: AbortSignal) => Promise<RelayReply>;

interface Received {
  status: number;
  signature: unknown;
  body: Buffer;
}

/** Shorter than a NAT remembers a quiet connection. */
const IDLE_MS = 25_000;
const MAX_TRIES = 4;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export function checkUrl(text: string, allowInsecure: boolean): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") throw new Error("a relay URL must start with https://");
  if (url.protocol === "https:" || allowInsecure || LOOPBACK.test(url.hostname)) return url;
  throw new Error(
    `the relay URL ${url.origin} has no TLS, so objects and Secrets would travel in the clear: use https://, or pass --allow-insecure`,
  );
}

/** A refusal is not signed, so it is only ever shown. */
function explanationIn(body: Buffer): string {
  try {
    const json: unknown = JSON.parse(body.toString());
    const said = isRecord(json) && (json.error ?? json.message ?? json.Message);
    return typeof said === "string" ? `: ${said.slice(0, 300)}` : "";
  } catch {
    return "";
  }
}

async function receive(response: http.IncomingMessage): Promise<Received> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    if ((length += chunk.length) > MAX_WIRE_BYTES) throw new Error(`a reply holds at most ${BYTE_LIMITS}`);
    chunks.push(chunk);
  }
  const { statusCode: status = 0, headers } = response;
  return { status, signature: headers[SIGNATURE_HEADER], body: Buffer.concat(chunks) };
}

/** Node 24.5 and later take HTTPS_PROXY and NO_PROXY from `proxyEnv`. Its errors quote the proxy's password. */
function agentFor(url: URL, { Agent }: typeof http | typeof https): http.Agent {
  const proxy = LOOPBACK.test(url.hostname) ? {} : { proxyEnv: process.env };
  try {
    return new Agent({ keepAlive: true, timeout: IDLE_MS, ...proxy });
  } catch {
    throw new Error("HTTPS_PROXY or HTTP_PROXY is not a URL such as http://proxy:3128");
  }
}

const withoutPassword = (message: string): string => message.replace(/\/\/\S*@/g, "//");

export function relayClient(
  name: string,
  { key, clock, allowInsecure = false, ...given }: RelayClientOptions,
): Exchange {
  const url = checkUrl(given.url, allowInsecure);
  const where = `the function at ${url.origin}${url.pathname}`;
  const protocol = url.protocol === "https:" ? https : http;
  const agent = agentFor(url, protocol);

  function post(signed: Record<string, string>, body: Buffer, signal: AbortSignal): Promise<Received> {
    return new Promise((resolve, reject) => {
      const headers = { ...signed, "content-type": BODY_TYPE, "content-length": body.length, "user-agent": "rouse" };
      let answered = false;
      const outgoing = protocol.request(url, { method: "POST", headers, agent, signal }, (response) => {
        answered = true;
        resolve(receive(response));
      });
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        const closedWhileIdle =
          !answered && outgoing.reusedSocket && ["ECONNRESET", "EPIPE"].includes(error.code ?? "");
        if (closedWhileIdle) resolve(post(signed, body, signal));
        else reject(error);
      });
      outgoing.end(body);
    });
  }

  return async (cluster, body, signal) => {
    for (let tries = 1; ; tries++) {
      signal.throwIfAborted();
      const { id, secret } = await key();
      const claim = { function: name, cluster, keyId: id, time: Math.round(clock.now()) };
      const signature = signRequest(secret, claim, body);
      const reply = await post(claimHeaders(claim, signature), body, signal).catch((error: unknown) => {
        throw new Error(
          `no answer from ${where}: ${withoutPassword(messageOf(signal.aborted ? signal.reason : error))}`,
        );
      });
      if (reply.status === 200) {
        if (sameSignature(signReply(secret, signature, reply.body), reply.signature))
          return checkReply(unpack(reply.body));
        throw new Error(`the reply from ${where} is not signed for this request`);
      }
      // Neither a throttled request nor a refused one has run, so sending it again repeats no step.
      const mayPass = reply.status === 429 || (reply.status === 401 && (await key()).id !== id);
      if (!mayPass || tries === MAX_TRIES) {
        throw new Error(`${where} answered HTTP ${reply.status}${explanationIn(reply.body)}`);
      }
      if (reply.status === 429) await pause(clock, backoff(tries, 200, 2000, Math.random()), signal);
    }
  };
}

import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createSecureContext, type SecureContext } from "node:tls";
import { backoff, type Clock } from "../../runtime/clock.js";
import { readBody, sendRequest, withRetries } from "../../runtime/http.js";
import { parseJsonObject } from "../../runtime/json.js";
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

/** An idle connection is closed before a NAT gateway would silently drop it. */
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

/** A refusal is not signed, so its text goes into an error message and decides nothing. */
function explanationIn(body: Buffer): string {
  const json = parseJsonObject(body.toString());
  const said = json?.error ?? json?.message ?? json?.Message;
  return typeof said === "string" ? `: ${said.slice(0, 300)}` : "";
}

/** The authority in NODE_EXTRA_CA_CERTS may be an intermediate, which OpenSSL alone would not trust. */
function extraTrust(): { secureContext?: SecureContext } {
  const path = process.env.NODE_EXTRA_CA_CERTS;
  if (!path || !existsSync(path)) return {};
  const secureContext = createSecureContext({ allowPartialTrustChain: true });
  // That option makes Node 20 forget the file, and the option `ca` would replace the usual authorities.
  secureContext.context.addCACert(readFileSync(path));
  return { secureContext };
}

/** Node 24.5 and later take HTTPS_PROXY and NO_PROXY from `proxyEnv`. Its errors quote the proxy's password. */
function agentFor(url: URL, { Agent }: typeof http | typeof https): http.Agent {
  const proxy = LOOPBACK.test(url.hostname) ? {} : { proxyEnv: process.env };
  const trust = extraTrust();
  try {
    return new Agent({ keepAlive: true, timeout: IDLE_MS, ...trust, ...proxy });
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

  async function post(signed: Record<string, string>, body: Buffer, signal: AbortSignal): Promise<Received> {
    const headers = { ...signed, "content-type": BODY_TYPE, "content-length": body.length, "user-agent": "rouse" };
    const open = () => protocol.request(url, { method: "POST", headers, agent, signal });
    try {
      const response = await sendRequest(open, body, { repeatable: true });
      return {
        status: response.statusCode ?? 0,
        signature: response.headers[SIGNATURE_HEADER],
        body: await readBody(response, MAX_WIRE_BYTES, `a reply holds at most ${BYTE_LIMITS}`),
      };
    } catch (error) {
      const why = withoutPassword(messageOf(signal.aborted ? signal.reason : error));
      // eslint-disable-next-line preserve-caught-error -- The cause can quote the proxy's password.
      throw new Error(`no answer from ${where}: ${why}`);
    }
  }

  return async (cluster, body, signal) => {
    const { reply, secret, signature } = await withRetries({
      clock,
      signal,
      async send() {
        signal.throwIfAborted();
        const { id: keyId, secret } = await key();
        const claim = { function: name, cluster, keyId, time: Math.round(clock.now()) };
        const signature = signRequest(secret, claim, body);
        return { reply: await post(claimHeaders(claim, signature), body, signal), keyId, secret, signature };
      },
      // Neither a throttled request nor a refused one has run, so sending it again repeats no step.
      async retryIn({ reply, keyId }, tries) {
        if (tries === MAX_TRIES) return undefined;
        if (reply.status === 429) return backoff(tries, 200, 2000, Math.random());
        return reply.status === 401 && (await key()).id !== keyId ? 0 : undefined;
      },
    });
    if (reply.status !== 200) throw new Error(`${where} answered HTTP ${reply.status}${explanationIn(reply.body)}`);
    if (!sameSignature(signReply(secret, signature, reply.body), reply.signature)) {
      throw new Error(`the reply from ${where} is not signed for this request`);
    }
    return checkReply(unpack(reply.body));
  };
}

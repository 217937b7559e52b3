import type http from "node:http";
import type https from "node:https";
import { createSecureContext } from "node:tls";

export interface Credentials {
  /** The value of the Authorization header. */
  authorization?: string;
  /** The `Impersonate-*` headers. */
  impersonate?: Record<string, string | string[]>;
  tls?: Pick<https.AgentOptions, "ca" | "cert" | "key" | "rejectUnauthorized" | "servername" | "secureContext">;
  /** An agent that goes through a proxy. */
  agent?: http.Agent;
}

export interface CredentialSource {
  /** Called about once a minute, and with `refused` true after a 401. `signal` aborts when no call waits any more. */
  credentials(refused: boolean, signal?: AbortSignal): Promise<Credentials>;
  /** What `credentials` may have to wait for, such as "the credential plugin aws". It is named when time runs out. */
  waitsFor?: string;
}

interface Fetch {
  credentials: Promise<Credentials>;
  abandon: AbortController;
  waiting: number;
}

const LIFE_MS = 60_000;

/** Node would otherwise parse the certificates anew, and keep a copy, for each connection. */
function withSharedContext(credentials: Credentials): Credentials {
  const { tls } = credentials;
  if (!tls) return credentials;
  const { ca, cert, key } = tls;
  // Like kubectl, this trusts any certificate in `ca`. OpenSSL alone would insist on a self-signed root.
  const secureContext = createSecureContext({ ca, cert, key, allowPartialTrustChain: Boolean(ca) });
  return { ...credentials, tls: { ...tls, secureContext } };
}

/**
 * Returns a function that gives the current credentials, or newer ones than those that were `refused`. Calls that ask
 * at the same time share one fetch, so a person is asked to log in once. Each waits no longer than its own `signal`.
 */
export function sharedCredentials(
  source: CredentialSource,
): (signal: AbortSignal | undefined, refused?: Credentials) => Promise<Credentials> {
  let held: { credentials: Credentials; expires: number } | undefined;
  let pending: Fetch | undefined;

  function start(refused: boolean): Fetch {
    const abandon = new AbortController();
    const credentials = source.credentials(refused, abandon.signal).then(withSharedContext);
    const fetch = { credentials, abandon, waiting: 0 };
    const settle = (credentials?: Credentials): void => {
      if (pending !== fetch) return;
      pending = undefined;
      held = credentials && { credentials, expires: Date.now() + LIFE_MS };
    };
    credentials.then(settle, () => settle());
    return fetch;
  }

  function join(fetch: Fetch, signal: AbortSignal | undefined): Promise<Credentials> {
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        reject(source.waitsFor ? new Error(`${source.waitsFor} did not finish in time`) : signal?.reason);
        if (--fetch.waiting > 0) return;
        if (pending === fetch) pending = undefined;
        fetch.abandon.abort();
      };
      fetch.waiting++;
      if (signal?.aborted) return leave();
      signal?.addEventListener("abort", leave);
      void fetch.credentials.then(resolve, reject).finally(() => signal?.removeEventListener("abort", leave));
    });
  }

  return async (signal, refused) => {
    if (held && held.credentials !== refused && held.expires > Date.now()) return held.credentials;
    held = undefined;
    return join((pending ??= start(refused !== undefined)), signal);
  };
}

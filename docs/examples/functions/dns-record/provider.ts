import { ReconcileError, z } from "rouse";

export const Settings = z.object({ DNS_API_URL: z.url(), DNS_API_TOKEN: z.string().trim().min(1) });

interface Access {
  config: z.output<typeof Settings>;
  signal: AbortSignal;
}

type Method = "GET" | "PUT" | "DELETE";

/** Gives the text of the answer, or `undefined` if there is no such record. */
export async function callProvider({ config, signal }: Access, method: Method, id: string, body?: object) {
  const response = await fetch(`${config.DNS_API_URL}/records/${encodeURIComponent(id)}`, {
    method,
    headers: { authorization: `Bearer ${config.DNS_API_TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });
  const text = await response.text();
  if (response.ok) return text;
  if (method !== "PUT" && response.status === 404) return undefined;
  if (response.status === 429) {
    const retryAfterMs = (Number(response.headers.get("retry-after")) || 60) * 1000;
    throw new ReconcileError("The DNS provider asks us to slow down", { reason: "RateLimited", retryAfterMs });
  }
  // A record that was refused will be refused again. Anything else is tried again, with back-off.
  const permanent = response.status === 422;
  throw new ReconcileError(`The DNS provider answered ${response.status}`, { reason: "ProviderError", permanent });
}

const Published = z.object({ hostname: z.string(), address: z.string(), ttl: z.number() });

export async function readRecord(access: Access, id: string) {
  const text = await callProvider(access, "GET", id);
  return text === undefined ? undefined : Published.parse(JSON.parse(text));
}

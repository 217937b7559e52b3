import http from "node:http";
import https from "node:https";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import * as z from "zod/mini";
import { sendRequest } from "../runtime/http.js";
import { servicePath } from "./request.js";
import type { ServiceCall, Transport } from "./transport.js";

/** Resolves to `undefined` if nothing was sent, and the call should go through the API server's proxy instead. */
export type DialService = (
  call: ServiceCall & { timeoutMs: number },
  transport: Transport,
  signal: AbortSignal | undefined,
) => Promise<http.IncomingMessage | undefined>;

const SERVICES = { group: "", version: "v1", plural: "services" };
const CONNECT_MS = 2000;
/** A network policy drops packets in silence, and each try would cost the whole wait. */
const RETRY_BLOCKED_MS = 60_000;

const serviceSchema = z.object({
  spec: z.object({
    clusterIP: z.string(),
    // With no selector, or with an external name, whoever made the Service could point it anywhere.
    selector: z.record(z.string(), z.string()),
    ports: z.array(z.object({ name: z.optional(z.string()), port: z.number(), protocol: z.string() })),
  }),
});

interface Address {
  host: string;
  port: number;
}

/** The Service is read for each call, because the cluster IP of a deleted one may be given to another. */
async function addressOf(
  { namespace, name, port: wanted }: ServiceCall,
  transport: Transport,
  signal: AbortSignal | undefined,
): Promise<Address | undefined> {
  const { body } = await transport.call({ verb: "get", resource: SERVICES, namespace, name }, signal);
  const spec = serviceSchema.safeParse(body).data?.spec;
  const found = spec?.ports.find(
    ({ name, port, protocol }) => protocol === "TCP" && (name === wanted || String(port) === String(wanted)),
  );
  return spec && found && isIP(spec.clusterIP) ? { host: spec.clusterIP, port: found.port } : undefined;
}

function dial(address: Address, signal: AbortSignal | undefined): Promise<Socket | "refused" | "blocked"> {
  return new Promise((resolve) => {
    const socket = connect({ ...address, timeout: CONNECT_MS });
    const settle = (result: Socket | "refused" | "blocked"): void => {
      signal?.removeEventListener("abort", refused);
      socket.setTimeout(0).off("timeout", blocked).off("error", refused);
      if (result !== socket) socket.destroy();
      resolve(result);
    };
    const refused = (): void => settle("refused");
    const blocked = (): void => settle("blocked");
    signal?.addEventListener("abort", refused);
    socket.on("connect", () => settle(socket));
    socket.on("timeout", blocked).on("error", refused);
  });
}

/**
 * For a process in a pod: calls a Service at its cluster IP. A firewall often keeps the control plane, and so the API
 * server's proxy, from most of the pods' ports. Like the proxy, this sends no credentials and verifies no certificate.
 */
export function serviceDialer(): DialService {
  const blocked = new Set<string>();
  return async (call, transport, signal) => {
    const key = `${call.namespace}/${call.name}:${call.port}`;
    const address = blocked.has(key) ? undefined : await addressOf(call, transport, signal);
    const socket = address && (await dial(address, signal));
    if (socket === "blocked") {
      blocked.add(key);
      setTimeout(() => blocked.delete(key), RETRY_BLOCKED_MS).unref();
    }
    if (typeof socket !== "object") return undefined;

    const secure = call.scheme === "https";
    const length = call.body === undefined ? {} : { "content-length": Buffer.byteLength(call.body) };
    const start = (): http.ClientRequest => {
      const outgoing = (secure ? https : http).request({
        ...address,
        createConnection: () => (secure ? connectTls({ socket, rejectUnauthorized: false }) : socket),
        method: call.method,
        path: servicePath(call),
        headers: { ...call.headers, ...length, "user-agent": "rouse" },
        signal,
      });
      const silence = `it accepted a connection from this pod, and went silent for ${call.timeoutMs / 1000} s`;
      return outgoing.setTimeout(call.timeoutMs, () => outgoing.destroy(new Error(silence)));
    };
    return sendRequest(start, call.body, { repeatable: false }).catch((error: unknown) => {
      socket.destroy();
      throw error;
    });
  };
}

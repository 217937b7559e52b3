import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";

export interface RelayServer {
  url: string;
  /** Takes no new request, and resolves when those under way have ended. After `graceMs` they are cut off. */
  close(graceMs: number): Promise<void>;
}

/** Longer than a load balancer or a forwarder keeps an idle connection, so that it is they who close it. */
const IDLE_MS = 620_000;

/** Serves an app over plain HTTP. TLS is for the platform in front of it. */
export async function listen(app: Hono, { host, port }: { host: string; port: number }): Promise<RelayServer> {
  // Controllers share this process, so the global Request and Response stay Node's own.
  const handle = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer({ keepAliveTimeout: IDLE_MS }, (request, response) => {
    response.on("finish", () => server.listening || request.socket.end());
    void handle(request, response);
  });
  await once(server.listen(port, host), "listening");
  const bound = server.address() as AddressInfo; // It is a string only for a pipe.
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async close(graceMs) {
      const cutOff = setTimeout(() => server.closeAllConnections(), graceMs);
      await once(server.close(), "close");
      clearTimeout(cutOff);
    },
  };
}

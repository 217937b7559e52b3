import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline, type Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { INSTALL } from "../install/names.js";

const TLS_HANDSHAKE = 0x16;

export interface EgressProxy {
  /** For kube-apiserver's `--egress-selector-config-file`. */
  configFile: string;
  /** Sends connections for a pod's IP to a loopback port, or with `undefined` refuses them again. */
  route(ip: string, localPort: number | undefined): void;
  stop(): void;
}

/**
 * Carries every connection that the API server makes into the cluster's network: proxied Services, aggregated APIs,
 * kubelets. Pod IPs are made up, so a connection goes to the loopback port routed for that IP or is refused.
 * TLS ends here, with the API server's own certificate, so that a stand-in is always a plain HTTP server. A handshake
 * that names the Service of Rouse's hooks is passed on, because the API server trusts only their own certificate.
 */
export async function startEgressProxy(dir: string): Promise<EgressProxy> {
  const routes = new Map<string, number>();
  const tunnels = new Map<Duplex, string>();

  async function forward(client: Duplex, first: Buffer, port: number): Promise<void> {
    client.pause().unshift(first);
    const plain =
      first[0] === TLS_HANDSHAKE && !first.includes(`${INSTALL.webhook}.`)
        ? new TLSSocket(client, {
            isServer: true,
            cert: await readFile(join(dir, "apiserver.crt")),
            key: await readFile(join(dir, "apiserver.key")),
          })
        : client;
    pipeline(plain, connect(port, "127.0.0.1"), plain, () => client.destroy());
  }

  const server = createServer((_request, response) => response.writeHead(405).end());
  server.on("connect", (request, client) => {
    client.on("error", () => client.destroy());
    const ip = request.url?.split(":")[0] ?? "";
    const port = routes.get(ip);
    if (port === undefined) return void client.end("HTTP/1.1 502 No stand-in serves this address\r\n\r\n");
    tunnels.set(client, ip);
    client.once("close", () => tunnels.delete(client));
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.once("data", (first: Buffer) => void forward(client, first, port).catch(() => client.destroy()));
  });

  const udsName = join(dir, "egress.sock");
  const configFile = join(dir, "egress.json");
  const connection = { proxyProtocol: "HTTPConnect", transport: { uds: { udsName } } };
  await writeFile(
    configFile,
    JSON.stringify({
      apiVersion: "apiserver.k8s.io/v1beta1",
      kind: "EgressSelectorConfiguration",
      egressSelections: [{ name: "cluster", connection }],
    }),
  );
  await once(server.listen(udsName), "listening");

  return {
    configFile,
    route(ip, localPort) {
      if (routes.get(ip) === localPort) return;
      if (localPort === undefined) routes.delete(ip);
      else routes.set(ip, localPort);
      // The API server keeps connections alive, and would go on talking to the old port.
      for (const [client, target] of tunnels) if (target === ip) client.destroy();
    },
    stop() {
      server.close();
      for (const client of tunnels.keys()) client.destroy();
    },
  };
}

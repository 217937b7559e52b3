// These run the built command, because the build is what cuts client-node down to its config module.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startCli, tempFolder } from "../support/cli.js";

async function portOf({ onTestFinished }, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return server.address().port;
}

/** The headers of the first request that `rouse` sends with this user and these settings of the cluster. */
async function firstRequest(context, user, clusterFor = async () => ({})) {
  const apiServer = createServer();
  const port = await portOf(context, apiServer);
  const cluster = { server: `http://127.0.0.1:${port}`, "insecure-skip-tls-verify": true, ...(await clusterFor(port)) };
  const config = {
    clusters: [{ name: "test", cluster }],
    users: [{ name: "test", user }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    "current-context": "test",
  };
  const path = join(tempFolder(context), "kubeconfig");
  writeFileSync(path, JSON.stringify(config));
  startCli(context, ["status", "--kubeconfig", path]);
  const [request] = await once(apiServer, "request");
  return request.headers;
}

const ID_TOKEN = [{ alg: "none" }, { exp: 2 ** 32 }, {}]
  .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
  .join(".");
const EXEC = { command: process.execPath, args: ["-p", 'JSON.stringify({ status: { token: "abc" } })'] };
const GCP = {
  "cmd-path": "echo",
  "cmd-args": `'{"token":"abc","expiry":"2100-01-01"}'`,
  "token-key": "{.token}",
  "expiry-key": "{.expiry}",
};

test.for([
  ["a password", { username: "a", password: "b" }, `Basic ${btoa("a:b")}`],
  ["an exec plugin", { exec: EXEC }, "Bearer abc"],
  ["an OIDC token", { "auth-provider": { name: "oidc", config: { "id-token": ID_TOKEN } } }, `Bearer ${ID_TOKEN}`],
  ["a provider's command", { "auth-provider": { name: "gcp", config: GCP } }, "Bearer abc"],
])("a kubeconfig may authenticate with %s", async ([, user, authorization], context) => {
  expect(await firstRequest(context, user)).toMatchObject({ authorization });
});

test.for([
  ["http", ["HTTP/1.1 200 OK\r\n\r\n"]],
  ["socks5", [Buffer.from([5, 0]), Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])]],
])("a kubeconfig may name a proxy that speaks %s", async ([scheme, handshake], context) => {
  let tunnels = 0;
  await firstRequest(context, { token: "abc" }, async (port) => {
    const proxy = createTcpServer(async (client) => {
      for (const reply of handshake) await once(client, "data").then(() => client.write(reply));
      tunnels++;
      const upstream = connect(port, "127.0.0.1");
      for (const socket of [client, upstream]) socket.on("error", () => {});
      client.pipe(upstream).pipe(client);
    });
    return { "proxy-url": `${scheme}://127.0.0.1:${await portOf(context, proxy)}` };
  });
  expect(tunnels).toBeGreaterThan(0);
});

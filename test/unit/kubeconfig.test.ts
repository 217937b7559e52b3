// These run the built command, because the build is what cuts client-node down to its config module.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually } from "../../infra/testing/eventually.js";
import { CLI, runCli, startCli, tempFolder } from "../support/cli.js";

async function portOf({ onTestFinished }, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  return server.address().port;
}

/** A kubeconfig with this user and these settings of the cluster, and the server that it names. */
async function setUp(context, user, clusterFor = async () => ({})) {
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
  return { path, apiServer };
}

/** The headers of the first request that `rouse` sends. */
async function firstRequest(context, user, clusterFor) {
  const { path, apiServer } = await setUp(context, user, clusterFor);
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

const shellPlugin = (script, ...args) => ({
  exec: { apiVersion: "client.authentication.k8s.io/v1beta1", command: "sh", args: ["-c", script, ...args] },
});

function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test("a plugin that fails is heard, and named with its exit code", async (context) => {
  const { path } = await setUp(context, shellPlugin("echo Your session has expired >&2; exit 7"));
  const { code, stderr } = await runCli(context, ["why", "a/b", "--kubeconfig", path]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^Your session has expired\nrouse: .*the credential plugin sh ended with exit code 7/);
});

test("a plugin that hangs is heard, and ended with the command when the time is up", async (context) => {
  const pidFile = join(tempFolder(context), "pids");
  // The plugin's own child outlives it, and keeps its output open.
  const { path } = await setUp(
    context,
    shellPlugin('echo Open this page >&2; sleep 600 & echo $$ $! > "$0"; wait', pidFile),
  );
  const rouse = startCli(context, ["status", "--kubeconfig", path, "--request-timeout=3s"]);
  const [plugin, child] = await eventually("the plugin to start", () =>
    existsSync(pidFile) ? readFileSync(pidFile, "utf8").match(/\d+/g)?.map(Number) : undefined,
  );
  context.onTestFinished(() => process.kill(child));
  const { stdout, stderr } = await rouse.exited;
  expect(stderr).toContain("Open this page");
  expect(stdout).toContain("the credential plugin sh did not finish in time");
  await eventually("the plugin to end", () => !isRunning(plugin));
});

test.skipIf(process.platform !== "linux")("at a terminal, a plugin may ask a question", async (context) => {
  const ask = `printf 'Code: ' >&2; read code; case $KUBERNETES_EXEC_INFO in *'"interactive":true'*) echo '{"status":{"token":"'$code'"}}'; esac`;
  const { path, apiServer } = await setUp(context, shellPlugin(ask));
  const command = `exec "${process.execPath}" "${CLI}" status --kubeconfig "${path}"`;
  const terminal = spawn("script", ["--quiet", "--command", command, "/dev/null"]);
  context.onTestFinished(() => terminal.kill());
  let screen = "";
  terminal.stdout.on("data", (text) => (screen += text));
  await eventually("the question", () => screen.includes("Code: "));
  terminal.stdin.write("1234\n");
  const [request] = await once(apiServer, "request");
  expect(request.headers.authorization).toBe("Bearer 1234");
});

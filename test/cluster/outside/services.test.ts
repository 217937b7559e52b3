// `ctx.service` from a pod. No cluster network exists here, so each cluster IP is taken to be 127.0.0.1.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Service } from "rouse";
import { eventually } from "rouse/testing";
import { expect, inject, test, vi } from "vitest";
import { freePort } from "../../../infra/sandbox/ports.js";
import { exposeService } from "../../../infra/sandbox/steering.js";
import { createAccount } from "../../../infra/testing/cluster.js";
import { connect } from "../../../shared/kube/connection.js";
import { kubeconfigAccess } from "../../../shared/kube/kubeconfig.js";
import { writeCertificates } from "../../support/certificates.js";
import { tempFolder } from "../../support/cli.js";
import { harnessFor } from "../../support/scenarios.js";
import { mirror } from "../core/widget.js";

const echo = (via) => async (request, response) => {
  const { method, url, headers } = request;
  response.end(JSON.stringify({ via, method, url, headers, body: await text(request) }));
};

async function portOf({ onTestFinished }, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** A Service `api` on `port`, whose pod answers through the API server's proxy, and a way to call it from a pod. */
async function setUp(context, port, resources = ["services", "services/proxy"]) {
  const rouse = await harnessFor(context, { controllers: mirror, installCrds: false, start: false });
  const { namespace } = rouse;
  const localPort = await portOf(context, createServer(echo("proxy")));
  await exposeService(rouse.admin, { namespace, name: "api", port, portName: "web", localPort });
  const rules = [{ apiGroups: [""], resources, verbs: ["get", "create"] }];
  const { server, caData } = inject("cluster");
  const files = { token: await createAccount(rouse, "pod", [{ namespace, rules }]), "ca.crt": caData, namespace };
  const folder = tempFolder(context);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  context.onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv("KUBECONFIG", "").stubEnv("HOME", folder).stubEnv("ROUSE_SERVICE_ACCOUNT_DIR", folder);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1").stubEnv("KUBERNETES_SERVICE_PORT", new URL(server).port);

  const access = await kubeconfigAccess();
  const onLoopback = (transport) => ({
    call: async (...args) =>
      JSON.parse(JSON.stringify(await transport.call(...args)).replace(/10\.96\.\d+\.\d+/g, "127.0.0.1")),
  });
  const connection = connect({
    ...access,
    dialService: (call, transport, signal) => access.dialService?.(call, onLoopback(transport), signal),
  });
  context.onTestFinished(connection.close);
  const call = (more) =>
    connection.call({ verb: "service", namespace, name: "api", port, method: "POST", path: "/", body: "hi", ...more });
  const answer = async (more) => JSON.parse((await call(more)).body);
  return { rouse, call, answer };
}

test("a pod dials a Service itself, by a port's number or name, and sends none of its credentials", async (context) => {
  const { answer } = await setUp(context, await portOf(context, createServer(echo("network"))));
  const seen = await answer({ path: "/a b/proxy/c", query: { q: "1 2" }, headers: { "x-own": "yes" } });
  expect(seen).toMatchObject({ via: "network", method: "POST", url: "/a%20b/proxy/c?q=1+2", body: "hi" });
  expect(Object.keys(seen.headers).sort()).toEqual(["connection", "content-length", "host", "user-agent", "x-own"]);
  expect(await answer({ port: "web" })).toMatchObject({ via: "network" });
});

test("like the proxy, it does not verify a Service's certificate", async (context) => {
  const read = writeCertificates(tempFolder(context));
  const server = createTlsServer({ cert: read("server.crt"), key: read("server.key") }, echo("network"));
  const { answer } = await setUp(context, await portOf(context, server));
  expect(await answer({ scheme: "https" })).toMatchObject({ via: "network" });
});

test("a request that a Service has received is not sent again through the proxy", async (context) => {
  const { call } = await setUp(context, await portOf(context, createServer()));
  expect(await call({ timeoutMs: 1000 })).toEqual({ code: 0, body: { message: expect.stringMatching(/went silent/) } });
});

test("the proxy is used when no connection can be made", async (context) => {
  const { answer } = await setUp(context, await freePort());
  await eventually("the proxy's answer", async () => (await answer()).via === "proxy");
});

test("the proxy is used when the account may not look the Service up", async (context) => {
  const { answer } = await setUp(context, await portOf(context, createServer(echo("network"))), ["services/proxy"]);
  await eventually("the proxy's answer", async () => (await answer()).via === "proxy");
});

test("a Service that could lead out of the cluster is left to the API server, which refuses it", async (context) => {
  const port = await portOf(context, createServer(echo("network")));
  const { rouse, answer } = await setUp(context, port);
  const specs = {
    external: { type: "ExternalName", externalName: "localhost", selector: { a: "b" } },
    "hand-made": {},
  };
  for (const [name, spec] of Object.entries(specs)) {
    await rouse.create(Service, { metadata: { name }, spec: { ...spec, ports: [{ port }] } });
    expect(await answer({ name })).toMatchObject({ kind: "Status", status: "Failure" });
  }
});

// The built command, on machines and networks that are less kind than a developer's.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { writeCertificates } from "../../support/certificates.js";
import { runCli, startCli, tempFolder } from "../../support/cli.js";

const loading = (name) => ({ NODE_OPTIONS: `--import=${new URL(`../../support/${name}.js`, import.meta.url)}` });

async function portOf({ onTestFinished }, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Resolves with the method of the first request to `server`, and rejects as soon as `rouse` reports a failure. */
function firstRequest(server, rouse, context) {
  const failed = rouse.exited.then(({ stderr, stdout }) => Promise.reject(new Error(stderr + stdout)));
  const request = once(server, "request", {
    signal: AbortSignal.any([context.signal, AbortSignal.timeout(Number(process.env.ROUSE_PATIENCE_MS ?? 60_000))]),
  });
  return Promise.race([request.then(([{ method }]) => method), failed]);
}

/** A forwarder for a namespace with nothing in it. All that it sends is its check-in. */
async function forward(context, flag, env) {
  const folder = tempFolder(context);
  const key = await runCli(context, ["key", "new", "edge", `--registry=${join(folder, "registry.json")}`]);
  writeFileSync(join(folder, "key"), key.stdout);
  const relay = flag.startsWith("--relay") ? [`--relay-key-file=${join(folder, "key")}`, "--allow-insecure"] : [];
  const args = ["forward", "--functions=akri", "--namespace=kube-public", "--cluster=edge", flag, ...relay];
  return startCli(context, args, {
    env: { KUBECONFIG: inject("cluster").kubeconfig, AWS_REGION: "us-east-1", ...env },
  });
}

describe("over a slow link with no IPv6, a name with both kinds of address is reached", () => {
  const env = loading("slow-link");
  test.for([
    ["a relay", (context, url) => forward(context, `--relay-url=${url}`, env)],
    ["SQS", (context, url) => forward(context, `--queue-url=${url}/1/q.fifo`, { ...env, AWS_ENDPOINT_URL: url })],
    [
      "Parameter Store",
      (context, url) =>
        startCli(context, ["cluster", "list", "--registry=ssm:/rouse"], {
          env: { ...env, AWS_ENDPOINT_URL: url, AWS_REGION: "us-east-1" },
        }),
    ],
  ])("for %s", async ([, start], context) => {
    const server = createServer();
    const rouse = await start(context, `http://dual.test:${await portOf(context, server)}`);
    expect(await firstRequest(server, rouse, context)).toBe("POST");
  });
});

test("a relay is reached when the CA that was added for it is an intermediate", async (context) => {
  const folder = tempFolder(context);
  const read = writeCertificates(folder);
  const server = createTlsServer({ cert: read("server.crt"), key: read("server.key") });
  const url = `https://127.0.0.1:${await portOf(context, server)}`;
  const rouse = await forward(context, `--relay-url=${url}`, { NODE_EXTRA_CA_CERTS: join(folder, "intermediate.crt") });
  expect(await firstRequest(server, rouse, context)).toBe("POST");
});

test("in a pod whose user has no home, a forwarder uses the service account and reaches SQS", async (context) => {
  const { server, caData, adminToken } = inject("cluster");
  const folder = tempFolder(context);
  for (const [name, text] of Object.entries({ token: adminToken, "ca.crt": caData, namespace: "default" }))
    writeFileSync(join(folder, name), text);
  const sqs = createServer();
  const url = `http://127.0.0.1:${await portOf(context, sqs)}`;
  const rouse = await forward(context, `--queue-url=${url}/1/q.fifo`, {
    ...loading("no-home"),
    KUBECONFIG: "",
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: new URL(server).port,
    ROUSE_SERVICE_ACCOUNT_DIR: folder,
    AWS_ENDPOINT_URL: url,
  });
  expect(await firstRequest(sqs, rouse, context)).toBe("POST");
});

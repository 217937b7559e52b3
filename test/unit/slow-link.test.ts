// The clients of a function on Lambda, where the `rouse` command does not set Node's defaults.
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { lambdaSsm } from "../../infra/clouds/aws/lambda-ssm.js";
import { connect } from "../../shared/kube/connection.js";
import { PROBE } from "../../shared/registry/silence-guard.js";
import "../support/slow-link.js";

async function dualStackServer() {
  const server = createServer((_request, response) => response.end('{"said":"hello"}')).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://dual.test:${server.address().port}`;
}

test("an API server is reached over a slow link with no IPv6", async () => {
  const connection = connect({ server: await dualStackServer(), credentials: async () => ({}) });
  expect(await connection.call(PROBE)).toEqual({ code: 200, body: { said: "hello" } });
});

test("Parameter Store is reached over a slow link with no IPv6", async () => {
  const keys = { AWS_ACCESS_KEY_ID: "local", AWS_SECRET_ACCESS_KEY: "local" };
  const ssm = lambdaSsm({ ...keys, AWS_REGION: "us-east-1", AWS_ENDPOINT_URL: await dualStackServer() });
  expect(await ssm.getParameter({ Name: "/a" })).toEqual({ said: "hello" });
});

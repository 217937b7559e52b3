// A Lambda function signs with aws4, which loads faster than the SDK. These tests compare it with the SDK's signer.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { SSM } from "@aws-sdk/client-ssm";
import { expect, test } from "vitest";
import { lambdaSsm } from "../../infra/clouds/aws/lambda-ssm.js";
import { eksToken } from "../../shared/registry/eks-token.js";
import { ssmStore } from "../../shared/registry/ssm-store.js";

const USER = { accessKeyId: "AKIDLOCAL", secretAccessKey: "local/+key" };
const ROLE = { ...USER, sessionToken: "a+b/c=(d)*" };

const sdkSigner = (region, credentials) =>
  new SSM({ region, credentials, endpoint: "http://127.0.0.1:1" }).config.signer();

test.for([
  ["eu-west-1", "sts.eu-west-1.amazonaws.com", ROLE],
  ["cn-north-1", "sts.cn-north-1.amazonaws.com.cn", USER],
])("an EKS token in %s is the URL that the SDK presigns", async ([region, host, credentials]) => {
  const signingDate = new Date("2026-03-04T05:06:07.890Z");
  const token = eksToken({ name: "prod", region }, credentials, signingDate.getTime());
  expect(token).toMatch(/^k8s-aws-v1\.[-\w]+$/);
  const url = new URL(Buffer.from(token.split(".")[1], "base64url").toString());

  const query = { Action: "GetCallerIdentity", Version: "2011-06-15" };
  const request = { method: "GET", path: "/", query, headers: { host, "x-k8s-aws-id": "prod" } };
  const signer = await sdkSigner(region, credentials);
  const signed = await signer.presign(request, { signingDate, signingService: "sts", expiresIn: 60 });
  expect([url.origin, Object.fromEntries(url.searchParams)]).toEqual([`https://${host}`, signed.query]);
});

/** Gives each request the next of `replies`. */
async function parameterStore({ onTestFinished }, ...replies) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ headers: request.headers, body: await text(request) });
    const [code, body] = replies.shift();
    if (code === 0) request.socket.destroy();
    else response.writeHead(code).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const ssm = lambdaSsm({
    AWS_ENDPOINT_URL: `http://127.0.0.1:${server.address().port}`,
    AWS_REGION: "eu-west-1",
    AWS_ACCESS_KEY_ID: ROLE.accessKeyId,
    AWS_SECRET_ACCESS_KEY: ROLE.secretAccessKey,
    AWS_SESSION_TOKEN: ROLE.sessionToken,
  });
  return { requests, store: ssmStore("/rouse", ssm) };
}

const FOUND = [200, { Parameter: { Value: "välue" } }];

test("a read of Parameter Store is signed as the SDK signs it", async (context) => {
  const { store, requests } = await parameterStore(context, FOUND);
  expect(await store.get("keys", "east")).toBe("välue");
  const [{ headers, body }] = requests;
  expect(JSON.parse(body)).toEqual({ Name: "/rouse/keys/east", WithDecryption: true });

  const signingDate = new Date(headers["x-amz-date"].replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
  const own = Object.fromEntries(
    ["host", "content-length", "content-type", "x-amz-target"].map((name) => [name, headers[name]]),
  );
  const signer = await sdkSigner("eu-west-1", ROLE);
  // The SDK adds a checksum header that only S3 requires.
  const unsignableHeaders = new Set(["x-amz-content-sha256"]);
  const signed = await signer.sign(
    { method: "POST", path: "/", headers: own, body },
    { signingDate, unsignableHeaders },
  );
  expect(headers.authorization).toBe(signed.headers.authorization);
  expect(headers["x-amz-security-token"]).toBe(ROLE.sessionToken);
});

test("throttling and a broken connection are tried again, three times at most", async (context) => {
  const throttled = [400, { __type: "ThrottlingException", message: "Rate exceeded" }];
  const { store } = await parameterStore(context, throttled, [0], FOUND, [503, {}], throttled, throttled, FOUND);
  expect(await store.get("keys", "east")).toBe("välue");
  await expect(store.get("keys", "east")).rejects.toThrow("ThrottlingException: Rate exceeded");
});

test("a missing parameter is absent, but a refusal is an error that names it", async (context) => {
  const denied = [400, { __type: "com.amazon#AccessDeniedException", Message: "not allowed" }];
  const { store } = await parameterStore(context, [400, { __type: "ParameterNotFound" }], denied);
  expect(await store.get("keys", "east")).toBeUndefined();
  await expect(store.get("keys", "east")).rejects.toThrow(
    "cannot read /rouse/keys/east in Parameter Store: AccessDeniedException: not allowed",
  );
});

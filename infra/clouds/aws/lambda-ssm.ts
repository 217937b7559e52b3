import type { OutgoingHttpHeaders } from "node:http";
import aws4 from "aws4";
import { awsHost, type AwsCredentials } from "../../../shared/registry/aws.js";
import type { Settings } from "../../../shared/registry/lookups.js";
import type { Ssm } from "../../../shared/registry/ssm-store.js";
import { backoff, pause, systemClock } from "../../../shared/runtime/clock.js";
import { isRecord } from "../../../shared/runtime/json.js";

const MAX_TRIES = 3;
const TIMEOUT_MS = 2000;

/** Lambda hands a function its role's credentials in these variables. */
export function lambdaCredentials(env: Settings): AwsCredentials {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  if (!accessKeyId || !secretAccessKey) throw new Error("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set");
  return { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN };
}

/** A connection of its own, as an idle one may not survive the function being frozen. */
async function post(
  url: URL,
  headers: OutgoingHttpHeaders | undefined,
  body: string,
): Promise<{ code: number; text: string }> {
  const { request } = await (url.protocol === "http:" ? import("node:http") : import("node:https"));
  return new Promise((resolve, reject) => {
    const options = { method: "POST", headers, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) };
    request(url, options, (response) => {
      let text = "";
      response.setEncoding("utf8").on("error", reject);
      response.on("data", (chunk: string) => (text += chunk));
      response.on("end", () => resolve({ code: response.statusCode ?? 0, text }));
    })
      .on("error", reject)
      .end(body);
  });
}

function parse(text: string): Record<string, unknown> | undefined {
  try {
    const json: unknown = JSON.parse(text);
    return isRecord(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

/** Parameter Store without the SDK, whose loading would be most of a cold start. */
export function lambdaSsm(env: Settings): Ssm {
  const region = env.AWS_REGION ?? "";
  if (!region) throw new Error("AWS_REGION is not set");
  const url = new URL(env.AWS_ENDPOINT_URL_SSM || env.AWS_ENDPOINT_URL || `https://${awsHost("ssm", region)}`);

  async function call(action: string, input: object): Promise<object> {
    const body = JSON.stringify(input);
    const headers = { "content-type": "application/x-amz-json-1.1", "x-amz-target": `AmazonSSM.${action}` };
    for (let tries = 1; ; tries++) {
      const request = { service: "ssm", region, host: url.host, path: url.pathname, headers, body };
      const signed = aws4.sign(request, lambdaCredentials(env));
      const { code, text } = await post(url, signed.headers, body).catch((error: unknown) => {
        if (tries === MAX_TRIES) throw error;
        return { code: 0, text: "" };
      });
      const reply = parse(text);
      if (code === 200 && reply) return reply;
      const name = String(reply?.__type ?? `HTTP ${code}`).replace(/^.*#/, "");
      const passing = code === 0 || code >= 500 || name === "ThrottlingException";
      if (!passing || tries === MAX_TRIES) {
        const detail = reply?.message ?? reply?.Message;
        throw Object.assign(new Error(typeof detail === "string" ? `${name}: ${detail}` : name), { name });
      }
      await pause(systemClock, backoff(tries, 100, 1000, Math.random()));
    }
  }

  return {
    getParameter: (input) => call("GetParameter", input),
    getParametersByPath: (input) => call("GetParametersByPath", input),
    putParameter: (input) => call("PutParameter", input),
    deleteParameter: (input) => call("DeleteParameter", input),
  };
}

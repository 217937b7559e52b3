// Signature Version 4, for the two requests on a function's cold start. The SDK would take longer to load than Node does.
import { createHmac, hash } from "node:crypto";

export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export interface Signing {
  credentials: AwsCredentials;
  region: string;
  service: string;
  now: number;
}

type Fields = Record<string, string>;

const ALGORITHM = "AWS4-HMAC-SHA256";

const stampOf = (now: number): string => new Date(now).toISOString().replace(/[-:]|\.\d+/g, "");
const scopeOf = ({ now, region, service }: Signing): string =>
  `${stampOf(now).slice(0, 8)}/${region}/${service}/aws4_request`;
const sorted = (fields: Fields): [string, string][] => Object.entries(fields).sort(([a], [b]) => (a < b ? -1 : 1));
const namesOf = (headers: Fields): string => Object.keys(headers).sort().join(";");
const escape = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

function signatureOf(
  signing: Signing,
  method: string,
  path: string,
  query: string,
  headers: Fields,
  body = "",
): string {
  const lines = sorted(headers).map(([name, value]) => `${name}:${value}`);
  const request = [method, path, query, ...lines, "", namesOf(headers), hash("sha256", body)].join("\n");
  const text = [ALGORITHM, stampOf(signing.now), scopeOf(signing), hash("sha256", request)].join("\n");
  let key = Buffer.from(`AWS4${signing.credentials.secretAccessKey}`);
  for (const part of [...scopeOf(signing).split("/"), text]) key = createHmac("sha256", key).update(part).digest();
  return key.toString("hex");
}

export function awsHost(service: string, region: string): string {
  return `${service}.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
}

/** All the headers of a signed POST. Header names must be in lower case. */
export function signedPost(signing: Signing, url: URL, given: Fields, body: string): Fields {
  const { accessKeyId, sessionToken } = signing.credentials;
  const headers: Fields = { ...given, host: url.host, "x-amz-date": stampOf(signing.now) };
  if (sessionToken) headers["x-amz-security-token"] = sessionToken;
  const signature = signatureOf(signing, "POST", url.pathname, "", headers, body);
  const credential = `Credential=${accessKeyId}/${scopeOf(signing)}`;
  return {
    ...headers,
    authorization: `${ALGORITHM} ${credential}, SignedHeaders=${namesOf(headers)}, Signature=${signature}`,
  };
}

/** A URL that anyone may GET, if they also send `given`. */
export function presignedUrl(signing: Signing, host: string, parameters: Fields, given: Fields): string {
  const { accessKeyId, sessionToken } = signing.credentials;
  const headers = { ...given, host };
  const query = sorted({
    ...parameters,
    "X-Amz-Algorithm": ALGORITHM,
    "X-Amz-Credential": `${accessKeyId}/${scopeOf(signing)}`,
    "X-Amz-Date": stampOf(signing.now),
    "X-Amz-SignedHeaders": namesOf(headers),
    ...(sessionToken ? { "X-Amz-Security-Token": sessionToken } : {}),
  })
    .map(([name, value]) => `${escape(name)}=${escape(value)}`)
    .join("&");
  return `https://${host}/?${query}&X-Amz-Signature=${signatureOf(signing, "GET", "/", query, headers)}`;
}

import { readFile } from "node:fs/promises";
import type { Agent } from "node:http";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { decodeText } from "../runtime/decode-text.js";
import { messageOf } from "../runtime/text.js";
import { pluginName, runPlugin, type PluginCredential } from "./credential-plugin.js";
import type { Credentials, CredentialSource } from "./credentials.js";
import type { Chosen, Cluster, User } from "./kubeconfig-files.js";

async function fileText(field: string, path: string): Promise<string> {
  try {
    return decodeText(await readFile(path));
  } catch (error) {
    throw new Error(`cannot read ${field}: ${messageOf(error)}`, { cause: error });
  }
}

/** The PEM text in the file that `field` names, or in its twin that ends in `-data`. */
async function pemOf<Field extends string>(
  entry: Record<NoInfer<Field | `${Field}-data`>, string>,
  field: Field,
): Promise<string | undefined> {
  const data = entry[`${field}-data`];
  if (!entry[field] && !data) return undefined;
  const pem = entry[field] ? await fileText(field, entry[field]) : decodeText(Buffer.from(data, "base64"));
  if (pem.includes("-----BEGIN ")) return pem;
  throw new Error(
    `${field}${entry[field] ? "" : "-data"} holds no PEM ${field === "client-key" ? "key" : "certificate"}`,
  );
}

/** As in kubectl, the file wins while it can be read, because it is the one that gets renewed. */
async function tokenOf(user: User): Promise<string> {
  const path = user.tokenFile || (user.token ? "" : user["token-file"]);
  if (!path) return user.token.trim();
  const stored = await fileText("tokenFile", path).catch((error: unknown) => (user.token ? "" : Promise.reject(error)));
  const token = stored.trim() || user.token.trim();
  if (!token) throw new Error(`the tokenFile ${path} is empty`);
  return token;
}

function impersonationOf(user: User): Credentials["impersonate"] {
  const escaped = (key: string): string =>
    encodeURIComponent(key).replace(/[()]/g, (bracket) => (bracket === "(" ? "%28" : "%29"));
  const extra = Object.entries(user["as-user-extra"] ?? {}).map(
    ([key, values]) => [`extra-${escaped(key)}`, values] as const,
  );
  const more = [
    ["uid", user["as-uid"] ? [user["as-uid"]] : []] as const,
    ["group", user["as-groups"]] as const,
    ...extra,
  ];
  const given = more.filter(([, values]) => values.length > 0);
  if (!user.as && given.length > 0) throw new Error('as-uid, as-groups and as-user-extra need "as" to name a user');
  if (!user.as) return undefined;
  // Node writes each character of a header as one byte, and the API server reads UTF-8.
  const bytes = (value: string): string => Buffer.from(value).toString("latin1");
  const all = [["user", [user.as]] as const, ...given];
  return Object.fromEntries(all.map(([name, values]) => [`impersonate-${name}`, values.map(bytes)]));
}

/** Kubernetes' client library is large, so it is loaded only for a proxy or an `auth-provider`. */
async function libraryConfig(
  server: string,
  extra: { proxyUrl?: string; authProvider?: unknown },
): Promise<KubeConfig> {
  // The package's index loads the whole generated API. infra/build/entry-points.js bundles this module without it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  const cluster = { name: "cluster", server, skipTLSVerify: false, proxyUrl: extra.proxyUrl };
  config.loadFromClusterAndUser(cluster, { name: "user", authProvider: extra.authProvider });
  return config;
}

async function applied(config: KubeConfig): Promise<RequestOptions & { headers: { Authorization?: string } }> {
  const options = { headers: {} };
  await config.applyToHTTPSOptions(options);
  return options;
}

async function proxyAgent({ server, "proxy-url": proxyUrl }: Cluster): Promise<Agent | undefined> {
  if (!proxyUrl) return undefined;
  // The URL is not quoted, as it can hold a password.
  if (!/^(https?|socks\w*):\/\//.test(proxyUrl) || !URL.canParse(proxyUrl)) {
    throw new Error("proxy-url must be a URL that starts with http://, https:// or socks5://");
  }
  // kubectl lets a SOCKS proxy resolve the server's name, which the library does only for "socks5h".
  const { agent } = await applied(await libraryConfig(server, { proxyUrl: proxyUrl.replace(/^socks5:/, "socks5h:") }));
  // The library leaves every TLS option undefined on the agent, where it would erase the request's own.
  return typeof agent === "object" ? Object.assign(agent, { keepAlive: true, options: { path: null } }) : undefined;
}

/** kubectl sends no credentials in the clear. Rouse does only where the kubeconfig has given up on TLS. */
const maySendCredentials = (cluster: Cluster): boolean =>
  /^https:/i.test(cluster.server) || cluster["insecure-skip-tls-verify"];

/** The credentials of one context. Files are read at each call, and a plugin runs again once its answer has expired. */
export function credentialSource({ cluster, user }: Chosen): CredentialSource {
  let agent: Promise<Agent | undefined> | undefined;
  let provider: Promise<KubeConfig> | undefined;
  let issued: PluginCredential | undefined;

  async function logIn(
    ca: string | undefined,
    signal?: AbortSignal,
  ): Promise<{ authorization?: string; cert?: string; key?: string }> {
    const cert = await pemOf(user, "client-certificate");
    const key = cert && (await pemOf(user, "client-key"));
    if (cert && !key) throw new Error("the user has a client certificate, but has no client-key");
    const token = await tokenOf(user);
    if (token) return { cert, key, authorization: `Bearer ${token}` };
    if (user["auth-provider"]) {
      provider ??= libraryConfig("https://unused.invalid", { authProvider: user["auth-provider"] });
      const { headers, cert: ownCert, key: ownKey } = await applied(await provider);
      return {
        cert: ownCert?.toString() ?? cert,
        key: ownKey?.toString() ?? key,
        authorization: headers.Authorization,
      };
    }
    if (user.username) {
      return {
        cert,
        key,
        authorization: `Basic ${Buffer.from(`${user.username}:${user.password}`).toString("base64")}`,
      };
    }
    if (cert || !user.exec) return { cert, key };
    if (!(issued && issued.expires > Date.now())) issued = await runPlugin(user.exec, cluster, ca, signal);
    return { cert: issued.cert, key: issued.key, authorization: issued.token && `Bearer ${issued.token}` };
  }

  return {
    waitsFor: user.exec ? pluginName(user.exec) : undefined,
    async credentials(_refused, signal) {
      const route = { impersonate: impersonationOf(user), agent: await (agent ??= proxyAgent(cluster)) };
      if (!maySendCredentials(cluster)) return route;
      const ca = await pemOf(cluster, "certificate-authority");
      const { authorization, cert, key } = await logIn(ca, signal);
      const rejectUnauthorized = !cluster["insecure-skip-tls-verify"];
      const servername = cluster["tls-server-name"] || undefined;
      return { ...route, authorization, tls: { ca, cert, key, rejectUnauthorized, servername } };
    },
  };
}

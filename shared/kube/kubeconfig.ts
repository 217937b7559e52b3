import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import type { KubeConfig } from "@kubernetes/client-node";
import { decodeText } from "../runtime/decode-text.js";
import { messageOf } from "../runtime/text.js";
import type { Access, Credentials } from "./connection.js";

export interface KubeconfigOptions {
  /** A path, or several as in `KUBECONFIG`, which is the default. */
  kubeconfig?: string;
  context?: string;
}

export interface KubeconfigAccess extends Access {
  context: string;
  /** The context's namespace, or the pod's. */
  namespace: string;
}

const IN_CLUSTER = "in-cluster";

const serviceAccountFile = (name: string): string =>
  join(process.env.ROUSE_SERVICE_ACCOUNT_DIR || "/var/run/secrets/kubernetes.io/serviceaccount", name);

/** Reads the service account's files directly, so that a forwarder in a pod spends no memory on the client library. */
async function podAccess(host: string): Promise<KubeconfigAccess> {
  const read = async (file: string): Promise<string> => (await readFile(serviceAccountFile(file), "utf8")).trim();
  return {
    server: `https://${host.includes(":") ? `[${host}]` : host}:${process.env.KUBERNETES_SERVICE_PORT ?? 443}`,
    context: IN_CLUSTER,
    namespace: await read("namespace"),
    credentials: async () => ({ authorization: `Bearer ${await read("token")}`, tls: { ca: await read("ca.crt") } }),
  };
}

/** As in kubectl, the first file to define a name wins, and so does the first `current-context`. */
async function merge(paths: string[]): Promise<KubeConfig> {
  // The package's index loads the whole generated API. infra/build/entry-points.js bundles this module without it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const merged = new KubeConfig();
  const add = <T extends { name: string }>(into: T[], from: T[]): void => {
    into.push(...from.filter((item) => !into.some(({ name }) => name === item.name)));
  };
  for (const path of paths) {
    const file = new KubeConfig();
    try {
      const text = decodeText(await readFile(path));
      if (/^\s*(#.*)?$/.test(text)) continue;
      file.loadFromString(text);
      file.makePathsAbsolute(join(path, ".."));
    } catch (error) {
      // Only the first line: the rest quotes the file, credentials included.
      throw new Error(
        `cannot read the kubeconfig ${path}: ${messageOf(error).split("\n")[0]}; fix it or set KUBECONFIG`,
        {
          cause: error,
        },
      );
    }
    add(merged.clusters, file.clusters);
    add(merged.users, file.users);
    add(merged.contexts, file.contexts);
    merged.currentContext ||= file.currentContext;
  }
  return merged;
}

async function load(paths: string[], context: string | undefined): Promise<KubeConfig> {
  const merged = await merge(paths);
  if (context) merged.currentContext = context;
  if (!merged.getContextObject(merged.currentContext)) {
    const known = merged.contexts.map(({ name }) => name).join(", ") || "none";
    const problem = merged.currentContext ? `has no context "${merged.currentContext}"` : "has no current context";
    throw new Error(`the kubeconfig ${paths.join(", ")} ${problem}; pass --context (it has: ${known})`);
  }
  return merged;
}

async function credentialsOf(config: KubeConfig): Promise<Credentials> {
  const headers: Record<string, string | undefined> = {};
  const options: RequestOptions = { headers };
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, rejectUnauthorized, auth, agent } = options;
  const cluster = config.getCurrentCluster();
  return {
    authorization: headers.Authorization ?? (auth ? `Basic ${Buffer.from(auth).toString("base64")}` : undefined),
    impersonate: headers["Impersonate-User"],
    tls: { ca, cert, key, rejectUnauthorized: rejectUnauthorized ?? true, servername: cluster?.tlsServerName },
    agent: cluster?.proxyUrl && typeof agent === "object" ? Object.assign(agent, { keepAlive: true }) : undefined,
  };
}

/** Finds the cluster as kubectl does: the given files, `KUBECONFIG`, `~/.kube/config`, then the pod's own account. */
function locate({ kubeconfig }: KubeconfigOptions): { paths: string[] } | { podHost: string } {
  const named = kubeconfig || process.env.KUBECONFIG;
  const wanted = named ? named.split(delimiter).filter(Boolean) : [join(homedir(), ".kube", "config")];
  const paths = wanted.filter((path) => existsSync(path));
  if (paths.length > 0) return { paths };
  const podHost = process.env.KUBERNETES_SERVICE_HOST;
  if (!named && podHost && existsSync(serviceAccountFile("token"))) return { podHost };
  throw new Error(`no kubeconfig at ${wanted.join(", ")}; set KUBECONFIG, or start a cluster with "rouse sandbox"`);
}

/** Every context, whether or not it works. */
export async function contextNames(options: KubeconfigOptions): Promise<string[]> {
  const found = locate(options);
  if ("podHost" in found) return [IN_CLUSTER];
  const { contexts } = await merge(found.paths);
  if (contexts.length === 0) throw new Error(`the kubeconfig ${found.paths.join(", ")} has no context`);
  return contexts.map(({ name }) => name);
}

export async function kubeconfigAccess(options: KubeconfigOptions = {}): Promise<KubeconfigAccess> {
  const found = locate(options);
  if ("podHost" in found) return podAccess(found.podHost);
  const { paths } = found;
  let config = await load(paths, options.context);
  const context = config.currentContext;
  const server = config.getCurrentCluster()?.server;
  if (!server || !URL.canParse(server)) {
    throw new Error(`the context "${context}" has no valid server address; fix ${paths.join(", ")} or pass --context`);
  }
  return {
    server,
    context,
    namespace: config.getContextObject(context)?.namespace ?? "default",
    async credentials(refused) {
      // Loading again picks up a rewritten token, and forgets what an exec plugin last returned.
      if (refused) config = await load(paths, context);
      return credentialsOf(config);
    },
  };
}

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import type { Access } from "./connection.js";
import { serviceDialer } from "./service-dialer.js";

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

/** Reads the service account's files directly, so that a forwarder in a pod spends no memory on reading kubeconfigs. */
async function podAccess(host: string): Promise<KubeconfigAccess> {
  const read = async (file: string): Promise<string> => (await readFile(serviceAccountFile(file), "utf8")).trim();
  return {
    server: `https://${host.includes(":") ? `[${host}]` : host}:${process.env.KUBERNETES_SERVICE_PORT ?? 443}`,
    context: IN_CLUSTER,
    namespace: await read("namespace"),
    credentials: async () => ({ authorization: `Bearer ${await read("token")}`, tls: { ca: await read("ca.crt") } }),
    dialService: serviceDialer(),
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
  const { contextsIn } = await import("./kubeconfig-files.js");
  const names = await contextsIn(found.paths);
  if (names.length === 0) throw new Error(`the kubeconfig ${found.paths.join(", ")} has no context`);
  return names;
}

export async function kubeconfigAccess(options: KubeconfigOptions = {}): Promise<KubeconfigAccess> {
  const found = locate(options);
  if ("podHost" in found) return podAccess(found.podHost);
  const { chooseContext } = await import("./kubeconfig-files.js");
  const { credentialSource } = await import("./kubeconfig-credentials.js");
  const chosen = await chooseContext(found.paths, options.context);
  const { context, namespace, cluster } = chosen;
  let source = credentialSource(chosen);
  return {
    server: cluster.server,
    context,
    namespace,
    waitsFor: source.waitsFor,
    async credentials(refused, signal) {
      if (refused) {
        // Loading again picks up a rewritten token, and forgets what a plugin last returned.
        const again = await chooseContext(found.paths, context);
        if (again.cluster.server !== cluster.server)
          throw new Error(`the context "${context}" now names another server`);
        source = credentialSource(again);
      }
      return source.credentials(refused, signal);
    },
  };
}

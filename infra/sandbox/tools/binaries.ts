import { existsSync } from "node:fs";
import type { ToolOptions } from "./cache.js";
import { condaBinDir, condaEnvironment, findCondaClient } from "./conda.js";
import { findProgram } from "./programs.js";
import { downloadReleases, KUBERNETES_VERSION, OFFICIAL_SITES, type ReleaseSites } from "./releases.js";

const SERVERS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
export type Server = (typeof SERVERS)[number];
export type Binaries = Record<Server, string> & { kubectl: string | undefined };

const RELEASE_ARCH: Partial<Record<string, string>> = { x64: "amd64", arm64: "arm64" };
const DO_IT_YOURSELF = `put ${SERVERS.join(", ")} in one directory and set ROUSE_K8S_BIN to it`;

export interface BinaryOptions extends ToolOptions {
  /** A release of Kubernetes, such as `1.29.4`. It wins over the environment. */
  kubernetesVersion?: string;
  platform?: NodeJS.Platform;
  arch?: string;
  sites?: ReleaseSites;
}

/** Finds the control plane's programs, and installs them into the cache if the machine has none. */
export async function findBinaries(options: BinaryOptions = {}): Promise<Binaries> {
  const { env = process.env } = options;
  if (env.ROUSE_K8S_BIN && !options.kubernetesVersion) {
    return binariesIn(env.ROUSE_K8S_BIN, env, `ROUSE_K8S_BIN (${env.ROUSE_K8S_BIN})`);
  }
  const asked = options.kubernetesVersion || env.ROUSE_K8S_VERSION;
  if (!asked && env.PATH && missingFrom(env.PATH).length === 0) return binariesIn(env.PATH, env);
  return binariesIn(await install(asked ? releaseNumber(asked) : KUBERNETES_VERSION, options), env);
}

function releaseNumber(asked: string): string {
  const version = /^v?(1\.\d+\.\d+)$/.exec(asked.trim())?.[1];
  if (version) return version;
  throw new Error(`The sandbox's Kubernetes version must be a whole release number, such as 1.29.4, not "${asked}".`);
}

async function install(version: string, options: BinaryOptions): Promise<string> {
  const { env = process.env, platform = process.platform, arch = process.arch, sites = OFFICIAL_SITES } = options;
  if (platform === "win32") throw new Error("kube-apiserver does not run on Windows. Run the sandbox inside WSL.");

  const explain = (cause: unknown): never => {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`Installing Kubernetes failed. ${reason}\nTry again, or ${DO_IT_YOURSELF}.`, { cause });
  };
  const packages = [`kubernetes-server=${version}`, `kubernetes-client=${version}`, "etcd=3.4.16"];
  if (findCondaClient(env) || existsSync(condaBinDir("kubernetes", packages, env))) {
    return condaEnvironment("kubernetes", packages, options).catch(explain);
  }
  const releaseArch = RELEASE_ARCH[arch];
  if (platform === "linux" && releaseArch) return downloadReleases(version, releaseArch, sites, options).catch(explain);

  throw new Error(
    `The sandbox needs Kubernetes ${version} and etcd. Install micromamba (on macOS: brew install ` +
      `micromamba) and run this again, or ${DO_IT_YOURSELF}.`,
  );
}

function missingFrom(searchPath: string): Server[] {
  return SERVERS.filter((name) => !findProgram(name, searchPath));
}

function binariesIn(searchPath: string, env: NodeJS.ProcessEnv, described = searchPath): Binaries {
  const find = (name: Server) => {
    const path = findProgram(name, searchPath);
    if (!path) throw new Error(`${described} has no executable ${missingFrom(searchPath).join(", ")}.`);
    return path;
  };
  return {
    etcd: find("etcd"),
    "kube-apiserver": find("kube-apiserver"),
    "kube-controller-manager": find("kube-controller-manager"),
    "kube-scheduler": find("kube-scheduler"),
    kubectl: findProgram("kubectl", searchPath) ?? findProgram("kubectl", env.PATH),
  };
}

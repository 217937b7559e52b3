import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { cached, type ToolOptions } from "./cache.js";
import { runProgram } from "./programs.js";

/** The release that the sandbox runs unless it is asked for another. */
export const KUBERNETES_VERSION = "1.34.3";
const ETCD_VERSION = "3.6.4";

export interface ReleaseSites {
  kubernetes: string;
  etcd: string;
}

export const OFFICIAL_SITES: ReleaseSites = {
  kubernetes: "https://dl.k8s.io/release",
  etcd: "https://github.com/etcd-io/etcd/releases/download",
};

/** Downloads the Linux releases into the cache, checks them against their published SHA-256, and returns where. */
export function downloadReleases(
  version: string,
  arch: string,
  sites: ReleaseSites,
  { env = process.env, onProgress }: ToolOptions,
): Promise<string> {
  return cached(`releases-${version}-${ETCD_VERSION}-${arch}`, env, async (dir) => {
    for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"]) {
      onProgress?.(`Downloading ${name} ${version} (first run only)`);
      const url = `${sites.kubernetes}/v${version}/bin/linux/${arch}/${name}`;
      const checksum = await (await get(`${url}.sha256`)).text();
      await download(url, checksum, join(dir, name));
    }

    onProgress?.(`Downloading etcd ${ETCD_VERSION} (first run only)`);
    const release = `${sites.etcd}/v${ETCD_VERSION}`;
    const folder = `etcd-v${ETCD_VERSION}-linux-${arch}`;
    const file = `${folder}.tar.gz`;
    const checksums = await (await get(`${release}/SHA256SUMS`)).text();
    const checksum = checksums.split("\n").find((line) => line.trim().endsWith(file));
    if (!checksum) throw new Error(`${release}/SHA256SUMS does not list ${file}.`);
    const archive = join(dir, file);
    await download(`${release}/${file}`, checksum, archive);
    await runProgram("tar", ["-xzf", archive, "-C", dir, "--strip-components=1", `${folder}/etcd`], process.env);
    await rm(archive);
  });
}

async function download(url: string, checksumLine: string, path: string): Promise<void> {
  const { body } = await get(url);
  const hash = createHash("sha256");
  async function* hashed() {
    for await (const chunk of body ?? []) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed, createWriteStream(path, { mode: 0o755 })).catch((cause: unknown) => {
    throw new Error(`Downloading ${url} broke off: ${String(cause)}`, { cause });
  });

  const [expected] = checksumLine.trim().split(/\s/);
  const actual = hash.digest("hex");
  if (actual !== expected) throw new Error(`${url} has the checksum ${actual}, but ${expected} was published.`);
}

async function get(url: string): Promise<Response> {
  const response = await fetch(url).catch((cause: unknown) => {
    throw new Error(`Cannot reach ${url}.`, { cause });
  });
  if (!response.ok) throw new Error(`Downloading ${url} failed with HTTP ${response.status}.`);
  return response;
}

import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { hostname, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { findBinaries } from "../../infra/sandbox/tools/binaries.js";
import { cached, shortHash } from "../../infra/sandbox/tools/cache.js";
import { condaEnvironment } from "../../infra/sandbox/tools/conda.js";

const SERVERS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

let dir: string;
let env: { ROUSE_CACHE_DIR: string; PATH: string };

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "rouse-tools-"));
  env = { ROUSE_CACHE_DIR: join(dir, "cache"), PATH: join(dir, "bin") };
});
afterEach(() => rmSync(dir, { recursive: true }));

function program(path: string, script = ""): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}\n`, { mode: 0o755 });
}

/** Serves stand-in releases. `published` may alter a file after its checksum was taken. */
async function releaseSites(published = (_name: string, content: Buffer) => content) {
  const sha256 = (content: Buffer) => createHash("sha256").update(content).digest("hex");
  const folder = "etcd-v3.6.4-linux-amd64";
  program(join(dir, folder, "etcd"), "echo etcd");
  const archive = execFileSync("tar", ["-czf", "-", "-C", dir, folder]);
  const server = createServer(({ url = "" }, response) => {
    const name = url.split("/").at(-1) ?? "";
    if (name === "SHA256SUMS") response.end(`0  other.zip\n${sha256(archive)}  ${folder}.tar.gz\n`);
    else if (name.endsWith(".sha256")) response.end(sha256(Buffer.from(name.replace(".sha256", ""))));
    else response.end(published(name, name.endsWith(".tar.gz") ? archive : Buffer.from(name)));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { env, platform: "linux", arch: "x64", sites: { kubernetes: site, etcd: site } } as const;
}

describe("findBinaries", () => {
  it("prefers ROUSE_K8S_BIN to PATH, and names what it lacks", async () => {
    const options = await releaseSites();
    for (const name of SERVERS) program(join(env.PATH, name));
    expect((await findBinaries(options)).etcd).toBe(join(env.PATH, "etcd"));

    program(join(dir, "own", "etcd"));
    await expect(findBinaries({ ...options, env: { ...env, ROUSE_K8S_BIN: join(dir, "own") } })).rejects.toThrow(
      /ROUSE_K8S_BIN .* has no executable kube-apiserver, kube-controller-manager, kube-scheduler/,
    );
  });

  it("installs the release in ROUSE_K8S_VERSION although PATH has another, and refuses half a number", async () => {
    const options = await releaseSites();
    for (const name of SERVERS) program(join(env.PATH, name));
    const asking = (version: string) => findBinaries({ ...options, env: { ...env, ROUSE_K8S_VERSION: version } });
    expect((await asking("v1.29.4"))["kube-apiserver"]).toContain("releases-1.29.4-");
    await expect(asking("1.29")).rejects.toThrow('such as 1.29.4, not "1.29"');
  });

  it("downloads the releases on Linux when there is no conda client", async () => {
    const binaries = await findBinaries(await releaseSites());
    expect(readFileSync(binaries["kube-scheduler"], "utf8")).toBe("kube-scheduler");
    expect(readFileSync(binaries.etcd, "utf8")).toContain("echo etcd");
  });

  it.each(["kubectl", ".tar.gz"])("keeps nothing when the checksum of %s differs", async (damaged) => {
    const options = await releaseSites((name, content) => (name.endsWith(damaged) ? content.subarray(1) : content));
    await expect(findBinaries(options)).rejects.toThrow(`${damaged} has the checksum`);
    expect(readdirSync(env.ROUSE_CACHE_DIR)).toEqual([]);
  });

  it("says what to install where it can do nothing itself", async () => {
    await expect(findBinaries({ ...(await releaseSites()), platform: "darwin" })).rejects.toThrow("Install micromamba");
  });
});

describe("condaEnvironment", () => {
  it("installs once, from conda-forge alone", async () => {
    program(join(env.PATH, "mamba"), `echo "$@" >> '${dir}/calls'; mkdir -p "$5/bin"`);
    const bin = await condaEnvironment("node", ["nodejs=24"], { env });
    expect(await condaEnvironment("node", ["nodejs=24"], { env })).toBe(bin);
    expect(readdirSync(bin)).toEqual([]);
    expect(readFileSync(join(dir, "calls"), "utf8")).toMatch(
      /^create .* --override-channels --channel conda-forge nodejs=24\n$/,
    );
  });

  it("passes on why the client failed", async () => {
    program(join(env.PATH, "conda"), "echo nothing provides it >&2; exit 1");
    await expect(condaEnvironment("node", ["nodejs=24"], { env })).rejects.toThrow("nothing provides it");
  });
});

describe("the cache", () => {
  it("gives racing installs the one that finished first", async () => {
    const entry = await cached("tool", env, async (slow) => {
      await cached("tool", env, async (fast) => writeFileSync(join(fast, "who"), "fast"));
      writeFileSync(join(slow, "who"), "slow");
    });
    expect(readFileSync(join(entry, "who"), "utf8")).toBe("fast");
    expect(readdirSync(env.ROUSE_CACHE_DIR)).toHaveLength(2);
  });

  it("clears away what a killed install left", async () => {
    const abandoned = `tool.${shortHash(hostname())}.${spawnSync("true").pid}.abcdef`;
    mkdirSync(join(env.ROUSE_CACHE_DIR, abandoned), { recursive: true });
    await cached("tool", env, async () => {});
    expect(readdirSync(env.ROUSE_CACHE_DIR)).not.toContain(abandoned);
  });

  it("installs again when the directory behind an entry was deleted", async () => {
    rmSync(realpathSync(await cached("tool", env, async () => {})), { recursive: true });
    expect(readdirSync(await cached("tool", env, async (fresh) => writeFileSync(join(fresh, "a"), "")))).toEqual(["a"]);
  });
});

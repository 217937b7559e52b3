import { spawn } from "node:child_process";
import { isatty } from "node:tty";
import * as z from "zod/mini";
import { readBody } from "../runtime/http.js";
import { parseJsonObject } from "../runtime/json.js";
import type { Cluster, Exec } from "./kubeconfig-files.js";

/** With no terminal, nobody can interrupt a plugin that hangs, and a watch would wait for it for ever. */
const UNATTENDED_MS = 120_000;
const MAX_OUTPUT_BYTES = 1024 * 1024;
const CLUSTER_EXTENSION = "client.authentication.k8s.io/exec";

const optionalText = z.nullish(z.string());
const outputSchema = z.object({
  status: z.object({
    token: optionalText,
    clientCertificateData: optionalText,
    clientKeyData: optionalText,
    expirationTimestamp: optionalText,
  }),
});

export interface PluginCredential {
  token?: string;
  cert?: string;
  key?: string;
  /** Milliseconds since the Unix epoch. A credential with no expiry is good until the server refuses it. */
  expires: number;
}

export const pluginName = ({ command }: Exec): string => `the credential plugin ${command}`;

/** The `ExecCredential` that a plugin finds in `KUBERNETES_EXEC_INFO`. */
function execInfo(exec: Exec, cluster: Cluster, ca: string | undefined, interactive: boolean): string {
  const about = {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"] || undefined,
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"] || undefined,
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"] || undefined,
    "disable-compression": cluster["disable-compression"] || undefined,
    config: cluster.extensions.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
  const spec = { cluster: exec.provideClusterInfo ? about : undefined, interactive };
  return JSON.stringify({ kind: "ExecCredential", apiVersion: exec.apiVersion, spec });
}

/** Runs the plugin, and returns what it printed. What it writes to standard error is for the user. */
function outputOf(exec: Exec, info: string, interactive: boolean, signal: AbortSignal | undefined): Promise<string> {
  const env = { ...process.env, ...Object.fromEntries(exec.env.map(({ name, value }) => [name, value])) };
  return new Promise((resolve, reject) => {
    // Only a terminal is handed over. A pipe would stay open for as long as any child of the plugin lives.
    const plugin = spawn(exec.command, exec.args, {
      env: { ...env, KUBERNETES_EXEC_INFO: info },
      stdio: [interactive ? "inherit" : "ignore", "pipe", isatty(2) ? "inherit" : "pipe"],
    });
    plugin.stderr?.on("data", (chunk: Buffer) => process.stderr.write(chunk));
    const stop = (problem: string): void => {
      reject(new Error(`${pluginName(exec)} ${problem}`));
      // A plugin that may be prompting gets the chance to restore the terminal.
      plugin.kill(interactive ? "SIGTERM" : "SIGKILL");
      for (const stream of plugin.stdio) stream?.destroy();
      plugin.unref();
      release();
    };
    const giveUp = (): void => stop("did not finish in time");
    const timer = isatty(0) ? undefined : setTimeout(giveUp, UNATTENDED_MS);
    const release = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      process.off("exit", giveUp);
    };
    signal?.addEventListener("abort", giveUp);
    process.on("exit", giveUp);

    const output = readBody(plugin.stdout ?? [], MAX_OUTPUT_BYTES).then(String);
    output.catch(() => stop("printed no ExecCredential"));
    plugin.on("error", ({ code }: NodeJS.ErrnoException) => {
      const hint = exec.installHint.trim().replace(/\s+/g, " ");
      stop(code === "ENOENT" ? `was not found${hint && `. ${hint}`}` : `cannot be run (${code})`);
    });
    plugin.on("close", (code, killedBy) => {
      if (code !== 0) return stop(`ended with ${killedBy ?? `exit code ${code}`}`);
      release();
      resolve(output);
    });
  });
}

/** Runs a kubeconfig's `exec` plugin as kubectl does. `signal` ends it. No error quotes what it printed. */
export async function runPlugin(
  exec: Exec,
  cluster: Cluster,
  ca: string | undefined,
  signal: AbortSignal | undefined,
): Promise<PluginCredential> {
  signal?.throwIfAborted();
  if (!exec.command) throw new Error("the user's exec has no command");
  const interactive = exec.interactiveMode !== "Never" && isatty(0);
  if (exec.interactiveMode === "Always" && !interactive) {
    throw new Error(`${pluginName(exec)} needs a terminal, and standard input is not one`);
  }
  const output = await outputOf(exec, execInfo(exec, cluster, ca, interactive), interactive, signal);
  const status = outputSchema.safeParse(parseJsonObject(output)).data?.status;
  const [token, cert, key] = [status?.token, status?.clientCertificateData, status?.clientKeyData].map(
    (value) => value || undefined,
  );
  if (!(token || cert) || !cert !== !key) {
    throw new Error(`${pluginName(exec)} printed no ExecCredential with a token, or with a certificate and its key`);
  }
  return { token, cert, key, expires: status?.expirationTimestamp ? Date.parse(status.expirationTimestamp) : Infinity };
}

import { readFile } from "node:fs/promises";
import { dirname, resolve, sep } from "node:path";
import { parseAllDocuments } from "yaml";
import * as z from "zod/mini";
import { decodeText } from "../runtime/decode-text.js";
import { invalidPaths } from "../runtime/schema-errors.js";
import { messageOf } from "../runtime/text.js";

// Any field may be missing or null. As in kubectl, an entry has to be complete only when it is used.
const text = z.pipe(
  z.nullish(z.union([z.string(), z.number()])),
  z.transform((value) => String(value ?? "")),
);
// kubectl reads YAML 1.1, in which "yes" and "on" are true.
const flag = z.pipe(
  z.nullish(z.union([z.boolean(), z.stringbool()])),
  z.transform((value) => value ?? false),
);
const listOf = <T>(item: z.ZodMiniType<T>) =>
  z.pipe(
    z.nullish(z.array(item)),
    z.transform((items) => items ?? []),
  );

const execSchema = z.object({
  apiVersion: text,
  command: text,
  args: listOf(text),
  env: listOf(z.object({ name: text, value: text })),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});

const clusterSchema = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  "disable-compression": flag,
  extensions: listOf(z.object({ name: text, extension: z.optional(z.unknown()) })),
});

const userSchema = z.object({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  /** How Kubernetes' JavaScript client spells `tokenFile`. */
  "token-file": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": listOf(text),
  "as-user-extra": z.nullish(z.record(z.string(), listOf(text))),
  "auth-provider": z.nullish(z.record(z.string(), z.unknown())),
  exec: z.nullish(execSchema),
});

const contextSchema = z.object({ cluster: text, user: text, namespace: text });

const fileSchema = z.object({
  clusters: listOf(z.object({ name: text, cluster: z.nullish(clusterSchema) })),
  users: listOf(z.object({ name: text, user: z.nullish(userSchema) })),
  contexts: listOf(z.object({ name: text, context: z.nullish(contextSchema) })),
  "current-context": text,
});

type Kubeconfig = z.infer<typeof fileSchema>;
export type Cluster = z.infer<typeof clusterSchema>;
export type User = z.infer<typeof userSchema>;
export type Exec = z.infer<typeof execSchema>;

/** What one context names. Every path in it is absolute, and a text that was left out is empty. */
export interface Chosen {
  context: string;
  namespace: string;
  cluster: Cluster;
  user: User;
}

/** The parser's own messages quote the file, credentials included, so only a position is passed on. */
function parse(yaml: string): Kubeconfig {
  const [document] = parseAllDocuments(yaml, { merge: true, uniqueKeys: false, logLevel: "silent" });
  const [error] = document?.errors ?? [];
  if (error) throw new Error(`it is not valid YAML at line ${error.linePos?.[0].line ?? 1}`);
  let content: unknown;
  try {
    content = document?.toJS();
  } catch {
    throw new Error('it has a broken alias or merge; a value that starts with "*" needs quotes');
  }
  const result = fileSchema.safeParse(content ?? {});
  if (!result.success) throw new Error(`a value has the wrong type at ${invalidPaths(result.error, 3)}`);
  return result.data;
}

function makePathsAbsolute({ clusters, users }: Kubeconfig, folder: string): void {
  for (const { cluster } of clusters) {
    if (cluster) cluster["certificate-authority"] &&= resolve(folder, cluster["certificate-authority"]);
  }
  for (const { user } of users) {
    if (!user) continue;
    for (const field of ["client-certificate", "client-key", "tokenFile"] as const) {
      user[field] &&= resolve(folder, user[field]);
    }
    // A bare name is looked up in PATH.
    if (user.exec?.command.includes(sep)) user.exec.command = resolve(folder, user.exec.command);
  }
}

async function read(path: string): Promise<Kubeconfig> {
  try {
    const file = parse(decodeText(await readFile(path)));
    makePathsAbsolute(file, dirname(path));
    return file;
  } catch (error) {
    throw new Error(`cannot read the kubeconfig ${path}: ${messageOf(error)}; fix it or set KUBECONFIG`, {
      cause: error,
    });
  }
}

const namesOfContexts = (files: Kubeconfig[]): string[] => [
  ...new Set(files.flatMap(({ contexts }) => contexts.map(({ name }) => name)).filter(Boolean)),
];

export async function contextsIn(paths: string[]): Promise<string[]> {
  return namesOfContexts(await Promise.all(paths.map(read)));
}

/** kubectl takes a host and port with no scheme for plain HTTP. */
function serverUrl(server: string): string | undefined {
  const url = server.includes("://") ? server : `http://${server}`;
  return /^https?:/i.test(url) && URL.canParse(url) ? url.replace(/\/$/, "") : undefined;
}

/** As in kubectl, the first file to define a name wins, and so does the first `current-context`. */
export async function chooseContext(paths: string[], wanted: string | undefined): Promise<Chosen> {
  const files = await Promise.all(paths.map(read));
  const first = <T extends { name: string }>(section: (file: Kubeconfig) => T[], name: string | undefined) =>
    files.flatMap(section).find((entry) => entry.name === name);
  const name = wanted || files.map((file) => file["current-context"]).find(Boolean);
  const entry = first((file) => file.contexts, name);
  if (!entry) {
    const known = namesOfContexts(files).join(", ") || "none";
    const problem = name ? `has no context "${name}"` : "has no current context";
    throw new Error(`the kubeconfig ${paths.join(", ")} ${problem}; pass --context (it has: ${known})`);
  }
  const cluster = first((file) => file.clusters, entry.context?.cluster)?.cluster;
  const server = cluster && serverUrl(cluster.server);
  if (!server) {
    throw new Error(`the context "${name}" has no valid server address; fix ${paths.join(", ")} or pass --context`);
  }
  return {
    context: entry.name,
    namespace: entry.context?.namespace || "default",
    cluster: { ...cluster, server },
    user: first((file) => file.users, entry.context?.user)?.user ?? userSchema.parse({}),
  };
}

// The file that `rouse backup` writes and `rouse restore` reads. It is one JSON document, so a part of it never parses.
import { randomBytes } from "node:crypto";
import { createReadStream, fchmodSync, fstatSync } from "node:fs";
import { link, open, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import * as z from "zod/mini";
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName, type Resource } from "../../../shared/kube/transport.js";
import { decodeText } from "../../../shared/runtime/decode-text.js";
import { readBody } from "../../../shared/runtime/http.js";
import { parseJsonText } from "../../../shared/runtime/json-text.js";
import { isRecord } from "../../../shared/runtime/json.js";
import { invalidPaths } from "../../../shared/runtime/schema-errors.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { naming } from "../manifests.js";
import { UsageError } from "../usage.js";

const FORMAT = "rouse-backup";
const VERSION = 1;
const MOST_BYTES = 256 * 1024 * 1024;
const TOO_LARGE = "a backup holds at most 256 MiB; make one for each namespace, with -n";
export const NOTICE = "This backup holds Secrets, and is not encrypted. It does not hold the contents of volumes.";

const texts = z.optional(z.record(z.string(), z.string()));
const name = z.string().check(z.regex(/^(?!\.\.?$)[^/%]+$/));
const ownerSchema = z.looseObject({ apiVersion: z.string(), kind: z.string(), name, uid: z.string() });

const objectSchema = z.looseObject({
  apiVersion: z.string().check(z.regex(/^([a-z0-9][-a-z0-9.]*\/)?[-a-z0-9]+$/)),
  kind: z.string(),
  metadata: z.looseObject({
    name,
    namespace: z.optional(name),
    uid: z.string(),
    resourceVersion: z.string(),
    creationTimestamp: z.string(),
    labels: texts,
    annotations: texts,
    finalizers: z.optional(z.array(z.string())),
    ownerReferences: z.optional(z.array(ownerSchema)),
    managedFields: z.optional(z.array(z.looseObject({}))),
  }),
});

/** What a controller keeps in the Receipt object of a primary whose kind it did not define. */
const stateSchema = z.object({
  controller: name,
  annotations: texts,
  status: z.optional(z.record(z.string(), z.unknown())),
});

const entrySchema = z.object({
  /** Why it was saved. A `definition` is a CRD or a Namespace, and an `input` is read by passes. */
  role: z.enum(["definition", "volume", "primary", "child", "input"]),
  plural: name,
  /** The functions that it is a primary of, or was saved for without one. */
  functions: z.array(z.string()),
  /** The saved uids of the primaries that must not run without it. */
  neededBy: z.array(z.string()),
  states: z.optional(z.array(stateSchema)),
  /** Something other than Rouse makes this primary, as a kubelet does a Node, so only its states are restored. */
  madeElsewhere: z.optional(z.boolean()),
  object: objectSchema,
});

const backupSchema = z.object({
  createdAt: z.string(),
  installNamespace: name,
  entries: z.array(entrySchema),
});

export type State = z.infer<typeof stateSchema>;
export type Entry = Omit<z.infer<typeof entrySchema>, "object"> & { object: KubeObject };
export type Backup = Omit<z.infer<typeof backupSchema>, "entries"> & { entries: Entry[] };

export function resourceOf({ plural, object }: Entry): Resource {
  const [version = "", group = ""] = object.apiVersion.split("/").reverse();
  return { group, version, plural };
}

/** Such as `secrets` or `jobs.batch`. */
export const typeOf = (entry: Entry): string => resourceName(resourceOf(entry));

export const describe = ({ kind, metadata }: KubeObject): string => `${kind} ${objectKey(metadata)}`;

/** Throws unless a backup can be written there. Call it before the cluster is read, which can take long. */
export async function checkDestination(path: string, force = false): Promise<void> {
  if (path === "-") {
    if (process.stdout.isTTY) throw new UsageError("a backup holds Secrets; pipe it to a program, or name a file");
    return;
  }
  await naming(dirname(path), () => stat(dirname(path)));
  const found = await stat(path).catch(() => undefined);
  if (found && !found.isFile()) throw new Error(`${path} is not a file; name one, or - for standard output`);
  if (found && !force) throw new Error(`${path} exists; choose another name, or pass --force to replace it`);
}

async function writeToOutput(text: string): Promise<void> {
  if (fstatSync(process.stdout.fd).isFile()) fchmodSync(process.stdout.fd, 0o600);
  // Other commands end with 0 when their reader has gone, but here that means that no backup was made.
  process.stdout.removeAllListeners("error");
  await new Promise<void>((resolve, reject) => {
    process.stdout.on("error", reject).write(text, (error) => (error ? reject(error) : resolve()));
  });
}

async function writeToFile(given: string, text: string, force: boolean): Promise<void> {
  const path = await realpath(given).catch(() => given);
  const next = `${path}.${randomBytes(4).toString("hex")}.part`;
  const handle = await open(next, "wx", 0o600);
  try {
    await handle.writeFile(text);
    await handle.sync();
    await handle.close();
    if (force) return await rename(next, path);
    // Unlike a rename, a link fails if the name has been taken meanwhile. Some file systems have no links.
    await link(next, path).catch(() => checkDestination(path).then(() => rename(next, path)));
  } finally {
    await handle.close();
    await rm(next, { force: true });
  }
}

/** Each entry gets a line of its own, so that the file can be searched and compared. */
export async function writeBackup(path: string, { entries, ...rest }: Backup, force = false): Promise<void> {
  const head = JSON.stringify({ format: FORMAT, version: VERSION, notice: NOTICE, ...rest }).slice(0, -1);
  const lines = entries.map((entry) => JSON.stringify(entry));
  if (lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 2, 1024) > MOST_BYTES) throw new Error(TOO_LARGE);
  const text = `${head},"entries":[\n${lines.join(",\n")}\n]}\n`;
  if (path === "-") await naming("standard output", () => writeToOutput(text));
  else await naming(path, () => writeToFile(path, text, force));
}

function parseBackup(text: string): Backup {
  if (text.trim() === "") throw new Error("it is empty");
  let json: unknown;
  try {
    json = parseJsonText(text, "it");
  } catch (cause) {
    const isOurs = text.slice(0, 100).includes(`"${FORMAT}"`);
    const advice = isOurs ? "the backup is truncated or damaged" : 'it is encrypted, or was not made by "rouse backup"';
    throw new Error(`${advice} (${messageOf(cause)})`, { cause });
  }
  if (!isRecord(json) || json.format !== FORMAT) throw new Error('it was not made by "rouse backup"');
  if (typeof json.version === "number" && json.version > VERSION)
    throw new Error(`its format has version ${json.version}, and this Rouse reads ${VERSION}; use a newer Rouse`);
  const parsed = z.extend(backupSchema, { version: z.literal(VERSION) }).safeParse(json);
  if (!parsed.success) throw new Error(`the backup is damaged: see ${invalidPaths(parsed.error, 3)}`);
  return parsed.data;
}

/** Reads and checks the whole file. An error never quotes it. */
export async function readBackup(path: string): Promise<Backup> {
  if (path === "-" && process.stdin.isTTY) throw new UsageError("pipe a backup to this command, or name a file");
  return naming(path === "-" ? "standard input" : path, async () => {
    const stream = path === "-" ? process.stdin : createReadStream(path);
    return parseBackup(decodeText(await readBody(stream, MOST_BYTES, TOO_LARGE)));
  });
}

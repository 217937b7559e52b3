// `rouse fleet app`: writes a FleetApp for GitOps. It needs no cluster.
import { chmod, readFile, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import * as z from "zod/mini";
import { FLEET } from "../../../shared/fleet/names.js";
import { parseSelector, type LabelSelector } from "../../../shared/kube/selector.js";
import { apiVersionOf } from "../../../shared/kube/transport.js";
import { decodeText } from "../../../shared/runtime/decode-text.js";
import { printable } from "../../../shared/runtime/log.js";
import { isRecord } from "../../../shared/runtime/json.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { toYaml } from "../../install/yaml.js";
import { naming } from "../manifests.js";
import { counted, someOf } from "../operate/output.js";
import { UsageError } from "../usage.js";
import { advise } from "../with-registry.js";
import { specIn, withManifests } from "./app-file.js";
import { gatherManifests, titleOf, WrongManifests, type SecretReference } from "./app-manifests.js";

export interface AppFlags {
  filename: string[];
  selector?: string;
  allMembers?: boolean;
  namespace?: string;
  secret?: string[];
  adopt?: boolean;
  keepHooks?: boolean;
  update?: string;
}

const OBJECT_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
/** A plain `kubectl apply` copies the object into an annotation, and those may hold no more. */
const MOST_ANNOTATION_BYTES = 256 * 1024;
const MOST_TOLD = 10;
/** The flags that `--update` refuses, each with the field that it sets in a new app. */
const SET_BY_HAND = [
  ["selector", "--selector", "selector"],
  ["allMembers", "--all-members", "selector"],
  ["namespace", "--namespace", "namespace"],
  ["secret", "--secret", "secrets"],
  ["adopt", "--adopt", "adopt"],
] as const;

const handWritten = z.object({
  namespace: z._default(z.string(), "default"),
  secrets: z._default(
    z.array(z.object({ from: z.string(), name: z.optional(z.string()), namespace: z.optional(z.string()) })),
    [],
  ),
  overrides: z._default(z.array(z.object({ patches: z.array(z.record(z.string(), z.unknown())) })), []),
});

/** Reads what `kubectl -l` reads. */
export function selectorFrom(text: string): LabelSelector {
  // It would select every member, and is most likely a shell variable that is not set.
  if (text.trim() === "") throw new UsageError("--selector is empty; for every member, use --all-members");
  const tidy = text
    .trim()
    .replace(/\s*(!=|==?|[,()])\s*/g, (_all, sign: string) => (sign === "==" ? "=" : sign))
    .replace(/\s+(in|notin)\(/g, " $1 (")
    .replace(/!=([^,]*)/g, " notin ($1)");
  const selector: LabelSelector = {};
  try {
    for (const { key, values, negated } of parseSelector(tidy)) {
      const [only, ...more] = values ?? [];
      if (only !== undefined && more.length === 0 && !negated && !Object.hasOwn(selector.matchLabels ?? {}, key))
        selector.matchLabels = { ...selector.matchLabels, [key]: only };
      else {
        const operator = values ? (negated ? "NotIn" : "In") : negated ? "DoesNotExist" : "Exists";
        selector.matchExpressions = [...(selector.matchExpressions ?? []), { key, operator, values }];
      }
    }
  } catch (error) {
    throw new UsageError(`--selector: ${messageOf(error)}; write it like "region=north,tier in (a,b)"`);
  }
  return selector;
}

function referenceFrom(text: string): SecretReference {
  const [name = "", from = name, ...more] = text.split("=");
  // It is not quoted, in case a value was put in the place of a name.
  if (more.length > 0 || ![name, from].every((each) => OBJECT_NAME.test(each)))
    throw new UsageError("--secret takes a Secret's name, or NAME=NAME_ON_THE_HUB, and never a value");
  return from === name ? { from } : { from, name };
}

function say(notes: string[], manifests: object[]): void {
  const isLarge = Buffer.byteLength(JSON.stringify(manifests)) > MOST_ANNOTATION_BYTES * 0.9;
  const all = [...notes, ...(isLarge ? ['An app of this size needs "kubectl apply --server-side".'] : [])];
  if (all.length > 0) advise(...all.map(printable));
}

async function printApp(
  name: string,
  { filename, selector, allMembers, namespace, adopt, ...flags }: AppFlags,
): Promise<void> {
  if (selector === undefined && !allMembers)
    throw new UsageError("say where it runs, with --selector or --all-members, or name its file with --update");
  const selected = selector === undefined ? {} : selectorFrom(selector);
  const outline = { name, namespace: namespace ?? "default", secrets: flags.secret?.map(referenceFrom) ?? [] };
  const { manifests, secrets, notes } = await gatherManifests(filename, { ...outline, keepHooks: flags.keepHooks });
  const spec = { selector: selected, namespace, secrets: secrets.length > 0 ? secrets : undefined, adopt, manifests };
  say(notes, manifests);
  process.stdout.write(toYaml([{ apiVersion: apiVersionOf(FLEET), kind: "FleetApp", metadata: { name }, spec }]));
}

/** The file is whole at every moment, and a link to it stays a link. */
async function replaceFile(path: string, text: string): Promise<void> {
  const target = await realpath(path);
  const draft = `${target}.${process.pid}.tmp`;
  try {
    await writeFile(draft, text, { flag: "wx" });
    await chmod(draft, (await stat(target)).mode);
    await rename(draft, target);
  } finally {
    await rm(draft, { force: true });
  }
}

async function updateApp(name: string, file: string, { filename, keepHooks, ...flags }: AppFlags): Promise<void> {
  for (const [key, flag, field] of SET_BY_HAND)
    if (flags[key] !== undefined)
      throw new UsageError(`--update changes only the manifests; leave out ${flag}, and edit spec.${field} in ${file}`);
  const { text, spec, kept } = await naming(file, async () => {
    const text = decodeText(await readFile(file));
    const spec = specIn(text, name);
    const { data: kept, error } = handWritten.safeParse(
      Object.fromEntries(Object.entries(spec).filter(([, value]) => value !== null)),
    );
    if (!kept) throw new Error(`spec.${error.issues[0]?.path.join(".")} is missing, or is of the wrong type`);
    return { text, spec, kept };
  });
  const { manifests, secrets, notes } = await gatherManifests(filename, { name, ...kept, keepHooks });
  const moved = secrets.find(({ namespace }, index) => namespace !== kept.secrets[index]?.namespace);
  if (moved)
    throw new Error(
      `${file}: the entry for ${moved.from} in "secrets" needs "namespace: ${moved.namespace}", as its manifest has`,
    );
  const updated = await naming(file, async () => withManifests(text, name, manifests));
  if (updated !== text) await naming(file, () => replaceFile(file, updated));

  const [before, after] = [[spec.manifests].flat().filter(isRecord).map(titleOf), manifests.map(titleOf)];
  const lists = {
    Added: after.filter((title) => !before.includes(title)),
    "Dropped, and so to be deleted from members": before.filter((title) => !after.includes(title)),
    "The hub will refuse the app, as an override patches what is not among them": kept.overrides
      .flatMap(({ patches }) => patches.map(titleOf))
      .filter((title) => !after.includes(title)),
  };
  const changes = Object.entries(lists).flatMap(([label, titles]) =>
    titles.length > 0 ? `${label}: ${someOf(titles)}.` : [],
  );
  const outcome = `${updated === text ? "No change to" : "Updated"} ${file}, with ${counted(manifests.length, "manifest")}.`;
  say([...notes, outcome, ...changes], manifests);
}

export async function writeApp(name: string, flags: AppFlags): Promise<void> {
  if (!OBJECT_NAME.test(name))
    throw new UsageError(`${JSON.stringify(name)} is not an app's name: lower-case letters, digits and inner dashes`);
  if (flags.filename.includes("-") && process.stdin.isTTY) throw new UsageError("-f - reads a pipe, and there is none");
  try {
    await (flags.update === undefined ? printApp(name, flags) : updateApp(name, flags.update, flags));
  } catch (error) {
    if (!(error instanceof WrongManifests)) throw error;
    const more = error.errors.length > MOST_TOLD ? [`and ${error.errors.length - MOST_TOLD} more`] : [];
    advise(...[...error.errors.slice(0, MOST_TOLD), ...more].map((line) => `rouse: ${printable(line)}`));
    process.exitCode = 1;
  }
}

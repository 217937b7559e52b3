// Joins the flags that are given with those that were recorded for a cluster, so that one which is forgotten changes nothing.
import type { Command } from "commander";
import { checkClusterName } from "../../../shared/protocol/hint.js";
import { printable } from "../../../shared/runtime/log.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { shellWord } from "../operate/advice.js";
import { UsageError } from "../usage.js";
import { advise } from "../with-registry.js";
import {
  choiceOptions,
  choicesPath,
  readChoices,
  someRecord,
  storedForm,
  WITHHELD,
  writeChoices,
  type Choices,
} from "./choices-file.js";
import { POD_FLAGS, type InstallFlags, type PodlessFlags, type RecordFlags } from "./options.js";

/** The flag that selects each way to run functions. With none of them, it is `local`. */
const SELECTED_BY = { podless: "podless", sqs: "queue-url", relay: "relay-url" } as const;
type Way = keyof typeof SELECTED_BY | "local";

const ONLY_FOR: [ways: Way[], names: string[]][] = [
  [["local", "sqs", "relay"], POD_FLAGS],
  [["podless"], ["podless", "sweep-url", "sweep-ca-file", "registry"]],
  [["sqs"], ["queue-url", "hook-url"]],
  [["relay"], ["relay-url"]],
  [
    ["sqs", "relay"],
    ["local", "check-in-seconds"],
  ],
  [
    ["sqs", "podless"],
    ["function-user", "function-group", "function-token"],
  ],
  // These go with one URL, or one cloud account.
  [[], ["relay-identity", "allow-insecure", "aws-role-arn"]],
];

/** A recorded flag goes when one of these is given. */
const REPLACED_BY: Record<string, string[] | undefined> = {
  image: ["node-image", "no-run-as-user"],
  "node-image": ["image"],
  "no-run-as-user": ["image"],
};
/** A recorded flag goes when one of these is forgotten. */
const GOES_WITH: Record<string, string[] | undefined> = {
  "sweep-ca-file": ["sweep-url"],
  managed: ["hub"],
  "parcel-namespace": ["hub"],
  "trial-seconds": ["hub", "managed"],
};

function wayOf(choices: Choices): Way | undefined {
  return (["podless", "sqs", "relay"] as const).find((way) => choices.has(SELECTED_BY[way]));
}

function asFlags(name: string, value: unknown): string {
  const stored = storedForm(name, value);
  const flagFor = (item: unknown): string => `--${name} ${shellWord(String(item))}`;
  return stored === true ? `--${name}` : printable([stored].flat().map(flagFor).join(" "));
}

function givenTo(command: Command, isMember: boolean): Choices {
  const given: Choices = new Map();
  for (const [name, option] of choiceOptions()) {
    const value: unknown = command.getOptionValue(option.attributeName());
    if (command.getOptionValueSource(option.attributeName()) === "cli") given.set(name, value);
  }
  // The path of a member's credential is no choice: it only names the cluster.
  given.delete("hub");
  return isMember ? given.set("hub", true) : given;
}

/** The recorded choices that still hold. Only a flag that selects a delivery, or forgetting one, changes that. */
function stillHolding(recorded: Choices, given: Choices, forgotten: string[], delivery: unknown): Choices {
  const kept = new Map([...recorded].filter(([name]) => !forgotten.includes(name)));
  const way = wayOf(given) ?? (delivery === "local" ? undefined : wayOf(kept)) ?? "local";
  const hasMoved = way !== (wayOf(recorded) ?? "local");
  const goes = (name: string): boolean =>
    given.has(name) ||
    (hasMoved && ONLY_FOR.some(([ways, names]) => names.includes(name) && !ways.includes(way))) ||
    Boolean(REPLACED_BY[name]?.some((other) => given.has(other))) ||
    Boolean(GOES_WITH[name]?.some((other) => forgotten.includes(other)));
  return new Map([...kept].filter(([name]) => !goes(name)));
}

/** Commander has checked only the flags that were given. */
function checkKept(path: string, kept: Choices, all: Choices): void {
  for (const pair of [
    ["queue-url", "relay-url"],
    ["hook-url", "relay-url"],
    ["image", "node-image"],
  ]) {
    if (pair.every((name) => all.has(name)))
      throw new UsageError(`${pair.join(" and ")} cannot go together; remove one from ${path}`);
  }
  const [name] = [...kept].find(([, value]) => String(value).includes(WITHHELD)) ?? [];
  if (name) throw new UsageError(`a URL's query may hold a secret, so ${path} does not have it; give --${name} again`);
}

function changesBetween(before: Choices, after: Choices): string[] {
  return [...choiceOptions().keys()].flatMap((name) => {
    const [was, now] = [before, after].map((each) => (each.has(name) ? asFlags(name, each.get(name)) : undefined));
    if (was === now) return [];
    return `  ${was && now ? `changed ${was} to ${now}` : now ? `added ${now}` : `removed ${was}`}`;
  });
}

/**
 * Forgetting a flag that says which install is meant would lose every choice at once. Scripts older than the records all
 * pass --image, and must still work.
 */
function checkUnnamed(what: "cluster" | "install-namespace", other: string, image: string | undefined): void {
  const fact = `--${what} was not given, so no recorded flags apply, such as those in ${printable(other)}`;
  if (!image) throw new UsageError(`${fact}; name the ${what.replace("-", " ")}, or pass --no-record`);
  advise(`Warning: ${fact}.`);
}

/**
 * Sets the command's missing options from the cluster's record. Call the result once the install has been printed, so
 * that flags which were refused are never recorded. A cluster that was not `named` is recorded only if it already is.
 */
export async function recallChoices(
  command: Command,
  { cluster, named, isMember }: { cluster: string; named: boolean; isMember: boolean },
): Promise<() => Promise<void>> {
  const flags = command.opts<RecordFlags & InstallFlags & PodlessFlags>();
  const nothing = async (): Promise<void> => {};
  if (!flags.record && flags.forget)
    throw new UsageError("--forget changes the record, and --no-record leaves it alone");
  if (!flags.record) return nothing;
  const path = choicesPath(checkClusterName(cluster), flags.installNamespace);
  const found = await readChoices(path);
  if (!found && !named && flags.forget)
    throw new UsageError("--forget needs --cluster, to say whose recorded flags to change");
  if (!found && (!named || command.getOptionValueSource("installNamespace") === "default")) {
    const other = await someRecord(named ? cluster : undefined);
    if (other) checkUnnamed(named ? "install-namespace" : "cluster", other, flags.image);
    if (other || !named) return nothing;
  }

  const options = choiceOptions();
  const recorded = found ?? new Map<string, unknown>();
  const given = givenTo(command, isMember);
  const forgotten = (flags.forget ?? []).map((name) => name.replace(/^--/, ""));
  for (const name of forgotten) {
    if (given.has(name)) throw new UsageError(`--${name} is both given and forgotten; leave out one of them`);
    if (!options.has(name))
      throw new UsageError(
        `--forget takes the names of flags, and ${path} has ${[...recorded.keys()].join(", ") || "none"}`,
      );
  }
  const kept = stillHolding(recorded, given, forgotten, flags.delivery);
  // An empty list, as from --functions "", means the default.
  const all = new Map([...kept, ...given].filter(([, value]) => !Array.isArray(value) || value.length > 0));
  // Only the sweep's URL makes the registry a part of the install. It may have come from the environment.
  if (!all.has("sweep-url")) all.delete("registry");
  else if (!all.has("registry") && flags.registry) all.set("registry", flags.registry);
  if (kept.size > 0) {
    const recalled = [...kept].map(([name, value]) => asFlags(name, value)).join(" ");
    advise(`From ${path}, until you pass --forget with a flag's name: ${recalled}`);
  }
  checkKept(path, kept, all);
  for (const [name, option] of options)
    if (kept.has(name)) command.setOptionValueWithSource(option.attributeName(), kept.get(name), "config");

  return async () => {
    const changes = changesBetween(recorded, all);
    if (found && changes.length === 0) return;
    try {
      await writeChoices(path, all);
    } catch (error) {
      return advise(
        `Warning: ${path} was not written, so give the same flags next time: ${printable(messageOf(error))}`,
      );
    }
    const first = `Started ${path} for an install that had no recorded flags; commit it`;
    advise(`${found ? `Updated ${path}` : first}${changes.length > 0 ? ":" : "."}`, ...changes);
  };
}

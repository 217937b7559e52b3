// How losses are stored on an object: those of the spec in annotations, and those of the status in the status, so that
// each is written with the part that it belongs to.
import { parseJsonObject } from "../runtime/json.js";
import { digestOf, lossSchema, type Loss } from "./losses.js";

export const KEPT_PREFIX = "kept.rouse.dev/";

const MAX_NAME_LENGTH = 63;

/** Annotations, or the map in the status. */
export type Entries = Record<string, unknown>;

/** A version's name can fill a key by itself, so a long one is cut. No version has a dot in its name. */
const startOf = (version: string): string => `${KEPT_PREFIX}${version.length > 30 ? digestOf(version) : version}.`;

/** Each loss has a key of its own, because server-side apply can remove an annotation but not a part of one. */
function keyOf(version: string, { path }: Loss): string {
  const start = startOf(version);
  const plain = path.every((step) => typeof step === "string" && /^[A-Za-z0-9]+$/.test(step));
  const readable = start + path.join(".");
  if (plain && readable.length <= KEPT_PREFIX.length + MAX_NAME_LENGTH) return readable;
  const place = path.map((step) => (typeof step === "string" ? step : [step.keys ? step.id : step.at]));
  return `${start}x-${digestOf(place)}`;
}

/** The losses that are kept for a version. Anyone who can edit the object can write them, so a bad one is left out. */
export function keptFor(entries: Entries, version: string): Loss[] {
  return Object.entries(entries).flatMap(([key, text]) => {
    if (!key.startsWith(startOf(version)) || typeof text !== "string") return [];
    return lossSchema.safeParse(parseJsonObject(text)).data ?? [];
  });
}

/** The entries after a conversion: the losses of `to` have been put back, and those of `from` are new. */
export function withKept(entries: Entries, from: string, to: string, losses: readonly Loss[]): Entries {
  const others = Object.entries(entries).filter(([key]) => ![from, to].some((each) => key.startsWith(startOf(each))));
  return Object.fromEntries([...others, ...losses.map((loss) => [keyOf(from, loss), JSON.stringify(loss)] as const)]);
}

import * as z from "zod/mini";
import { parseSelector } from "../kube/selector.js";
import { backoff } from "../runtime/clock.js";
import { digest, RECEIPT_PREFIX, type Version } from "./fingerprint.js";
import { MAX_OVERWROTE_LENGTH, MAX_WARNING_LENGTH, warningSchema, type Warning } from "./warning.js";

export const MAX_RECEIPT_BYTES = 16 * 1024;
/** By version, what is left for inputs once every other field is at its longest. */
export const MAX_INPUT_BYTES: Record<Version, number> = {
  1: MAX_RECEIPT_BYTES - 2560,
  2: MAX_RECEIPT_BYTES - 2660 - MAX_WARNING_LENGTH - MAX_OVERWROTE_LENGTH,
};
const MAX_ERROR_LENGTH = 300;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 15 * 60_000;

/**
 * An object or a list that a pass read. `kind` is the id of a source in the description. `namespace` is `""` for a
 * cluster-scoped kind, and for a list of every namespace.
 */
export type InputName = { kind: string; namespace: string } & ({ name: string } | { selector: string });

/** The fingerprint is `null` for an object that was absent. */
export type Input = InputName & { fingerprint: string | null };

/** What one pass saw, and when the next is due. Times are milliseconds on the clock of whoever ran the pass. */
export interface Receipt {
  v: Version;
  hint: string;
  uid: string;
  generation: number;
  epoch: string;
  self: string;
  inputs: Input[];
  at: number;
  wakeAt: number;
  wake: "timer" | "retry" | "resync";
  failures: number;
  error?: string;
  /** The ids of the receipts in other homes that this pass saw, and that this one supersedes. */
  over?: string[];
  /** What the pass began by peeking at. The next may prefetch it, and a change to it wakes nothing. */
  peeks?: InputName[];
  /** The warning that its hint carried, and that the primary now shows. */
  warning?: Warning;
  /** A field that the pass put back after another writer had changed it, with its object and that writer. */
  overwrote?: string;
  /** The primary is foreign, and has gone or had its last pass. The forwarder may delete the Receipt object. */
  last?: true;
}

const short = z.string().check(z.maxLength(64));
const time = z.string().check(
  z.maxLength(32),
  z.refine((text) => !Number.isNaN(Date.parse(text))),
);
const count = z.int().check(z.nonnegative());

/** An `InputName` as it is stored and sent. */
export const storedNameSchema = z.tuple([
  z.string(),
  z.string(),
  z.union([z.string(), z.object({ selector: z.string() })]),
]);

type StoredName = z.infer<typeof storedNameSchema>;

export const storedName = (input: InputName): StoredName => [
  input.kind,
  input.namespace,
  "name" in input ? input.name : { selector: input.selector },
];

export const nameFrom = ([kind, namespace, target]: StoredName): InputName => ({
  kind,
  namespace,
  ...(typeof target === "string" ? { name: target } : target),
});

const storedSchema = z.object({
  v: z.literal([1, 2]),
  hint: short,
  uid: short,
  generation: count,
  epoch: short,
  self: short,
  inputs: z.array(
    z.union([
      z.tuple([z.string(), z.string(), z.string(), z.nullable(short)]),
      z.tuple([z.string(), z.string(), z.object({ selector: z.string() }), short]),
    ]),
  ),
  at: time,
  wakeAt: time,
  wake: z.enum(["timer", "retry", "resync"]),
  failures: count,
  error: z.optional(z.string()),
  over: z.optional(z.array(short).check(z.maxLength(8))),
  peeks: z.optional(z.array(storedNameSchema)),
  warning: z.optional(warningSchema),
  overwrote: z.optional(z.string().check(z.maxLength(MAX_OVERWROTE_LENGTH))),
  last: z.optional(z.literal(true)),
});

type Stored = z.infer<typeof storedSchema>;

export function receiptAnnotation(controller: string): string {
  return RECEIPT_PREFIX + controller;
}

function storedInputs(inputs: readonly Input[]): Stored["inputs"] {
  return inputs.map((input) =>
    "name" in input
      ? [input.kind, input.namespace, input.name, input.fingerprint]
      : [input.kind, input.namespace, { selector: input.selector }, input.fingerprint ?? ""],
  );
}

export function inputBytes(inputs: readonly Input[]): number {
  return Buffer.byteLength(JSON.stringify(storedInputs(inputs)));
}

/** The version comes first, because that is how a receipt in a status is recognised. */
export function formatReceipt({ v, ...receipt }: Receipt): string {
  const stored: Stored = {
    v,
    ...receipt,
    inputs: storedInputs(receipt.inputs),
    peeks: receipt.peeks?.map(storedName),
    at: new Date(receipt.at).toISOString(),
    wakeAt: new Date(receipt.wakeAt).toISOString(),
    error: receipt.error?.slice(0, MAX_ERROR_LENGTH),
  };
  return JSON.stringify(stored);
}

/** Anyone who can edit the primary can write this text. One that is too long, malformed or another uid's is missing. */
export function parseReceipt(text: string | undefined, uid: string): Receipt | undefined {
  if (text === undefined || Buffer.byteLength(text) > MAX_RECEIPT_BYTES) return undefined;
  try {
    const stored = storedSchema.parse(JSON.parse(text));
    if (stored.uid !== uid) return undefined;
    const inputs = stored.inputs.map(([kind, namespace, target, fingerprint]): Input => {
      if (typeof target === "string") return { kind, namespace, name: target, fingerprint };
      parseSelector(target.selector);
      return { kind, namespace, selector: target.selector, fingerprint: fingerprint ?? "" };
    });
    return {
      ...stored,
      inputs,
      peeks: stored.peeks?.map(nameFrom),
      at: Date.parse(stored.at),
      wakeAt: Date.parse(stored.wakeAt),
    };
  } catch {
    return undefined;
  }
}

/** From 0 to 1. It differs between hints but needs no randomness, so a replayed pass gets the same. */
export function jitterOf(hintId: string): number {
  return Buffer.from(digest(hintId), "base64url").readUInt32BE() / 2 ** 32;
}

export function retryDelay(failures: number, hintId: string): number {
  return backoff(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS, jitterOf(hintId));
}

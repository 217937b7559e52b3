// A server's keys, and the three steps by which they are replaced while requests keep coming.
//
//   step     stored               served and published   also trusted and accepted
//   offer    current, next        current                next
//   switch   previous, current    current                previous
//   retire   current              current
//
// A step waits until the one before has been published for a while. So replicas and API servers that are one step apart
// still agree, whichever of them is ahead.
import { randomBytes } from "node:crypto";
import * as z from "zod/mini";

const secret = z.string().check(z.regex(/^[0-9a-f]{48}$/));

const keySetSchema = z.object({
  host: z.string(),
  issuedAt: z.number(),
  expiresAt: z.number(),
  authority: z.string(),
  certificate: z.string(),
  key: z.string(),
  /** Whoever may read a CRD learns conversion's secret, so admission has another. */
  admission: secret,
  conversion: secret,
});

export const keysSchema = z.object({
  previous: z.optional(keySetSchema),
  current: keySetSchema,
  next: z.optional(keySetSchema),
});

export type KeySet = z.infer<typeof keySetSchema>;
export type Keys = z.infer<typeof keysSchema>;

export interface Rotation {
  validMs: number;
  renewAfterMs: number;
  /** How long each step is left to reach every replica and every API server. */
  settleMs: number;
}

const DAY_MS = 24 * 3_600_000;
export const DEFAULT_ROTATION: Rotation = { validMs: 365 * DAY_MS, renewAfterMs: 30 * DAY_MS, settleMs: 60_000 };

/** What one replica knows when it looks at the keys. */
export interface Situation {
  host: string;
  now: number;
  /** These keys have been published for `settleMs`. */
  settled: boolean;
  /** An admission secret that others may have seen. The API server quotes a hook's address when it gets no answer. */
  exposed?: string;
}

export const keySetsOf = ({ previous, current, next }: Keys): KeySet[] =>
  [previous, current, next].filter((each) => each !== undefined);

export const caBundleOf = (keys: Keys): string =>
  btoa([...new Set(keySetsOf(keys).map(({ authority }) => authority))].join(""));

const newSecret = (): string => randomBytes(24).toString("hex");

export async function newKeySet(host: string, now: number, { validMs }: Rotation): Promise<KeySet> {
  const { issueCertificates } = await import("./certificate.js");
  const secrets = { admission: newSecret(), conversion: newSecret() };
  return { host, issuedAt: now, expiresAt: now + validMs, ...issueCertificates(host, now, validMs), ...secrets };
}

/** The keys after the step that is due, or `undefined` if none is. */
export async function nextStep(keys: Keys, situation: Situation, rotation: Rotation): Promise<Keys | undefined> {
  const { previous, current, next } = keys;
  const { host, now, settled, exposed } = situation;
  // No request can succeed with these, so there is nothing to wait for.
  if (current.host !== host || now >= current.expiresAt) return { current: await newKeySet(host, now, rotation) };
  if (next) return settled ? { previous: current, current: next } : undefined;
  if (previous) return settled ? { current } : undefined;
  if (now >= current.issuedAt + rotation.renewAfterMs) return { current, next: await newKeySet(host, now, rotation) };
  // The certificate stays, so no CRD is written. Each write to a CRD ends the watches of its kind.
  return current.admission === exposed ? { current, next: { ...current, admission: newSecret() } } : undefined;
}

import type { Clock } from "../runtime/clock.js";
import type { Section, StoreReader } from "./store.js";

/** How long a change to the registry can go unnoticed. */
export const FRESH_MS = 60_000;
/** The least time between two reads of one thing, whatever asks for them. */
export const SOONEST_MS = 2000;
/** How long the last good value stands in while the store fails. */
const STALE_MS = 10 * 60_000;
const WINDOW_MS = 10_000;
const MISSES_PER_WINDOW = 20;

/** Returns a value that was read less than `maxAgeMs` ago. */
export type Cached<T> = (maxAgeMs?: number) => Promise<T>;

/** Callers share one read. A read that fails is covered by the last good value, or else repeated soon. */
export function cached<T>(clock: Clock, read: () => Promise<T>): Cached<T> {
  let good: { value: T; at: number } | undefined;
  let latest: { result: Promise<T>; at: number; failed?: boolean } | undefined;
  return (maxAgeMs = FRESH_MS) => {
    const at = clock.now();
    if (latest && at - latest.at < (latest.failed ? Math.min(SOONEST_MS, maxAgeMs) : maxAgeMs)) return latest.result;
    const attempt: NonNullable<typeof latest> = {
      at,
      result: read().then(
        (value) => (good = { value, at }).value,
        (error: unknown) => {
          if (good && at - good.at < STALE_MS) return good.value;
          attempt.failed = true;
          throw error;
        },
      ),
    };
    return (latest = attempt).result;
  };
}

/**
 * Reads a section's entries by name. Anyone who can reach a Function URL chooses the names, so only registered ones
 * are kept, and only a few others are looked up in each window. After that, one listing of the section answers for
 * all of them: made-up names cannot crowd out a real one, as they would under a plain rate limit.
 */
export function cachedSection(
  store: StoreReader,
  section: Section,
  clock: Clock,
): (name: string, maxAgeMs?: number) => Promise<string | undefined> {
  const registered = new Map<string, Cached<string | undefined>>();
  const unknown = new Map<string, Cached<string | undefined>>();
  let windowEnds = 0;
  let listing: Promise<Map<string, string>> | undefined;
  let misses = 0;

  /** Counts as a miss until it proves not to be one, so that reads made together are bounded too. */
  async function read(name: string): Promise<string | undefined> {
    misses++;
    const value = await store.get(section, name);
    if (value !== undefined) misses--;
    return value;
  }

  return async (name, maxAgeMs) => {
    if (clock.now() >= windowEnds) {
      windowEnds = clock.now() + WINDOW_MS;
      unknown.clear();
      listing = undefined;
      misses = 0;
    }
    const crowded = misses >= MISSES_PER_WINDOW && !registered.has(name);
    if (crowded && !(await (listing ??= store.list(section))).has(name)) return undefined;
    const entry = registered.get(name) ?? unknown.get(name) ?? cached(clock, () => read(name));
    if (!registered.has(name)) unknown.set(name, entry);
    const value = await entry(registered.has(name) ? maxAgeMs : SOONEST_MS);
    const [from, to] = value === undefined ? [registered, unknown] : [unknown, registered];
    from.delete(name);
    to.set(name, entry);
    return value;
  };
}

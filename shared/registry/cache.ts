import { pause, type Clock } from "../runtime/clock.js";
import { ThrottledError, type Section, type StoreReader } from "./store.js";

/** How long a change to the registry can go unnoticed. */
export const FRESH_MS = 60_000;
/** The least time between two reads of one thing, whatever asks for them. */
export const SOONEST_MS = 2000;
/** How long the last good value stands in while the store fails. */
const STALE_MS = 10 * 60_000;
const WINDOW_MS = 10_000;
const MISSES_PER_WINDOW = 20;
/** How long a throttled read is repeated. Parameter Store serves 600 reads in this time. */
const PATIENCE_MS = 15_000;
const LONGEST_PAUSE_MS = 1500;

/** Returns a value that was read less than `maxAgeMs` ago. */
export type Cached<T> = (maxAgeMs?: number) => Promise<T>;

/** When a fleet starts, every new instance reads at once. The pauses are random, so that the instances spread out. */
async function despiteThrottling<T>(clock: Clock, read: () => Promise<T>): Promise<T> {
  for (const ends = clock.now() + PATIENCE_MS; ; await pause(clock, Math.random() * LONGEST_PAUSE_MS)) {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof ThrottledError) || clock.now() >= ends) throw error;
    }
  }
}

/**
 * Callers share one read. If it fails, the last good value stands in at once. Without such a value, a throttled read
 * waits for its turn, and any other failure is passed on and soon tried again.
 */
export function cached<T>(clock: Clock, read: () => Promise<T>): Cached<T> {
  let good: { value: T; at: number } | undefined;
  let latest: { result: Promise<T>; at: number; state: "reading" | "done" | "failed" } | undefined;
  return (maxAgeMs = FRESH_MS) => {
    const at = clock.now();
    const sharedForMs = { reading: FRESH_MS, done: maxAgeMs, failed: Math.min(SOONEST_MS, maxAgeMs) };
    if (latest && at - latest.at < sharedForMs[latest.state]) return latest.result;
    const standIn = good && at - good.at < STALE_MS ? good : undefined;
    const attempt: NonNullable<typeof latest> = {
      at,
      state: "reading",
      result: (standIn ? read() : despiteThrottling(clock, read)).then(
        (value) => {
          attempt.state = "done";
          return (good = { value, at }).value;
        },
        (error: unknown) => {
          attempt.state = standIn ? "done" : "failed";
          if (standIn) return standIn.value;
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
  /** Names whose read will be repeated, and has been counted. */
  const throttled = new Set<string>();
  let windowEnds = 0;
  let listing: Promise<Map<string, string>> | undefined;
  let misses = 0;

  const list = (): Promise<Map<string, string>> => despiteThrottling(clock, () => store.list(section));

  /** Counts as a miss until it proves not to be one, so that reads made together are bounded too. */
  async function read(name: string): Promise<string | undefined> {
    if (!throttled.delete(name)) misses++;
    const value = await store.get(section, name).catch((error: unknown) => {
      if (error instanceof ThrottledError) throttled.add(name);
      throw error;
    });
    if (value !== undefined) misses--;
    return value;
  }

  return async (name, maxAgeMs) => {
    if (clock.now() >= windowEnds) {
      windowEnds = clock.now() + WINDOW_MS;
      unknown.clear();
      throttled.clear();
      listing = undefined;
      misses = 0;
    }
    const crowded = misses >= MISSES_PER_WINDOW && !registered.has(name);
    if (crowded && !(await (listing ??= list())).has(name)) return undefined;
    const entry = registered.get(name) ?? unknown.get(name) ?? cached(clock, () => read(name));
    if (!registered.has(name)) unknown.set(name, entry);
    const value = await entry(registered.has(name) ? maxAgeMs : SOONEST_MS);
    const [from, to] = value === undefined ? [registered, unknown] : [unknown, registered];
    from.delete(name);
    to.set(name, entry);
    return value;
  };
}

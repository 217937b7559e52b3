// What keeps one primary from coming to rest. No single pass can see that passes repeat, so the forwarder finds it out,
// and each hint carries the warning for its pass to show on the primary.
import type { KubeObject } from "../../shared/kube/object.js";
import { keeperOf, managerOf } from "../../shared/protocol/identity.js";
import { brief, RETELL_MS, type Warning } from "../../shared/protocol/warning.js";

/** A primary shows one warning. The first of these says most about the cause. */
const REASONS = [
  "NotWatched",
  "ReceiptNotStored",
  "NotAnswered",
  "Fighting",
  "OutdatedInstall",
  "Repeating",
  "Throttled",
] as const;
export type Reason = (typeof REASONS)[number];

/** A warning that ends by itself does so after at least this long without its cause. */
const CALM_MS = 30_000;
/** The rate limit may hold hints back for this long in all, as during a rollout, before that is worth a warning. */
const HELD_MS = 15_000;
/** A field that is put back this many times, with no longer gap than this, is being fought over. */
const FIGHT = { rounds: 5, gapMs: 15 * 60_000, remembered: 4 };

/** The field manager of the last write, unless that was the controller's own. Times are in whole seconds. */
function lastWriter({ metadata: { managedFields = [] } }: KubeObject, controller: string): string | undefined {
  const own = [managerOf(controller), keeperOf(managerOf(controller))];
  const latest = managedFields.reduce((max, { time = "" }) => (time > max ? time : max), "");
  return managedFields.findLast(({ time = "", manager = "" }) => time === latest && !own.includes(manager))?.manager;
}

export class Troubles {
  readonly #active = new Map<string, { message: string; until: number }>();
  readonly #fights = new Map<string, { rounds: number; firstAt: number; lastAt: number }>();
  #held = { ms: 0, until: -Infinity };
  #lastChange: string | undefined;
  /** No pass is on its way to show the warning, so one must be asked for. */
  #untold = false;
  #alertedAt = -Infinity;

  constructor(private readonly controller: string) {}

  /** The message stays as it first was while the warning lasts, so that it costs no more writes or Events. */
  raise(reason: Reason, message: string, now: number, until = Infinity): void {
    const earlier = this.#active.get(reason);
    const lasts = earlier && earlier.until > now;
    this.#active.set(reason, { message: lasts ? earlier.message : brief(message), until });
    this.#untold ||= reason === "NotWatched" && !lasts;
  }

  end(...reasons: Reason[]): void {
    for (const reason of reasons) this.#active.delete(reason);
  }

  /** Keeps up a warning that an earlier forwarder raised, for long enough to see whether its cause is still there. */
  inherit({ reason, message }: Warning, now: number): void {
    if (!this.#active.has(reason)) this.#active.set(reason, { message, until: now + CALM_MS });
  }

  /** The warning for the hint that is going out. */
  tell(now: number): Warning | undefined {
    this.#untold = false;
    for (const reason of REASONS) {
      const trouble = this.#active.get(reason);
      if (trouble && trouble.until > now) return { reason, message: trouble.message };
    }
    return undefined;
  }

  /** When a pass is needed only to show a warning, or to take away the one that is `shown`. */
  recheckAt(shown: Warning | undefined): number {
    if (this.#untold) return 0;
    return shown ? (this.#active.get(shown.reason)?.until ?? 0) : Infinity;
  }

  /** Whether the forwarder may itself report on the primary now. */
  takeAlert(now: number): boolean {
    if (now - this.#alertedAt < RETELL_MS) return false;
    this.#alertedAt = now;
    return true;
  }

  /** `object` is `undefined` if it was deleted. */
  changed(what: string, object: KubeObject | undefined): void {
    const writer = object && lastWriter(object, this.controller);
    if (writer) this.#lastChange = `${what} keeps being changed by the field manager '${writer}'`;
    else if (!object) this.#lastChange = `${what} keeps being deleted`;
  }

  /** The rate limit holds a hint back for `ms`. It is for a wake-up if there is no `subject` that disagrees. */
  held(ms: number, subject: string | undefined, now: number): void {
    this.#held = { ms: (now < this.#held.until ? this.#held.ms : 0) + ms, until: now + ms + CALM_MS };
    if (this.#held.ms < HELD_MS) return;
    const cause = subject
      ? (this.#lastChange ?? `${subject} keeps changing`)
      : "the controller keeps asking for another";
    this.raise("Throttled", `Passes are held back by the rate limit, because ${cause}`, now, this.#held.until);
  }

  /** A pass has put back what another writer had changed. */
  overwrote(what: string, now: number): void {
    const earlier = this.#fights.get(what);
    const { rounds = 0, firstAt = now } = earlier && now - earlier.lastAt <= FIGHT.gapMs ? earlier : {};
    this.#fights.delete(what);
    this.#fights.set(what, { rounds: rounds + 1, firstAt, lastAt: now });
    for (const key of [...this.#fights.keys()].slice(0, -FIGHT.remembered)) this.#fights.delete(key);
    if (rounds + 1 < FIGHT.rounds) return;
    const quietMs = Math.min(Math.max(CALM_MS, (3 * (now - firstAt)) / rounds), FIGHT.gapMs);
    this.raise("Fighting", `Passes keep putting back ${what}`, now, now + quietMs);
  }
}

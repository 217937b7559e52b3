import type { Clock } from "../../shared/runtime/clock.js";

export interface Sleeper {
  /** Looks at what is due, and sets its alarm again for whatever is not. */
  evaluate(): void;
}

const SLOT_MS = 60_000;

/**
 * Nearly every primary waits for a resync that is hours away, and a timer for each would be a quarter of the heap. So
 * those due within one minute share a timer that rings as the minute starts, and only then ask for their exact time.
 */
export class Alarms {
  readonly #clock: Clock;
  readonly #slots = new Map<number, { sleepers: Set<Sleeper>; cancel(): void }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Wakes `sleeper` no later than `at`, in place of its alarm `old`. Returns the new alarm. `Infinity` is none. */
  move(sleeper: Sleeper, old: number, at: number): number {
    const now = this.#clock.now();
    const start = Math.floor(at / SLOT_MS) * SLOT_MS;
    const alarm = start > now ? start : at;
    if (alarm !== old) this.#leave(sleeper, old);
    if (alarm === Infinity) return alarm;
    const slot = this.#slots.get(alarm) ?? {
      sleepers: new Set(),
      cancel: this.#clock.after(alarm - now, () => this.#ring(alarm)),
    };
    this.#slots.set(alarm, slot);
    slot.sleepers.add(sleeper);
    return alarm;
  }

  #leave(sleeper: Sleeper, alarm: number): void {
    const slot = this.#slots.get(alarm);
    if (!slot?.sleepers.delete(sleeper) || slot.sleepers.size > 0) return;
    slot.cancel();
    this.#slots.delete(alarm);
  }

  #ring(alarm: number): void {
    const sleepers = this.#slots.get(alarm)?.sleepers ?? [];
    this.#slots.delete(alarm);
    for (const sleeper of sleepers) sleeper.evaluate();
  }
}

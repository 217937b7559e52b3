import type { Clock } from "../../shared/runtime/clock.js";
import type { Backlog, Timed } from "./backlog.js";

const SLOT_MS = 60_000;

/**
 * Nearly every primary waits for a resync that is hours away, and a timer for each would be a quarter of the heap. So
 * those due within one minute share a timer that rings as the minute starts, and only then ask for their exact time.
 */
export class Alarms {
  readonly #clock: Clock;
  readonly #slots = new Map<number, { waiting: Set<Timed>; cancel(): void }>();

  constructor(
    clock: Clock,
    private readonly backlog: Backlog,
  ) {
    this.#clock = clock;
  }

  /** Wakes `timed` no later than `at`, in place of its alarm `old`. Returns the new alarm. `Infinity` is none. */
  move(timed: Timed, old: number, at: number): number {
    const now = this.#clock.now();
    const start = Math.floor(at / SLOT_MS) * SLOT_MS;
    const alarm = start > now ? start : at;
    if (alarm !== old) this.#leave(timed, old);
    if (alarm === Infinity) return alarm;
    const slot = this.#slots.get(alarm) ?? {
      waiting: new Set(),
      cancel: this.#clock.after(alarm - now, () => this.#ring(alarm)),
    };
    this.#slots.set(alarm, slot);
    slot.waiting.add(timed);
    return alarm;
  }

  #leave(timed: Timed, alarm: number): void {
    const slot = this.#slots.get(alarm);
    if (!slot?.waiting.delete(timed) || slot.waiting.size > 0) return;
    slot.cancel();
    this.#slots.delete(alarm);
  }

  #ring(alarm: number): void {
    const waiting = this.#slots.get(alarm)?.waiting ?? [];
    this.#slots.delete(alarm);
    for (const timed of waiting) this.backlog.add(timed);
  }
}

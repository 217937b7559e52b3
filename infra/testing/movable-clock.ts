import { systemClock, type Clock } from "../../shared/runtime/clock.js";

/** Real time, plus however far it has been moved. The API server's own timestamps do not move. */
export class MovableClock implements Clock {
  readonly #timers = new Set<() => void>();
  #offset = 0;

  now(): number {
    return Date.now() + this.#offset;
  }

  after(ms: number, callback: () => void): () => void {
    const due = this.now() + ms;
    let cancelReal = (): void => {};
    const cancel = (): void => {
      cancelReal();
      this.#timers.delete(arm);
    };
    const arm = (): void => {
      cancelReal();
      cancelReal = systemClock.after(due - this.now(), () => {
        cancel();
        callback();
      });
    };
    this.#timers.add(arm);
    arm();
    return cancel;
  }

  advance(ms: number): void {
    this.#offset += ms;
    for (const arm of this.#timers) arm();
  }
}

/** A body counts as large from this many bytes on. */
const LARGE_BYTES = 128 * 1024;
const AT_ONCE = 4;

/**
 * Lets only a few large bodies be read at once. The rest wait in their sockets, so that many lists which start together
 * do not all sit in memory together. A small body never waits.
 */
export class LargeBodies {
  #reading = 0;
  readonly #waiting = new Set<() => void>();

  async *inTurn(body: AsyncIterable<Uint8Array>, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    let bytes = 0;
    let hasTurn = false;
    try {
      for await (const chunk of body) {
        bytes += chunk.length;
        if (bytes > LARGE_BYTES && !hasTurn) hasTurn = await this.#enter(signal);
        yield chunk;
      }
    } finally {
      if (hasTurn) this.#leave();
    }
  }

  #enter(signal: AbortSignal | undefined): Promise<true> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const giveUp = (): void => {
        this.#waiting.delete(start);
        reject(signal?.reason);
      };
      const start = (): void => {
        this.#waiting.delete(start);
        this.#reading++;
        signal?.removeEventListener("abort", giveUp);
        resolve(true);
      };
      if (this.#reading < AT_ONCE) return start();
      this.#waiting.add(start);
      signal?.addEventListener("abort", giveUp, { once: true });
    });
  }

  #leave(): void {
    this.#reading--;
    const [next] = this.#waiting;
    next?.();
  }
}

import { noAnswer } from "../kube/errors.js";
import type { Call, Connection, Transport } from "../kube/transport.js";
import { deadline, type Clock } from "../runtime/clock.js";

export const SUSPECT_AFTER_MS = 1000;
export const PROBE_MS = 4000;
export const SHUN_MS = 30_000;
/** A frozen function sends no keep-alives, so a gateway on the way forgets its connections without saying so. */
const IDLE_MS = 120_000;

/** Any answer will do, a refusal included. */
export const PROBE: Call = {
  verb: "get",
  resource: { group: "", version: "v1", plural: "namespaces" },
  name: "default",
};

/**
 * A batch ends with its slowest pass, and holds other clusters' groups until then. So when a call is slow, the server
 * is asked something trivial. If that gets no answer either, its calls are ended, and for a while new ones fail at
 * once. A server that is only slow at one thing, such as an admission webhook, is left alone.
 */
export function guardSilence(connection: Connection, clock: Clock): Transport {
  const silent = noAnswer(`${connection.server} is silent, so it is left alone for ${SHUN_MS / 1000} s`);
  const waiting = new Set<() => void>();
  let probing: AbortController | undefined;
  let shunnedUntil = 0;
  let lastUsed = clock.now();

  async function probe(): Promise<void> {
    if (probing) return;
    const needless = (probing = new AbortController());
    const limit = deadline(clock, PROBE_MS, "no answer", needless.signal);
    const responses = connection.responses?.();
    await connection.call(PROBE, limit.signal);
    limit.release();
    if (needless.signal.aborted) return;
    probing = undefined;
    // A server that throttles keeps the probe waiting too, but each 429 is an answer.
    if (!limit.signal.aborted || connection.responses?.() !== responses) return;
    shunnedUntil = clock.now() + SHUN_MS;
    for (const end of waiting) end();
  }

  return {
    async call(call, signal) {
      if (clock.now() < shunnedUntil) return silent;
      if (waiting.size === 0 && clock.now() - lastUsed > IDLE_MS) connection.close();
      const own = new AbortController();
      const end = (): void => own.abort(signal?.reason);
      const watch = (ms: number): (() => void) =>
        clock.after(ms, () => {
          cancel = watch(SUSPECT_AFTER_MS + PROBE_MS);
          void probe();
        });
      let cancel = watch(SUSPECT_AFTER_MS);
      if (signal?.aborted) end();
      signal?.addEventListener("abort", end);
      waiting.add(end);

      const reply = await connection.call(call, own.signal);
      cancel();
      signal?.removeEventListener("abort", end);
      waiting.delete(end);
      lastUsed = clock.now();
      // Nothing may be left running when the handler returns: a probe that was frozen would wake to find its time up.
      if (reply.code !== 0 || waiting.size === 0) {
        probing?.abort();
        probing = undefined;
      }
      return reply.code === 0 && clock.now() < shunnedUntil ? silent : reply;
    },
  };
}

import { pause } from "../../../shared/runtime/clock.js";
import { copy } from "./model-server.js";

const NO_ANSWER = { code: 0, body: { message: "connection reset" } };

/**
 * A connection to the model server. While `chaos` is on, it loses requests and replies, and its watches lag, hang and
 * expire. `land` makes a call at the server, and `onObject` is told of each object just before the client is.
 */
export function connectionTo({ server, clock, random, chaos }, { land = server.call, onFault, onObject } = {}) {
  const latency = (fault) => (chaos.strikes(fault) ? random() * 8000 : 1 + random() * 15);
  const lost = (signal) => {
    const failed = signal?.aborted || chaos.strikes("lostCall");
    if (failed) onFault?.();
    return failed;
  };
  return {
    server: "model",
    close() {},
    async call(call, signal) {
      if (lost(signal)) return NO_ANSWER;
      // Once sent, a request lands even if its sender has died or run out of time, and the pass may have ended by then.
      const cutShort = () => onFault?.();
      signal?.addEventListener("abort", cutShort);
      await pause(clock, latency("slowCall"));
      signal?.removeEventListener("abort", cutShort);
      const reply = land(call);
      await pause(clock, latency("slowCall"), signal);
      if (lost(signal)) return NO_ANSWER;
      for (const item of reply.body.items ?? []) onObject?.(item);
      return reply;
    },
    watch: (request, onEvent, signal) =>
      new Promise((resolve) => {
        let [open, hung, dueAt] = [true, false, 0];
        const end = (reply) => {
          open = false;
          unsubscribe();
          resolve(reply);
        };
        // Even healthy watches are not in step with each other.
        const lag = random() ** 2 * 200;
        const inOrder = (action) => {
          dueAt = Math.max(dueAt, clock.now() + lag + latency("slowWatch"));
          clock.after(dueAt - clock.now(), () => open && !hung && action());
        };
        const deliver = ({ type, object, version }) => {
          if (chaos.strikes("expiredWatch")) server.compact(request.resource.plural, version);
          if (chaos.strikes("hungWatch")) hung = true;
          else if (chaos.strikes("brokenWatch") || server.compacted(request.resource.plural, version)) end(NO_ANSWER);
          else {
            onObject?.(object);
            onEvent({ type, object: copy(object) });
          }
        };
        const { plural } = request.resource;
        const unsubscribe = server.subscribe(plural, request.resourceVersion, (event) => inOrder(() => deliver(event)));
        if (server.absent.has(plural)) end({ code: 404, body: {} });
        else if (server.compacted(plural, Number(request.resourceVersion) + 1)) {
          onEvent({ type: "ERROR", object: { code: 410 } });
          end({ code: 200, body: {} });
        }
        clock.after(request.timeoutSeconds * 1000, () => inOrder(() => end({ code: 200, body: {} })));
        signal.addEventListener("abort", () => end(NO_ANSWER));
      }),
  };
}

// What must hold at every moment. The end state alone would not show it: the next pass mends most damage.
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";

/** Makes one pass's calls at the server. Each write must land on a version that the pass has seen. */
export function guardedWrites(server, hint, broken) {
  const seen = new Map();
  return (call) => {
    const { verb, name, body, resource } = call;
    const keyOf = (name) => `${resource.plural}/${name}`;
    const before = server.find(resource.plural, name);
    const reply = server.call(call);
    const after = server.find(resource.plural, name);
    if (before !== after) {
      const known = seen.get(keyOf(name)) ?? [];
      const isReceipt = verb === "patch" && body.metadata?.annotations;
      const { failures, generation } = (isReceipt && receiptOf(after, hint.controller)) || {};
      if (
        failures > 1 &&
        !known.some((object) => object && receiptOf(object, hint.controller)?.generation === generation)
      )
        broken(`a new spec did not reset the back-off of ${keyOf(name)}`);
      const field = verb === "delete" ? "uid" : "resourceVersion";
      // A pass may hold several versions of an object. One that it saw as absent it may create.
      const guarded = isReceipt
        ? before.metadata.uid === hint.uid
        : known.some((object) => object?.metadata[field] === before?.metadata[field]);
      if (!guarded) broken(`a pass's ${verb} of ${keyOf(name)} landed on a state that it had not seen`);
      if (before && after && before.data?.note !== after.data?.note) broken(`${keyOf(name)} lost a preserved field`);
    }
    const sightings = reply.body.items?.map((item) => [item.metadata.name, item]) ?? [[name, after]];
    if (reply.code === 200 || verb === "get")
      for (const [each, object] of sightings) seen.set(keyOf(each), [...(seen.get(keyOf(each)) ?? []), object]);
    return reply;
  };
}

/** Follows what one forwarder sees and sends, and holds it to the rules on when it may send a hint. */
export function timelyHints(clock, { patienceMs, rateLimit }, broken) {
  const primaries = new Map();
  return {
    saw(object) {
      const receipt = object.spec && receiptOf(object, object.kind.toLowerCase());
      const known = primaries.get(object.metadata.uid);
      if (!known) primaries.set(object.metadata.uid, { receipt, sends: [] });
      else if (JSON.stringify(receipt) !== JSON.stringify(known.receipt)) {
        known.receipt = receipt;
        const now = clock.now();
        const wakeAt = receipt && now + receipt.wakeAt - receipt.at;
        if (receipt) Object.assign(known, { outstandingAt: undefined, answeredAt: now, wakeAt });
      }
    },
    sent({ uid, name, cause }, taken) {
      const [known, now] = [primaries.get(uid), clock.now()];
      if (now - known.outstandingAt < 0.8 * patienceMs - 1) broken(`a second hint for ${name} is outstanding`);
      // A list is taken in item by item, so a hint in the same instant may have gone before its receipt was read.
      const ordered = now !== known.answeredAt;
      if (ordered && ["timer", "retry", "resync"].includes(cause) && now < known.wakeAt - 1)
        broken(`${name} was woken early`);
      if (cause !== "resend") known.sends.push(now);
      const allowedSince = (time) => rateLimit.burst + (now - time + 1) / rateLimit.everyMs;
      if (known.sends.some((time, i) => known.sends.length - i > allowedSince(time)))
        broken(`${name} is over its rate limit`);
      known.outstandingAt = taken && ordered ? now : undefined;
    },
  };
}

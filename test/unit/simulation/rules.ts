// What must hold at every moment. The end state alone would not show it: the next pass mends most damage.
import { isDeepStrictEqual } from "node:util";
import { noticeIn } from "../../../shared/protocol/notice.js";
import { newest, storedReceipt, storedReceipts } from "../../../shared/protocol/receipt-homes.js";

/** The receipts in a primary or in a Receipt object. */
function parse(object) {
  if (!object.spec || object.kind === "CheckIn") return [];
  if (object.kind !== "Receipt") return storedReceipts(object, object.kind.toLowerCase());
  return [storedReceipt("object", object.spec.receipt, object.spec.primary.uid)];
}

/** Parsing would take much of a run's time, and the server never changes an object in place. */
const parsed = new WeakMap();
const receiptsIn = (object) => (object ? (parsed.get(object) ?? parsed.set(object, parse(object)).get(object)) : []);

const apartFromStatus = ({ data, metadata }) => [data, { ...metadata, resourceVersion: 0, managedFields: 0 }];

/** Whether the last three versions that a pass has read of a child differ, and only in their status. */
function isBusy(known) {
  const last = [...new Map(known.map((each) => [each?.metadata.resourceVersion, each])).values()].slice(-3);
  const alike = (each) => each?.data && isDeepStrictEqual(apartFromStatus(each), apartFromStatus(last[0]));
  return last.length === 3 && last.every(alike);
}

/**
 * Makes one pass's calls at the server. Each write must land on a version that the pass has seen or was briefed on, and
 * nothing that cannot be undone may rest on a copy from the watch until the server has shown that it is current.
 */
export function passRules(server, hint, briefing, { broken, reached }) {
  const primaryKey = `${hint.controller}s/${hint.name}`;
  const copy = briefing?.primary;
  const seen = new Map(copy ? [[primaryKey, [copy]]] : []);
  const briefed = Object.values(briefing?.children ?? {})[0];
  let unconfirmed = false;

  function checkReceipt(key, before, after) {
    const earlier = receiptsIn(before);
    const written = receiptsIn(after).find(({ id }) => !earlier.some((each) => each.id === id));
    if (!written) return;
    reached(`receipt: ${written.v === 1 ? "version 1" : written.home}`);
    if (written.uid !== hint.uid) broken(`${key} got the receipt of another primary`);
    if (written.v === 2 && !hint.reads) broken(`${key} got a receipt that its forwarder cannot read`);
    const sameSpec = (object) => receiptsIn(object).some(({ generation }) => generation === written.generation);
    if (written.failures > 1 && ![...seen.values()].flat().some(sameSpec))
      broken(`a new spec did not reset the back-off of ${key}`);
  }

  function isGuarded({ verb, name, body, resource }, known, before, after) {
    if (resource.plural === "receipts") return true;
    if (verb === "patch" && body.metadata?.annotations) return before.metadata.uid === hint.uid;
    const field = verb === "delete" ? "uid" : "resourceVersion";
    // A pass may hold several versions of an object. One that it saw as absent it may create.
    if (known.some((object) => object?.metadata[field] === before?.metadata[field])) return true;
    if (verb === "delete" || resource.plural !== "configmaps") return false;
    const member = briefed?.find(({ key }) => key === `ns/${name}`);
    if (before ? member?.guard?.resourceVersion === before.metadata.resourceVersion : briefed && !member) {
      if (before) reached("unread write");
      return true;
    }
    // A child whose status never holds still is guarded by its uid alone, and such a write must leave its owners be.
    const same = (field, other) => isDeepStrictEqual(before?.metadata[field], other?.metadata[field]);
    reached("busy child");
    return (
      same("uid", known.at(-1)) && same("ownerReferences", after) && known.some((_, i) => isBusy(known.slice(0, i + 1)))
    );
  }

  function irreversible(what) {
    if (unconfirmed) broken(`${what} rested on a copy from the watch that was not confirmed`);
  }

  function land(call) {
    const { verb, name, resource } = call;
    const keyOf = (name) => `${resource.plural}/${name}`;
    const key = keyOf(name);
    const before = server.find(resource.plural, name);
    const reply = server.call(call);
    const after = server.find(resource.plural, name);
    if (verb === "delete") irreversible(`the deletion of ${key}`);
    if (before !== after) {
      checkReceipt(key, before, after);
      if (!isGuarded(call, seen.get(key) ?? [], before, after))
        broken(`a pass's ${verb} of ${key} landed on a state that it had not seen`);
      if (before && after && before.data?.note !== after.data?.note) broken(`${key} lost a preserved field`);
    }
    if (key === primaryKey && unconfirmed && reply.code === 200)
      unconfirmed = ["uid", "generation"].some((field) => before.metadata[field] !== copy.metadata[field]);
    const sightings = reply.body.items?.map((item) => [item.metadata.name, item]) ?? [[name, after]];
    if (reply.code === 200 || verb === "get")
      for (const [each, object] of sightings) seen.set(keyOf(each), [...(seen.get(keyOf(each)) ?? []), object]);
    return reply;
  }

  function attempt({ primary, prefetched }) {
    unconfirmed = primary === copy;
    const live = server.find(`${hint.controller}s`, hint.name);
    if (unconfirmed && live?.metadata.generation !== copy.metadata.generation) reached("stale copy");
    if (prefetched) reached("prefetch");
  }

  return { land, attempt, irreversible };
}

/** Follows what one forwarder sees and sends, and holds it to the rules on when it may send a hint. */
export function timelyHints(clock, { patienceMs, rateLimit }, broken) {
  const primaries = new Map();
  let synced = false;
  return {
    synced: () => (synced = true),
    saw(object) {
      const noticed = noticeIn(object)?.hint;
      for (const known of primaries.values()) if (noticed && known.hint === noticed) known.outstandingAt = undefined;
      if (!object.spec || object.kind === "CheckIn") return;
      const inObject = object.kind === "Receipt";
      const { uid } = inObject ? object.spec.primary : object.metadata;
      if (!primaries.has(uid)) primaries.set(uid, { sends: [], unedited: [], wakeAt: new Map() });
      const [known, now] = [primaries.get(uid), clock.now()];
      if (!inObject && known.generation !== object.metadata.generation)
        Object.assign(known, { generation: object.metadata.generation, editedAt: now });
      const home = inObject ? "inObject" : "onPrimary";
      const [earlier, receipts] = [known[home], receiptsIn(object)];
      known[home] = receipts;
      // Only the delay of a receipt that is seen to arrive can be counted on the forwarder's clock.
      const arrived = inObject ? synced : earlier !== undefined;
      const fresh = receipts.filter(({ id }) => !earlier?.some((each) => each.id === id));
      if (fresh.length > 0 && (earlier || inObject))
        Object.assign(known, { outstandingAt: undefined, answeredAt: now });
      const counts = newest(receipts);
      if (counts?.id === newest(earlier ?? [])?.id) return;
      known.wakeAt.delete(home);
      if (counts) known.wakeAt.set(home, arrived && fresh.length > 0 ? now + counts.wakeAt - counts.at : -Infinity);
    },
    sent({ id, uid, name, cause, receiptObject }, briefing, taken) {
      const [known, now] = [primaries.get(uid), clock.now()];
      if (now - known.outstandingAt < 0.8 * patienceMs - 1) broken(`a second hint for ${name} is outstanding`);
      // A list is taken in item by item, so a hint in the same instant may have gone before its receipt was read.
      const ordered = now !== known.answeredAt;
      const [onPrimary, inObject] = [newest(known.onPrimary), receiptObject && known.inObject[0]];
      const home = newest([onPrimary, inObject].filter(Boolean))?.home === "object" ? "inObject" : "onPrimary";
      if (ordered && ["timer", "retry", "resync"].includes(cause) && now < known.wakeAt.get(home) - 1)
        broken(`${name} was woken early`);
      if (briefing.primary && (cause === "resend" || receiptObject)) broken(`${name} must be read live`);
      // Edits have a rate limit of their own.
      if (cause !== "resend") known.sends.push(now);
      if (cause !== "resend" && known.editedAt < known.sentAt) known.unedited.push(now);
      Object.assign(known, { sentAt: now, hint: id });
      const allowedSince = (time) => rateLimit.burst + (now - time + 1) / rateLimit.everyMs;
      const exceed = (sends, limits) => sends.some((time, i) => sends.length - i > limits * allowedSince(time));
      if (exceed(known.unedited, 1) || exceed(known.sends, 2)) broken(`${name} is over its rate limit`);
      known.outstandingAt = taken && ordered ? now : undefined;
    },
    /** The delivery has said that the hint will not be answered. */
    failed: ({ uid }) => (primaries.get(uid).outstandingAt = undefined),
  };
}

/** This many passes over one primary, across this much time in which no person acted, are passes that repeat. */
const REPEATING = { passes: 8, ms: 60_000 };

/** No primary shows Ready, with no warning, while its passes repeat. */
export function honestReadiness({ server, clock }, { broken, reached }) {
  const streaks = new Map();
  let lasting = false;
  return {
    /** Someone has acted, or a fault may have, so more passes are in order. A trouble that `lasts` keeps its warning. */
    reset(lasts = false) {
      streaks.clear();
      lasting = lasts;
    },
    passEnded({ controller, name, uid, warning }) {
      const { passes = 0, since = clock.now(), warned } = streaks.get(uid) ?? {};
      // What an earlier fault left behind has passed, and the forwarder has seen the receipt agree.
      if (warned && !warning && !lasting) return streaks.delete(uid);
      streaks.set(uid, { passes: passes + 1, since, warned: warning !== undefined });
      if (passes < REPEATING.passes || clock.now() - since < REPEATING.ms) return;
      const primary = server.find(`${controller}s`, name);
      const conditionOf = (type) => primary?.status?.conditions?.find((each) => each.type === type);
      const [ready, settled] = ["Ready", `${controller}.rouse.dev/Settled`].map(conditionOf);
      if (ready?.status !== "True") return;
      if (!(clock.now() - server.warnedAt.get(uid) <= 3_600_000)) broken(`passes over ${name} repeat with no Event`);
      if (settled?.status === "False" && settled.reason === ready.reason) reached(`warning: ${settled.reason}`);
      else broken(`${name} shows Ready, with no warning, while its passes repeat`);
    },
  };
}

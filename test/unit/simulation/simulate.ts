import { expect } from "vitest";
import { startForwarder } from "../../../infra/forwarder/forwarder.js";
import { DEFAULT_TUNING } from "../../../infra/forwarder/tuning.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { chaosOf } from "./chaos.js";
import { modelServer } from "./model-server.js";
import { connectionTo } from "./network.js";
import { guardedWrites, timelyHints } from "./rules.js";
import { controllersFor, expectConverged } from "./system.js";
import { userOf } from "./user.js";
import { seeded, virtualClock } from "./virtual-clock.js";

const MINUTE = 60_000;
const PATIENCE_MS = 50_000;
/** A silent watch is given up by then, and any timer in a spec has come. */
const NOTICED_WITHIN_MS = 2.5 * MINUTE;
/** Twice the longest delay of any guard or back-off. */
const RECOVERED_WITHIN_MS = 35 * MINUTE;

/**
 * Plays `actions` against the real forwarder and pass code under `faults`. At each "calm", and at the end, the faults
 * stop and the outcome is checked. The function's clock is `skewMs` ahead of the forwarder's.
 */
export async function simulate({ seed, faults, skewMs, rateLimit = DEFAULT_TUNING.rateLimits[0], actions }) {
  const [clock, random] = [virtualClock(), seeded(seed)];
  const [chaos, server] = [chaosOf(faults, random), modelServer(clock)];
  const world = { server, clock, random, chaos };
  const skewed = { ...clock, now: () => Math.round(clock.now() + skewMs) };
  const [outside, excusedLeaks, brokenRules] = [new Set(), new Set(), new Set()];
  const broken = (rule) => brokenRules.add(rule);
  const user = userOf(world, outside, skewed.now);
  const release = (number) => hostFunction("simulated", controllersFor(number, outside), `epoch-${number}`);
  const deployed = { code: 0, description: 0, fn: release(0), up: true };
  const passes = { ended: 0, underWay: 0 };

  async function pass(hint) {
    const crash = new AbortController();
    if (chaos.strikes("crash")) clock.after(random() * 200, () => crash.abort());
    const seen = { lateEffect: false, fault: false };
    const step = (name, effect) => {
      const live = server.all("widgets").find(({ metadata }) => metadata.uid === hint.uid);
      seen.lateEffect ||= name === "register" && (!live || live.metadata.deletionTimestamp !== undefined);
      return effect();
    };
    const [guarded, dogged] = [guardedWrites(server, hint, broken), chaos.strikes("dogged")];
    const transport = connectionTo(world, {
      land(call) {
        if (dogged && call.subresource) user.meddle(call, "edit");
        else if (chaos.strikes(["get", "list"].includes(call.verb) ? "meddledRead" : "meddledWrite")) user.meddle(call);
        return guarded(call);
      },
      onFault: () => (seen.fault = true),
    });
    const options = { transport, step, settings: {}, log: silentLog, signal: crash.signal, clock: skewed };
    await runPass(deployed.fn, hint, options);
    // The documented window: a pass makes an effect for a primary that is already going, and is cut short before it can tell.
    if (seen.lateEffect && (seen.fault || crash.signal.aborted)) excusedLeaks.add(hint.uid);
    passes.underWay--;
    passes.ended++;
  }

  function leader() {
    const rules = timelyHints(clock, { patienceMs: PATIENCE_MS, rateLimit }, broken);
    async function send(hint) {
      const refused = chaos.strikes("queueDown");
      rules.sent(hint, !refused);
      if (refused) throw new Error("the queue is down");
      const copies = !deployed.up || chaos.strikes("droppedHint") ? 0 : chaos.strikes("repeatedHint") ? 2 : 1;
      passes.underWay += copies;
      for (let i = 0; i < copies; i++)
        clock.after(random() * (chaos.strikes("lateHint") ? 3 * MINUTE : 50), () => void pass(hint));
    }
    const description = { ...deployed.fn.description, epoch: `epoch-${deployed.description}` };
    return startForwarder({
      ...{ cluster: "c", log: silentLog, clock, random, tuning: { rateLimits: [rateLimit] } },
      connection: connectionTo(world, { onObject: rules.saw }),
      functions: [{ description, delivery: { capacity: 4, patienceMs: PATIENCE_MS, send } }],
    });
  }
  const leaders = [leader()];
  const stopLeaders = (keep) => leaders.splice(keep).forEach((forwarder) => void forwarder.stop());

  function endFaults() {
    chaos.on = false;
    stopLeaders(1);
    if (leaders.length === 0 || deployed.description !== deployed.code)
      perform.deployDescription({ number: deployed.code });
  }

  const awaitsRetry = (object) => receiptOf(object, object.kind.toLowerCase())?.wake === "retry";
  const atRest = () =>
    passes.underWay + leaders[0].stats().busy === 0 && !["widgets", "gadgets"].flatMap(server.all).some(awaitsRetry);

  const perform = {
    ...user.actions,
    stop: () => stopLeaders(0),
    restart: () => (stopLeaders(0), leaders.push(leader())),
    secondLeader: () => (stopLeaders(1), leaders.push(leader())),
    deployCode: ({ number }) => Object.assign(deployed, { code: number, fn: release(number) }),
    deployDescription: ({ number }) => ((deployed.description = number), perform.restart()),

    async calm() {
      endFaults();
      const ends = clock.now() + RECOVERED_WITHIN_MS;
      await clock.run(NOTICED_WITHIN_MS);
      while (!atRest() && clock.now() < ends) await clock.run(MINUTE / 2);
      expect([...brokenRules], "broken rules").toEqual([]);
      expect(atRest(), "at rest").toBe(true);
      expectConverged(server, deployed.code, outside, excusedLeaks);
      chaos.on = true;
    },

    /** The function is down until resends are far apart. An edit must not wait for the next one. */
    async outage(action) {
      await perform.calm();
      chaos.on = deployed.up = false;
      perform.write({ ...action, kind: "Gadget", spec: { value: "down" } });
      await clock.run(15 * MINUTE);
      deployed.up = true;
      perform.write({ ...action, kind: "Gadget" });
      await clock.run(PATIENCE_MS + 5000);
      const { metadata, status } = server.find("gadgets", action.name);
      expect(status?.observedGeneration, "the generation that was observed after an outage").toBe(metadata.generation);
      chaos.on = true;
    },
  };

  try {
    for (const action of actions) {
      await perform[action.type](action);
      await clock.run(action.thenMs);
    }
    await perform.calm();
    const settled = passes.ended;
    chaos.on = false;
    await clock.run(20 * MINUTE);
    expect(passes.ended - settled, "passes after convergence").toBe(0);
  } finally {
    stopLeaders(0);
  }
  return { passes: passes.ended, leaks: [...excusedLeaks].filter((uid) => outside.has(uid)).length };
}

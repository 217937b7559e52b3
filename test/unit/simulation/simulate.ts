import { expect } from "vitest";
import { startForwarder } from "../../../infra/forwarder/forwarder.js";
import { DEFAULT_TUNING } from "../../../infra/forwarder/tuning.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { receiptObjectName, receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { chaosOf } from "./chaos.js";
import { asVersion1, deliveryTo, PATIENCE_MS } from "./deployment.js";
import { modelServer } from "./model-server.js";
import { connectionTo } from "./network.js";
import { honestReadiness, passRules, timelyHints } from "./rules.js";
import { controllersFor, expectConverged } from "./system.js";
import { TROUBLES, userOf } from "./user.js";
import { seeded, virtualClock } from "./virtual-clock.js";

const MINUTE = 60_000;
/** A silent watch is given up by then, and any timer in a spec has come. */
const NOTICED_WITHIN_MS = 2.5 * MINUTE;
/** Twice the longest delay of any guard or back-off. */
const RECOVERED_WITHIN_MS = 35 * MINUTE;
/** To look for a missing CRD every 5 s would take most of a run's time. */
const PROBE_MS = MINUTE;

/**
 * Plays `actions` against the real forwarder and pass code under `faults`. At each "calm", and at the end, the faults
 * stop and the outcome is checked. The function's clock is `skewMs` ahead of the forwarder's. `reached` is told of
 * each uncommon path that the run takes.
 */
export async function simulate(script, reached = () => {}) {
  const { seed, faults, skewMs, rateLimit = DEFAULT_TUNING.rateLimits[0], actions } = script;
  const { delivery = "sqs", checkIns = "off", cluster = {} } = script;
  const [clock, random] = [virtualClock(), seeded(seed)];
  const [chaos, server] = [chaosOf(faults, random), modelServer(clock)];
  const world = { server, clock, random, chaos };
  const skewed = { ...clock, now: () => Math.round(clock.now() + skewMs) };
  const [outside, excusedLeaks, brokenRules] = [new Set(), new Set(), new Set()];
  const broken = (rule) => brokenRules.add(rule);
  const honesty = honestReadiness(world, { broken, reached });
  const user = userOf(world, outside, skewed.now);
  const release = ({ number, old }) => ({
    ...{ number, old },
    fn: hostFunction("simulated", controllersFor(number, outside), `epoch-${number}`),
  });
  /** The first of the `versions` is the one that was deployed last. */
  const deployed = { versions: [release({ number: 0 })], description: 0, up: true, underWay: 0 };
  /** The faults have just stopped, but watches may still hang and hints still be late. */
  let aftermath = false;
  const counts = { passes: 0, hints: 0 };

  server.install("receipts", !cluster.noReceiptKind);
  for (const kind of ["Widget", "Gadget"]) {
    user.actions.crd({ kind, on: !cluster.prunes });
    user.actions.webhook({ kind, webhook: cluster.webhook });
  }

  async function pass(fn, hint, briefed) {
    const crash = new AbortController();
    if (chaos.strikes("crash")) clock.after(random() * 200, () => crash.abort());
    const rules = passRules(server, hint, briefed.briefing, { broken, reached });
    const seen = { lateEffect: false, fault: false };
    const step = (name, effect) => {
      rules.irreversible(`the step ${name}`);
      const live = server.all("widgets").find(({ metadata }) => metadata.uid === hint.uid);
      seen.lateEffect ||= name === "register" && (!live || live.metadata.deletionTimestamp !== undefined);
      return effect();
    };
    const [dogged, busy] = [chaos.strikes("dogged"), chaos.strikes("busyChild")];
    const transport = connectionTo(world, {
      land(call) {
        if (busy && call.verb === "apply" && call.body.data) user.moveStatus(call);
        if (dogged && call.subresource) user.meddle(call, "edit");
        else if (chaos.strikes(["get", "list"].includes(call.verb) ? "meddledRead" : "meddledWrite")) user.meddle(call);
        return rules.land(call);
      },
      onFault: () => (seen.fault = true),
    });
    const decide = (input, host) => (rules.attempt(input), fn.decide(input, host));
    const options = { transport, step, settings: {}, log: silentLog, signal: crash.signal, clock: skewed };
    const outcome = await runPass({ ...fn, decide }, hint, { ...options, ...briefed });
    if (outcome.result === "unanswered" && outcome.receipt) reached("no home");
    // The documented window: a pass makes an effect for a primary that is already going, and is cut short before it can tell.
    if (seen.lateEffect && (seen.fault || crash.signal.aborted)) excusedLeaks.add(hint.uid);
    // The first release knows no warnings.
    if (chaos.on || aftermath || !hint.reads) honesty.reset();
    else honesty.passEnded(hint);
    counts.passes++;
    return outcome;
  }

  /** An `old` one sends version 1 hints with no briefing, never checks in, and knows no Receipt objects. */
  function leader({ old }) {
    const rules = timelyHints(clock, { patienceMs: PATIENCE_MS, rateLimit }, broken);
    const link = deliveryTo(world, deployed, { delivery, checkIns, pass });
    async function send(hint, signal, briefing) {
      const refused = chaos.strikes("queueDown");
      rules.sent(hint, briefing, !refused);
      const number = ++counts.hints;
      latest.set(hint.uid, number);
      if (refused) throw new Error("the queue is down");
      await (old ? link.send(asVersion1(hint), signal) : link.send(hint, signal, briefing)).catch((error) => {
        if (latest.get(hint.uid) === number) rules.failed(hint);
        throw error;
      });
    }
    const latest = new Map();
    const description = { ...deployed.versions[0].fn.description, epoch: `epoch-${deployed.description}` };
    const checkInMs = old || checkIns === "off" ? 0 : DEFAULT_TUNING.checkInMs;
    const forwarder = startForwarder({
      ...{ cluster: "c", log: silentLog, clock, random, installNamespace: old ? undefined : "ns" },
      tuning: { rateLimits: [rateLimit], checkInMs, probeMs: PROBE_MS },
      connection: connectionTo(world, { onObject: rules.saw }),
      functions: [{ description, delivery: { ...link, send } }],
    });
    void forwarder.synced.then(rules.synced);
    return { ...forwarder, old };
  }
  const leaders = [leader({})];
  const stopLeaders = (keep) => leaders.splice(keep).forEach((forwarder) => void forwarder.stop());

  /** What Rouse is meant to live with stays: a description that is behind, and a webhook that spoils only receipts. */
  function endFaults() {
    chaos.on = false;
    stopLeaders(1);
    deployed.versions.length = 1;
    const [{ number, old }] = deployed.versions;
    if (leaders.length === 0) perform.restart({});
    const bothNew = !old && !leaders[0].old;
    if (deployed.description !== number) {
      if (bothNew && checkIns === "answered") reached("code-only deploy");
      else perform.deployDescription({ number, old: leaders[0].old });
    }
    const { webhooks } = server.policies;
    for (const [plural, webhook] of webhooks)
      if (webhook === "refuse" || !bothNew || server.absent.has("receipts")) webhooks.delete(plural);
  }

  const primaries = () => ["widgets", "gadgets"].flatMap(server.all);
  function awaitsPass(object) {
    const controller = object.kind.toLowerCase();
    const inObject = !leaders[0].old && server.find("receipts", receiptObjectName(controller, object.metadata.uid));
    const receipt = receiptOf(object, controller, inObject?.spec);
    const warns = receipt?.warning && !leaders[0].old;
    return warns || receipt?.wake === "retry" || receipt?.epoch !== `epoch-${deployed.versions[0].number}`;
  }
  const atRest = () => deployed.underWay + leaders[0].stats().busy === 0 && !primaries().some(awaitsPass);

  function expectNoStrayReceipts() {
    const uids = primaries().map(({ metadata }) => metadata.uid);
    const strays = server.all("receipts").filter(({ spec }) => !uids.includes(spec.primary.uid));
    expect(strays, "Receipt objects of primaries that have gone").toEqual([]);
  }

  const perform = {
    ...user.actions,
    stop: () => stopLeaders(0),
    restart: (action) => (stopLeaders(0), leaders.push(leader(action))),
    secondLeader: (action) => (stopLeaders(1), leaders.push(leader(action))),
    /** With the number of an earlier deploy, this is a rollback. */
    deployCode: (action) => (deployed.versions = [release(action)]),
    deployBeside: (action) => (deployed.versions = [release(action), deployed.versions[0]]),
    deployDescription: (action) => ((deployed.description = action.number), perform.restart(action)),

    async calm() {
      endFaults();
      const ends = clock.now() + RECOVERED_WITHIN_MS;
      aftermath = true;
      await clock.run(NOTICED_WITHIN_MS);
      aftermath = false;
      while (!atRest() && clock.now() < ends) await clock.run(MINUTE / 2);
      expect([...brokenRules], "broken rules").toEqual([]);
      expect(atRest(), "at rest").toBe(true);
      expectConverged(server, deployed.versions[0].number, outside, excusedLeaks);
      if (!leaders[0].old) expectNoStrayReceipts();
      chaos.on = true;
    },

    /** One of the `TROUBLES` keeps a primary that is Ready from coming to rest, for a while. */
    async trouble({ name, trouble, spec }) {
      perform.write({ kind: "Widget", name, spec: { ...spec, value: "1", names: ["x"], delayMs: 0 } });
      await perform.calm();
      chaos.on = false;
      honesty.reset(true);
      const { everyMs, forMs, act } = TROUBLES[trouble];
      for (let ms = 0; ms < forMs; ms += everyMs) {
        act({ ...perform, moveStatus: user.moveStatus }, name, deployed.versions[0].number);
        await clock.run(everyMs);
      }
      honesty.reset();
      await perform.calm();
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
      honesty.reset();
      await perform[action.type](action);
      await clock.run(action.thenMs);
    }
    await perform.calm();
    const settled = { ...counts };
    chaos.on = false;
    await clock.run(20 * MINUTE);
    expect(counts, "passes and hints after convergence").toEqual(settled);
  } finally {
    stopLeaders(0);
  }
  return { passes: counts.passes, leaks: [...excusedLeaks].filter((uid) => outside.has(uid)).length };
}

import { ConfigMap, Lease } from "rouse";
import { describe, expect, inject, test } from "vitest";
import { serveForwarder } from "../../../infra/cli/serve-forwarder.js";
import { Election } from "../../../infra/forwarder/election.js";
import { electionGrant } from "../../../infra/install/rbac.js";
import { connectAs, createAccount } from "../../../infra/testing/cluster.js";
import { eventually } from "../../../infra/testing/eventually.js";
import { MovableClock } from "../../../infra/testing/movable-clock.js";
import { localDelivery } from "../../../shared/delivery/local/send.js";
import { noAnswer } from "../../../shared/kube/errors.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { harnessFor } from "../../support/scenarios.js";
import { configMap, createWidget, mirror, widgetController, widgetReceipt } from "../core/widget.js";

const NAME = "rouse-forwarder";
/** So long that only moving a replica's clock makes it act. It then looks every 2/15 of this: one turn. */
const LEASE_SECONDS = 15_000;
const TURN_MS = 2_000_000;

/** A replica's own clock, which can tell when the replica has finished a turn. */
function turnClock() {
  const time = new MovableClock();
  let rests = 0;
  const after = (ms, callback) => {
    if (Math.round(ms) === TURN_MS) rests++;
    return time.after(ms, callback);
  };
  async function turns(count = 1) {
    await eventually("the first turn", () => rests > 0);
    for (let turn = 0; turn < count; turn++) {
      const before = rests;
      time.advance(TURN_MS);
      await eventually("the turn to end", () => rests > before);
    }
  }
  return { time, turns, clock: { now: () => time.now(), after } };
}

async function arena(context) {
  const rouse = await harnessFor(context, { controllers: mirror, installCrds: false, start: false });
  const token = await createAccount(rouse, "elector", [electionGrant(rouse.namespace)]);
  async function join(identity, skewMs = 0) {
    const { time, turns, clock } = turnClock();
    time.advance(skewMs);
    const connection = connectAs(inject("cluster"), token);
    const stopping = new AbortController();
    const transport = { call: (...args) => (replica.instead ?? connection.call)(...args) };
    const options = { transport, identity, clock, log: silentLog, leaseSeconds: LEASE_SECONDS };
    const election = new Election({ ...options, namespace: rouse.namespace, name: NAME });
    const replica = { time, turns, election, leading: false };
    const lead = (term) =>
      new Promise((resolve) => {
        replica.leading = true;
        term.addEventListener("abort", () => resolve((replica.leading = false)));
      });
    const running = election.run(lead, stopping.signal).finally(connection.close);
    replica.stop = () => (stopping.abort(), running);
    context.onTestFinished(replica.stop);
    await turns(0);
    return replica;
  }
  return { rouse, join };
}

describe.concurrent("the election", () => {
  test("has one winner among replicas that start together", async (context) => {
    const { join } = await arena(context);
    const replicas = await Promise.all(["a", "b", "c", "d"].map((name) => join(name)));
    expect(replicas.filter(({ leading }) => leading)).toHaveLength(1);
  });

  test("leaves a renewing leader alone, even if the standby's clock is a day ahead", async (context) => {
    const { join } = await arena(context);
    const [a, b] = [await join("a"), await join("b", 86_400_000)];
    for (let turn = 0; turn < 10; turn++) await a.turns().then(() => b.turns());
    expect([a.leading, b.leading]).toEqual([true, false]);
    expect(b.election.problem).toBeUndefined();
  });

  test("ends the term of a leader that is cut off before the standby takes over", async (context) => {
    const { rouse, join } = await arena(context);
    const [a, b] = [await join("a"), await join("b")];
    a.instead = async () => noAnswer("cut off");
    await a.turns(4);
    expect(a.leading).toBe(true);
    await Promise.all([a.turns(2), b.turns(7)]);
    expect([a.leading, b.leading]).toEqual([false, false]);
    expect(a.election.problem).toContain("cut off");
    await b.turns();
    a.instead = undefined;
    await a.turns();
    expect([a.leading, b.leading]).toEqual([false, true]);
    expect((await rouse.get(Lease, NAME)).spec).toMatchObject({ holderIdentity: "b", leaseTransitions: 1 });
  });

  test("ends the term on time when a renewal never returns", async (context) => {
    const a = await (await arena(context)).join("a");
    const hung = new Promise((resolve) => {
      a.instead = (_call, signal) =>
        new Promise((reply) => {
          resolve();
          if (signal.aborted) reply(noAnswer("silent"));
          signal.addEventListener("abort", () => reply(noAnswer("silent")));
        });
    });
    a.time.advance(TURN_MS);
    await hung;
    a.time.advance(4 * TURN_MS);
    await eventually("the term to end", () => !a.leading);
    a.instead = undefined;
    expect(a.leading).toBe(false);
  });

  test("hands over at the standby's next look when the leader stops", async (context) => {
    const { join } = await arena(context);
    const [a, b] = [await join("a"), await join("b")];
    await a.stop();
    await b.turns();
    expect([a.leading, b.leading]).toEqual([false, true]);
  });

  test("keeps its leader when the Lease is edited or deleted", async (context) => {
    const { rouse, join } = await arena(context);
    const [a, b] = [await join("a"), await join("b")];
    await rouse.patch(Lease, NAME, { metadata: { labels: { edited: "yes" } } });
    await a.turns();
    await rouse.delete(Lease, NAME);
    await b.turns();
    await a.turns();
    expect([a.leading, b.leading]).toEqual([true, false]);
    expect((await rouse.get(Lease, NAME)).spec.holderIdentity).toBe("a");
  });

  test("a deposed leader stops a pass under way, which then writes nothing", async (context) => {
    const { rouse } = await arena(context);
    const pass = {};
    const controller = widgetController({
      async reconcile(_widget, ctx) {
        pass.signal = ctx.signal;
        await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
        pass.write = await ctx.apply(configMap("late")).then(
          () => "written",
          () => "refused",
        );
      },
    });
    const fn = hostFunction("test", controller, "test");
    const connection = connectAs(inject("cluster"), inject("cluster").adminToken);
    const { turns, clock } = turnClock();
    const stopping = new AbortController();
    const delivery = localDelivery(fn, { transport: connection, settings: {}, log: silentLog, timeoutMs: 3_600_000 });
    const functions = [{ description: fn.description, delivery }];
    const serving = serveForwarder(
      { cluster: "test", connection, functions, namespaces: [rouse.namespace], log: silentLog, clock },
      stopping.signal,
      { leaderElect: true, installNamespace: rouse.namespace, leaseSeconds: LEASE_SECONDS },
    );
    context.onTestFinished(() => (stopping.abort(), serving));
    await createWidget(rouse);
    await eventually("the pass to start", () => pass.signal);

    await rouse.patch(Lease, NAME, { spec: { holderIdentity: "another" } });
    await turns();
    expect(pass.signal.aborted).toBe(true);
    expect(await eventually("the pass to try its write", () => pass.write)).toBe("refused");
    expect(await rouse.find(ConfigMap, "late")).toBeUndefined();
    expect(await widgetReceipt(rouse)).toBeUndefined();
  });
});

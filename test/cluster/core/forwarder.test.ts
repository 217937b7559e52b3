import { ConfigMap } from "rouse";
import { eventually } from "rouse/testing";
import { describe, expect, inject, test } from "vitest";
import { startForwarder } from "../../../infra/forwarder/forwarder.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { logTo, silentLog } from "../../../shared/runtime/log.js";
import { harnessFor } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { createWidget, editWidget, mirror, poke, widgetController, widgetReceipt } from "./widget.js";

const MINUTE = 60_000;

/** A forwarder on a clock that moves only when told, whose hints wait for the test to answer them. */
async function stepped(
  context,
  { controller = mirror, epoch = "same", skew = 0, tuning, wrap = (each) => each, capacity = 8, refusals = 0 } = {},
) {
  const rouse = await harnessFor(context, { controllers: controller, installCrds: false, start: false });
  const connection = connectAs(inject("cluster"), inject("cluster").adminToken);
  const timers = new Set();
  let time = Date.now();
  const clock = {
    now: () => time,
    after(ms, callback) {
      const timer = { at: time + ms, callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
  };
  const [hints, logs] = [[], []];
  const fn = hostFunction("test", controller, epoch);
  const send = async (hint) => {
    if (hints.push(hint) <= refusals) throw new Error("the queue is down");
  };
  const delivery = { capacity, patienceMs: MINUTE, send };
  const forwarder = startForwarder({
    cluster: "test",
    connection: wrap(connection),
    functions: [{ description: { ...fn.description, epoch: "same" }, delivery }],
    namespaces: [rouse.namespace],
    log: logTo((level, message, fields) => logs.push({ level, message, ...fields })),
    tuning: { settleMs: 0, watchMs: 1000 * 60 * MINUTE, ...tuning },
    clock,
  });
  context.onTestFinished(() => forwarder.stop().then(() => connection.close()));
  await forwarder.synced;

  const world = {
    rouse,
    hints,
    logs,
    forwarder,
    sent: (count) => eventually(`hint ${count}`, () => hints.length >= count),
    async advance(ms) {
      time += ms;
      for (const timer of [...timers]) if (timer.at <= time && timers.delete(timer)) timer.callback();
      await new Promise(setImmediate);
    },
    async answer(hint = hints.at(-1)) {
      const passClock = { now: () => time + skew, after: () => () => {} };
      await runPass(fn, hint, { transport: connection, settings: {}, log: silentLog, clock: passClock });
    },
    /** Answers the last hint, and waits until the forwarder has seen the receipt. */
    async round() {
      await world.advance(1);
      await world.answer();
      await eventually("the answer", () => forwarder.stats().oldestUnansweredMs === 0);
    },
  };
  return world;
}

const childless = widgetController({ reconcile: ({ spec }, ctx) => void (ctx.status.value = spec.value) });

describe.concurrent("the forwarder", () => {
  test("keeps one hint outstanding for a primary, so changes that come meanwhile coalesce", async (context) => {
    const { rouse, hints, sent, round } = await stepped(context, { controller: childless });
    await createWidget(rouse);
    for (const value of ["two", "three"]) await editWidget(rouse, { value });
    await rouse.patch(Widget, "w", { status: { value: "not an answer" } }, { subresource: "status" });
    await createWidget(rouse, {}, "later");
    await sent(2);
    expect(hints.map(({ name }) => name)).toEqual(["w", "later"]);
    await rouse.delete(Widget, "later");
    hints.pop();
    await round();
    expect([hints.length, (await rouse.get(Widget, "w")).status.value]).toEqual([1, "three"]);
  });

  test("sends an unanswered hint again after a growing delay, which a new spec resets", async (context) => {
    const { rouse, hints, sent, advance } = await stepped(context);
    await createWidget(rouse);
    await sent(1);
    const counts = [];
    for (const minutes of [0.7, 0.3, 1.5, 0.5, 3, 1, 1]) {
      await advance(minutes * MINUTE);
      counts.push(hints.length);
    }
    expect(counts).toEqual([1, 2, 2, 3, 3, 4, 4]);
    expect(new Set(hints.map(({ id }) => id)).size).toBe(4);
    await editWidget(rouse, { value: "two" });
    await sent(5);
  });

  test("does not take its own warning on a primary for a change that ends the back-off", async (context) => {
    const { rouse, hints, sent, advance } = await stepped(context);
    await createWidget(rouse);
    await sent(1);
    await advance(0);
    await advance(MINUTE);
    await eventually("the warning", async () => (await rouse.get(Widget, "w")).status?.conditions);
    // The watch shows this one after the warning.
    await createWidget(rouse, {}, "later");
    await sent(3);
    await advance(1.5 * MINUTE);
    expect(hints.filter(({ name }) => name === "w")).toHaveLength(2);
  });

  test("retries a failed send soon, and is no more patient afterwards with a hint that is lost", async (context) => {
    const { rouse, hints, sent, advance } = await stepped(context, { refusals: 3 });
    await createWidget(rouse);
    await sent(1);
    for (const ms of [1000, 2000, 4000, MINUTE]) await advance(ms);
    expect(hints).toHaveLength(5);
  });

  test.for([-60, 60])(
    "times a wake-up from the answer, when the function's clock is off by %i minutes",
    async (minutes, context) => {
      const controller = widgetController({ reconcile: (widget, ctx) => ctx.wakeIn(10 * MINUTE) });
      const { rouse, hints, sent, round, advance } = await stepped(context, { controller, skew: minutes * MINUTE });
      await createWidget(rouse);
      await sent(1);
      await round();
      await advance(9 * MINUTE);
      expect(hints).toHaveLength(1);
      await advance(MINUTE);
      expect(hints.map(({ cause }) => cause)).toEqual(["new", "timer"]);
    },
  );

  test("slows down while the function stamps another epoch, says why, and still passes on a new spec at once", async (context) => {
    const { rouse, hints, logs, sent, round, advance, forwarder } = await stepped(context, {
      controller: childless,
      epoch: "other",
    });
    await createWidget(rouse);
    await sent(1);
    for (const [count, delay] of [
      [1, 1000],
      [2, 2000],
      [3, 4000],
    ]) {
      await round();
      await advance(delay * 0.75);
      expect(hints).toHaveLength(count);
      await advance(delay * 0.25);
      expect(hints).toHaveLength(count + 1);
    }
    await round();
    expect(logs).toMatchObject(
      expect.arrayContaining([expect.objectContaining({ guard: "stubborn", subject: "epoch other, expected same" })]),
    );
    expect((await widgetReceipt(rouse)).epoch).toBe("other");
    expect(forwarder.stats().postponed.stubborn).toBe(4);

    await editWidget(rouse, { value: "two" });
    await sent(5);
    await round();
    // An edit does not bring other code, so the back-off goes on growing.
    await advance(12_000);
    expect(hints).toHaveLength(5);
    await advance(4000);
    expect(hints).toHaveLength(6);
  });

  test("holds a primary to its rate limit, and postpones the last change rather than drop it", async (context) => {
    const tuning = { rateLimits: [{ burst: 3, everyMs: MINUTE }] };
    const { rouse, hints, logs, sent, round, advance, forwarder } = await stepped(context, {
      controller: childless,
      tuning,
    });
    await createWidget(rouse);
    for (const count of [1, 2, 3]) {
      await sent(count);
      await round();
      await editWidget(rouse, { value: `edit ${count}` });
    }
    await eventually("the postponement", () => forwarder.stats().postponed.rate === 1);
    expect([hints.length, logs.at(-1)]).toMatchObject([3, { level: "warn", guard: "rate", name: "w" }]);
    await advance(MINUTE);
    await round();
    expect((await rouse.get(Widget, "w")).status.value).toBe("edit 3");
  });

  test("lets a lagging view settle after a receipt, but delays no ordinary change", async (context) => {
    let held = [];
    const wrap = (connection) => ({
      ...connection,
      watch: (request, onEvent, signal) =>
        connection.watch(
          request,
          (event) =>
            held && request.resource.plural === "configmaps" ? held.push(() => onEvent(event)) : onEvent(event),
          signal,
        ),
    });
    const { rouse, hints, sent, round, forwarder } = await stepped(context, { wrap, tuning: { settleMs: 500 } });
    await createWidget(rouse);
    await sent(1);
    await round();
    expect([hints.length, forwarder.stats().busy]).toEqual([1, 1]);
    held.forEach((deliver) => deliver());
    held = undefined;
    await eventually("agreement", () => forwarder.stats().busy === 0);
    await rouse.delete(ConfigMap, "w");
    await sent(2);
    expect(hints.map(({ cause }) => cause)).toEqual(["new", "input"]);
  });

  test("gives up on a watch that has gone silent, and misses nothing", async (context) => {
    const silenced = new Set();
    const wrap = (connection) => ({
      ...connection,
      watch(request, onEvent, signal) {
        if (silenced.has(request.resource.plural)) return connection.watch(request, onEvent, signal);
        silenced.add(request.resource.plural);
        return new Promise((resolve) => signal.addEventListener("abort", () => resolve({ code: 0, body: {} })));
      },
    });
    const { rouse, hints, advance } = await stepped(context, { wrap, tuning: { watchMs: MINUTE } });
    await createWidget(rouse);
    await advance(3 * MINUTE);
    await eventually("the hint", () => advance(200).then(() => hints.length > 0));
    expect(hints[0]).toMatchObject({ name: "w", cause: "new" });
  });

  test("lists again after a 410, and finds by comparison what was deleted meanwhile", async (context) => {
    let expire;
    const wrap = (connection) => ({
      ...connection,
      watch(request, onEvent, signal) {
        if (request.resource.plural !== "configmaps") return connection.watch(request, onEvent, signal);
        const stop = new AbortController();
        signal.addEventListener("abort", () => stop.abort());
        expire = () => (onEvent({ type: "ERROR", object: { code: 410 } }), stop.abort());
        return connection.watch(request, (event) => event.type !== "DELETED" && onEvent(event), stop.signal);
      },
    });
    const { rouse, hints, sent, round, advance, forwarder } = await stepped(context, {
      wrap,
      tuning: { settleMs: 500 },
    });
    await createWidget(rouse);
    await sent(1);
    await round();
    await eventually("agreement", () => forwarder.stats().busy === 0);
    await rouse.delete(ConfigMap, "w");
    expire();
    await eventually("the hint", () => advance(200).then(() => hints.length > 1));
    expect([hints[1].cause, forwarder.stats().relists]).toEqual(["input", 1]);
  });

  test("sends a fresh change ahead of a backlog of resyncs", async (context) => {
    const { rouse, hints, sent, answer, advance, forwarder } = await stepped(context, {
      controller: childless,
      capacity: 4,
    });
    for (const [index, name] of ["a", "b", "c", "d"].entries()) {
      await createWidget(rouse, {}, name);
      await sent(index + 1);
      await answer();
    }
    await eventually("the answers", () => forwarder.stats().busy === 0);
    await advance(600 * MINUTE);
    const waiting = ["a", "b", "c", "d"].find((name) => name !== hints[4].name);
    await poke(rouse, waiting);
    await sent(6);
    expect(hints.slice(4)).toMatchObject([{ cause: "resync" }, { cause: "self", name: waiting }]);
  });
});

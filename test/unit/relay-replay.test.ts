import { getEventListeners } from "node:events";
import { setTimeout as timer } from "node:timers/promises";
import { ConfigMap } from "rouse";
import { describe, expect, test } from "vitest";
import { replay } from "../../shared/delivery/relay/replay.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { systemClock } from "../../shared/runtime/clock.js";
import { silentLog } from "../../shared/runtime/log.js";
import { widgetController } from "../cluster/core/widget.js";
import { START } from "../support/relay.js";

/** Each read gets the next number as its data. The ConfigMap `forbidden` is refused. */
function cluster() {
  let reads = 0;
  return ({ name, namespace }) => {
    if (name === "forbidden") return { code: 403, body: { reason: "Forbidden", message: "no" } };
    const metadata = { name, namespace, uid: name, resourceVersion: "1" };
    return { code: 200, body: { apiVersion: "v1", kind: "ConfigMap", metadata, data: { read: String(++reads) } } };
  };
}

function oneRound(reconcile, rounds = [], options = {}) {
  const request = structuredClone({ head: { v: 1, epoch: "one", msLeft: 50_000 }, start: START, rounds });
  const fn = hostFunction("test", widgetController({ reconcile }), "one");
  return replay(fn, request, { settings: {}, log: silentLog, clock: systemClock, ...options });
}

/** Plays a pass to its end. `reconcile` gets `ctx`, and how many times it has run before. */
async function play(reconcile) {
  const [rounds, asked, answer] = [[], [], cluster()];
  for (let run = 0; ; run++) {
    const reply = await oneRound((_widget, ctx) => reconcile(ctx, run), rounds);
    if (reply.next !== "calls") return { asked, value: reply.status.value, failure: reply.events[0] };
    const wire = JSON.parse(JSON.stringify(reply.rounds));
    asked.push(wire.flat().flatMap(({ call }) => call?.name ?? []));
    for (const round of wire)
      rounds.push(round.map(({ call, ...entry }) => (call ? { ...entry, result: answer(call) } : entry)));
  }
}

describe("a replay", () => {
  test("gives replies in their first rounds, so an early failure in Promise.all takes the same path", async () => {
    const paths = [];
    const { asked, failure } = await play(async (ctx) => {
      const progress = [];
      const chain = async () => {
        for (const name of ["a", "b", "c"]) progress.push((await ctx.get(ConfigMap, name)).metadata.name);
      };
      const late = ctx.get(ConfigMap, "first").then(() => ctx.get(ConfigMap, "forbidden"));
      const chained = chain();
      await Promise.all([chained, late]).catch(() => paths.push(progress.join()));
      await chained;
      await ctx.get(ConfigMap, "end");
    });
    expect(failure).toBeUndefined();
    expect(asked).toEqual(
      [["first", "a"], ["forbidden", "b"], ["c"], ["end"]].map((names) => expect.arrayContaining(names)),
    );
    expect(paths).toEqual([paths[0], paths[0], paths[0]]);
    expect(paths[0]).not.toContain("c");
  });

  test("matches equal calls, and equal steps, by occurrence", async () => {
    let count = 0;
    const { value } = await play(async (ctx) => {
      const read = async () => (await ctx.get(ConfigMap, "a")).data.read;
      const step = () => ctx.step("count", () => `s${++count}`);
      ctx.status.value = [await Promise.all([read(), step(), read(), step()]), await step(), await read()].join();
    });
    expect(value).toBe("1,s1,2,s2,s3,3");
  });

  test("takes no round for steps alone, and runs one inside another once", async () => {
    const ran = [];
    const { asked, value } = await play(async (ctx) => {
      await ctx.step("one", () => ran.push("one"));
      ctx.status.value = await ctx.step("outer", () => ctx.step("inner", () => (ran.push("inner"), "done")));
      await ctx.get(ConfigMap, "a");
    });
    expect({ ran, asked, value }).toEqual({ ran: ["one", "inner"], asked: [["a"]], value: "done" });
  });

  test("records a step's result before the controller can change it", async () => {
    const { value } = await play(async (ctx) => {
      const list = await ctx.step("list", () => ["a"]);
      list.push("b");
      await ctx.get(ConfigMap, "a");
      ctx.status.value = list.join();
    });
    expect(value).toBe("a,b");
  });

  test("throws a step's error with the same name and fields in every round", async () => {
    const caught = [];
    await play(async (ctx) => {
      const error = Object.assign(new TypeError("no"), { code: "E_NO", socket: {} });
      await ctx.step("fail", () => Promise.reject(error)).catch((thrown) => caught.push({ ...thrown }));
      await ctx.get(ConfigMap, "a");
    });
    const expected = { name: "TypeError", message: "no", code: "E_NO" };
    expect(caught).toEqual([expected, expected]);
  });

  test("waits for a controller that pauses between calls", async () => {
    const { asked, failure } = await play(async (ctx) => {
      for (const name of ["a", "b"]) await timer(5).then(() => ctx.get(ConfigMap, name));
    });
    expect({ asked, failure }).toEqual({ asked: [["a"], ["b"]], failure: undefined });
  });

  test.for([
    ["another call", (ctx) => ctx.get(ConfigMap, "b"), "it asked to get configmaps home/b"],
    ["a step", (ctx) => ctx.step("s", () => expect.unreachable()), 'it asked to run the step "s"'],
    ["no call", () => {}, "it asked for nothing"],
  ])("diverges if it makes %s in place of a recorded one", async ([, instead, said]) => {
    const { failure } = await play((ctx, run) => (run === 0 ? ctx.get(ConfigMap, "a") : instead(ctx)));
    expect(failure.reason).toBe("ReplayDiverged");
    expect(failure.message).toContain(`it asked to get configmaps home/a, but when replayed ${said}`);
  });

  test("fails a step that calls the cluster, instead of waiting for ever", async () => {
    const { failure } = await play((ctx) => ctx.step("s", () => ctx.get(ConfigMap, "a")));
    expect(failure).toMatchObject({ reason: "ControllerBug", message: expect.stringContaining("outside ctx.step") });
  });

  test("leaves no timer, listener or running code behind when it needs another round", async () => {
    const timers = new Set();
    const clock = { now: Date.now, after: (_ms, callback) => (timers.add(callback), () => timers.delete(callback)) };
    const { signal } = new AbortController();
    const seen = { continued: false };
    const reconcile = (_widget, ctx) => {
      seen.signal = ctx.signal;
      return ctx.get(ConfigMap, "a").finally(() => (seen.continued = true));
    };
    expect(await oneRound(reconcile, [], { clock, signal })).toMatchObject({ next: "calls" });
    await timer(0);
    expect([timers.size, getEventListeners(signal, "abort").length]).toEqual([0, 0]);
    expect([seen.signal.aborted, seen.continued]).toEqual([true, false]);
  });

  test("starts no further step once the forwarder has hung up", async () => {
    const hangUp = new AbortController();
    const ran = [];
    const reconcile = async (_widget, ctx) => {
      for (const name of ["one", "two"]) await ctx.step(name, () => (ran.push(name), hangUp.abort()));
    };
    await oneRound(reconcile, [], { signal: hangUp.signal });
    expect(ran).toEqual(["one"]);
  });
});

import { ConfigMap, Secret } from "rouse";
import { expect, inject, test } from "vitest";
import { startForwarder } from "../../../infra/forwarder/forwarder.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { eventually } from "../../../infra/testing/eventually.js";
import { localDelivery } from "../../../shared/delivery/local/send.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { harnessFor } from "../../support/scenarios.js";
import { configMap, createWidget, poke, widgetController, widgetReceipt } from "../core/widget.js";

const NAMES = ["edited", "untouched"];
const MINUTE = 60_000;

const version = (epoch, reads) => {
  const reconcile = async ({ metadata: { name } }, ctx) => {
    for (const kind of reads) await ctx.get(kind, name);
    await ctx.apply(configMap(name, { by: epoch }));
  };
  return hostFunction("test", widgetController({ reads, reconcile }), epoch);
};
/** The new code also reads a kind that the old description does not watch. */
const VERSIONS = { old: version("old", []), new: version("new", [Secret]) };

/** A function and a forwarder that are deployed apart. */
async function deployment(context) {
  const rouse = await harnessFor(context, {
    controllers: widgetController({ reconcile() {} }),
    installCrds: false,
    start: false,
  });
  const { clock, namespace } = rouse;
  const connection = connectAs(inject("cluster"), inject("cluster").adminToken);
  const running = { code: "old", passes: 0, underWay: 0, forwarder: undefined };
  context.onTestFinished(() => running.forwarder.stop().then(connection.close));
  const host = { transport: connection, settings: {}, log: silentLog };
  const send = (hint, signal) => {
    running.passes++;
    running.underWay++;
    return localDelivery(VERSIONS[running.code], host)
      .send(hint, signal)
      .finally(() => running.underWay--);
  };
  const deploy = {
    code: (name) => (running.code = name),
    async description(name) {
      await running.forwarder?.stop();
      const functions = [{ description: VERSIONS[name].description, delivery: { capacity: 8, patienceMs: 1e9, send } }];
      // Watches outlast the test's moves of the clock. Only the growing delay may hold hints back.
      const tuning = { watchMs: 1e9, rateLimits: [] };
      const options = { cluster: "test", connection, functions, namespaces: [namespace], log: silentLog };
      running.forwarder = startForwarder({ ...options, clock, tuning });
      await running.forwarder.synced;
    },
  };
  /** Moves the clock on by 40 steps, and counts the passes. */
  async function passesIn(minutes) {
    const before = running.passes;
    for (let step = 0; step < 40; step++) {
      clock.advance((minutes * MINUTE) / 40);
      await new Promise((resolve) => clock.after(0, resolve));
      await eventually("answers", () => running.underWay === 0 && running.forwarder.stats().oldestUnansweredMs === 0);
    }
    return running.passes - before;
  }
  const allBy = (epoch) =>
    eventually(`every object to be reconciled by the ${epoch} code`, async () => {
      clock.advance(1000);
      for (const name of NAMES) {
        expect((await rouse.get(ConfigMap, name)).data.by).toBe(epoch);
        expect((await widgetReceipt(rouse, name)).epoch).toBe(epoch);
      }
      return running.forwarder.stats().busy === 0;
    });
  await deploy.description("old");
  for (const name of NAMES) await createWidget(rouse, {}, name);
  await allBy("old");
  return { rouse, deploy, passesIn, allBy };
}

test.concurrent.for([
  ["new code, then its description", "code new, description new"],
  ["a new description, then its code", "description new, code new"],
  ["new code that is rolled back", "code new, code old"],
  ["a new description that is rolled back", "description new, description old"],
  ["a whole release, rolled back code first", "code new, description new, code old, description old"],
  ["a whole release, rolled back description first", "description new, code new, description old, code old"],
])("deploying %s ends with every object reconciled by the running code, at rest", async ([, plan], context) => {
  const { rouse, deploy, passesIn, allBy } = await deployment(context);
  const live = { code: "old", description: "old" };
  for (const [part, name] of plan.split(", ").map((step) => step.split(" "))) {
    live[part] = name;
    await deploy[part](name);
    if (live.code !== live.description) {
      await poke(rouse, "edited");
      await eventually("the edit's pass", async () => (await widgetReceipt(rouse, "edited")).epoch === live.code);
      // The delay doubles from 1 s to 15 min, so an hour holds about 14 passes for each object.
      expect(await passesIn(60)).toBeLessThanOrEqual(16 * NAMES.length);
      continue;
    }
    await passesIn(16);
    await allBy(live.code);
    expect(await passesIn(60)).toBe(0);
  }
});

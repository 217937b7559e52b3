import { defineKind, z } from "rouse";
import { describe, expect, test } from "vitest";
import { WIRINGS } from "../../../infra/testing/wiring.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { CHECK_INS } from "../../../shared/protocol/check-in.js";
import { ALL_DELIVERIES, harnessFor, scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { createWidget, editWidget, forget, widgetController } from "./widget.js";

const CheckIn = defineKind()({ ...CHECK_INS, kind: "CheckIn" });
const NAMES = ["w", "x", "y"];
const TEN_MINUTES = 600_000;

const release = (code) =>
  widgetController({
    config: z.object({ GREETING: z.string().default("hello") }),
    reconcile: (_, ctx) => void (ctx.status.value = `${code} ${ctx.config.GREETING}`),
  });

async function untilAllShow(rouse, value) {
  for (const name of NAMES) await rouse.until(Widget, name, ({ status }) => status?.value === value);
}

/** A harness whose function can be deployed anew, and its settings changed, without the cluster being told. */
async function deployable(context, delivery) {
  const deployed = { fn: hostFunction("test", release("old"), "test"), settings: {} };
  const fn = {
    description: deployed.fn.description,
    decide: (...args) => deployed.fn.decide(...args),
    epochOf: (settings) => deployed.fn.epochOf(settings),
  };
  const rouse = await harnessFor(context, {
    controllers: release("old"),
    installCrds: false,
    settings: deployed.settings,
    wire: (_installed, ...rest) => WIRINGS[delivery](fn, ...rest),
  });
  await Promise.all(NAMES.map((name) => createWidget(rouse, {}, name)));
  await rouse.settle();
  forget(rouse);
  return { rouse, deployed };
}

describe.concurrent.each(["sqs", "relay"])("with no change in the cluster, on %s", (delivery) => {
  test("new code reaches every object at the next check-in, in one pass each", async (context) => {
    const { rouse, deployed } = await deployable(context, delivery);
    deployed.fn = hostFunction("test", release("new"), "second");
    rouse.clock.advance(TEN_MINUTES);
    await untilAllShow(rouse, "new hello");
    expect(rouse.hints.map(({ cause }) => cause)).toEqual(["epoch", "epoch", "epoch"]);
    await rouse.until(CheckIn, "test", ({ spec }) => spec.epoch.startsWith("second."));
  });

  test("new code reaches every object as soon as one pass shows it", async (context) => {
    const { rouse, deployed } = await deployable(context, delivery);
    deployed.fn = hostFunction("test", release("new"), "second");
    await editWidget(rouse, { value: "two" });
    await untilAllShow(rouse, "new hello");
    expect(rouse.hints.map(({ name }) => name).sort()).toEqual(NAMES);
  });

  test("a changed setting reaches every object, and one that no controller reads reaches none", async (context) => {
    const { rouse, deployed } = await deployable(context, delivery);
    deployed.settings.HOSTNAME = "another instance";
    await rouse.advance(TEN_MINUTES);
    expect(rouse.hints).toEqual([]);
    deployed.settings.GREETING = "hi";
    rouse.clock.advance(TEN_MINUTES);
    await untilAllShow(rouse, "old hi");
    await rouse.settle();
    expect(rouse.hints).toHaveLength(NAMES.length);
  });
});

for (const delivery of ALL_DELIVERIES) {
  const settings = { GREETING: "hi" };
  scenarios("a restart", { controllers: release("old"), settings, deliveries: [delivery] }, (scenario) => {
    scenario("costs no pass with the same settings, and one for each object with others", async (rouse) => {
      await Promise.all(NAMES.map((name) => createWidget(rouse, {}, name)));
      await rouse.settle();
      forget(rouse);
      await rouse.start();
      await rouse.settle();
      expect(rouse.hints).toEqual([]);
      delete settings.GREETING;
      await rouse.start();
      await untilAllShow(rouse, "old hello");
      expect(rouse.hints).toHaveLength(NAMES.length);
    });
  });
}

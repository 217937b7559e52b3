import { readdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { startHarness } from "../../infra/testing/harness.js";
import { WIRINGS } from "../../infra/testing/wiring.js";
import { NO_UPSTREAM } from "./upstream.js";

export const ALL_DELIVERIES = Object.keys(WIRINGS);
export const DELIVERIES = (process.env.ROUSE_DELIVERIES ?? "local").split(",");
const BUNDLED = readdirSync(new URL("../../functions", import.meta.url));

/**
 * A bundled controller's tests, in the folder of its name, take only the last one chosen. The library's own scenarios
 * test that the deliveries run a pass alike.
 */
function chosenDeliveries() {
  const isBundled = BUNDLED.includes(basename(dirname(expect.getState().testPath)));
  return isBundled ? DELIVERIES.slice(-1) : DELIVERIES;
}

/** Starts a harness that ends with the test, and prints its log if the test fails. */
export async function harnessFor({ onTestFinished, onTestFailed }, options) {
  const rouse = await startHarness({ cluster: inject("cluster"), ...options });
  onTestFinished(() => rouse.close());
  onTestFailed(() => {
    const lines = rouse.logs
      .slice(-30)
      .map(({ level, message, fields }) => `${level} ${message} ${JSON.stringify(fields)}`);
    console.log(lines.join("\n"));
  });
  return rouse;
}

/**
 * Declares a function's scenarios once for each delivery: those in ROUSE_DELIVERIES, unless `deliveries` is given.
 * `define` gets `scenario(name, [harness options], async (rouse, testContext) => …)`. Scenarios run concurrently.
 * With `upstream`, they are skipped when upstream's files are absent.
 */
export function scenarios(title, { deliveries = chosenDeliveries(), upstream = false, ...shared }, define) {
  describe.concurrent.each(deliveries)(`${title} on %s`, (delivery) => {
    define((name, ...rest) => {
      const run = rest.pop();
      test(name, async (context) => {
        if (upstream && NO_UPSTREAM) context.skip(NO_UPSTREAM);
        await run(await harnessFor(context, { installCrds: false, delivery, ...shared, ...rest[0] }), context);
      });
    });
  });
}

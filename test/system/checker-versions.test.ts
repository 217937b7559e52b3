import { defineKind } from "rouse";
import { checkConvergence, startSandbox } from "rouse/testing";
import { expect, test } from "vitest";
import controllers, { App } from "../../docs/examples/functions/app/index.js";

const OldApp = defineKind()({ group: "example.com", version: "v1alpha1", kind: "App", plural: "apps" });

test("the App example converges whatever goes wrong, in whichever version it is written", async (context) => {
  const cluster = await startSandbox();
  context.onTestFinished(() => cluster.stop());
  const report = await checkConvergence({
    cluster,
    controllers,
    // A CRD has one address for its conversions, so the runs take turns.
    concurrency: 1,
    steps: [
      (rouse) => rouse.create(OldApp, { metadata: { name: "shop" }, spec: { image: "shop:1", size: 1 } }),
      (rouse) => rouse.patch(App, "shop", { spec: { replicas: 2 } }),
      (rouse) => rouse.delete(OldApp, "shop"),
    ],
  });
  expect(report.faults).toBeGreaterThan(report.unreached);
});

import { defineKind, Deployment, Pod } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect, test } from "vitest";
import controllers, { App } from "../../../docs/examples/functions/app/index.js";
import { DELIVERIES, harnessFor } from "../../support/scenarios.js";

const OldApp = defineKind()({ group: "example.com", version: "v1alpha1", kind: "App", plural: "apps" });

// One at a time: a CRD has one address for its conversions, which is that of the harness that started last.
test.for(DELIVERIES)("an App is written in either version, and scaled, on %s", async (delivery, context) => {
  const rouse = await harnessFor(context, { controllers, delivery, installCrds: false });
  const running = (count) =>
    rouse.until(App, "shop", (app) => app.status?.replicas === count && conditionOf(app, "Ready").status === "True");

  await rouse.apply(OldApp, { metadata: { name: "shop" }, spec: { image: "shop:1", size: 2 } });
  expect((await running(2)).spec).toEqual({ image: "shop:1", replicas: 2 });

  const scale = { resource: App.resource, namespace: rouse.namespace, name: "shop", subresource: "scale" };
  const { body } = await rouse.admin.call({ verb: "patch", ...scale, body: { spec: { replicas: 3 } } });
  await running(3);
  const pods = await rouse.list(Pod, { labels: Object.fromEntries([body.status.selector.split("=")]) });
  expect(pods).toHaveLength(3);
  await rouse.settle();
  expect(await rouse.get(OldApp, "shop")).toMatchObject({ spec: { size: 3 }, status: { replicas: 3 } });

  await rouse.delete(OldApp, "shop");
  await rouse.untilGone(Deployment, "shop");
});

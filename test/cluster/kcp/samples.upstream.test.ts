import { Event } from "rouse";
import { eventually } from "rouse/testing";
import { expect } from "vitest";
import controllers from "../../../functions/kcp/index.js";
import { DELIVERIES, scenarios } from "../../support/scenarios.js";
import { createKubeconfig } from "./installation.js";
import { adoptLeftovers } from "./leftovers.js";
import { reconcileUpstreamSamples } from "./samples.js";

scenarios("kcp under upstream's CRDs", { controllers, upstream: true, deliveries: DELIVERIES }, (scenario) => {
  scenario("reconciles upstream's samples, and then rests", reconcileUpstreamSamples);
});

scenarios("kcp under upstream's CRDs", { controllers, upstream: true }, (scenario) => {
  scenario("adopts upstream's leftovers, and restarts no pod until an input changes", { start: false }, adoptLeftovers);

  scenario("reports through Events on a Kubeconfig, whose status the CRD prunes", async (rouse) => {
    await createKubeconfig(rouse);
    const event = await eventually("an Event", async () => (await rouse.list(Event))[0]);
    expect(event).toMatchObject({ reason: "ReferenceNotFound", message: "FrontProxy edge does not exist" });
  });
});

import { readFileSync } from "node:fs";
import { Deployment } from "rouse";
import { conditionOf, recordPass, replayPass } from "rouse/testing";
import { describe, expect, test } from "vitest";
import { Preview } from "../../../docs/examples/functions/preview/index.js";
import { DELIVERIES, harnessFor } from "../../support/scenarios.js";
import { mirrorStory, mounting, previewStory, RELOAD, reloaderStory } from "./stories.js";

async function tell({ controllers, steps }, deliveries, context) {
  for (const delivery of deliveries) {
    const rouse = await harnessFor(context, { controllers, delivery, installCrds: false });
    for (const step of steps) {
      await step(rouse);
      await rouse.settle();
    }
    expect(rouse.logs.filter(({ message }) => /^pass (failed|not answered)/.test(message))).toEqual([]);
    await rouse.stop();
  }
}

describe.concurrent("the examples", () => {
  // Every harness serves the one source namespace, so they take turns.
  test("a Secret is copied into labelled Namespaces, and revoked, on each delivery", (context) =>
    tell(mirrorStory, DELIVERIES, context));

  test.for(DELIVERIES)("a preview installs a chart's output and expires, on %s", (delivery, context) =>
    tell(previewStory, [delivery], context),
  );

  test.for(DELIVERIES)("a Deployment restarts when what it mounts changes, on %s", (delivery, context) =>
    tell(reloaderStory, [delivery], context),
  );

  test("a pass over a built-in kind, and one that applies run-time kinds, can be recorded and replayed", async (context) => {
    const [reloader, preview] = [reloaderStory.controllers, previewStory.controllers];
    const rouse = await harnessFor(context, { controllers: [reloader, preview], installCrds: false, start: false });
    await rouse.create(Deployment, mounting("web", RELOAD, "absent"));
    const waiting = await replayPass(reloader, await recordPass(rouse, reloader, "web"));
    expect(conditionOf(waiting, "Ready")).toMatchObject({ reason: "NotFound", message: "ConfigMap absent is missing" });

    await rouse.create(Preview, { metadata: { name: "pr" }, spec: { image: "shop:1" } });
    const installed = await replayPass(preview, await recordPass(rouse, preview, "pr"));
    expect(installed).toMatchObject({ error: undefined, unused: [] });
    expect(installed.writes.filter(({ verb }) => verb === "apply")).toHaveLength(5);
  });

  test.for(["reloader", "mirror", "preview", "app"])("%s has at most 40 lines of logic", (name) => {
    const lines = readFileSync(`docs/examples/functions/${name}/index.ts`, "utf8").split("\n");
    expect(lines.filter((line) => !/^\s*($|\/[/*]|import )/.test(line)).length).toBeLessThanOrEqual(40);
  });
});

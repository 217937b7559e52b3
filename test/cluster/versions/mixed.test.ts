import { eventually } from "rouse/testing";
import { expect, test } from "vitest";
import { WIRINGS } from "../../../infra/testing/wiring.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { harnessFor } from "../../support/scenarios.js";
import { controllerFor, siteFor } from "./site.js";

test("a relay's function that is ahead of its install does not take an old object for a new one", async (context) => {
  const site = await siteFor(context);
  await site.install(site.first);
  const ahead = hostFunction("test", controllerFor(site.both), "test");
  const rouse = await harnessFor(context, {
    controllers: controllerFor(site.first),
    installCrds: false,
    wire: ({ description }, ...rest) => WIRINGS.relay({ ...ahead, description }, ...rest),
  });
  await rouse.apply(site.first, { metadata: { name: "a" }, spec: { image: "shop", size: 2 } });
  const cause = `the install sends Shop as ${site.first.apiVersion}, and the code takes ${site.both.apiVersion}`;
  await eventually("a pass or a refusal", () => rouse.writes.length > 0 || JSON.stringify(rouse.logs).includes(cause));
  expect(rouse.writes.filter(({ resource }) => resource.plural === "configmaps")).toEqual([]);
});

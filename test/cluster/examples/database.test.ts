import { Job, Secret, StatefulSet } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import controllers, { Database } from "../../../docs/examples/functions/database/index.js";
import { scenarios } from "../../support/scenarios.js";

scenarios("the Database example", { controllers }, (scenario) => {
  scenario("generates its password once, and runs each migration once", async (rouse) => {
    const migrations = () =>
      rouse.writes
        .filter(({ verb, resource }) => verb === "create" && resource.plural === "jobs")
        .map(({ body }) => body.spec.template.spec.containers[0].image);
    const password = async () => atob((await rouse.get(Secret, "shop")).data.password);
    async function untilMigrated(image) {
      await rouse.until(Database, "shop", ({ status }) => status?.migrated === image);
      await rouse.untilGone(Job, "shop-migrate");
    }

    await rouse.create(Database, { metadata: { name: "shop" }, spec: { migrationImage: "schema:1" } });
    await untilMigrated("schema:1");
    const first = await password();
    expect(first).toMatch(/^[-\w]{43}$/);

    await rouse.start(controllers);
    await rouse.settle();
    expect(migrations()).toEqual(["schema:1"]);

    await rouse.patch(Database, "shop", { spec: { migrationImage: "schema:2" } });
    await untilMigrated("schema:2");
    expect(conditionOf(await rouse.get(Database, "shop"), "Ready").status).toBe("True");
    expect(migrations()).toEqual(["schema:1", "schema:2"]);

    await rouse.delete(Database, "shop");
    await rouse.untilGone(StatefulSet, "shop");
    expect(await password()).toBe(first);
  });
});

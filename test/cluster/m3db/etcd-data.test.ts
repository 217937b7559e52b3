import { Service, StatefulSet } from "rouse";
import { conditionOf, exposeService } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import {
  controllers,
  coordinatorFor,
  create,
  edit,
  green,
  groups,
  M3DBCluster,
  routesOf,
  running,
  untilGreen,
  untilSays,
} from "./cluster.js";
import { story, untilDeleted } from "./story.js";

const namespaces = (...names) => ({ namespaces: names.map((name) => ({ name, preset: "10s:2d" })) });

scenarios("an M3DBCluster's data in etcd", { controllers }, (scenario) => {
  scenario("gains and loses namespaces with the spec, and their options are never updated", async (rouse, context) => {
    const coordinator = await green(rouse, context, { ...groups(1), ...namespaces("a:1", "old ?#%") });
    coordinator.of().slow = true;
    await edit(rouse, namespaces("a:1", "new"));
    await untilSays(rouse, "new: The coordinator answered POST /namespace/ready with HTTP 400", true);
    coordinator.of().slow = false;
    await untilGreen(rouse);
    const ready = { stagingState: { status: "READY" } };
    expect(coordinator.of().namespaces).toEqual({
      "a:1": expect.objectContaining(ready),
      new: expect.objectContaining(ready),
    });

    coordinator.changes.length = 0;
    await edit(rouse, { namespaces: [{ name: "a:1", preset: "1m:40d" }], namepsaces: [] });
    const { status } = await untilSays(rouse, "the options of the existing namespace a:1 are not updated");
    expect(status.message).toContain("new: not deleted while the spec has unknown fields");
    expect(coordinator.changes).toEqual([]);

    coordinator.broken = { "POST /namespace/ready": 405 };
    await edit(rouse, { ...namespaces("a:1", "on-an-old-coordinator"), namepsaces: null });
    await untilGreen(rouse);
  });

  scenario("goes through an external coordinator, but only one in its own namespace", async (rouse, context) => {
    const coordinator = await coordinatorFor(rouse, context);
    await exposeService(rouse.admin, {
      namespace: rouse.namespace,
      name: "ext",
      port: 80,
      localPort: coordinator.port,
    });
    const externalCoordinator = { selector: { app: "ext" }, serviceEndpoint: "ext.elsewhere:80" };
    await create(rouse, { ...groups(1), ...namespaces("a"), externalCoordinator });
    await untilSays(rouse, "serviceEndpoint must name a Service in this namespace");
    expect(rouse.calls.filter(({ verb }) => verb === "service")).toEqual([]);
    await edit(rouse, { externalCoordinator: { serviceEndpoint: `ext.${rouse.namespace}.svc.cluster.local:80` } });
    await untilGreen(rouse);
    expect(routesOf(coordinator)).toEqual(["POST /placement/init", "POST /namespace"]);
    expect((await rouse.get(Service, "m3coordinator-db")).spec.selector).toEqual({ app: "ext" });
  });

  scenario("is deleted with it, namespaces first, unless it is frozen or a call fails", async (rouse, context) => {
    const coordinator = await green(rouse, context, { ...groups(1), ...namespaces("a") });
    await edit(rouse, { frozen: true });
    await rouse.delete(M3DBCluster, "db");
    await untilSays(rouse, "spec.frozen");
    expect(coordinator.changes).toEqual([]);
    coordinator.broken = { "DELETE /placement": 500 };
    await edit(rouse, { frozen: false });
    await untilSays(rouse, "DELETE /placement with HTTP 500", true);
    coordinator.broken = {};
    await untilDeleted(rouse);
    expect([...new Set(routesOf(coordinator))]).toEqual(["DELETE /namespace/a", "DELETE /placement"]);
    expect(coordinator.of().placement).toBeUndefined();
    await rouse.untilGone(StatefulSet, "db-rep0");
  });

  scenario("blocks the deletion of a cluster that never started, until it is to be kept", async (rouse) => {
    await running(rouse, groups(1));
    await rouse.delete(M3DBCluster, "db");
    await untilSays(rouse, "set spec.keepEtcdDataOnDelete");
    await rouse.delete(Service, "m3coordinator-db");
    const blocked = await untilSays(rouse, "not found", true);
    expect(conditionOf(blocked, "EtcdDataDeleted")).toMatchObject({
      status: "False",
      reason: "CoordinatorUnreachable",
    });
    await edit(rouse, { keepEtcdDataOnDelete: true });
    await rouse.untilGone(M3DBCluster, "db");
  });

  scenario("follows the story of a typical life", async (rouse) => {
    for (const step of story.steps) await step(rouse);
    expect(await rouse.list(M3DBCluster)).toEqual([]);
  });
});

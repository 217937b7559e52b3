import { ConfigMap, Deployment, Secret } from "rouse";
import { eventually, startHarness, startSandbox } from "rouse/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import mirror from "../../docs/examples/functions/mirror/index.js";
import reloader from "../../docs/examples/functions/reloader/index.js";
import { mounting, RELOAD, stampOf } from "../cluster/examples/stories.js";
import { Receipt } from "../cluster/kinds/fixtures.js";

let cluster;
beforeAll(async () => void (cluster = await startSandbox()));
afterAll(() => cluster?.stop());

async function harness(controllers, { onTestFinished }) {
  const rouse = await startHarness({ cluster, controllers });
  onTestFinished(() => rouse.close());
  return rouse;
}

async function many(count, make) {
  const numbers = Array.from({ length: count }).keys();
  const work = async () => {
    for (const number of numbers) await make(number);
  };
  await Promise.all(Array.from({ length: 16 }, work));
}

test("of 300 opted-in Deployments, a changed ConfigMap causes passes for its users only", async (context) => {
  const rouse = await harness(reloader, context);
  await many(30, (i) => rouse.create(ConfigMap, { metadata: { name: `settings-${i}` }, data: { k: "one" } }));
  await many(300, (i) => rouse.create(Deployment, mounting(`web-${i}`, RELOAD, `settings-${i % 30}`)));
  const atRest = async () => {
    const seen = ({ metadata, status }) =>
      status.observedGeneration === metadata.generation && status.conditions?.length === 2;
    await eventually(
      "Kubernetes to see each Deployment",
      async () => (await rouse.list(Deployment)).every(seen),
      300_000,
    );
    await rouse.settle();
    return rouse.list(Deployment);
  };
  await atRest();
  expect(await rouse.list(Receipt)).toHaveLength(300);
  expect(rouse.writes.filter(({ resource }) => resource.plural === "deployments")).toEqual([]);

  rouse.hints.length = 0;
  await rouse.patch(ConfigMap, "settings-7", { data: { k: "two" } });
  const users = Array.from({ length: 10 }, (_, i) => `web-${7 + 30 * i}`).sort();
  for (const name of users) await rouse.until(Deployment, name, stampOf);
  expect(
    (await atRest())
      .filter(stampOf)
      .map(({ metadata }) => metadata.name)
      .sort(),
  ).toEqual(users);
  expect([...new Set(rouse.hints.map(({ name }) => name))].sort()).toEqual(users);
});

test("5,000 objects outside the filter cause no hint and no Receipt, whether they come, change or are listed", async (context) => {
  const rouse = await harness(mirror, context);
  const namespace = "shared-secrets";
  await many(5000, (i) =>
    rouse.create(Secret, { metadata: { namespace, name: `s-${i}`, annotations: { other: "" } } }),
  );
  await many(100, (i) => rouse.patch(Secret, `s-${i}`, { stringData: { k: "v" } }, { namespace }));
  await many(100, (i) => rouse.delete(Secret, `s-${i}`, { namespace }));
  // The watch is in order, so once this one has had its pass, the forwarder has seen all the others.
  await rouse.create(Secret, {
    metadata: { namespace, name: "in", annotations: { "mirror.example.com/audience": "a" } },
  });
  await rouse.untilReceipt(Secret, "in", undefined, { namespace });
  await rouse.start();
  await rouse.settle();
  expect(rouse.hints.map(({ name }) => name)).toEqual(["in"]);
  expect(await rouse.list(Receipt)).toHaveLength(1);
  expect(rouse.stats.primaries).toBe(1);
});

import { ConfigMap, defineResource } from "rouse";
import { expect, inject, test } from "vitest";
import { harnessFor } from "../../support/scenarios.js";
import { controllerFor, siteFor, writersOf } from "./site.js";

const essenceOf = ({ metadata: { uid, generation, labels, annotations }, spec, status }) => ({
  uid,
  generation,
  labels,
  annotations,
  spec,
  status,
});

test.concurrent(
  "a version change goes through under a running controller, and each step rolls back",
  async (context) => {
    const site = await siteFor(context);
    const { first, both, moved, unserved, last } = site;
    await site.install(first);
    const rouse = await harnessFor(context, { controllers: controllerFor(first), installCrds: false });
    const deploy = async (resource) => {
      await rouse.stop();
      await site.install(resource);
      await rouse.start(controllerFor(resource));
      await rouse.settle();
    };
    const stored = async () => (await site.crd()).status.storedVersions;
    const ownerOfChild = async () => (await rouse.get(ConfigMap, "a")).metadata.ownerReferences[0].apiVersion;
    await rouse.apply(first, { metadata: { name: "a" }, spec: { image: "shop", size: 2 } });
    await rouse.until(first, "a", ({ status }) => status?.seen === 2);
    await expect(site.install(last)).rejects.toThrow(/stored as v1alpha1.* versions: { v1alpha1: {} }.*rouse migrate/);

    // The controller sees v1 while v1alpha1 is stored, which has no place for `zone` or `url`.
    await deploy(both);
    await rouse.patch(both, "a", { spec: { zone: "north", replicas: 3 } });
    await rouse.settle();
    expect(await rouse.get(both, "a")).toMatchObject({ spec: { zone: "north" }, status: { replicas: 3, url: "//a" } });
    expect(await rouse.get(first, "a")).toMatchObject({ spec: { size: 3 }, status: { seen: 3 } });
    await rouse.patch(first, "a", { spec: { size: 4 } });
    await rouse.settle();
    expect(await rouse.get(both, "a")).toMatchObject({ spec: { zone: "north" }, status: { replicas: 4, url: "//a" } });

    expect((await site.migrate()).failures).toEqual([]);
    await deploy(first);
    expect((await site.migrate()).failures).toEqual([]);
    expect(writersOf(await rouse.get(first, "a"))).toEqual(
      expect.arrayContaining(["rouse-shop@v1alpha1", "test@v1alpha1"]),
    );
    await rouse.apply(first, { metadata: { name: "a" }, spec: { image: "shop", size: 5 } });
    await rouse.until(first, "a", ({ status }) => status.seen === 5);

    await deploy(moved);
    expect(await stored()).toEqual(["v1alpha1", "v1"]);
    const before = await rouse.get(moved, "a");
    expect(before.spec).toEqual({ image: "shop", replicas: 5, tier: "basic", zone: "north" });
    expect(await site.migrate()).toMatchObject({ retired: ["v1alpha1"], rewritten: 1, children: 1, failures: [] });
    expect([await stored(), await ownerOfChild()]).toEqual([["v1"], moved.apiVersion]);
    const after = await rouse.get(moved, "a");
    expect({ ...essenceOf(after), status: after.status.replicas }).toEqual({ ...essenceOf(before), status: 5 });

    for (const resource of [unserved, last]) await deploy(resource);
    await rouse.apply(last, { metadata: { name: "a" }, spec: { image: "shop" } });
    expect((await rouse.get(last, "a")).spec).toEqual({ image: "shop", tier: "basic", zone: "north" });

    await deploy(both);
    expect(await site.migrate()).toMatchObject({ retired: ["v1"], failures: [] });
    await deploy(first);
    expect(await site.migrate()).toMatchObject({ retired: [], children: 1, failures: [] });
    expect([await stored(), await ownerOfChild()]).toEqual([["v1alpha1"], first.apiVersion]);
    await rouse.apply(first, { metadata: { name: "a" }, spec: { image: "shop", size: 6 } });
    const back = await rouse.until(first, "a", ({ status }) => status.seen === 6);
    expect(writersOf(back).filter((writer) => !writer.endsWith("@v1alpha1"))).toEqual([]);
  },
);

test.concurrent("old manifests still apply with kubectl, on either side, and get the warning", async (context) => {
  if (!inject("cluster").kubectl) context.skip("no kubectl");
  const site = await siteFor(context);
  const { first, moved, client } = site;
  const sides = { client: [], server: ["--server-side"] };
  const applyBoth = (resource, spec) =>
    Promise.all(
      Object.entries(sides).map(([name, flags]) =>
        site.kubectl(["apply", "-f", "-", ...flags], resource.of({ metadata: { name }, spec })),
      ),
    );
  const specs = () => Promise.all(Object.keys(sides).map(async (name) => (await client.get(moved, name)).spec));
  const twice = (value) => [value, value];
  await site.install(first);
  await applyBoth(first, { image: "shop", size: 1, ports: [{ name: "web", number: 80 }] });
  await site.install(moved);
  for (const name of Object.keys(sides)) await client.patch(moved, name, { spec: { zone: "north" } });

  const warned = { code: 0, stderr: "Warning: Shop v1alpha1 is going away\n" };
  expect(await applyBoth(first, { image: "shop", size: 2 })).toMatchObject(twice(warned));
  expect(await specs()).toEqual(twice({ image: "shop", replicas: 2, tier: "basic", zone: "north" }));
  expect((await site.migrate()).retired).toEqual(["v1alpha1"]);
  expect(await applyBoth(first, { image: "shop", size: 3 })).toMatchObject(twice(warned));
  expect(await applyBoth(moved, { image: "shop", replicas: 4 })).toMatchObject(twice({ code: 0, stderr: "" }));
  expect(await specs()).toEqual(twice({ image: "shop", replicas: 4, tier: "basic", zone: "north" }));
});

test.concurrent(
  "server-side apply removes a dropped field while managers of two versions share an object",
  async (context) => {
    const site = await siteFor(context);
    const { first, both } = site;
    await site.install(both);
    await site.apply(first, "old", "a", { image: "shop", size: 1, ports: [{ name: "web", number: 80 }] });
    const admin = { name: "admin", port: 81 };
    await site.apply(both, "new", "a", { zone: "north", tier: "gold", ports: [admin] });
    const spec = { image: "shop", replicas: 1, tier: "gold", ports: [{ name: "web", port: 80 }, admin] };
    expect((await site.apply(both, "new", "a", { tier: "gold", ports: [admin] })).body.spec).toEqual(spec);
    await site.apply(first, "old", "a", { image: "shop" });
    expect((await site.client.get(both, "a")).spec).toEqual({ image: "shop", tier: "gold", ports: [admin] });
  },
);

test.concurrent("versions that differ only in name need no webhook", async (context) => {
  const site = await siteFor(context);
  await site.install(site.first);
  await site.apply(site.first, "user", "a", { image: "shop", size: 1 });
  const renamed = { ...site.first.definition, version: "v1" };
  await site.install(defineResource({ ...renamed, versions: { v1alpha1: {} } }));
  expect((await site.crd()).spec.conversion).toEqual({ strategy: "None" });
  expect((await site.migrate()).retired).toEqual(["v1alpha1"]);
  const last = defineResource(renamed);
  await site.install(last);
  expect((await site.apply(last, "user", "a", { image: "shop" })).body.spec).toEqual({ image: "shop" });
});

import { defineResource, z } from "rouse";
import { expect, inject, test } from "vitest";
import { hookVerdicts } from "../../../infra/cli/doctor/hooks.js";
import { CRDS } from "../../../infra/install/crds.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { harnessFor } from "../../support/scenarios.js";
import { controllerFor, siteFor, writersOf } from "./site.js";

/** A site whose objects were stored by the first release, and whose CRD now stores v1. */
async function siteWith(context, specs) {
  const site = await siteFor(context);
  await site.install(site.first);
  for (const [name, spec] of Object.entries(specs)) await site.apply(site.first, "user", name, spec);
  await site.install(site.moved);
  return Object.assign(site, { stored: async () => (await site.crd()).status.storedVersions });
}

/** The admin's connection, with `before` run ahead of each call. It may answer in the server's place. */
const through = ({ admin }, before) => ({ call: async (call) => (await before(call)) ?? admin.call(call) });

test.concurrent("after a migration, objects are read, applied and deleted with the function down", async (context) => {
  if (!inject("cluster").kubectl) context.skip("no kubectl");
  const ports = [{ name: "web", number: 80 }];
  const site = await siteWith(context, { a: { image: "shop", size: 1, ports }, b: { image: "shop" } });
  const { moved, client } = site;
  const dry = await site.migrate({ dryRun: true });
  expect(dry.text.split("\n")).toEqual([
    `shops.${site.group}: would migrate to v1`,
    "  would store 2 objects as v1",
    "  would move the managedFields that user wrote as v1alpha1, on 2 objects",
    "  would retire v1alpha1",
  ]);
  site.down = true;
  await expect(client.get(moved, "a")).rejects.toThrow(/conversion webhook/);
  site.down = false;
  expect(await site.stored()).toEqual(["v1alpha1", "v1"]);

  expect((await site.migrate()).failures).toEqual([]);
  site.down = true;
  const migrated = await client.get(moved, "a");
  expect([migrated.metadata.generation, writersOf(migrated)]).toEqual([1, ["user@v1"]]);
  expect(migrated.metadata.managedFields[0].fieldsV1).toEqual({
    "f:spec": {
      "f:image": {},
      "f:replicas": {},
      "f:ports": { 'k:{"name":"web"}': { ".": {}, "f:name": {}, "f:port": {} } },
    },
  });
  expect((await site.apply(moved, "user", "a", { image: "shop" })).body.spec).toEqual({ image: "shop", tier: "basic" });
  expect((await site.migrate()).text).toMatch(/nothing to migrate, with 2 objects stored as v1$/);
  expect(await site.kubectl(["delete", `shops.${site.group}`, "a"])).toMatchObject({ code: 0, stderr: "" });
  expect((await site.kubectl(["get", `shops.${site.group}`, "-o", "name"])).stdout).toBe(`shop.${site.group}/b\n`);
});

test.concurrent("a dry run warns of the values that a conversion leaves out", async (context) => {
  const site = await siteWith(context, {
    a: { image: "shop", size: 1 },
    b: { image: "shop", size: 2 },
    c: { image: "shop" },
  });
  const { v1alpha1 } = site.moved.definition.versions;
  const spec = { ...v1alpha1.spec, toMain: ({ image }) => ({ image }) };
  await site.install(defineResource({ ...site.moved.definition, versions: { v1alpha1: { ...v1alpha1, spec } } }));
  const warning = `kept.rouse.dev/v1alpha1.size on 2 objects, such as ${site.client.namespace}/a`;
  expect((await site.migrate({ dryRun: true })).text).toContain(warning);

  await site.install(site.moved);
  expect(await site.migrate()).toMatchObject({ kept: [], retired: ["v1alpha1"] });
  expect((await site.client.get(site.moved, "b")).spec.replicas).toBe(2);
});

test.concurrent("a migration causes no pass", async (context) => {
  const site = await siteFor(context);
  await site.install(site.both);
  const rouse = await harnessFor(context, { controllers: controllerFor(site.moved), installCrds: false });
  await rouse.apply(site.both, { metadata: { name: "a" }, spec: { image: "shop", zone: "north" } });
  await rouse.patch(site.first, "a", { spec: { size: 2 } });
  await rouse.settle();
  await site.install(site.moved);
  await rouse.settle();
  rouse.hints.length = 0;
  expect(await site.migrate()).toMatchObject({ retired: ["v1alpha1"], rewritten: 1 });
  await rouse.settle();
  expect(rouse.hints).toEqual([]);
});

test.concurrent("a migration loses no write that comes between, and resumes after it was cut off", async (context) => {
  const site = await siteWith(context, { a: { image: "shop" }, b: { image: "shop" }, c: { image: "shop" } });
  const { first, moved, client } = site;
  const between = { a: () => site.apply(first, "other", "a", { size: 7 }), c: () => client.delete(moved, "c") };
  const transport = through(site, async ({ verb, name, subresource }) => {
    if (verb !== "patch") return undefined;
    if (name === "b") return { code: 0, body: { message: "the link is down" } };
    const write = !subresource && between[name];
    if (write) await (delete between[name], write());
  });
  const cut = await site.migrate({}, { transport });
  expect(cut.failures).toEqual([expect.stringMatching(/\/b: the link is down$/)]);
  expect([between, await site.stored()]).toEqual([{}, ["v1alpha1", "v1"]]);
  const done = await client.get(moved, "a");
  expect([done.spec.replicas, writersOf(done)]).toEqual([7, ["other@v1", "user@v1"]]);

  expect(await site.migrate()).toMatchObject({ objects: 2, retired: ["v1alpha1"], failures: [] });
  expect((await client.get(moved, "a")).metadata.resourceVersion).toBe(done.metadata.resourceVersion);
});

test.concurrent(
  "a failed conversion names the object, quotes no value, and deletes and retires nothing",
  async (context) => {
    const site = await siteWith(context, { good: { image: "shop" }, bad: { image: "poison" } });
    const cause = (name) =>
      `cannot convert Shop ${site.client.namespace}/${name} from v1alpha1 to v1: versions.v1alpha1.spec.toMain threw Error`;
    const refused = await site.apply(site.first, "user", "good", { image: "poison" });
    expect(refused.body.message).toContain(cause("good"));
    const { text } = await site.migrate();
    expect(text).toContain(cause("bad"));
    expect(text + refused.body.message).not.toContain("poison");
    expect(await site.stored()).toEqual(["v1alpha1", "v1"]);

    await site.install(site.both);
    await site.client.patch(site.first, "bad", { spec: { image: "mended" } });
    await site.install(site.moved);
    expect(await site.migrate()).toMatchObject({ objects: 2, retired: ["v1alpha1"] });
  },
);

test.concurrent(
  "doctor finds the one object that a conversion throws for, and says where the line is",
  async (context) => {
    const site = await siteWith(context, { first: { image: "shop" }, last: { image: "poison" } });
    const descriptions = [hostFunction("test", controllerFor(site.moved), "test").description];
    expect(await hookVerdicts({ connection: site.admin, descriptions, installNamespace: "none" })).toEqual([
      {
        result: "fail",
        detail: expect.stringContaining("/last from v1alpha1"),
        fix: expect.stringContaining("a hook failed"),
      },
    ]);
  },
);

test.concurrent("a migration that cannot be safe is refused", async (context) => {
  const site = await siteWith(context, { a: { image: "shop", size: 1 } });
  const refusal = async (options) => (await site.migrate({ words: ["Shop"] }, options)).failures.join();
  expect(await refusal({ code: site.both })).toContain(
    "the cluster has v1 (stored), v1alpha1, and the code here has v1, v1alpha1 (stored)",
  );
  const edited = defineResource({ ...site.moved.definition, spec: z.object({}) });
  expect(await refusal({ code: edited })).toContain("the cluster's schema of v1 is not that of the code here");
  await expect(site.migrate({ words: ["shoes"] })).rejects.toThrow(
    `no resource of these functions; choose from shops.`,
  );

  const changing = through(site, async ({ subresource }) => {
    if (subresource && (await site.crd()).spec.versions[0].name === "v1") await site.install(site.both);
  });
  expect(await refusal({ code: site.moved, transport: changing })).toContain("its CRD changed during the migration");

  await site.install(site.moved, { hook: false });
  expect(await refusal()).toContain("its CRD has no conversion webhook");
  const body = { metadata: { labels: null, annotations: null } };
  await site.admin.call({ verb: "patch", resource: CRDS, name: `shops.${site.group}`, body });
  expect(await refusal()).toContain("its CRD is another project's");
  expect(await site.stored()).toEqual(["v1alpha1", "v1"]);
});

test.concurrent(
  "a migration keeps the managedFields that the API server drops when it cannot convert",
  async (context) => {
    const site = await siteWith(context, {});
    await site.apply(site.first, "user", "a", { image: "shop" });
    site.down = true;
    expect(await site.migrate()).toMatchObject({ retired: ["v1alpha1"], failures: [] });
    expect(writersOf(await site.client.get(site.moved, "a"))).toEqual(["user@v1"]);
  },
);

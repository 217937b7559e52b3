import { defineResource } from "rouse";
import { expect, inject, test } from "vitest";
import { siteFor } from "./site.js";

test("kubectl scales and selects by the fields of each version", async (context) => {
  if (!inject("cluster").kubectl) context.skip("no kubectl");
  const site = await siteFor(context);
  const { definition } = site.moved;
  const Shop = defineResource({
    ...definition,
    scale: { spec: ".spec.replicas", status: ".status.replicas", selector: ".status.url" },
    selectableFields: [".spec.tier", "spec.replicas"],
    versions: {
      v1alpha1: {
        ...definition.versions.v1alpha1,
        scale: { spec: ".spec.size", status: ".status.seen" },
        selectableFields: [".spec.size"],
      },
    },
  });
  await site.install(Shop);
  await site.apply(Shop, "user", "a", { image: "shop", replicas: 1, tier: "gold" });
  await site.apply(Shop, "user", "b", { image: "shop", replicas: 1 });
  const [current, old] = ["v1", "v1alpha1"].map((version) => `shops.${version}.${site.group}`);

  expect(await site.kubectl(["scale", `${current}/a`, "--replicas=3"])).toMatchObject({ code: 0 });
  const target = { resource: site.first.resource, namespace: site.client.namespace, name: "b", subresource: "scale" };
  await site.admin.call({ verb: "patch", ...target, body: { spec: { replicas: 4 } } });
  expect((await site.client.list(Shop)).map(({ spec }) => spec.replicas)).toEqual([3, 4]);

  const main = { ...target, resource: Shop.resource };
  await site.admin.call({
    verb: "patch",
    ...main,
    subresource: "status",
    body: { status: { replicas: 2, url: "a=b" } },
  });
  expect((await site.admin.call({ verb: "get", ...main })).body.status).toEqual({ replicas: 2, selector: "a=b" });

  const selected = (kind, selector) => site.kubectl(["get", kind, "--field-selector", selector, "-o", "name"]);
  const [gold, large] = await Promise.all([selected(current, "spec.tier=gold"), selected(old, "spec.size=4")]);
  if (process.env.ROUSE_K8S_VERSION?.startsWith("1.29.")) expect(gold.stderr).toContain("field label not supported");
  else expect([gold.stdout, large.stdout]).toEqual([`shop.${site.group}/a\n`, `shop.${site.group}/b\n`]);
});

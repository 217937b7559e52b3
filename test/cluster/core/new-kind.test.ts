import { randomBytes } from "node:crypto";
import { ConfigMap, defineController, defineResource, z } from "rouse";
import { expect, test } from "vitest";
import { harnessFor } from "../../support/scenarios.js";

test("a test's first pass makes children, even if the API server has not yet heard of their owner's kind", async (context) => {
  const group = `new-${randomBytes(4).toString("hex")}.test.rouse.dev`;
  // The first child makes the API server read the kinds that exist, and it then keeps that list for up to 30 s.
  for (const kind of ["First", "Second"]) {
    const resource = defineResource({ group, version: "v1", kind, spec: z.object({}) });
    const controllers = defineController({
      name: "new-kind",
      for: resource,
      owns: [ConfigMap],
      reconcile: async (_, ctx) => void (await ctx.apply(ConfigMap.of({ metadata: { name: "child" } }))),
    });
    const rouse = await harnessFor(context, { controllers });
    await rouse.apply(resource, { metadata: { name: "a" }, spec: {} });
    await rouse.settle();
    expect(rouse.logs.filter(({ message }) => message === "pass failed")).toEqual([]);
    expect((await rouse.get(ConfigMap, "child")).metadata.ownerReferences).toMatchObject([
      { kind, blockOwnerDeletion: true },
    ]);
  }
});

import { defineKind, Namespace, ResourceQuota, RoleBinding, Secret } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect, test } from "vitest";
import controllers, { Tenant } from "../../../docs/examples/functions/tenant/index.js";
import { DELIVERIES, harnessFor } from "../../support/scenarios.js";

const Review = defineKind()({
  group: "authorization.k8s.io",
  version: "v1",
  kind: "SubjectAccessReview",
  plural: "subjectaccessreviews",
  scope: "Cluster",
});

async function mayRead(rouse, account, verb, name) {
  const user = `system:serviceaccount:${rouse.namespace}:rouse-${account}`;
  const spec = { user, resourceAttributes: { namespace: "platform", resource: "secrets", verb, name } };
  const call = { verb: "create", resource: Review.resource, name: "review", body: { spec } };
  return (await rouse.admin.call(call)).body.status.allowed;
}

// One at a time: every harness serves every Tenant, and they share the source.
test.for(DELIVERIES)(
  "a Tenant gets a quota, a binding and a copy of one Secret, and leaves its Namespace behind, on %s",
  async (delivery, context) => {
    const rouse = await harnessFor(context, { controllers, delivery, installCrds: false });
    const inside = { namespace: `tenant-${delivery}` };
    const publish = (token) =>
      rouse.apply(Secret, { metadata: { namespace: "platform", name: "registry" }, data: { token: btoa(token) } });
    const copied = (token) => rouse.until(Secret, "tenant-registry", ({ data }) => atob(data.token) === token, inside);

    await rouse.create(Tenant, { metadata: { name: delivery }, spec: { group: "team-a" } });
    await rouse.until(Tenant, delivery, (tenant) => conditionOf(tenant, "Ready")?.reason === "NotFound");
    expect((await rouse.get(ResourceQuota, "tenant", inside)).spec.hard).toEqual({ "limits.memory": "8Gi" });
    expect(await rouse.get(RoleBinding, "tenant", inside)).toMatchObject({
      roleRef: { name: "edit" },
      subjects: [{ kind: "Group", name: "team-a" }],
    });

    await publish("first");
    await copied("first");
    await publish("second");
    await copied("second");
    await rouse.until(Tenant, delivery, (tenant) => conditionOf(tenant, "Ready")?.status === "True");

    expect(await mayRead(rouse, "function", "get", "registry")).toBe(true);
    for (const account of ["function", "forwarder"]) {
      expect(await mayRead(rouse, account, "get", "another")).toBe(false);
      expect(await mayRead(rouse, account, "list")).toBe(false);
    }

    await rouse.delete(Tenant, delivery);
    await rouse.untilGone(RoleBinding, "tenant", inside);
    await rouse.untilGone(Secret, "tenant-registry", inside);
    const { metadata } = await rouse.get(Namespace, inside.namespace);
    expect([metadata.deletionTimestamp, metadata.ownerReferences]).toEqual([undefined, undefined]);
    await rouse.delete(Secret, "registry", { namespace: "platform" });
  },
);

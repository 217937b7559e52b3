import { ClusterRoleBinding, Event, Secret } from "rouse";
import { eventually } from "rouse/testing";
import { expect } from "vitest";
import { Certificate } from "../../../functions/kcp/cert-manager.js";
import controllers from "../../../functions/kcp/index.js";
import { Kubeconfig } from "../../../functions/kcp/kubeconfig-resource.js";
import { scenarios } from "../../support/scenarios.js";
import { issue } from "./cert-manager.js";
import * as kcp from "./installation.js";
import { standInFor } from "./stand-in.js";

const roles = (...clusterRoles) => ({ authorization: { clusterRoleBindings: { clusterRoles } } });
const authorized = (rouse, reason) => kcp.untilCondition(rouse, Kubeconfig, "admin", "Authorized", { reason });

const edit = (rouse, spec) => rouse.patch(Kubeconfig, "admin", { spec });

/** No server's controller runs, so the two Secrets that they would bring about are made here. */
async function install(rouse, context) {
  const standIn = standInFor(context);
  await Promise.all([kcp.createRoot(rouse), kcp.createProxy(rouse)]);
  for (const name of ["root-server-ca", "root-kcp-operator"]) await rouse.create(Secret, { metadata: { name } });
  await standIn.admit(rouse);
  await rouse.start(standIn.controller);
  return standIn;
}

async function createIssued(rouse, spec) {
  const { metadata } = await kcp.createKubeconfig(rouse, spec);
  await issue(rouse, await rouse.until(Certificate, "kubeconfig-cert-admin"));
  return metadata.uid;
}

const leftEvent = (rouse, uid) =>
  eventually("an Event", async () =>
    (await rouse.list(Event)).find((each) => each.reason === "BindingsLeft" && each.involvedObject.uid === uid),
  );

scenarios("a Kubeconfig's authorization", { controllers, start: false }, (scenario) => {
  scenario("binds its roles in kcp, follows the spec, and takes them away", async (rouse, context) => {
    const standIn = await install(rouse, context);
    const uid = await createIssued(rouse);
    await kcp.untilReady(rouse, Kubeconfig, "admin");
    expect((await rouse.get(Kubeconfig, "admin")).metadata.finalizers).toBeUndefined();
    expect(standIn.requests).toEqual([]);

    let recordedFirst;
    rouse.intercept = (call, proceed) => {
      if (call.body?.status?.authorization) recordedFirst ??= standIn.requests.length === 0;
      return proceed();
    };
    await edit(rouse, { targetWorkspace: "root:team", ...roles("view", "a b?c#") });
    await authorized(rouse, "RolesBound");
    expect(recordedFirst).toBe(true);
    expect(standIn.grants()).toEqual(["root:team a b?c# kubeconfig:admin", "root:team view kubeconfig:admin"]);
    expect(standIn.requests[0]).toBe(`GET root-proxy.${rouse.namespace}.svc.cluster.local:6443`);
    expect(await rouse.get(Kubeconfig, "admin")).toMatchObject({
      metadata: { finalizers: ["operator.kcp.io/cleanup-rbac"] },
      status: { phase: "Ready", targetName: "FrontProxy/edge", authorization: { provisionedCluster: "root:team" } },
    });
    // kcp's RBAC is Kubernetes', so the real API server can judge the binding.
    await rouse.apply(ClusterRoleBinding, standIn.bindings[0].body);
    await rouse.delete(ClusterRoleBinding, `${uid}:view`);

    standIn.requests.length = 0;
    standIn.bindings[0].body.subjects[0].name = "everyone";
    await rouse.advance(10 * 3_600_000);
    expect(standIn.requests.filter((each) => !each.startsWith("GET"))).toHaveLength(1);
    await edit(rouse, { ...roles("view", "edit"), target: { frontProxyRef: null, rootShardRef: { name: "root" } } });
    await eventually(
      "the roles",
      () => standIn.grants().join() === "root:team edit kubeconfig:admin,root:team view kubeconfig:admin",
    );

    // From outside the cluster, and with the older field for the workspace.
    standIn.reaches = (host) => !host.endsWith(".local");
    await edit(rouse, {
      targetWorkspace: null,
      authorization: { clusterRoleBindings: { cluster: "root:x", clusterRoles: ["view"] } },
    });
    await eventually("the move", () => standIn.grants().join() === "root:x view kubeconfig:admin");
    expect(standIn.requests.at(-1)).toMatch(/ kcp.example.com:8443$/);

    await edit(rouse, { authorization: null });
    await rouse.until(Kubeconfig, "admin", ({ metadata, status }) => !metadata.finalizers && !status.authorization);
    expect(standIn.grants()).toEqual([]);
    await edit(rouse, roles("view"));
    await authorized(rouse, "RolesBound");
    await rouse.delete(Kubeconfig, "admin");
    await rouse.untilGone(Kubeconfig, "admin");
    expect(standIn.grants()).toEqual([]);
  });

  scenario(
    "says why kcp has not bound them, issues the kubeconfig all the same, and never holds a deletion",
    async (rouse, context) => {
      const standIn = await install(rouse, context);
      const failure = async (reason) => {
        await rouse.advance(3_600_000);
        return (await authorized(rouse, reason)).message;
      };
      standIn.reaches = () => false;
      const uid = await createIssued(rouse, roles("view"));
      expect((await authorized(rouse, "KcpUnreachable")).message).toMatch(
        /root-proxy.*nor at https:\/\/kcp.example.com:8443/,
      );
      expect(Object.keys((await rouse.until(Secret, "admin-kubeconfig")).data)).toEqual(["kubeconfig"]);

      standIn.reaches = () => true;
      await standIn.admit(rouse, "root", standIn.keys.stranger);
      expect(await failure("KcpUnreachable")).not.toContain("ENOTFOUND");
      expect(standIn.requests).toEqual([]);
      standIn.refuses = () => 403;
      await standIn.admit(rouse);
      expect(await failure("WorkspaceUnavailable")).toContain("403 not today");
      standIn.refuses = ({ method }) => method === "PATCH" && 422;
      expect(await failure("BindingRefused")).toContain(`${uid}:view: kcp answered 422 not today`);
      standIn.refuses = () => undefined;
      await failure("RolesBound");
      const said = JSON.stringify([rouse.logs, await rouse.list(Event), await rouse.list(Kubeconfig)]);
      expect(said).not.toContain(standIn.keys.client.key.split("\n")[1]);

      // Rouse's clock is hours ahead, so its patience has run out.
      standIn.reaches = () => false;
      await rouse.delete(Kubeconfig, "admin");
      await rouse.untilGone(Kubeconfig, "admin");
      expect((await leftEvent(rouse, uid)).message).toContain(`kubeconfig=${uid} are left in the workspace root.`);
    },
  );

  scenario("takes back a role that it bound late, after a newer pass had moved it", async (rouse, context) => {
    const standIn = await install(rouse, context);
    standIn.refuses = async ({ method }) => {
      if (method !== "PATCH") return;
      standIn.refuses = () => undefined;
      // This is what a pass that overtook this one would leave.
      await edit(rouse, { targetWorkspace: "root:team" });
      await rouse.patch(
        Kubeconfig,
        "admin",
        { status: { authorization: { provisionedCluster: "root:team" } } },
        { subresource: "status" },
      );
    };
    await createIssued(rouse, roles("view"));
    await authorized(rouse, "RolesBound");
    await rouse.settle();
    expect(standIn.grants()).toEqual(["root:team view kubeconfig:admin"]);
  });

  scenario("waits a while for kcp when it is deleted, but not once the key for it is gone", async (rouse, context) => {
    const standIn = await install(rouse, context);
    const uid = await createIssued(rouse, roles("view"));
    await authorized(rouse, "RolesBound");
    standIn.refuses = () => 503;
    await rouse.delete(Kubeconfig, "admin");
    await authorized(rouse, "KcpUnreachable");

    await rouse.delete(Secret, "root-kcp-operator");
    await rouse.untilGone(Kubeconfig, "admin");
    expect((await leftEvent(rouse, uid)).message).toContain("Secret root-kcp-operator has no certificate");
  });
});

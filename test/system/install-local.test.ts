import { ClusterRole, ConfigMap, Deployment, Lease, Namespace, Secret } from "rouse";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.js";
import { buildImage, greet, ownCluster, render, startPod } from "./install-cluster.js";
import { Greeting } from "./install-project/functions/greeter/index.js";

const cluster = ownCluster();

test("the rendered install does the job, survives its leader, and uninstalls without loss", async (context) => {
  const system = cluster.in("rouse-system");
  const user = cluster.in("default");
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await system.create(Namespace, { metadata: { name: "rouse-system", labels } });
  await cluster.apply(await render(context));
  await system.until(Deployment, "rouse-forwarder", ({ status }) => status.readyReplicas === 2);
  await system.create(Secret, { metadata: { name: "rouse-settings" }, stringData: { SALUTE: "Ahoy" } });

  const image = await buildImage(context);
  const first = await startPod(context, cluster, "rouse-system", image);
  await first.logged("watching");
  const second = await startPod(context, cluster, "rouse-system", image);
  await greet(user, "a", "first", "Ahoy");
  expect(await first.metrics()).toMatch(/^rouse_leader 1$[^]*^rouse_hints_total\{cause="new"\} 1$/m);
  expect(await second.metrics()).toMatch(/^rouse_leader 0$[^]*^rouse_hints_total\{cause="new"\} 0$/m);

  await first.stop("SIGKILL");
  await greet(user, "a", "second", "Ahoy");
  const { identity } = await second.logged("leading");
  expect((await system.get(Lease, "rouse-forwarder")).spec).toMatchObject({
    holderIdentity: identity,
    leaseTransitions: 1,
  });

  expect(await second.stop("SIGTERM")).toMatchObject({ code: 0, signal: null });
  expect(second.logs().at(-1).message).toBe("stopped");
  expect((await system.get(Lease, "rouse-forwarder")).spec.holderIdentity).toBeUndefined();

  const before = await user.get(Greeting, "a");
  expect(before.metadata.finalizers).toEqual(["rouse.dev/greeter"]);
  const dry = await runCli(context, ["uninstall", "--dry-run"], cluster.asAdmin);
  expect(dry.stdout).toContain("would remove the finalizer rouse.dev/greeter and the receipt from Greeting default/a");
  expect(await user.get(Greeting, "a")).toEqual(before);
  expect(await system.find(Deployment, "rouse-forwarder")).toBeDefined();

  const real = await runCli(context, ["uninstall"], cluster.asAdmin);
  const changes = ({ stdout }) =>
    stdout
      .replaceAll(/^would /gm, "")
      .split("\n")
      .slice(0, -2);
  expect(real.code).toBe(0);
  expect(changes(real)).toEqual(changes(dry));
  const kinds = "deploy,pod,cm,sa,role,rolebinding,clusterrole,clusterrolebinding";
  expect(await cluster.kubectl(["get", kinds, "-A", "-l", "rouse.dev/install", "-o", "name"])).toBe("");
  expect(await system.find(ClusterRole, "rouse-system:rouse-function")).toBeUndefined();
  expect(await system.find(Lease, "rouse-forwarder")).toBeUndefined();
  expect((await user.get(Greeting, "a")).metadata.finalizers).toBeUndefined();
  expect((await user.get(Greeting, "a")).status).toEqual({ ...before.status, receipts: undefined });
  expect((await user.get(ConfigMap, "a")).data.text).toBe("Ahoy, second");
  expect(await system.find(Secret, "rouse-settings")).toBeDefined();
  expect((await system.get(Namespace, "rouse-system")).status.phase).toBe("Active");

  const again = await runCli(context, ["uninstall"], cluster.asAdmin);
  expect(again).toMatchObject({ code: 1, stderr: expect.stringMatching(/^rouse: Rouse is not installed in .*\n$/) });
  expect(await runCli(context, ["uninstall", "--functions", "greeter"], cluster.asAdmin)).toMatchObject({ code: 0 });
});

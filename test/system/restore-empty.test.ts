import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Job, Namespace, PersistentVolume, PersistentVolumeClaim, Secret, StatefulSet } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect, test } from "vitest";
import { App } from "../../docs/examples/functions/app/index.js";
import { Database } from "../../docs/examples/functions/database/index.js";
import { AmaltheaSession } from "../../functions/amalthea/index.js";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { runCli, startCli, tempFolder } from "../support/cli.js";
import { ownCluster } from "./install-cluster.js";

const [old, empty] = [ownCluster(), ownCluster()];
const cwd = fileURLToPath(new URL("../../docs/examples", import.meta.url));
const FUNCTIONS = "--functions=app,database,amalthea";
const on = ({ sandbox }) => ({ cwd, env: { KUBECONFIG: sandbox.kubeconfig } });
/** A restored status is Ready before any pass, so this asks for a receipt too. */
const isReady = (object) =>
  conditionOf(object, "Ready")?.status === "True" &&
  ["app", "database", "amalthea"].some((controller) => receiptOf(object, controller)?.failures === 0);

test("an empty cluster gets the CRDs, the namespace and the volumes, and takes the install afterwards", async (context) => {
  const [before, after] = [old.in("team"), empty.in("team")];
  const first = startCli(context, ["run", "--install-crds", FUNCTIONS], on(old));
  await first.logged("watching");
  await before.create(Namespace, { metadata: { name: "team", labels: { tier: "gold" } } });
  await before.create(Database, { metadata: { name: "shop" }, spec: { migrationImage: "schema:1" } });
  await before.create(AmaltheaSession, { metadata: { name: "lab" }, spec: { session: { image: "lab:1" } } });
  const alpha = { ...App, apiVersion: "example.com/v1alpha1", resource: { ...App.resource, version: "v1alpha1" } };
  await before.create(alpha, { metadata: { name: "web" }, spec: { image: "web:1", size: 2 } });
  await Promise.all([before.until(Database, "shop", isReady), before.until(AmaltheaSession, "lab", isReady)]);
  await before.until(App, "web", isReady);
  // From here on, nothing converts the versions of App in either cluster.
  await first.stop("SIGKILL");

  const file = join(tempFolder(context), "backup.json");
  expect(await runCli(context, ["backup", file, FUNCTIONS], on(old))).toMatchObject({ code: 0 });
  const restored = await runCli(context, ["restore", file], { ...on(empty), cwd: tempFolder(context) });
  expect(restored, restored.stdout).toMatchObject({ code: 0, stderr: "" });
  expect(restored.stdout).toMatch(/^created +CustomResourceDefinition apps\.example\.com$/m);
  expect((await after.get(Namespace, "team")).metadata.labels.tier).toBe("gold");
  expect((await after.get(App, "web")).spec.replicas).toBe(2);

  await empty.apply((await runCli(context, ["crds", FUNCTIONS], { cwd })).stdout);
  await startCli(context, ["run", "--install-crds", FUNCTIONS], on(empty)).logged("watching");
  for (const name of ["shop", "lab"]) await after.until(StatefulSet, name, ({ status }) => status.readyReplicas === 1);
  await Promise.all([after.until(Database, "shop", isReady), after.until(AmaltheaSession, "lab", isReady)]);
  expect((await after.get(alpha, "web")).spec.size).toBe(2);
  expect((await after.get(Secret, "shop")).data).toEqual((await before.get(Secret, "shop")).data);
  expect((await after.list(Job)).filter(({ status }) => !status.completionTime)).toEqual([]);
  for (const name of ["data-shop-0", "lab"]) {
    const { volumeName } = (await before.get(PersistentVolumeClaim, name)).spec;
    expect(await after.get(PersistentVolume, volumeName)).toMatchObject({
      spec: { claimRef: { name }, persistentVolumeReclaimPolicy: "Retain" },
      status: { phase: "Bound" },
    });
  }
});

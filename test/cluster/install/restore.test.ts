import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as kinds from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import database, { Database } from "../../../docs/examples/functions/database/index.js";
import preview, { Preview } from "../../../docs/examples/functions/preview/index.js";
import reloader from "../../../docs/examples/functions/reloader/index.js";
import { readBackup } from "../../../infra/cli/backup/file.js";
import { restore } from "../../../infra/cli/backup/restore.js";
import { mayWrite } from "../../../shared/kube/transport.js";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { formatReceipt } from "../../../shared/protocol/receipt.js";
import { tempFolder } from "../../support/cli.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { createWidget, editWidget, mirror, widgetController } from "../core/widget.js";
import { mounting, RELOAD } from "../examples/stories.js";
import * as glance from "../glance/fixtures.js";
import { recordInstall } from "../operate/scope.js";
import { backUp, jobsCreated, lose, operate, outcomes } from "./restoring.js";

const { ConfigMap, Deployment, Job, Namespace, PersistentVolume, PersistentVolumeClaim, Pod } = kinds;
const { Secret, Service, StatefulSet } = kinds;
const CLAIM = "data-shop-0";
const isReady = (object) => conditionOf(object, "Ready")?.status === "True";

/** A migrated Database whose volume outlives its claim. */
async function migratedShop(rouse) {
  await rouse.create(Database, { metadata: { name: "shop" }, spec: { migrationImage: "schema:1" } });
  await rouse.until(Database, "shop", isReady);
  await rouse.untilGone(Job, "shop-migrate");
  const { volumeName } = (await rouse.get(PersistentVolumeClaim, CLAIM)).spec;
  await rouse.patch(PersistentVolume, volumeName, { spec: { persistentVolumeReclaimPolicy: "Retain" } });
  return { volumeName, password: (await rouse.get(Secret, "shop")).data.password };
}

async function loseShop(rouse) {
  await lose(rouse, [Database, "shop"], [StatefulSet, "shop"], [Service, "shop"], [Pod, "shop-0"]);
  await lose(rouse, [Secret, "shop"], [PersistentVolumeClaim, CLAIM]);
  rouse.calls.length = 0;
}

async function expectShopBack(rouse, { volumeName, password }) {
  await rouse.until(StatefulSet, "shop", ({ status }) => status.readyReplicas === 1);
  await rouse.settle();
  const shop = await rouse.until(Database, "shop", isReady);
  const marks = Object.keys(shop.metadata.annotations).filter((key) => key.startsWith("rouse.dev/"));
  expect(marks).toEqual(["rouse.dev/original-uid"]);
  expect((await rouse.get(Secret, "shop")).data.password).toBe(password);
  expect((await rouse.get(Secret, "shop")).metadata.ownerReferences).toBeUndefined();
  expect((await rouse.get(PersistentVolumeClaim, CLAIM)).spec.volumeName).toBe(volumeName);
  expect((await rouse.get(Service, "shop")).metadata.ownerReferences).toMatchObject([{ uid: shop.metadata.uid }]);
  expect(jobsCreated(rouse)).toEqual([]);
}

scenarios("backup and restore", { deliveries: ["local"], controllers: database }, (scenario) => {
  scenario("a forged receipt gets no Secret of another namespace into the file", async (rouse, context) => {
    const namespace = `${rouse.namespace}-other`;
    await rouse.create(Namespace, { metadata: { name: namespace } });
    await rouse.create(Secret, { metadata: { name: "not-yours", namespace } });
    await migratedShop(rouse);
    await Promise.all([rouse.settle(), recordInstall(rouse, database)]);
    await rouse.stop();
    const { id: kind } = database.description.sources.find((source) => source.kind === "Secret");
    const inputs = [
      { kind, namespace, name: "not-yours", fingerprint: "x" },
      { kind, namespace: "", selector: "", fingerprint: "x" },
    ];
    const forged = formatReceipt({
      ...receiptOf(await rouse.get(Database, "shop"), "database"),
      inputs,
      hint: "forged",
    });
    await rouse.patch(Database, "shop", { status: { receipts: { database: forged } } }, { subresource: "status" });

    const file = join(tempFolder(context), "backup.json");
    expect((await operate(context, rouse, ["backup", file])).code).toBe(0);
    expect(readFileSync(file, "utf8")).not.toMatch(/"name": ?"not-yours"/);
  });

  scenario(
    "beside a running forwarder, a Database keeps its password, volume and migration",
    async (rouse, context) => {
      const saved = await migratedShop(rouse);
      const file = await backUp(context, rouse, database);
      await loseShop(rouse);

      const planned = await operate(context, rouse, ["restore", file, "--dry-run"]);
      expect(await rouse.find(Secret, "shop")).toBeUndefined();
      expect((await rouse.get(PersistentVolume, saved.volumeName)).spec.claimRef.uid).toBeDefined();
      const restored = await operate(context, rouse, ["restore", "-"], { input: readFileSync(file) });
      expect(restored).toMatchObject({ code: 0, results: planned.results });
      expect(outcomes(restored)).toEqual({
        "CustomResourceDefinition databases.example.com": "exists",
        [`Namespace ${rouse.namespace}`]: "exists",
        [`PersistentVolumeClaim ${CLAIM}`]: "created",
        "Secret shop": "created",
        "Service shop": "created",
        "StatefulSet shop": "created",
        "Database shop": "created",
      });
      await expectShopBack(rouse, saved);

      await rouse.patch(Secret, "shop", { stringData: { password: "rotated" } });
      const again = await operate(context, rouse, ["restore", file]);
      expect([again.code, outcomes(again)]).toMatchObject([3, { "Secret shop": "differs", "Database shop": "exists" }]);
      expect(atob((await rouse.get(Secret, "shop")).data.password)).toBe("rotated");
    },
  );

  scenario("a restore that is cut off after each of its writes ends the same", async (rouse, context) => {
    const saved = await migratedShop(rouse);
    const backup = await readBackup(await backUp(context, rouse, database));
    await loseShop(rouse);
    let runs = 0;
    for (let done = false; !done; runs++) {
      // Each run loses its connection after the first write that changes something.
      let changes = 0;
      let turn = Promise.resolve();
      async function send(call) {
        if (changes > 0) return { code: 0, body: { message: "cut off" } };
        const before = mayWrite(call) && (await rouse.admin.call({ ...call, verb: "get" })).body;
        const reply = await rouse.admin.call(call);
        if (before && reply.code < 300 && summary(reply.body) !== summary(before)) changes++;
        return reply;
      }
      const summary = ({ metadata = {}, spec, status }) =>
        JSON.stringify([metadata.annotations, metadata.ownerReferences, spec, status?.migrated]);
      done = await restore({ call: (call) => (turn = turn.then(() => send(call))) }, backup).catch((error) => {
        expect(error.message).toMatch(/cut off; the restore is unfinished/);
      });
      if (await rouse.find(Database, "shop"))
        await rouse.until(
          Database,
          "shop",
          (shop) => shop.metadata.annotations["receipt.rouse.dev/database"] ?? shop.status?.receipts,
        );
    }
    expect(runs).toBeGreaterThan(10);
    await expectShopBack(rouse, saved);
  });

  scenario("a claim that cannot have its volume holds its workload and its primary back", async (rouse, context) => {
    const saved = await migratedShop(rouse);
    const file = await backUp(context, rouse, database);
    await loseShop(rouse);
    const reserve = (name) => rouse.patch(PersistentVolume, saved.volumeName, { spec: { claimRef: { name } } });
    await reserve("other");
    const failed = await operate(context, rouse, ["restore", file]);
    expect(failed.code).toBe(1);
    expect(outcomes(failed)).toMatchObject({
      [`PersistentVolumeClaim ${CLAIM}`]: "failed",
      "Secret shop": "created",
      "StatefulSet shop": "held",
      "Database shop": "held",
    });
    expect(await rouse.list(StatefulSet)).toEqual([]);

    expect((await operate(context, rouse, ["restore", file, "--new-volumes"])).code).toBe(0);
    const { spec } = await rouse.until(PersistentVolumeClaim, CLAIM, ({ status }) => status.phase === "Bound");
    expect(spec.volumeName).not.toBe(saved.volumeName);
    await expectShopBack(rouse, { ...saved, volumeName: spec.volumeName });
  });

  scenario("a primary that was applied again before any pass gets its status", async (rouse, context) => {
    const saved = await migratedShop(rouse);
    const file = await backUp(context, rouse, database);
    await rouse.stop();
    await loseShop(rouse);
    await rouse.create(Database, { metadata: { name: "shop" }, spec: { migrationImage: "schema:1" } });
    expect(outcomes(await operate(context, rouse, ["restore", file]))["Database shop"]).toBe("completed");
    await rouse.start();
    await expectShopBack(rouse, saved);
  });

  const { controllers, Glance, GlanceAPI, SINGLE, Topology } = glance;
  scenario(
    "Glance comes back with its APIs and inputs, and runs no Job again",
    { controllers },
    async (rouse, context) => {
      await Promise.all([glance.createTopology(rouse, "a"), glance.createSecret(rouse, "unread", { key: "value" })]);
      const before = await glance.readyGlance(rouse, { preserveJobs: true, topologyRef: { name: "a" } });
      const file = await backUp(context, rouse, controllers);
      const pod = await glance.podSpecOf(rouse);
      const [{ metadata: job }] = await rouse.list(Job);
      const saved = (await readBackup(file)).entries.filter(({ object }) => object.metadata.namespace);
      expect(saved.map(({ object }) => object.metadata.name)).not.toContain("unread");
      const kindOf = ({ kind }) => ({ ...kinds, Glance, GlanceAPI, Topology })[kind];
      await lose(rouse, [Glance, "glance"], [GlanceAPI, SINGLE], [StatefulSet, SINGLE], [Pod, `${SINGLE}-0`]);
      await lose(rouse, ...(await rouse.list(Pod)).map(({ metadata }) => [Pod, metadata.name]));
      await lose(rouse, ...saved.map(({ object }) => [kindOf(object), object.metadata.name]));
      rouse.calls.length = 0;

      const restored = await operate(context, rouse, ["restore", file, "--new-volumes"]);
      expect(restored.results.filter(({ outcome }) => !["created", "exists"].includes(outcome))).toEqual([]);
      expect(outcomes(restored)).toMatchObject({ "Secret osp-secret": "created", "Topology a": "created" });
      await rouse.until(StatefulSet, SINGLE, ({ status }) => status.readyReplicas === 1);
      await rouse.settle();
      const after = await glance.untilReady(rouse);
      expect(after.status.hash).toEqual(before.status.hash);
      expect((await rouse.get(GlanceAPI, SINGLE)).metadata.ownerReferences).toMatchObject([
        { uid: after.metadata.uid },
      ]);
      expect(await glance.podSpecOf(rouse)).toEqual(pod);
      expect(await rouse.get(Job, job.name)).toMatchObject({ spec: { suspend: false }, status: { succeeded: 1 } });
      expect([jobsCreated(rouse), await rouse.list(Pod, { labels: { "job-name": job.name } })]).toEqual([[], []]);
    },
  );

  scenario("the state in a Receipt object comes back", { controllers: reloader }, async (rouse, context) => {
    await rouse.create(ConfigMap, { metadata: { name: "settings" }, data: { colour: "red" } });
    await rouse.create(Secret, { metadata: { name: "token" }, stringData: { token: "one" } });
    await rouse.create(Deployment, mounting("web", RELOAD, "settings", "token"));
    await rouse.untilReceipt(Deployment, "web", isReady);
    const file = await backUp(context, rouse, reloader);
    await lose(rouse, [Deployment, "web"], [Secret, "token"]);
    await rouse.patch(ConfigMap, "settings", { data: { colour: "blue" } });

    expect(outcomes(await operate(context, rouse, ["restore", file]))["ConfigMap settings"]).toBe("differs");
    // Only the saved digests can tell that the ConfigMap has changed, and that the Secret has not.
    const web = await rouse.until(Deployment, "web", ({ spec }) => spec.template.metadata.annotations);
    expect(web.spec.paused).toBeUndefined();
    await rouse.settle();
    const restarts = (await rouse.list(kinds.Event)).filter(({ reason }) => reason === "Restarted");
    expect(restarts.map(({ message }) => message)).toEqual(["ConfigMap/settings changed"]);
  });

  scenario("a set in another namespace comes back", { controllers: preview }, async (rouse, context) => {
    await rouse.create(Preview, { metadata: { name: "pr" }, spec: { image: "shop:1" } });
    const { namespace } = (await rouse.until(Preview, "pr", isReady)).status;
    const file = await backUp(context, rouse, preview);
    await lose(rouse, [Preview, "pr"], [Namespace, namespace]);

    const restored = await operate(context, rouse, ["restore", file, "-n", rouse.namespace]);
    const created = restored.results.filter(({ outcome }) => outcome === "created").map(({ kind }) => kind);
    expect(created.sort()).toEqual(["ConfigMap", "Deployment", "Namespace", "Preview", "Service", "ServiceAccount"]);
    await rouse.settle();
    const { uid } = (await rouse.until(Preview, "pr", isReady)).metadata;
    expect((await rouse.get(Service, "shop", { namespace })).metadata.labels["rouse.dev/primary-uid"]).toBe(uid);
  });

  scenario("a paused primary stays paused, with what it may read", { controllers: mirror }, async (rouse, context) => {
    await rouse.apply(Widget, { metadata: { name: "w" }, spec: { value: "one" } }, { manager: "git" });
    await rouse.until(ConfigMap, "w");
    await rouse.patch(Widget, "w", { metadata: { annotations: { "rouse.dev/paused": "by hand" } } });
    await rouse.create(ConfigMap, { metadata: { name: "perhaps-read" } });
    const file = await backUp(context, rouse, mirror);
    await lose(rouse, [Widget, "w"], [ConfigMap, "w"], [ConfigMap, "perhaps-read"]);

    expect(outcomes(await operate(context, rouse, ["restore", file]))["ConfigMap perhaps-read"]).toBe("created");
    const { metadata, status } = await rouse.get(Widget, "w");
    expect([metadata.annotations["rouse.dev/paused"], status.value]).toEqual(["by hand", "one"]);
    expect(metadata.managedFields.find(({ fieldsV1 }) => fieldsV1["f:spec"]?.["f:value"]).manager).toBe("git");
    expect((await rouse.get(ConfigMap, "w")).metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
  });

  const started = [];
  const operating = widgetController({
    async reconcile(widget, ctx) {
      const start = async (key) => void started.push(key);
      const poll = async ({ key }) => (started.includes(key) ? { state: "succeeded" } : undefined);
      const status = { operation: JSON.parse(ctx.status.value ?? "null") ?? undefined };
      const options = { field: "operation", condition: "Done", wish: 1, start, poll };
      await kinds.runOperation({ ...ctx, status }, widget, options);
      ctx.status.value = JSON.stringify(status.operation);
    },
  });
  scenario("an operation is not started again", { controllers: operating }, async (rouse, context) => {
    await createWidget(rouse);
    await rouse.until(Widget, "w", () => started.length > 0);
    const file = await backUp(context, rouse, operating);
    await lose(rouse, [Widget, "w"]);
    await operate(context, rouse, ["restore", file]);
    await rouse.advance(3_600_000);
    await rouse.until(Widget, "w", isReady);
    expect(started).toHaveLength(1);
  });

  scenario(
    "the file is private, is not replaced unasked, and is refused when damaged",
    { controllers: mirror },
    async (rouse, context) => {
      await createWidget(rouse, { value: "one" });
      const file = await backUp(context, rouse, mirror);
      const text = readFileSync(file, "utf8");
      await editWidget(rouse, { value: "two" });
      expect(await operate(context, rouse, ["backup", file])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("--force"),
      });
      expect(readFileSync(file, "utf8")).toBe(text);
      expect((await operate(context, rouse, ["backup", file, "--force"])).notice).toMatch(/holds Secrets.*volumes/);
      expect([statSync(file).mode & 0o777, readdirSync(dirname(file))]).toEqual([0o600, ["backup.json"]]);
      const piped = await operate(context, rouse, ["backup", "-", "-n", rouse.namespace]);
      expect(piped.entries.find(({ role }) => role === "primary").object.spec.value).toBe("two");

      const copy = join(tempFolder(context), "copy");
      const read = (content) => (writeFileSync(copy, content), readBackup(copy));
      expect(await read(Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"))).toEqual(await read(text));
      await expect(read("")).rejects.toThrow("it is empty");
      await expect(read("apiVersion: v1\nkind: List\n")).rejects.toThrow('not made by "rouse backup"');
      await expect(read('{"kind":"List"}')).rejects.toThrow('not made by "rouse backup"');
      await expect(read(text.replace('"version":1', '"version":2'))).rejects.toThrow("use a newer Rouse");
      await expect(read(text.replace('"role":"child"', '"role":7'))).rejects.toThrow(/damaged: see entries/);

      await lose(rouse, [Widget, "w"], [ConfigMap, "w"]);
      const cut = await operate(context, rouse, ["restore", "-"], { input: text.slice(0, text.lastIndexOf(",\n")) });
      expect([cut.code, cut.stderr]).toEqual([1, expect.stringContaining("standard input: the backup is truncated")]);
      const alien = await read(text.replace('"primary","plural":"widgets"', '"primary","plural":"sprockets"'));
      await expect(restore(rouse.admin, alien)).rejects.toThrow(/nothing was restored: the CRD sprockets\S+ is not/);
      expect(await rouse.find(ConfigMap, "w")).toBeUndefined();
    },
  );
});

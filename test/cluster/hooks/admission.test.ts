// The API server calls these hooks through the webhook.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { ConfigMap, defineController, Secret } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect, inject, test } from "vitest";
import amalthea from "../../../functions/amalthea/index.js";
import { DEFAULT_IMAGE } from "../../../functions/glance/names.js";
import { tempFolder } from "../../support/cli.js";
import { harnessFor, scenarios } from "../../support/scenarios.js";
import { createSession, edit, untilState, untilStatus } from "../amalthea/session.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, editWidget, widgetController } from "../core/widget.js";
import { controllers as glance, Glance } from "../glance/fixtures.js";
import { defineChangingDial, dialController } from "./webhook-fixtures.js";

function kubectlApply(context, { namespace }, manifest) {
  const { kubectl, kubeconfig } = inject("cluster");
  const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(tempFolder(context), "cache"), "-n", namespace];
  return new Promise((resolve) => {
    const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr });
    execFile(kubectl, [...flags, "apply", "--validate=false", "-f", "-"], done).stdin.end(JSON.stringify(manifest));
  });
}

const controllers = widgetController({
  default({ spec, metadata }) {
    spec.ref ??= `${metadata.name}-settings`;
  },
  async validate({ spec }, ctx) {
    if (!(await ctx.get(ConfigMap, spec.ref))) ctx.refuse("spec.ref", `there is no ConfigMap ${spec.ref}`);
    ctx.warn(`this is a ${ctx.operation}`);
  },
  reconcile() {},
  finalize() {},
});

scenarios("admission", { controllers, admission: true }, (scenario) => {
  scenario(
    "refuses at kubectl apply by another object, stores defaults, and lets an invalid object go",
    async (rouse, context) => {
      const manifest = Widget.of({ metadata: { name: "w" }, spec: {} });
      const refused = await kubectlApply(context, rouse, manifest);
      expect(refused.code).toBe(1);
      expect(refused.stderr).toContain('The Widget "w" is invalid: spec.ref: there is no ConfigMap w-settings');
      expect(refused.stderr).toContain("Warning: this is a create");

      await rouse.create(ConfigMap, configMap("w-settings"));
      expect((await createWidget(rouse)).spec.ref).toBe("w-settings");
      await rouse.until(Widget, "w", ({ metadata }) => metadata.finalizers);
      await rouse.delete(ConfigMap, "w-settings");
      await rouse.until(Widget, "w", (widget) => conditionOf(widget, "Reconciled")?.reason === "InvalidSpec");
      await expect(editWidget(rouse, { value: "two" })).rejects.toThrow("there is no ConfigMap w-settings");

      const annotate = (annotations) => rouse.patch(Widget, "w", { metadata: { annotations } });
      await annotate({ "rouse.dev/paused": "true" });
      await annotate({ "rouse.dev/paused": null, "rouse.dev/poked": "now" });
      await rouse.patch(Widget, "w", {});
      await rouse.delete(Widget, "w");
      await rouse.untilGone(Widget, "w");
    },
  );
});

test.concurrent(
  "while the old version is stored, only a change of content is judged or needs the function",
  async (context) => {
    const { Dial, OldDial } = defineChangingDial();
    let most = 100;
    const validate = ({ spec }, ctx) => void (spec.level > most && ctx.refuse("spec.level", "is too high"));
    const controllers = dialController(Dial, { validate });
    const rouse = await harnessFor(context, { controllers, admission: true, delivery: "relay" });
    const finalizers = ["example.com/a", "example.com/b"];
    await rouse.create(OldDial, { metadata: { name: "a", finalizers }, spec: { amount: 50 } });
    expect((await rouse.get(Dial, "a")).spec).toEqual({ level: 50, unit: "volts", tier: "basic" });

    // Server-side apply can still tell that a manifest has dropped a field with a default.
    await rouse.create(OldDial, { metadata: { name: "b" }, spec: { amount: 1 } });
    await rouse.apply(Dial, { metadata: { name: "b" }, spec: { level: 1, tier: "gold" } });
    expect((await rouse.apply(Dial, { metadata: { name: "b" }, spec: { level: 1 } })).spec.tier).toBe("basic");

    most = 10;
    await expect(rouse.patch(OldDial, "a", { spec: { amount: 51 } })).rejects.toThrow("is too high");
    const metadata = { annotations: { "rouse.dev/poked": "now" }, finalizers: finalizers.slice(1) };
    expect((await rouse.patch(Dial, "a", { metadata })).metadata.generation).toBe(1);

    await rouse.stop();
    await rouse.patch(OldDial, "a", { metadata: { annotations: { "rouse.dev/paused": "true" } } });
    await expect(rouse.patch(OldDial, "a", { spec: { amount: 1 } })).rejects.toThrow("failed calling webhook");
    await rouse.delete(OldDial, "a");
    await rouse.patch(OldDial, "a", { metadata: { finalizers: null } });
    expect(await rouse.find(OldDial, "a")).toBeUndefined();
  },
);

const passwords = defineController({
  name: "passwords",
  for: Secret.labelled({ checked: "yes" }),
  default({ metadata, keys }) {
    metadata.labels.keys ??= keys.join(".");
  },
  validate({ data }, ctx) {
    if (atob(data.password).length < 12) ctx.refuse("data.password", `${atob(data.password)} is too short`);
  },
  reconcile() {},
});

scenarios("admission of a built-in kind", { controllers: passwords, admission: true }, (scenario) => {
  scenario("judges the Secrets that it selects, and quotes none", async (rouse) => {
    const create = (name, labels, password) =>
      rouse.create(Secret, { metadata: { name, labels }, stringData: { password } });
    const { body } = await rouse.admin.call({
      verb: "create",
      resource: Secret.resource,
      namespace: rouse.namespace,
      name: "weak",
      body: { metadata: { name: "weak", labels: { checked: "yes" } }, stringData: { password: "hunter2" } },
    });
    expect(body.message).toMatch(/denied the request: data.password: \*\*\* is too short$/);
    expect((await create("other", {}, "hunter2")).metadata.labels).toBeUndefined();
    const strong = await create("strong", { checked: "yes" }, "correct horse battery");
    expect([strong.metadata.labels.keys, atob(strong.data.password)]).toEqual(["password", "correct horse battery"]);
  });
});

const withVolume = (...names) => ({ extraVolumes: names.map((name) => ({ name, emptyDir: {} })) });

scenarios("Amalthea", { controllers: amalthea }, (scenario) => {
  scenario("refuses a volume with its prefix at kubectl apply", { admission: true }, async (rouse, context) => {
    const spec = { session: { image: "lab:1" }, ...withVolume("data", "amalthea-mine") };
    const manifest = { apiVersion: "amalthea.dev/v1alpha1", kind: "AmaltheaSession", metadata: { name: "s" }, spec };
    const { code, stderr } = await kubectlApply(context, rouse, manifest);
    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining('spec.extraVolumes[1].name: the prefix "amalthea-" is reserved'),
    ]);
    await createSession(rouse, { hibernated: true, ...withVolume("data") });
  });

  scenario(
    "runs a session that has such a volume already, and refuses only another",
    { admission: true, start: false },
    async (rouse) => {
      await createSession(rouse, withVolume("amalthea-mine"));
      await createSession(rouse, withVolume("amalthea-volume"), "clash");
      await rouse.start();
      await untilStatus(rouse, ({ error }) => error?.includes("amalthea-volume"), "clash");
      await untilState(rouse, "Running");
      await edit(rouse, { hibernated: true });
      await expect(edit(rouse, withVolume("amalthea-mine", "amalthea-more"))).rejects.toThrow(
        /request: spec.extraVolumes\[1\].name: [^;]*$/,
      );
    },
  );
});

scenarios("Glance", { controllers: glance, admission: true }, (scenario) => {
  scenario("is stored with upstream's defaults", async (rouse) => {
    const { spec } = await rouse.create(Glance, {
      metadata: { name: "g" },
      spec: { secret: "s", databaseInstance: "db" },
    });
    expect(spec).toMatchObject({
      containerImage: DEFAULT_IMAGE,
      glanceAPIs: { default: { type: "split", replicas: 0 } },
      keystoneEndpoint: "default",
      storage: { external: true },
    });
  });
});

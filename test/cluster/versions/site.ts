import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, get } from "node:https";
import { dirname, join } from "node:path";
import { json, text } from "node:stream/consumers";
import { ConfigMap, defineController, defineResource, field, Namespace, z } from "rouse";
import { eventually } from "rouse/testing";
import { inject } from "vitest";
import { migrate } from "../../../infra/cli/migrate/migrate.js";
import { migrationLines } from "../../../infra/cli/migrate/report.js";
import { applyCrd } from "../../../infra/install/apply-crd.js";
import { CRDS, resourceCrdsOf } from "../../../infra/install/crds.js";
import { TestClient } from "../../../infra/testing/client.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { convertReview } from "../../../shared/schema/convert.js";
import { needsConversionHook } from "../../../shared/schema/versions.js";
import { tempFolder } from "../../support/cli.js";

const ports = (name) => field.listMap(z.object({ name: z.string(), [name]: z.int() }), "name").optional();
const oldSpec = z.strictObject({ image: z.string(), size: z.int().optional(), ports: ports("number") });
const oldStatus = z.strictObject({ seen: z.int() });

/** The releases of a resource in `group`. Its v1 renames three fields, and adds three. */
export function releases(group) {
  const identity = { group, kind: "Shop" };
  const main = {
    ...identity,
    version: "v1",
    spec: z.object({
      image: z.string(),
      replicas: z.int().optional(),
      ports: ports("port"),
      tier: z.string().default("basic"),
      zone: z.string().optional(),
    }),
    status: z.object({ replicas: z.int(), url: z.string() }),
  };
  const v1alpha1 = {
    deprecated: "Shop v1alpha1 is going away",
    spec: {
      schema: oldSpec,
      toMain({ image, size, ports }) {
        if (image === "poison") throw new Error(`cannot read ${image}`);
        return { image, replicas: size, ports: ports?.map(({ name, number }) => ({ name, port: number })) };
      },
      fromMain: ({ image, replicas, ports }) => ({
        image,
        size: replicas,
        ports: ports?.map(({ name, port }) => ({ name, number: port })),
      }),
    },
    status: {
      schema: oldStatus,
      toMain: ({ seen }) => ({ replicas: seen }),
      fromMain: (it) => ({ seen: it.replicas }),
    },
  };
  return {
    first: defineResource({ ...identity, version: "v1alpha1", spec: oldSpec, status: oldStatus }),
    both: defineResource({ ...main, versions: { v1alpha1 }, storedVersion: "v1alpha1" }),
    moved: defineResource({ ...main, versions: { v1alpha1 } }),
    unserved: defineResource({ ...main, versions: { v1alpha1: { ...v1alpha1, served: false } } }),
    last: defineResource(main),
  };
}

/** It ensures a child, so its passes never renew that child's owner reference. */
export const controllerFor = (resource) =>
  defineController({
    name: "shop",
    for: resource,
    owns: [ConfigMap],
    async reconcile({ metadata: { name }, spec }, ctx) {
      await ctx.ensure(ConfigMap.of({ metadata: { name } }));
      if (resource.resource.version === "v1") Object.assign(ctx.status, { replicas: spec.replicas, url: `//${name}` });
      else ctx.status.seen = spec.size;
    },
  });

/**
 * A group and a namespace of the test's own, with a conversion webhook that stands for the function and that the test
 * can take down. The CRD goes when the test ends.
 */
export async function siteFor(context, cluster = inject("cluster")) {
  const id = `versions-${randomBytes(4).toString("hex")}`;
  const group = `${id}.test.rouse.dev`;
  const name = `shops.${group}`;
  const admin = connectAs(cluster, cluster.adminToken);
  const client = new TestClient(admin, id);
  const cache = tempFolder(context);
  let [installed, converting] = [];

  // The API server's own certificate is valid for loopback.
  const [cert, key] = ["crt", "key"].map((end) => readFileSync(join(dirname(cluster.kubeconfig), `apiserver.${end}`)));
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const review = await json(incoming);
    if (site.down) return void outgoing.writeHead(503).end();
    outgoing.setHeader("content-type", "application/json");
    outgoing.end(JSON.stringify(convertReview([converting.definition], review)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const clientConfig = { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(cluster.caData) };
  const conversion = { strategy: "Webhook", webhook: { clientConfig, conversionReviewVersions: ["v1"] } };

  const site = {
    ...releases(group),
    group,
    admin,
    client,
    down: false,
    crd: async () => (await admin.call({ verb: "get", resource: CRDS, name })).body,
    /** Installs a release's CRD, and waits until the API server goes by it. */
    async install(resource, { hook = needsConversionHook(resource.definition) } = {}) {
      const [crd] = resourceCrdsOf([{ resources: [resource.definition] }]);
      crd.spec.conversion = hook ? conversion : undefined;
      if (hook) converting = resource;
      // A column that only this install has shows when the server's handler has changed.
      const mark = `M${randomBytes(3).toString("hex")}`.toUpperCase();
      crd.spec.versions[0].additionalPrinterColumns.push({ name: mark, type: "string", jsonPath: ".kind" });
      await applyCrd(admin, { verb: "apply", resource: CRDS, name, body: crd });
      installed = resource;
      const path = `/apis/${group}/${crd.spec.versions[0].name}/namespaces/none/shops?limit=1`;
      await eventually("the new CRD to hold", async () => (await tableAt(cluster, path)).includes(mark));
    },
    /** Runs `rouse migrate` from the code of a release. */
    async migrate(request, { code = installed, transport = admin } = {}) {
      const migrations = await migrate(transport, [hostFunction("test", controllerFor(code), "test")], request);
      const lines = migrationLines(migrations, request?.dryRun).map((line) => line.text ?? line);
      return { ...migrations[0], text: lines.join("\n") };
    },
    /** Resolves with `{ code, stdout, stderr }`. */
    kubectl(args, input) {
      const common = ["--kubeconfig", cluster.kubeconfig, "--cache-dir", cache, "-n", client.namespace];
      return new Promise((resolve) => {
        const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr });
        execFile(cluster.kubectl, [...common, ...args], done).stdin.end(input && JSON.stringify(input));
      });
    },
    /** A server-side apply by that manager. It gives the reply. */
    apply(resource, manager, name, spec) {
      const body = resource.of({ metadata: { name }, spec });
      return admin.call({ verb: "apply", resource: resource.resource, namespace: id, name, manager, body });
    },
  };
  context.onTestFinished(async () => {
    // Its objects must be readable to be deleted, and a harness that has closed leaves no webhook.
    const body = { spec: { conversion: { strategy: "None", webhook: null } } };
    await admin.call({ verb: "patch", resource: CRDS, name, body });
    await admin.call({ verb: "delete", resource: CRDS, name });
    await eventually("the CRD to go", async () => (await site.crd()).code === 404);
    server.close().closeAllConnections();
    admin.close();
  });
  await client.create(Namespace, { metadata: { name: id } });
  return site;
}

async function tableAt({ server, caData, adminToken }, path) {
  const headers = { authorization: `Bearer ${adminToken}`, accept: "application/json;as=Table;g=meta.k8s.io;v=v1" };
  const [response] = await once(get(server + path, { ca: caData, headers }), "response");
  return text(response);
}

/** Each entry of an object's managedFields as `manager@version`. */
export const writersOf = ({ metadata }) =>
  (metadata.managedFields ?? []).map(({ manager, apiVersion }) => `${manager}@${apiVersion.split("/")[1]}`).sort();

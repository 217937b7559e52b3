// A rendered install in a namespace of its own. Servers in this process stand in for its pods, behind its real Service.
import { randomBytes } from "node:crypto";
import { Namespace, Pod, ServiceAccount } from "rouse";
import { eventually } from "rouse/testing";
import { inject } from "vitest";
import { resourceCrdsOf } from "../../../infra/install/crds.js";
import { defaultValues, installManifests } from "../../../infra/install/install.js";
import { exposePod } from "../../../infra/sandbox/steering.js";
import { TestClient } from "../../../infra/testing/client.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { startHooks } from "../../../infra/webhook/hooks.js";
import { localDelivery } from "../../../shared/delivery/local/send.js";
import { bodyOf } from "../../../shared/kube/errors.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { logTo } from "../../../shared/runtime/log.js";

export function resourceOf({ apiVersion, kind }) {
  const [version, group = ""] = apiVersion.split("/").reverse();
  return { group, version, plural: `${kind.toLowerCase()}s` };
}

export async function installFor({ onTestFinished }) {
  const cluster = inject("cluster");
  const admin = connectAs(cluster, cluster.adminToken);
  const client = new TestClient(admin, `test-${randomBytes(4).toString("hex")}`);
  const { namespace } = client;
  const logs = [];
  const log = logTo((level, message, fields) => logs.push({ level, message, fields }));
  const stops = [];
  onTestFinished(async () => {
    await Promise.all(stops.map((stop) => stop()));
    admin.close();
  });
  await client.create(Namespace, { metadata: { name: namespace } });
  let fn;

  /** Renders and applies. Returns the manifests, and the names of those that the apply changed. */
  async function render(controllers, changes) {
    fn = hostFunction("test", controllers, "test");
    const fixed = { namespace, cluster: "test", delivery: "local", served: [namespace], ownCrds: false };
    const install = {
      ...fixed,
      descriptions: [fn.description],
      crds: resourceCrdsOf([fn], namespace),
      admission: true,
    };
    const values = { image: "rouse", replicas: 2, ...defaultValues("local") };
    const manifests = Object.values(installManifests({ ...install, ...changes }, values)).flat();
    const changed = [];
    for (const body of manifests) {
      const target = { resource: resourceOf(body), namespace: body.metadata.namespace, name: body.metadata.name };
      const content = ({ metadata, status, ...rest }) => JSON.stringify(rest);
      const before = await admin.call({ verb: "get", ...target });
      const call = { verb: "apply", ...target, body };
      if (content(bodyOf(call, await admin.call(call))) !== content(before.body)) changed.push(body.kind);
    }
    return { manifests, changed };
  }

  /** Serves hooks for each pod of the Deployment, under the install's own account. */
  async function startReplicas(rotation, clock) {
    const account = { resource: ServiceAccount.resource, namespace, name: "rouse-forwarder" };
    const request = { verb: "create", ...account, subresource: "token", body: {} };
    const { token } = bodyOf(request, await admin.call(request)).status;
    const pods = await eventually("two pods", async () => {
      const found = await client.list(Pod);
      return found.length === 2 && found;
    });
    const replicas = pods.map(async ({ metadata: { name } }) => {
      const connection = connectAs(cluster, token);
      const delivery = localDelivery(fn, { transport: connection, settings: {}, log });
      const replica = { requests: 0 };
      const hook = (...given) => (replica.requests++, delivery.hook(...given));
      const hooks = await startHooks({
        ...{ connection, cluster: "test", namespace, served: [namespace], admission: true, log, rotation, clock },
        functions: [{ description: fn.description, delivery: { hook } }],
        route: { via: "service" },
        listen: { host: "127.0.0.1", port: 0 },
      });
      replica.stop = () => hooks.stop().then(connection.close);
      stops.push(replica.stop);
      await exposePod(admin, { namespace, name, localPort: hooks.port });
      return replica;
    });
    return Promise.all(replicas);
  }

  const options = () => ({ namespace, descriptions: [fn.description], served: [namespace] });
  return Object.assign(client, { render, startReplicas, logs, options });
}

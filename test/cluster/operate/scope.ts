import { ConfigMap, Deployment, defineController, defineResource, z } from "rouse";
import { formatLines } from "../../../infra/cli/operate/output.js";
import { scopeOf } from "../../../infra/cli/operate/scope.js";
import { LEASES } from "../../../infra/forwarder/election.js";
import { recordData } from "../../../infra/install/record.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { checkInWrite } from "../../../shared/protocol/check-in.js";

export const text = (lines) => formatLines(lines.map((line) => line.text ?? line));

/** What a command would know of the harness's namespace, with `controllers` as the code on this machine. */
export function scopeFor(
  { admin, namespace },
  controllers,
  { connection = admin, name = "test", more = [], ...options } = {},
) {
  const load = async () => [hostFunction(name, controllers, "local"), ...more];
  return scopeOf(
    { connection, context: "here", namespace, chosenBy: ["--context", "here"] },
    { installNamespace: namespace },
    load,
    options,
  );
}

const Absent = defineResource({ group: "operate.rouse.dev", version: "v1", kind: "Absent", spec: z.object({}) });
/** A controller whose CRD is never installed. */
export const absent = defineController({ name: "absent", for: Absent, reconcile() {} });
export const unused = hostFunction("unused", absent, "local");

/** Leaves the record that an install would. A harness runs at the epoch "test". */
export function recordInstall(rouse, controllers, epoch = "test", delivery = "local") {
  const descriptions = [hostFunction("test", controllers, epoch).description];
  const data = recordData({ cluster: "test", delivery, served: [rouse.namespace], descriptions });
  return rouse.apply(ConfigMap, { metadata: { name: "rouse-install" }, data });
}

/** Leaves the answer that a function with this code would give. */
export async function recordCheckIn({ admin, namespace }, controllers, epoch, at = Date.now()) {
  const contract = hostFunction("test", controllers, epoch.split(".")[0]).description;
  await admin.call(checkInWrite(namespace, "test", { id: "hint" }, { epoch, contract }, at));
}

export function recordForwarder(rouse, ...args) {
  const labels = { app: "forwarder" };
  const containers = [{ name: "rouse", image: "rouse", args: ["forward", ...args] }];
  return rouse.apply(Deployment, {
    metadata: { name: "rouse-forwarder" },
    spec: { replicas: 0, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
}

/** Answers the function's writes to these resources as an admission policy would. */
export function refuseWrites(rouse, ...plurals) {
  rouse.intercept = async (call, proceed) =>
    ["patch", "apply"].includes(call.verb) && plurals.includes(call.resource.plural)
      ? { code: 403, body: { kind: "Status", reason: "Forbidden", message: `${call.resource.plural} are frozen` } }
      : proceed();
}

export function renewLease({ admin, namespace }, time) {
  const spec = {
    holderIdentity: "pod-1",
    leaseDurationSeconds: 600,
    renewTime: time.toISOString().replace("Z", "000Z"),
  };
  const body = { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata: { name: "rouse-forwarder" }, spec };
  return admin.call({ verb: "apply", resource: LEASES, namespace, name: "rouse-forwarder", body });
}

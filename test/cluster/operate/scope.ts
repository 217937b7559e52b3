import { ConfigMap, defineController, defineResource, z } from "rouse";
import { formatLines } from "../../../infra/cli/operate/output.js";
import { scopeOf } from "../../../infra/cli/operate/scope.js";
import { LEASES } from "../../../infra/forwarder/election.js";
import { recordData } from "../../../infra/install/record.js";
import { hostFunction } from "../../../shared/pass/hosted.js";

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
export function recordInstall(rouse, controllers, epoch = "test") {
  const descriptions = [hostFunction("test", controllers, epoch).description];
  const data = recordData({ cluster: "test", delivery: "local", served: [rouse.namespace], descriptions });
  return rouse.apply(ConfigMap, { metadata: { name: "rouse-install" }, data });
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

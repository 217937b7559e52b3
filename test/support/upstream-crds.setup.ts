import { CRDS, untilServed } from "../../infra/install/crds.js";
import { bodyOf } from "../../shared/kube/errors.js";
import { shareSandbox } from "./shared-sandbox.js";
import { NO_UPSTREAM, upstreamCrds } from "./upstream.js";

export default function setup(project) {
  if (NO_UPSTREAM) return console.warn(`Tests under upstream's CRDs are ${NO_UPSTREAM}`);
  return shareSandbox(project, async (admin) => {
    for (const crd of upstreamCrds()) {
      const call = { verb: "apply", resource: CRDS, name: crd.metadata.name, manager: "upstream", body: crd };
      bodyOf(call, await admin.call(call));
      const version = crd.spec.versions.find(({ storage }) => storage).name;
      await untilServed(admin, { group: crd.spec.group, version, plural: crd.spec.names.plural });
    }
  });
}

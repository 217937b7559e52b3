// Puts back what a controller kept in the Receipt object of a primary whose kind it did not define.
import { statusOf, type KubeObject } from "../../../shared/kube/object.js";
import { apiVersionOf, type Transport } from "../../../shared/kube/transport.js";
import { managerOf } from "../../../shared/protocol/identity.js";
import { receiptObjectName, RECEIPTS, receiptSpecOf } from "../../../shared/protocol/receipt-homes.js";
import type { State } from "./file.js";
import { find, isRefusal, MANAGER, send } from "./target.js";

const MOST_TRIES = 5;

/** Tells whether it had to write. A status that a pass has written meanwhile stays as it is. */
export async function restoreState(
  transport: Transport,
  namespace: string,
  { apiVersion, kind, metadata: primary }: KubeObject,
  { controller, annotations = {}, status = {} }: State,
  dryRun = false,
): Promise<boolean> {
  const name = receiptObjectName(controller, primary.uid);
  const place = { resource: RECEIPTS, namespace, name };
  for (let tries = 1; ; tries++) {
    const live = await find(transport, place);
    if (Object.keys(live ? statusOf(live) : {}).length > 0) return false;
    if (dryRun) return true;
    const spec = {
      controller,
      primary: { apiVersion, kind, namespace: primary.namespace, name: primary.name, uid: primary.uid },
      receipt: receiptSpecOf(live)?.receipt ?? "",
    };
    const object = { apiVersion: apiVersionOf(RECEIPTS), kind: "Receipt", spec };
    try {
      // The annotations are written apart, or the next pass would remove them. They go first, as one may be a pause.
      const held = await send(transport, {
        ...place,
        manager: MANAGER,
        ...(live
          ? { verb: "patch", body: { metadata: { resourceVersion: live.metadata.resourceVersion, annotations } } }
          : { verb: "create", manager: managerOf(controller), body: { ...object, metadata: { name, annotations } } }),
      });
      // This is the controller's own manager, so that a later pass can remove a field from the status.
      const metadata = { name, resourceVersion: held.metadata.resourceVersion };
      const body = { ...object, metadata, status };
      await send(transport, { verb: "apply", ...place, manager: managerOf(controller), body });
      return true;
    } catch (error) {
      if (tries === MOST_TRIES || !(isRefusal(error, 409) || isRefusal(error, 404))) throw error;
    }
  }
}

import { ApiError, isAbsent } from "../../../shared/kube/errors.js";
import { isKubeObject, statusOf, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName, succeeded, type Call, type Transport } from "../../../shared/kube/transport.js";
import { receiptObjectWrite } from "../../../shared/pass/receipt-object.js";
import type { ControllerDescription } from "../../../shared/protocol/description.js";
import type { Hint } from "../../../shared/protocol/hint.js";
import { receiptObjectName, RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { merged, type Entry } from "./overlay.js";

export interface ReceiptAside {
  stored: KubeObject | undefined;
  /** Answers a pass's writes to the Receipt object by itself, so a plan works before Rouse is installed. */
  transport: Transport;
  /** The change that a pass with this status would make. After a last pass there is none, as the object then goes. */
  entry(status: object | undefined): Entry;
}

/** The Receipt object of a primary whose kind is not from `defineResource`, which is where its status is kept. */
export async function receiptAside(
  cluster: Transport,
  pass: { hint: Hint; controller: ControllerDescription },
  namespace: string,
): Promise<ReceiptAside> {
  const name = receiptObjectName(pass.controller.name, pass.hint.uid);
  const read: Call = { verb: "get", resource: RECEIPTS, namespace, name };
  const reply = await cluster.call(read);
  if (!succeeded(reply) && !isAbsent(reply)) throw new ApiError(read, reply);
  const stored = isKubeObject(reply.body) ? reply.body : undefined;
  const resource = resourceName(RECEIPTS);
  let latest: unknown = stored ?? { metadata: { resourceVersion: "1" } };

  /** Without the receipt and the annotations, which are Rouse's own records. */
  function shown(status: object): KubeObject {
    const write = receiptObjectWrite("apply", pass, namespace, { spec: { receipt: "" }, status });
    return Object(merged("body" in write && write.body, { spec: { receipt: null, primary: { uid: null } } }));
  }

  return {
    stored,
    transport: {
      async call(call) {
        if (!("body" in call && "resource" in call) || resourceName(call.resource) !== resource)
          return cluster.call(call);
        latest = merged(latest, call.body);
        return { code: 200, body: latest };
      },
    },
    entry: (status) => ({
      resource,
      before: stored && shown(statusOf(stored)),
      after: status && shown(status),
      checked: false,
    }),
  };
}

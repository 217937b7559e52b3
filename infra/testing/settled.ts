import { bodyOf } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import type { Call } from "../../shared/kube/transport.js";
import type { Settings } from "../../shared/pass/decision.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import { namespacesOf, selectionOf } from "../../shared/protocol/permission.js";
import { receiptObjectName } from "../../shared/protocol/receipt-homes.js";
import { serves } from "../../shared/protocol/served.js";
import { audit, listReceiptObjects } from "../forwarder/audit.js";
import type { TestClient } from "./client.js";
import { servedBy } from "./cluster.js";

/** Throws unless every primary of the test has a receipt that agrees with the live cluster. */
export async function checkReceipts(client: TestClient, fn: HostedFunction, settings: Settings): Promise<void> {
  const { admin } = client;
  const epoch = await fn.epochOf(settings);
  const receiptObjects = await listReceiptObjects(admin, client.namespace);
  for (const controller of fn.description.controllers) {
    for (const namespace of namespacesOf(
      controller,
      controller.primary,
      servedBy([fn.description], client.namespace),
    )) {
      const call: Call = { verb: "list", ...selectionOf(controller.primary, namespace) };
      const reply = await admin.call(call);
      for (const primary of reply.code === 404 ? [] : bodyOf<{ items: KubeObject[] }>(call, reply).items) {
        if (!serves(controller, primary)) continue;
        const receiptObject = receiptObjects.get(receiptObjectName(controller.name, primary.metadata.uid));
        const { disagreement } = await audit(admin, controller, epoch, primary, receiptObject);
        if (disagreement)
          throw new Error(
            `${controller.primary.kind} ${primary.metadata.name} awaits a pass over ${disagreement.subject}`,
          );
      }
    }
  }
}

import { ApiError, bodyOf } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import type { KubeObject, LiveMetadata } from "../../shared/kube/object.js";
import { hasLabels } from "../../shared/kube/selector.js";
import type { Call, Selection, Transport } from "../../shared/kube/transport.js";
import type { ControllerDescription, Source } from "../../shared/protocol/description.js";
import { managerOf } from "../../shared/protocol/identity.js";
import { namespacesOf, selectionOf } from "../../shared/protocol/permission.js";
import { receiptAnnotation } from "../../shared/protocol/receipt.js";
import { candidatesOf, holds } from "../../shared/protocol/served.js";
import { readPath } from "../../shared/runtime/json-path.js";

/** What one controller has left on one object. */
export interface Hold {
  source: Source;
  metadata: LiveMetadata;
  finalizers: string[];
  /** The key of its receipt, if the object has one. */
  receipt: string | undefined;
}

/** The metadata of all that is selected. A kind that is not installed has none. */
export async function listMetadata(transport: Transport, selection: Selection): Promise<LiveMetadata[]> {
  const found: LiveMetadata[] = [];
  const keep = ({ metadata }: KubeObject): number => found.push(metadata);
  const result = await listPages(transport, { ...selection, metadataOnly: true }, keep);
  if ("failed" in result && result.failed.code !== 404)
    throw new ApiError({ verb: "list", ...selection }, result.failed);
  return found;
}

/** A finalizer on a shared reference is in no description, but the API server records who added it. */
function holdOn(controller: ControllerDescription, source: Source, metadata: LiveMetadata): Hold | undefined {
  const primary = source === controller.primary;
  const written = (metadata.managedFields ?? []).filter(({ manager }) => manager === managerOf(controller.name));
  const finalizers = (metadata.finalizers ?? []).filter(
    (finalizer) =>
      (primary && finalizer === controller.finalizer) ||
      written.some(({ fieldsV1 }) =>
        readPath(fieldsV1, ["f:metadata", "f:finalizers", `v:${JSON.stringify(finalizer)}`]),
      ),
  );
  const key = receiptAnnotation(controller.name);
  const receipt = primary && metadata.annotations?.[key] !== undefined ? key : undefined;
  return finalizers.length > 0 || receipt ? { source, metadata, finalizers, receipt } : undefined;
}

/** Every object in the `served` namespaces that bears a finalizer or the receipt of this controller. */
export async function findHolds(
  transport: Transport,
  controller: ControllerDescription,
  served: readonly string[],
): Promise<Hold[]> {
  const found = new Map<string, Hold>();
  for (const source of [controller.primary, ...controller.sources.filter(({ verbs }) => verbs.includes("patch"))]) {
    const watched = source === controller.primary ? candidatesOf(controller) : source;
    for (const namespace of namespacesOf(controller, source, served)) {
      for (const metadata of await listMetadata(transport, selectionOf(watched, namespace))) {
        if (!hasLabels(metadata.labels, source.labels) && !holds(controller, metadata)) continue;
        const hold = holdOn(controller, source, metadata);
        if (hold && !found.has(metadata.uid)) found.set(metadata.uid, hold);
      }
    }
  }
  return [...found.values()];
}

/** False if the object has changed since it was listed: it is left alone, so that nobody else's finalizer is lost. */
export async function release(transport: Transport, { source, metadata, finalizers, receipt }: Hold): Promise<boolean> {
  const { namespace, name, resourceVersion } = metadata;
  const kept = metadata.finalizers?.filter((finalizer) => !finalizers.includes(finalizer));
  const body = { metadata: { resourceVersion, finalizers: kept, annotations: receipt && { [receipt]: null } } };
  const call: Call = { verb: "patch", resource: source.resource, namespace, name, body };
  const reply = await transport.call(call);
  if (reply.code === 404 || reply.code === 409) return false;
  bodyOf(call, reply);
  return true;
}

import { storedConditions } from "../../shared/kube/conditions.js";
import { ApiError, bodyOf, isAbsent, NOT_SERVED } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import { statusOf, type KubeObject, type LiveMetadata } from "../../shared/kube/object.js";
import type { Call, Selection, Transport } from "../../shared/kube/transport.js";
import { selects, type ControllerDescription, type Source } from "../../shared/protocol/description.js";
import { withoutStatusReceipts } from "../../shared/protocol/fingerprint.js";
import {
  authorshipAnnotation,
  childrenFinalizer,
  kindsAnnotation,
  managerOf,
  SET_LABEL,
} from "../../shared/protocol/identity.js";
import { namespacesOf, selectionOf } from "../../shared/protocol/permission.js";
import { receiptText } from "../../shared/protocol/receipt-homes.js";
import { receiptAnnotation } from "../../shared/protocol/receipt.js";
import { candidatesOf, holds } from "../../shared/protocol/served.js";
import { readPath } from "../../shared/runtime/json-path.js";

/** What one controller has left on one object. */
export interface Hold {
  controller: string;
  source: Source;
  metadata: LiveMetadata;
  finalizers: string[];
  /** The keys of its receipt and of its records of conditions and kinds, as far as the object has them. */
  annotations: string[];
  /** It has a receipt in the annotation or in the status. */
  receipt: boolean;
  /** The types of the conditions in which it gives its own verdict beside other controllers'. */
  votes: string[];
  /** The merge patch that takes its receipt and its votes out of the status, if any is there. */
  status: object | undefined;
}

/** A kind that is not installed has no objects. */
async function forEach(transport: Transport, selection: Selection, visit: (object: KubeObject) => void): Promise<void> {
  const result = await listPages(transport, selection, visit);
  if ("failed" in result && !isAbsent(result.failed)) throw new ApiError({ verb: "list", ...selection }, result.failed);
}

/** The metadata of all that is selected and `wanted`. */
export async function listMetadata(
  transport: Transport,
  selection: Selection,
  wanted: (metadata: LiveMetadata) => boolean = () => true,
): Promise<LiveMetadata[]> {
  const found: LiveMetadata[] = [];
  await forEach(
    transport,
    { ...selection, metadataOnly: true },
    ({ metadata }) => wanted(metadata) && found.push(metadata),
  );
  return found;
}

type Marks = Pick<Hold, "annotations" | "receipt" | "votes" | "status">;

const NO_MARKS: Marks = { annotations: [], receipt: false, votes: [], status: undefined };

function marksOn(primary: KubeObject, controller: string): Marks {
  const annotations = [
    receiptAnnotation(controller),
    authorshipAnnotation(controller),
    kindsAnnotation(controller),
  ].filter((key) => primary.metadata.annotations?.[key] !== undefined);
  const stored = statusOf(primary);
  // Another project's CRD may keep something else under the same name.
  const others = readPath(withoutStatusReceipts(primary), ["status", "receipts", controller]);
  const inStatus = receiptText(primary, controller, "status") !== undefined && others === undefined;
  const receipts = Object.keys(stored.receipts ?? {}).length > 1 ? { [controller]: null } : null;

  const own = ["Ready", "Reconciled", "Serves"].map((type) => `${controller}.rouse.dev/${type}`);
  const votes = storedConditions(stored).flatMap(({ type }) => (own.includes(type) ? type : []));
  const conditions = [stored.conditions].flat().filter((each) => !own.includes(String(readPath(each, ["type"]))));
  const status = { ...(inStatus && { receipts }), ...(votes.length > 0 && { conditions }) };
  return {
    annotations,
    receipt: inStatus || annotations.includes(receiptAnnotation(controller)),
    votes,
    status: inStatus || votes.length > 0 ? status : undefined,
  };
}

/**
 * The field managers that the API server records as having added this finalizer. One that came with a manifest in a set
 * of children has none: such a manifest is usually another project's, and so is the clean-up that it asks for.
 */
export function addersOf({ managedFields = [], labels }: LiveMetadata, finalizer: string): string[] {
  const path = ["f:metadata", "f:finalizers", `v:${JSON.stringify(finalizer)}`];
  return managedFields
    .filter(({ operation }) => operation !== "Apply" || labels?.[SET_LABEL] === undefined)
    .flatMap(({ manager, fieldsV1 }) => (manager && readPath(fieldsV1, path) ? manager : []));
}

/** A finalizer on a shared reference is in no description, but the API server records who added it. */
function holdOn(controller: ControllerDescription, source: Source, object: KubeObject): Hold | undefined {
  const { metadata } = object;
  const primary = source === controller.primary;
  const finalizers = (metadata.finalizers ?? []).filter(
    (finalizer) =>
      (primary && [controller.finalizer, childrenFinalizer(controller.name)].includes(finalizer)) ||
      addersOf(metadata, finalizer).includes(managerOf(controller.name)),
  );
  const marks = primary ? marksOn(object, controller.name) : NO_MARKS;
  const held = finalizers.length > 0 || marks.annotations.length > 0 || marks.status;
  return held ? { controller: controller.name, source, metadata, finalizers, ...marks } : undefined;
}

/**
 * Every object in the `served` namespaces that bears a finalizer, a receipt or a vote of this controller. A kind that the
 * controller declares at a version which is not served is passed to `skip`, or such a mistake could not be uninstalled.
 */
export async function findHolds(
  transport: Transport,
  controller: ControllerDescription,
  served: readonly string[],
  skip: (source: Source, cause: string) => void,
): Promise<Hold[]> {
  const found = new Map<string, Hold>();
  for (const source of [controller.primary, ...controller.sources.filter(({ verbs }) => verbs.includes("patch"))]) {
    const watched = source === controller.primary ? candidatesOf(controller) : source;
    for (const namespace of namespacesOf(controller, source, served)) {
      // Only a primary of the controller's own has anything of Rouse's in its status.
      const metadataOnly = source !== controller.primary || source.foreign;
      const selection = { ...selectionOf(watched, namespace), metadataOnly };
      await forEach(transport, selection, (object) => {
        const { metadata } = object;
        if (!selects(source, metadata) && !holds(controller, metadata)) return;
        const hold = holdOn(controller, source, object);
        if (hold && !found.has(metadata.uid)) found.set(metadata.uid, hold);
      }).catch((error: unknown) => {
        if (!(error instanceof ApiError && error.reason === NOT_SERVED)) throw error;
        skip(source, error.message);
      });
    }
  }
  return [...found.values()];
}

/**
 * It is not `done` if the object has changed since it was listed: it is then left alone, so that nobody else's finalizer
 * or condition is lost. A status that may not be written gives a `refusal`, and does not keep the finalizers in place.
 */
export async function release(transport: Transport, hold: Hold): Promise<{ done: boolean; refusal?: string }> {
  const { controller, source, metadata, finalizers, annotations, status } = hold;
  const target = {
    verb: "patch",
    resource: source.resource,
    namespace: metadata.namespace,
    name: metadata.name,
  } as const;
  let { resourceVersion } = metadata;
  let refusal: string | undefined;
  // The status goes first, since an object that is being deleted goes with its last finalizer.
  if (status) {
    const body = { metadata: { resourceVersion }, status };
    const call: Call = { ...target, subresource: "status", manager: managerOf(controller), body };
    const reply = await transport.call(call);
    if (isAbsent(reply) || reply.code === 409) return { done: false };
    if ([400, 403, 422].includes(reply.code)) refusal = new ApiError(call, reply).message;
    else ({ resourceVersion } = bodyOf<KubeObject>(call, reply).metadata);
  }
  if (finalizers.length === 0 && annotations.length === 0) return { done: true, refusal };
  const kept = metadata.finalizers?.filter((finalizer) => !finalizers.includes(finalizer));
  const removed = annotations.length > 0 ? Object.fromEntries(annotations.map((key) => [key, null])) : undefined;
  const call: Call = { ...target, body: { metadata: { resourceVersion, finalizers: kept, annotations: removed } } };
  const reply = await transport.call(call);
  if (isAbsent(reply) || reply.code === 409) return { done: false };
  bodyOf(call, reply);
  return { done: true, refusal };
}

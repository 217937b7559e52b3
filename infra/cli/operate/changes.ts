import { listPages } from "../../../shared/kube/list.js";
import { isKubeObject, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName, succeeded, type Resource, type Transport } from "../../../shared/kube/transport.js";
import type { Source } from "../../../shared/protocol/description.js";
import { needsOnlyMetadata, UNSURE } from "../../../shared/protocol/fingerprint.js";
import { managerOf } from "../../../shared/protocol/identity.js";
import { selectionOf } from "../../../shared/protocol/permission.js";
import type { ReceiptSpec } from "../../../shared/protocol/receipt-homes.js";
import type { Input, Receipt } from "../../../shared/protocol/receipt.js";
import { foundKindIn, sourceById } from "../../../shared/protocol/run-time-sources.js";
import { audit } from "../../forwarder/audit.js";
import { describeInput } from "../../forwarder/verdict.js";
import { withoutSecretData } from "../../install/secret-metadata.js";
import { isoTime } from "./output.js";
import type { Known } from "./scope.js";

export interface InputState {
  input: string;
  /** `unknown`: this account may not read it, or the description lacks its kind. */
  state: "unchanged" | "absent" | "changed" | "created" | "deleted" | "unknown";
  /** Left out when the cluster keeps no record of it, as for a deletion. */
  changedAt?: string;
}

export const hasChanged = ({ state }: InputState): boolean => ["changed", "created", "deleted"].includes(state);

/** The first write after the pass that the objects still record. Each manager's entry holds only its last. */
function firstWriteAfter(at: number, objects: KubeObject[], ignored: (manager: string) => boolean): string | undefined {
  const first = objects
    .flatMap(({ metadata: { creationTimestamp, deletionTimestamp, managedFields = [] } }) => {
      const others = managedFields.filter(({ manager = "" }) => !ignored(manager));
      const created = others.length === managedFields.length ? creationTimestamp : undefined;
      return [created, deletionTimestamp, ...others.map(({ time }) => time)];
    })
    .map((time) => Date.parse(time ?? ""))
    .reduce((least, time) => (time > at && time < least ? time : least), Infinity);
  return first < Infinity ? isoTime(first) : undefined;
}

async function objectsOf(transport: Transport, source: Source, input: Input): Promise<KubeObject[]> {
  const whole = selectionOf(source, input.namespace || undefined);
  if ("name" in input) {
    const { resource, namespace } = whole;
    return [(await transport.call({ verb: "get", resource, namespace, name: input.name })).body].filter(isKubeObject);
  }
  const members: KubeObject[] = [];
  const labelSelector = [whole.labelSelector, input.selector].filter(Boolean).join();
  await listPages(transport, { ...whole, labelSelector, metadataOnly: true }, (item) => members.push(item));
  return members;
}

function stateOf({ fingerprint: then }: Input, now: string | null): InputState["state"] {
  if (then === now) return now === null ? "absent" : "unchanged";
  if (then === UNSURE) return "changed";
  return now === null ? "deleted" : then === null ? "created" : "changed";
}

/** A change to a foreign primary's status wakes nothing, so the time of one says nothing of a pass that is due. */
function withoutStatusWrites({ metadata, ...rest }: KubeObject): KubeObject {
  const managedFields = metadata.managedFields?.filter(({ subresource }) => subresource !== "status");
  return { ...rest, metadata: { ...metadata, managedFields } };
}

/** The latest time at which a foreign primary can have come into a filter, which may be long after it was created. */
export function lastEditOf(primary: KubeObject): string | undefined {
  const { creationTimestamp, managedFields = [] } = withoutStatusWrites(primary).metadata;
  return [creationTimestamp, ...managedFields.map(({ time }) => time)].filter(Boolean).sort().at(-1);
}

/** The id of a run-time kind is not for people, so it is named as a declared one would be. */
function nameOf(input: Input): string {
  const found = foundKindIn(input.kind);
  return describeInput(
    found ? { ...input, kind: [found.kind, found.resource.group].filter(Boolean).join(".") } : input,
  );
}

/** Compares a receipt with the live cluster. The primary comes first. */
export async function inputStates(
  cluster: Transport,
  { controller }: Known,
  primary: KubeObject,
  receipt: Receipt,
  receiptObject: ReceiptSpec | undefined,
): Promise<InputState[]> {
  const needsData = (source: Source): boolean =>
    source.tracked && resourceName(source.resource) === "secrets" && !needsOnlyMetadata(source);
  const transport = controller.sources.some(needsData) ? cluster : withoutSecretData(cluster);
  const refused = new Set<string>();
  const keyOf = (resource: Resource, place: { namespace?: string; name?: string }): string =>
    [resourceName(resource), place.namespace, place.name].join("/");
  const lenient: Transport = {
    async call(call) {
      const reply = await transport.call(call);
      if (succeeded(reply) || [0, 404].includes(reply.code) || !("resource" in call)) return reply;
      refused.add(keyOf(call.resource, call));
      return { code: 404, body: {} };
    },
  };
  const { self, inputs } = await audit(lenient, controller, receipt.epoch, primary, receiptObject);

  const others = [...inputs].map(async ([input, now]): Promise<InputState> => {
    const source = sourceById(controller, input.kind);
    const unknown = !source || now === undefined || refused.has(keyOf(source.resource, input));
    const found = { input: nameOf(input), state: unknown ? "unknown" : stateOf(input, now) } as const;
    // Where only some fields count, a write's time may be that of a change that does not.
    if (!source || source.fields || !hasChanged(found)) return found;
    const objects = await objectsOf(transport, source, input);
    return { ...found, changedAt: firstWriteAfter(receipt.at, objects, (name) => name === managerOf(controller.name)) };
  });
  const changed = self !== receipt.self;
  const { foreign, fields } = controller.primary;
  const writes = fields
    ? []
    : [foreign && !needsOnlyMetadata(controller.primary) ? withoutStatusWrites(primary) : primary];
  const itself: InputState = {
    input: `this ${primary.kind}`,
    state: changed ? "changed" : "unchanged",
    changedAt: changed ? firstWriteAfter(receipt.at, writes, (name) => name.startsWith("rouse-")) : undefined,
  };
  return [itself, ...(await Promise.all(others))];
}

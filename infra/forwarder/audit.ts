import { ApiError, bodyOf, isAbsent } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { hasLabels } from "../../shared/kube/selector.js";
import type { Call, Transport } from "../../shared/kube/transport.js";
import { epochMatches } from "../../shared/protocol/check-in.js";
import type { ControllerDescription, Source } from "../../shared/protocol/description.js";
import { fingerprint, listDigest, needsOnlyMetadata, type Version } from "../../shared/protocol/fingerprint.js";
import { reaches, selectionOf } from "../../shared/protocol/permission.js";
import {
  receiptOf,
  RECEIPTS,
  receiptSpecOf,
  type ReceiptSpec,
  type StoredReceipt,
} from "../../shared/protocol/receipt-homes.js";
import type { Input, InputName } from "../../shared/protocol/receipt.js";
import { sourceById } from "../../shared/protocol/run-time-sources.js";
import { selfOf } from "../../shared/protocol/served.js";
import { disagreementOf, type Disagreement } from "./verdict.js";

export interface Audit {
  receipt: StoredReceipt | undefined;
  self: string;
  /** Each input's fingerprint now: `null` if absent, `undefined` if it is out of the controller's reach. */
  inputs: Map<Input, string | null | undefined>;
  disagreement: Disagreement | undefined;
}

async function liveFingerprint(
  transport: Transport,
  source: Source,
  input: Input,
  selfUid: string,
  version: Version,
): Promise<string | null> {
  const namespace = input.namespace || undefined;
  if ("name" in input) {
    const call: Call = { verb: "get", resource: source.resource, namespace, name: input.name };
    const reply = await transport.call(call);
    const object = isAbsent(reply) ? undefined : bodyOf<KubeObject>(call, reply);
    return object && hasLabels(object.metadata.labels, source.labels) ? fingerprint(source, object, version) : null;
  }
  const selection = { ...selectionOf(source, namespace, input.selector), metadataOnly: needsOnlyMetadata(source) };
  const members: string[] = [];
  const result = await listPages(transport, selection, (item) => {
    if (item.metadata.uid !== selfUid) members.push(fingerprint(source, item, version));
  });
  if ("failed" in result && !isAbsent(result.failed)) throw new ApiError({ verb: "list", ...selection }, result.failed);
  return listDigest(members);
}

/** Applies the forwarder's rule to one primary with live reads instead of a view. */
export async function audit(
  transport: Transport,
  controller: ControllerDescription,
  epoch: string,
  primary: KubeObject,
  receiptObject?: ReceiptSpec,
): Promise<Audit> {
  const receipt = receiptOf(primary, controller.name, receiptObject);
  const version = receipt?.v ?? 2;
  const entries = (receipt?.inputs ?? []).map(async (input) => {
    // Whoever edits the primary can name anything here, and `transport` may have far more rights than they do.
    const named = sourceById(controller, input.kind);
    const source = named?.tracked && reaches(named, primary.metadata.namespace, input) ? named : undefined;
    return [input, source && (await liveFingerprint(transport, source, input, primary.metadata.uid, version))] as const;
  });
  const inputs = new Map(await Promise.all(entries));
  const current: ReadonlyMap<InputName, string | null | undefined> = inputs;
  const self = selfOf(controller, primary, version);
  const epochs = { expected: epoch, accepts: (stamped: string) => epochMatches(stamped, epoch) };
  return {
    receipt,
    self,
    inputs,
    disagreement: disagreementOf(receipt, { self: () => self, epochs, input: (input) => current.get(input) }),
  };
}

/** The Receipt objects in an install's namespace, by name. There are none if their CRD is absent or they may not be read. */
export async function listReceiptObjects(transport: Transport, namespace: string): Promise<Map<string, ReceiptSpec>> {
  const found = new Map<string, ReceiptSpec>();
  const selection = { resource: RECEIPTS, namespace };
  const result = await listPages(transport, selection, (item) => {
    const spec = receiptSpecOf(item);
    if (spec) found.set(item.metadata.name, spec);
  });
  if ("failed" in result && result.failed.code !== 403 && !isAbsent(result.failed))
    throw new ApiError({ verb: "list", ...selection }, result.failed);
  return found;
}

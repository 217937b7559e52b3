import { ApiError, bodyOf } from "../../shared/kube/errors.js";
import { listPages } from "../../shared/kube/list.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { hasLabels } from "../../shared/kube/selector.js";
import type { Call, Transport } from "../../shared/kube/transport.js";
import type { ControllerDescription, Source } from "../../shared/protocol/description.js";
import { fingerprint, listDigest, needsOnlyMetadata } from "../../shared/protocol/fingerprint.js";
import { reaches, selectionOf } from "../../shared/protocol/permission.js";
import { receiptOf, type Input, type Receipt } from "../../shared/protocol/receipt.js";
import { disagreementOf, type Disagreement } from "./verdict.js";

export interface Audit {
  receipt: Receipt | undefined;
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
): Promise<string | null> {
  const namespace = input.namespace || undefined;
  if ("name" in input) {
    const call: Call = { verb: "get", resource: source.resource, namespace, name: input.name };
    const reply = await transport.call(call);
    const object = reply.code === 404 ? undefined : bodyOf<KubeObject>(call, reply);
    return object && hasLabels(object.metadata.labels, source.labels) ? fingerprint(source, object) : null;
  }
  const whole = selectionOf(source, namespace);
  const labelSelector = [whole.labelSelector, input.selector].filter(Boolean).join();
  const selection = { ...whole, labelSelector, metadataOnly: needsOnlyMetadata(source) };
  const members: string[] = [];
  const result = await listPages(transport, selection, (item) => {
    if (item.metadata.uid !== selfUid) members.push(fingerprint(source, item));
  });
  if ("failed" in result && result.failed.code !== 404)
    throw new ApiError({ verb: "list", ...selection }, result.failed);
  return listDigest(members);
}

/** Applies the forwarder's rule to one primary with live reads instead of a view. */
export async function audit(
  transport: Transport,
  controller: ControllerDescription,
  epoch: string,
  primary: KubeObject,
): Promise<Audit> {
  const receipt = receiptOf(primary, controller.name);
  const entries = (receipt?.inputs ?? []).map(async (input) => {
    // Whoever edits the primary can name anything here, and `transport` may have far more rights than they do.
    const source = controller.sources.find(
      (each) => each.tracked && each.id === input.kind && reaches(each, primary.metadata.namespace, input),
    );
    return [input, source && (await liveFingerprint(transport, source, input, primary.metadata.uid))] as const;
  });
  const inputs = new Map(await Promise.all(entries));
  const self = fingerprint(controller.primary, primary);
  return {
    receipt,
    self,
    inputs,
    disagreement: disagreementOf(receipt, { self, epoch, input: (input) => inputs.get(input) }),
  };
}

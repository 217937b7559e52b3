import { randomBytes, randomUUID } from "node:crypto";
import { ApiError } from "../../../shared/kube/errors.js";
import { isKubeObject, type KubeObject } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Transport } from "../../../shared/kube/transport.js";
import type { PassHost, PassInput } from "../../../shared/pass/decision.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import type { ControllerDescription } from "../../../shared/protocol/description.js";
import type { Hint } from "../../../shared/protocol/hint.js";
import { isPaused, PAUSED_ANNOTATION } from "../../../shared/protocol/identity.js";
import { receiptSpecOf } from "../../../shared/protocol/receipt-homes.js";
import { silentLog } from "../../../shared/runtime/log.js";
import type { Overlay } from "./overlay.js";
import { receiptAside } from "./receipt-aside.js";
import { walkPastSteps, type Pass } from "./steps.js";

export interface Rehearsal {
  /** The steps that it would take. None was run. */
  steps: string[];
  /** The step or Service call at which it stopped, as what follows depends on a result that it cannot have. */
  stoppedAt?: string;
  error?: string;
  /** `rouse pause` has marked the primary's Receipt object. */
  paused?: boolean;
}

export interface Stage extends Pick<PassHost, "settings"> {
  overlay: Overlay;
  /** The way to `overlay`, on which the values to mask are learnt. */
  transport: Transport;
  cluster: string;
  installNamespace: string;
}

function unpaused(object: KubeObject): KubeObject {
  const { [PAUSED_ANNOTATION]: _paused, ...annotations } = object.metadata.annotations ?? {};
  return { ...object, metadata: { ...object.metadata, annotations } };
}

async function rehearseOnce(
  { overlay, transport, cluster, installNamespace: install, settings }: Stage,
  fn: HostedFunction,
  controller: ControllerDescription,
  { metadata: { namespace, name, uid } }: KubeObject,
): Promise<Rehearsal> {
  const target = { resource: controller.primary.resource, namespace, name };
  // An earlier pass of this plan may have changed it.
  const { body: primary } = await transport.call({ verb: "get", ...target });
  if (!isKubeObject(primary)) return { steps: [] };

  const hint: Hint = {
    v: 1,
    id: randomUUID(),
    cluster,
    controller: controller.name,
    namespace,
    name,
    uid,
    cause: "plan",
    reads: 2,
  };
  const aside = controller.primary.foreign && (await receiptAside(transport, { hint, controller }, install));
  const stored = aside ? aside.stored : undefined;
  const input: PassInput = {
    hint: aside ? { ...hint, install } : hint,
    primary: unpaused(primary),
    receiptObject: stored && receiptSpecOf(unpaused(stored)),
    last: true,
    now: Date.now(),
    seed: randomBytes(32).toString("base64url"),
  };
  const pass: Pass = (host) => fn.decide(structuredClone(input), { ...host, settings, log: silentLog });
  const walk = await walkPastSteps(pass, aside ? aside.transport : transport, () => overlay.checkpoint());
  const { steps, stoppedAt, decision } = walk;
  const outcome = { steps, paused: (stored && isPaused(stored)) || undefined };
  if (decision?.next !== "close") return { ...outcome, stoppedAt };

  const { error, last } = decision.receipt;
  // What a read-only step did not find may be just what an earlier step would have made.
  if (error && walk.readAfterStep)
    return { ...outcome, stoppedAt: `a failure (${error}) that may come from the lack of an earlier step` };
  if (aside && decision.status) overlay.assume(aside.entry(last ? undefined : decision.status));
  else if (decision.status) {
    const write: Call = { verb: "patch", ...target, subresource: "status", body: { status: decision.status } };
    const reply = await transport.call(write);
    if (!succeeded(reply) && reply.code !== 404) return { ...outcome, error: new ApiError(write, reply).message };
  }
  return { ...outcome, error };
}

/**
 * Runs one pass against the overlay, as if the primary were not paused. It leaves no Event and no receipt. A set that
 * holds a new CRD takes a second pass for the objects of that kind, and the two are shown as one.
 */
export async function rehearse(
  stage: Stage,
  fn: HostedFunction,
  controller: ControllerDescription,
  primary: KubeObject,
): Promise<Rehearsal> {
  const undo = stage.overlay.checkpoint();
  const first = await rehearseOnce(stage, fn, controller, primary);
  if (!stage.overlay.serveNewKinds()) return first;
  undo();
  return rehearseOnce(stage, fn, controller, primary);
}

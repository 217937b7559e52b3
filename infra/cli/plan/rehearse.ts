import { randomBytes, randomUUID } from "node:crypto";
import { ApiError, describeCall } from "../../../shared/kube/errors.js";
import { isKubeObject, type KubeObject } from "../../../shared/kube/object.js";
import { succeeded, type Call, type Reply, type Transport } from "../../../shared/kube/transport.js";
import type { PassHost } from "../../../shared/pass/decision.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import { DEFAULT_PASS_TIMEOUT_MS } from "../../../shared/pass/run.js";
import type { ControllerDescription } from "../../../shared/protocol/description.js";
import { PAUSED_ANNOTATION } from "../../../shared/protocol/identity.js";
import { deadline, systemClock } from "../../../shared/runtime/clock.js";
import { silentLog } from "../../../shared/runtime/log.js";

export interface Rehearsal {
  /** The step or Service call at which it stopped, as what follows depends on a result that it cannot have. */
  stoppedAt?: string;
  error?: string;
}

export interface Stage extends Pick<PassHost, "settings"> {
  overlay: Transport;
  cluster: string;
}

function unpaused(primary: KubeObject): KubeObject {
  const { [PAUSED_ANNOTATION]: _paused, ...annotations } = primary.metadata.annotations ?? {};
  return { ...primary, metadata: { ...primary.metadata, annotations } };
}

/** Runs one pass against the overlay, as if the primary were not paused. It leaves no Event and no receipt. */
export async function rehearse(
  { overlay, cluster, settings }: Stage,
  fn: HostedFunction,
  controller: ControllerDescription,
  { metadata: { namespace, name, uid } }: KubeObject,
): Promise<Rehearsal> {
  const target = { resource: controller.primary.resource, namespace, name };
  // An earlier pass of this plan may have changed it.
  const { body: primary } = await overlay.call({ verb: "get", ...target });
  if (!isKubeObject(primary)) return {};

  const halt = new AbortController();
  const limit = deadline(systemClock, DEFAULT_PASS_TIMEOUT_MS, "the pass ran out of time", halt.signal);
  const calls: Promise<Reply>[] = [];
  let stoppedAt: string | undefined;
  function stop(what: string): Promise<never> {
    stoppedAt ??= what;
    halt.abort(new Error(`a plan does not run ${what}`));
    return Promise.reject(halt.signal.reason);
  }
  function call(call: Call): Promise<Reply> {
    if (call.verb === "service" && call.method !== "GET") return stop(describeCall(call));
    const reply = overlay.call(call);
    calls.push(reply);
    return reply;
  }

  const hint = { v: 1, id: randomUUID(), cluster, controller: controller.name, namespace, name, uid } as const;
  const seed = randomBytes(32).toString("base64url");
  const decision = await fn
    .decide(
      { hint: { ...hint, cause: "plan" }, primary: unpaused(primary), last: true, now: Date.now(), seed },
      {
        transport: { call },
        settings,
        log: silentLog,
        signal: limit.signal,
        step: (name) => stop(`the step "${name}"`),
      },
    )
    .finally(limit.release);
  await Promise.allSettled(calls);
  if (stoppedAt || decision.next !== "close") return { stoppedAt };
  if (decision.status) {
    const write: Call = { verb: "patch", ...target, subresource: "status", body: { status: decision.status } };
    const reply = await overlay.call(write);
    if (!succeeded(reply) && reply.code !== 404) return { error: new ApiError(write, reply).message };
  }
  return { error: decision.receipt.error };
}

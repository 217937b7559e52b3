import { describeCall } from "../../kube/errors.js";
import { isKubeObject, objectKey, type KubeObject } from "../../kube/object.js";
import { hasLabels } from "../../kube/selector.js";
import {
  ONLY_IF_ABSENT,
  succeeded,
  type Call,
  type Reply,
  type ResourceCall,
  type Transport,
} from "../../kube/transport.js";
import type { PassInput } from "../../pass/decision.js";
import { declaredSources, type ControllerDescription, type Source } from "../../protocol/description.js";
import type { Hint } from "../../protocol/hint.js";
import { managerOf } from "../../protocol/identity.js";
import { recordsKinds, refusalOf, sourcesAllowing, spansResource, type Place } from "../../protocol/permission.js";
import { readPath } from "../../runtime/json-path.js";
import { isRecord } from "../../runtime/json.js";
import type { Log } from "../../runtime/log.js";
import { messageOf } from "../../runtime/text.js";
import { checkCall } from "./calls.js";
import { MAX_JSON_BYTES } from "./wire.js";

/** The uid or resourceVersion to which the API server will hold a write. */
function guardOf(call: Call): unknown {
  if (call.verb === "delete") return call.uid;
  if (!("resource" in call && "body" in call)) return undefined;
  if (!Array.isArray(call.body)) {
    const uid = call.verb === "apply" ? readPath(call.body, ["metadata", "uid"]) : undefined;
    return readPath(call.body, ["metadata", "resourceVersion"]) ?? uid;
  }
  const [first, last]: unknown[] = [call.body[0], call.body.at(-1)];
  if (isRecord(first) && first.op === "test" && first.path === "/metadata/uid") return first.value;
  return isRecord(last) && last.op === "replace" && last.path === "/metadata/resourceVersion" ? last.value : undefined;
}

/** Enough to tell that the name is taken, and by whom. */
function outline({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { name, namespace, uid, resourceVersion, creationTimestamp, ownerReferences } = metadata;
  return { apiVersion, kind, metadata: { name, namespace, uid, resourceVersion, creationTimestamp, ownerReferences } };
}

/**
 * Makes the calls that a function asks for in one attempt at a pass, if its description allows them. A refusal is a
 * 403 reply, so the pass fails where its user can see it.
 *
 * RBAC cannot narrow by label, so that is done here: an object outside a source's labels is read only in outline, and a
 * write must be guarded by the uid or version of an object that this pass was shown inside them.
 */
export class Gate {
  readonly #shown = new Set<string>();
  #hint: Hint | undefined;

  constructor(
    private readonly controller: ControllerDescription,
    private readonly primary: KubeObject,
    private readonly transport: Transport,
    private readonly log: Log,
  ) {}

  async call(json: unknown, signal: AbortSignal): Promise<Reply> {
    let call: Call;
    try {
      call = checkCall(json);
    } catch (error) {
      return this.#refuse(messageOf(error));
    }
    const narrowed = this.#narrowedSources(call);
    const refusal = refusalOf(this.controller, this.primary.metadata, call) ?? this.#labelRefusal(call, narrowed);
    if (refusal && !(this.#hint && recordsKinds(this.controller, this.#hint, call))) return this.#refuse(refusal);

    const writes = call.verb === "create" || call.verb === "apply" || call.verb === "patch";
    const manager = writes ? { manager: managerOf(this.controller.name) } : {};
    // More could never be carried to the function, so it is not read into memory either.
    const bound = call.verb === "list" ? { maxBytes: MAX_JSON_BYTES } : {};
    return this.#show(call, await this.transport.call({ ...call, ...manager, ...bound }, signal), narrowed);
  }

  /** An attempt's input as the function may see it. What is in it counts as shown. */
  brief(input: PassInput): PassInput {
    this.#hint = input.hint;
    for (const source of this.controller.sources) {
      for (const { key, guard } of input.children?.[source.id] ?? [])
        if (guard) this.#shown.add(this.#mark(source, { name: key }, guard.resourceVersion));
    }
    const prefetched = input.prefetched?.map(({ call, reply }) => ({
      call,
      reply: this.#show(call, reply, this.#narrowedSources(call)),
    }));
    return { ...input, prefetched };
  }

  #show(call: Call, reply: Reply, narrowed: Source[]): Reply {
    if (!("resource" in call) || !succeeded(reply)) return reply;
    this.#note(call, reply.body);
    const { body } = reply;
    if (call.verb !== "get" || narrowed.length === 0 || !isKubeObject(body)) return reply;
    return narrowed.some((source) => this.#covers(source, body)) ? reply : { ...reply, body: outline(body) };
  }

  #refuse(why: string): Reply {
    this.log.warn("a call from the function was refused", { error: why });
    return { code: 403, body: { reason: "Forbidden", message: `the forwarder refused: ${why}` } };
  }

  /** The sources that allow a call, if it is allowed only within their labels. A list's selector is checked already. */
  #narrowedSources(call: Call): Source[] {
    const sources = sourcesAllowing(this.controller, this.primary.metadata.namespace, call);
    if (call.verb === "list" || sources.some(({ labels }) => !labels)) return [];
    const onPrimary = !refusalOf({ ...this.controller, sources: [], runTimeKinds: [] }, this.primary.metadata, call);
    return onPrimary ? [] : sources;
  }

  #labelRefusal(call: Call, narrowed: Source[]): string | undefined {
    if (narrowed.length === 0 || call.verb === "get" || call.verb === "list" || call.verb === "discover")
      return undefined;
    const guard = guardOf(call);
    const allows = (source: Source): boolean => {
      const wasShown = typeof guard === "string" && this.#shown.has(this.#mark(source, call, guard));
      if (call.verb !== "create" && call.verb !== "apply") return wasShown;
      const labelled = isKubeObject(call.body) && hasLabels(call.body.metadata.labels, source.labels);
      return labelled && (call.verb === "create" || guard === ONLY_IF_ABSENT || wasShown);
    };
    if (narrowed.some(allows)) return undefined;
    return `the controller ${this.controller.name} may ${describeCall(call)} only within the labels that it declares`;
  }

  /** A child stays in reach when someone takes its labels off, so that they can be put back. */
  #covers(source: Source, { metadata }: KubeObject): boolean {
    const isChild = metadata.ownerReferences?.some(({ uid }) => uid === this.primary.metadata.uid) ?? false;
    return hasLabels(metadata.labels, source.labels) || (isChild && source.verbs.includes("apply"));
  }

  #mark(source: Source, { namespace, name = "" }: Place, guard: string): string {
    return JSON.stringify([source.id, objectKey({ namespace, name }), guard]);
  }

  #note(call: ResourceCall, body: unknown): void {
    const objects: unknown[] =
      isRecord(body) && call.verb === "list" && Array.isArray(body.items) ? body.items : [body];
    for (const source of declaredSources(this.controller)) {
      const readOnly = source.verbs.every((verb) => verb === "get" || verb === "list");
      if (!source.labels || readOnly || !spansResource(source, call.resource)) continue;
      for (const object of objects) {
        if (!isKubeObject(object) || !this.#covers(source, object)) continue;
        const { uid, resourceVersion } = object.metadata;
        for (const guard of [uid, resourceVersion]) this.#shown.add(this.#mark(source, object.metadata, guard));
      }
    }
  }
}

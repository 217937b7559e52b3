import { randomUUID } from "node:crypto";
import { timestamp } from "../../../shared/kube/conditions.js";
import { isKubeObject, objectKey, outlivesWrite, type KubeObject } from "../../../shared/kube/object.js";
import { matches, parseSelector } from "../../../shared/kube/selector.js";
import {
  resourceName,
  succeeded,
  type Call,
  type Reply,
  type Resource,
  type ResourceCall,
  type Transport,
} from "../../../shared/kube/transport.js";
import { sameResource } from "../../../shared/protocol/permission.js";
import type { FoundKind } from "../../../shared/protocol/run-time-sources.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { isRecord, mergePatch } from "../../../shared/runtime/json.js";
import { kindsBroughtBy, withKinds } from "./new-kinds.js";

type ObjectCall = Exclude<ResourceCall, { verb: "list" | "service" }>;
type Write = Exclude<ObjectCall, { verb: "get" }>;

export interface Entry {
  resource: string;
  before: KubeObject | undefined;
  after: KubeObject | undefined;
  /** False once a write could not be tried on the server, as it rests on another that was not made. */
  checked: boolean;
}

/** Applies a JSON merge patch. */
export function merged(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const result = new Map(Object.entries(isRecord(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) result.delete(key);
    else if (value !== undefined) result.set(key, merged(result.get(key), value));
  }
  return Object.fromEntries(result);
}

const found = (object: unknown, name: string): Reply =>
  object ? { code: 200, body: object } : { code: 404, body: { reason: "NotFound", details: { name } } };

/**
 * The cluster as it would be. Every write goes to the server as a dry run, or not at all, and later reads see its
 * result. Calls to Services are passed on as they are.
 */
export class Overlay implements Transport {
  readonly entries = new Map<string, Entry>();
  /** The kinds that it serves and the server does not. */
  readonly #newKinds: FoundKind[] = [];

  constructor(private readonly server: Transport) {}

  async call(call: Call): Promise<Reply> {
    if (call.verb === "discover") return withKinds(await this.server.call(call), call, this.#newKinds);
    if (!("resource" in call)) return this.server.call(call);
    if (call.verb === "list") return this.#list(call);
    const resource = resourceName(call.resource);
    const key = `${resource}/${objectKey(call)}`;
    const earlier = this.entries.get(key);
    if (call.verb === "get") return earlier ? found(earlier.after, call.name) : this.server.call(call);

    const { namespace, name } = call;
    const read = earlier
      ? found(earlier.before, name)
      : await this.server.call({ verb: "get", resource: call.resource, namespace, name });
    if (!succeeded(read) && read.code !== 404) return read;
    const before = isKubeObject(read.body) ? read.body : undefined;
    const entry = earlier ?? { resource, before, after: before, checked: true };
    const reply = await this.#write(call, entry);
    if (!succeeded(reply)) return reply;
    const result = isKubeObject(reply.body) ? reply.body : undefined;
    const stays = result && outlivesWrite(result) && (call.verb !== "delete" || result.metadata.deletionTimestamp);
    this.entries.set(key, { ...entry, after: stays ? result : undefined });
    return reply;
  }

  /** Gives a function that takes back all that is written from now on. */
  checkpoint(): () => void {
    const saved = [...this.entries];
    return () => {
      this.entries.clear();
      for (const [key, entry] of saved) this.entries.set(key, entry);
    };
  }

  /** Takes a change as made, without asking the server. */
  assume(entry: Entry): void {
    const object = entry.after ?? entry.before;
    if (object) this.entries.set(`${entry.resource}/${objectKey(object.metadata)}`, entry);
  }

  /** From now on, serves the kinds of the CRDs that passes have created in it. Returns whether there are any new ones. */
  serveNewKinds(): boolean {
    const kinds = [...this.entries.values()].flatMap(kindsBroughtBy).filter(({ resource }) => !this.#isNew(resource));
    this.#newKinds.push(...kinds);
    return kinds.length > 0;
  }

  #isNew(resource: Resource): boolean {
    return this.#newKinds.some((kind) => sameResource(kind.resource, resource));
  }

  async #write(call: Write, entry: Entry): Promise<Reply> {
    const { before, after } = entry;
    const dryRun = (changed: Write = call): Promise<Reply> => this.server.call({ ...changed, dryRun: true });
    const exists = after !== undefined && after.metadata.uid === before?.metadata.uid;
    if (call.verb === "delete") return exists ? dryRun() : { code: after ? 200 : 404, body: {} };
    if (call.verb === "patch") {
      if (!after) return found(after, call.name);
      if (!exists && !Array.isArray(call.body)) return found(merged(after, call.body), call.name);
      const reply = await dryRun();
      if (after === before || !succeeded(reply) || !isRecord(reply.body)) return reply;
      // The server patched the object as it is stored. Only the difference that this made is carried over.
      const delta = Array.isArray(call.body) ? mergePatch({ ...before }, reply.body) : call.body;
      return found(merged(after, delta ?? {}), call.name);
    }
    if (exists) return dryRun();
    const body: object = Object(merged(call.body, { metadata: { uid: null, resourceVersion: null } }));
    const namespaceEntry = this.entries.get(`namespaces/${call.namespace}`);
    const hasNoPlace = (namespaceEntry && !namespaceEntry.before) || this.#isNew(call.resource);
    if (!before && !hasNoPlace) return dryRun({ ...call, body });
    entry.checked = false;
    const metadata = { uid: randomUUID(), creationTimestamp: timestamp(Date.now()), generation: 1 };
    return found(merged(body, { metadata }), call.name);
  }

  async #list(call: Extract<Call, { verb: "list" }>): Promise<Reply> {
    const reply = this.#isNew(call.resource) ? { code: 200, body: {} } : await this.server.call(call);
    if (!succeeded(reply) || !isRecord(reply.body)) return reply;
    const resource = resourceName(call.resource);
    const stored = Array.isArray(reply.body.items) ? reply.body.items.filter(isKubeObject) : [];
    const labels = parseSelector(call.labelSelector ?? "");
    const fields = call.fieldSelector?.split(",").map((term) => term.split("=")) ?? [];
    const selected = (object: KubeObject): boolean =>
      (!call.namespace || call.namespace === object.metadata.namespace) &&
      matches(labels, object.metadata.labels) &&
      fields.every(([path = "", value]) => String(readPath(object, path.split(".")) ?? "") === value);
    const written = [...this.entries.values()].flatMap((entry) =>
      !call.continue && entry.resource === resource && entry.after && selected(entry.after) ? [entry.after] : [],
    );
    const untouched = stored.filter(({ metadata }) => !this.entries.has(`${resource}/${objectKey(metadata)}`));
    return { ...reply, body: { ...reply.body, items: [...untouched, ...written] } };
  }
}

// Reads that are made together at the start of a pass, so that a controller which reads one by one waits only once.
import { setMaxListeners } from "node:events";
import { isAbsent } from "../kube/errors.js";
import { isKubeObject, objectKey, type KubeObject } from "../kube/object.js";
import { resourceName, succeeded, type Call, type Reply, type Resource, type Selection } from "../kube/transport.js";
import { childList, type KnownChildren } from "../protocol/briefing.js";
import { refusalOf, selectionOf } from "../protocol/permission.js";
import type { InputName } from "../protocol/receipt.js";
import { sourceById } from "../protocol/run-time-sources.js";
import { readPath } from "../runtime/json-path.js";
import { toJson } from "../runtime/json.js";
import type { Prefetched } from "./decision.js";
import type { Frame } from "./frame.js";

type Read = Call & { verb: "get" | "list" };

const CALLS_AT_ONCE = 64;
const MOST_CALLS = 1000;
/** Of JSON. It leaves most of what the relay carries to the pass itself, even if none of it compresses. */
const MOST_BYTES = 2 * 1024 * 1024;
const PAGE_SIZE = 500;

const kindKey = (resource: Resource): string => `${resourceName(resource)}/${resource.version} `;
const getKey = (resource: Resource, place: { namespace?: string; name: string }): string =>
  kindKey(resource) + objectKey(place);
const listKey = ({ resource, namespace, labelSelector, fieldSelector }: Selection): string =>
  kindKey(resource) + JSON.stringify([namespace, labelSelector, fieldSelector]);

/** Makes the reads. Whoever can edit a primary can name anything in its receipt, so each must obey the description. */
export class Prefetcher {
  readonly results: Prefetched[] = [];
  readonly #asked = new Set<string>();
  #bytes = 0;

  constructor(
    private readonly frame: Frame,
    private readonly children: KnownChildren | undefined,
    private readonly signal: AbortSignal,
  ) {}

  /** Fetches these and the known children, less what it has fetched before. A read that fails is left to the pass. */
  async fetch(inputs: readonly InputName[]): Promise<void> {
    const children = Object.entries(this.children ?? {}).flatMap(([kind, members]) =>
      members.map(({ key }) => {
        const [name = "", namespace = ""] = key.split("/").reverse();
        return { kind, namespace, name };
      }),
    );
    const calls = [...inputs, ...children].flatMap((input) => this.#callFor(input) ?? []);
    if (calls.length === 0) return;
    const queue = calls.entries();
    // Replies are kept in the order asked, so that the same pass always looks the same.
    const results: Prefetched[] = [];
    // Once there is no more room, the replies that are still on their way are given up too.
    const full = new AbortController();
    const { signal } = full;
    this.signal.addEventListener("abort", () => full.abort(this.signal.reason), { once: true });
    setMaxListeners(0, signal);
    const drain = async (): Promise<void> => {
      for (const [index, call] of queue) {
        if (this.#bytes > MOST_BYTES || this.signal.aborted) return full.abort();
        const reply = await this.frame.transport.call({ ...call, maxBytes: MOST_BYTES }, signal);
        const whole = succeeded(reply) && !readPath(reply.body, ["metadata", "continue"]);
        if (!whole && !(isAbsent(reply) && call.verb === "get")) continue;
        const bytes = toJson(reply.body).length;
        if (bytes <= MOST_BYTES && (this.#bytes += bytes) <= MOST_BYTES) results[index] = { call, reply };
      }
    };
    await Promise.all(Array.from({ length: Math.min(CALLS_AT_ONCE, calls.length) }, drain));
    this.results.push(...results.filter(Boolean));
  }

  #callFor(input: InputName): Read | undefined {
    const { controller, hint } = this.frame;
    const source = sourceById(controller, input.kind);
    if (!source) return undefined;
    const namespace = input.namespace || undefined;
    let call: Read;
    if ("name" in input) call = { verb: "get", resource: source.resource, namespace, name: input.name };
    else {
      // `prune` records this list without making it, and its members are fetched by name.
      const pruned =
        this.children?.[source.id] && childList(controller.name, source, hint)?.selector === input.selector;
      if (pruned) return undefined;
      call = { verb: "list", ...selectionOf(source, namespace, input.selector), limit: PAGE_SIZE };
    }
    const key = call.verb === "get" ? getKey(call.resource, call) : listKey(call);
    if (this.#asked.has(key) || this.#asked.size >= MOST_CALLS || refusalOf(controller, hint, call)) return undefined;
    this.#asked.add(key);
    return call;
  }
}

/** Hands each prefetched result out once, and none after the pass has written to what it shows. */
export class PrefetchedReads {
  readonly #objects = new Map<string, Reply>();
  readonly #lists = new Map<string, KubeObject[]>();

  constructor(prefetched: readonly Prefetched[] = []) {
    for (const { call, reply } of prefetched) {
      if (call.verb === "get") this.#objects.set(getKey(call.resource, call), reply);
      if (call.verb !== "list") continue;
      const listed = readPath(reply.body, ["items"]);
      const items = Array.isArray(listed) ? listed.filter(isKubeObject) : [];
      this.#lists.set(listKey(call), items);
      this.refresh(call.resource, items);
    }
  }

  /** Keeps the members of a list for later reads by name. */
  refresh(resource: Resource, items: readonly KubeObject[]): void {
    for (const body of items) this.#objects.set(getKey(resource, body.metadata), { code: 200, body });
  }

  has(resource: Resource, place: { namespace?: string; name: string }): boolean {
    return this.#objects.has(getKey(resource, place));
  }

  /** An object that came in a list has no `apiVersion` or `kind`. */
  take(resource: Resource, place: { namespace?: string; name: string }): Reply | undefined {
    const key = getKey(resource, place);
    const reply = this.#objects.get(key);
    this.#objects.delete(key);
    return reply;
  }

  takeList(selection: Selection): KubeObject[] | undefined {
    const key = listKey(selection);
    const items = this.#lists.get(key);
    this.#lists.delete(key);
    return items;
  }

  /** The pass has a newer version of this object, which no prefetched list of its kind would show. */
  outdate(resource: Resource, place: { namespace?: string; name: string }): void {
    this.#objects.delete(getKey(resource, place));
    for (const key of this.#lists.keys()) if (key.startsWith(kindKey(resource))) this.#lists.delete(key);
  }
}

// Keeps one replica's keys in step with the store, publishes them, and takes the steps of a rotation. Every replica does
// all of this, leader or not. Each write is guarded by a version, so only one of them takes each step.
import { bodyOf } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { resourceName, type Call, type Transport } from "../../shared/kube/transport.js";
import type { Clock } from "../../shared/runtime/clock.js";
import { canonicalJson } from "../../shared/runtime/json.js";
import type { Log } from "../../shared/runtime/log.js";
import { MANAGER, type KeyStore } from "./key-store.js";
import { newKeySet, nextStep, type Keys, type Rotation } from "./keys.js";
import { readObject, type Target } from "./targets.js";

export interface KeeperOptions {
  transport: Transport;
  store: KeyStore;
  /** The name or address that the certificate is for. */
  host: string;
  rotation: Rotation;
  /** Is told the keys before anything is published that relies on them. */
  use(keys: Keys): void;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

const MAX_ROUNDS = 20;

function describeStep(before: Keys, { previous, current, next }: Keys): string {
  if (next) return next.key === current.key ? "offered a new admission secret" : "offered a new certificate";
  if (previous) return "switched to the hooks' new keys";
  return current.key === before.current.key
    ? "retired the hooks' old keys"
    : "replaced a certificate that was of no use";
}

export class Keeper {
  /** When the store was last read. This and `since` are on the monotonic clock, so a jump in time cuts no wait short. */
  #readAt = -Infinity;
  #keys: Keys | undefined;
  #exposed: string | undefined;
  /** Since when every target has been seen to hold these keys. */
  #published: { keys: string; since: number } | undefined;
  readonly #leftAlone = new Map<string, string>();

  constructor(private readonly options: KeeperOptions) {}

  /** Whether the store has been out of reach for so long that other replicas may have gone on to other keys. */
  get isStale(): boolean {
    return performance.now() - this.#readAt > this.options.rotation.settleMs;
  }

  /** Resolves once `targets` hold the stored keys and no step is due. Calls must not overlap. */
  async sync(targets: readonly Target[]): Promise<void> {
    for (let round = 1; round <= MAX_ROUNDS; round++) if (await this.#round(targets)) return;
    throw new Error("the hooks' keys or addresses keep changing; stop any other process that serves the same hooks");
  }

  /** Returns whether there was nothing to write. */
  async #round(targets: readonly Target[]): Promise<boolean> {
    const { transport, store, host, rotation, clock, log, signal } = this.options;
    // The targets are read before the keys. A write that is guarded by their versions then cannot publish older keys
    // over newer ones.
    const reads = await Promise.allSettled(
      targets.map(({ resource, name }) => readObject(transport, resource, name, signal)),
    );
    const { keys, replace } = await store();
    this.#readAt = performance.now();
    const now = clock.now();
    if (!keys) {
      // If the Secret was emptied, the keys in use go back into it, and no request fails.
      const first = this.#keys ?? { current: await newKeySet(host, now, rotation) };
      if (await replace(first)) this.#use(first);
      return false;
    }
    if (!this.#keys) this.#exposed = keys.current.admission;
    this.#use(keys);

    const text = canonicalJson(keys);
    const before = this.#published?.keys === text ? this.#published : undefined;
    this.#published = undefined;
    const writes = await Promise.allSettled(
      targets.map(async (target, index) => {
        const read = reads[index];
        if (read?.status === "rejected") throw read.reason;
        return this.#publish(target, read?.value, keys);
      }),
    );
    // One target's failure must not hold up the others, but no step may be taken without it.
    for (const write of writes) if (write.status === "rejected") throw write.reason;
    if (writes.some((write) => write.status === "fulfilled" && write.value)) return false;

    this.#published = before ?? { keys: text, since: performance.now() };
    const settled = this.#readAt - this.#published.since >= rotation.settleMs;
    const stepped = await nextStep(keys, { host, now, settled, exposed: this.#exposed }, rotation);
    if (stepped && (await replace(stepped))) log.info(describeStep(keys, stepped));
    return !stepped;
  }

  #use(keys: Keys): void {
    this.#keys = keys;
    this.options.use(keys);
  }

  /** Returns whether the target needed a write. */
  async #publish(target: Target, live: KubeObject | undefined, keys: Keys): Promise<boolean> {
    const { transport, log, signal } = this.options;
    const { resource, name } = target;
    const object = `${resourceName(resource)}/${name}`;
    const change = await target.changeFor(live, keys);
    if (change && "leftAlone" in change) {
      if (this.#leftAlone.get(object) !== change.leftAlone)
        log.warn("the hooks' address was not published", { object, cause: change.leftAlone });
      this.#leftAlone.set(object, change.leftAlone);
      return false;
    }
    this.#leftAlone.delete(object);
    if (!change) return false;
    const call: Call = { ...change, resource, name, manager: MANAGER };
    const reply = await transport.call(call, signal);
    if (reply.code !== 409) bodyOf(call, reply);
    return true;
  }
}

import { objectKey, type KubeObject } from "../../shared/kube/object.js";
import type { ControllerDescription, Source } from "../../shared/protocol/description.js";
import { reaches } from "../../shared/protocol/permission.js";
import { serves } from "../../shared/protocol/served.js";
import { Alarms } from "./alarms.js";
import type { Lane } from "./dispatch.js";
import type { Runtime } from "./runtime.js";
import { Primary } from "./schedule.js";
import type { Claims, Viewed } from "./verdict.js";
import type { KindView, Reader } from "./view.js";
import type { Subscriber } from "./watch.js";

export interface TrackedKind {
  source: Source;
  view: KindView;
  /** The primaries are of this kind themselves. */
  own: boolean;
}

/** One controller's primaries, and the views that their receipts refer to. */
export class Tracker implements Subscriber {
  readonly primaries = new Map<string, Primary>();
  readonly alarms: Alarms;
  /** False until all of its kinds have synced: a view that is still filling would disagree with every receipt. */
  active = false;

  constructor(
    readonly runtime: Runtime,
    readonly controller: ControllerDescription,
    readonly epoch: string,
    readonly lane: Lane,
    readonly kinds: ReadonlyMap<string, TrackedKind>,
  ) {
    this.alarms = new Alarms(runtime.clock);
  }

  start(): void {
    if (this.runtime.signal.aborted) return;
    this.active = true;
    for (const primary of this.primaries.values()) primary.evaluate();
  }

  stop(): void {
    this.active = false;
    this.lane.clear();
    for (const key of this.keys()) this.remove(key);
  }

  put(object: KubeObject): void {
    const key = objectKey(object.metadata);
    if (!serves(this.controller, object)) return this.remove(key);
    if (this.primaries.get(key)?.uid !== object.metadata.uid) {
      this.remove(key);
      this.primaries.set(key, new Primary(this, object));
    }
    this.primaries.get(key)?.update(object);
  }

  remove(key: string): void {
    this.primaries.get(key)?.drop();
    this.primaries.delete(key);
  }

  keys(): Iterable<string> {
    return this.primaries.keys();
  }

  resubscribe(reader: Reader, old: Claims | undefined, next: Claims | undefined): void {
    for (const input of old?.inputs ?? []) this.kinds.get(input.kind)?.view.unsubscribe(input, reader);
    for (const input of next?.inputs ?? []) this.kinds.get(input.kind)?.view.subscribe(input, reader);
  }

  viewOf(uid: string, home: string | undefined, self: string): Viewed {
    return {
      self,
      epoch: this.epoch,
      input: (input) => {
        const kind = this.kinds.get(input.kind);
        // Or a forged receipt could learn, from whether a pass follows, what exists in another namespace.
        if (!kind || !reaches(kind.source, home, { namespace: input.namespace })) return undefined;
        return kind.view.current(input, kind.own ? uid : undefined);
      },
    };
  }
}

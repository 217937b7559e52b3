import { objectKey, type KubeObject } from "../../shared/kube/object.js";
import { childList, type Briefing, type KnownChildren, type ListName } from "../../shared/protocol/briefing.js";
import type { ControllerDescription, Source } from "../../shared/protocol/description.js";
import type { Version } from "../../shared/protocol/fingerprint.js";
import type { Hint } from "../../shared/protocol/hint.js";
import { reaches } from "../../shared/protocol/permission.js";
import type { InputName } from "../../shared/protocol/receipt.js";
import { serves } from "../../shared/protocol/served.js";
import { Alarms } from "./alarms.js";
import type { Alerts } from "./alerts.js";
import type { CheckIns } from "./check-in.js";
import type { Lane } from "./dispatch.js";
import type { Notices } from "./notices.js";
import type { Ledger, ReceiptObjects } from "./receipt-objects.js";
import type { Runtime } from "./runtime.js";
import { Schedule } from "./schedule.js";
import type { Alert, Identity, Sending, Surroundings } from "./surroundings.js";
import type { KindView, Reader } from "./view.js";
import type { Subscriber } from "./watch.js";

export interface TrackedKind {
  source: Source;
  view: KindView;
  /** The primaries are of this kind themselves. */
  own: boolean;
}

/** What the forwarder reads and writes in the cluster besides the controllers' own kinds. */
export interface Records {
  receiptObjects: ReceiptObjects;
  notices: Notices;
  alerts: Alerts;
}

/** One controller's primaries, each with its schedule, and the views that their receipts refer to. */
export class Tracker implements Subscriber, Surroundings, Ledger {
  readonly schedules = new Map<string, Schedule>();
  readonly kinds = new Map<string, TrackedKind>();
  readonly alarms: Alarms;
  /** False until all of its kinds have synced: a view that is still filling would disagree with every receipt. */
  active = false;

  constructor(
    readonly runtime: Runtime,
    readonly controller: ControllerDescription,
    /** Those in which it serves primaries. `undefined` stands for all. */
    readonly namespaces: readonly (string | undefined)[],
    readonly lane: Lane,
    readonly checkIns: CheckIns,
    private readonly records: Records,
  ) {
    this.alarms = new Alarms(runtime.clock, runtime.backlog);
  }

  start(): void {
    if (this.runtime.signal.aborted) return;
    this.active = true;
    this.records.receiptObjects.collectAll(this);
    this.evaluateAll();
  }

  evaluateAll(): void {
    for (const schedule of this.schedules.values()) this.runtime.backlog.add(schedule);
  }

  stop(): void {
    this.active = false;
    this.lane.clear();
    for (const key of this.keys()) this.remove(key);
  }

  put(object: KubeObject): void {
    const { metadata } = object;
    const key = objectKey(metadata);
    if (!serves(this.controller, object)) return this.remove(key);
    if (this.schedules.get(key)?.uid !== metadata.uid) {
      this.remove(key);
      this.schedules.set(key, new Schedule(this, metadata, this.records.receiptObjects.answerFor(this, metadata.uid)));
    }
    this.schedules.get(key)?.update(object);
    this.records.receiptObjects.collect(this, metadata.uid);
  }

  remove(key: string): void {
    const schedule = this.schedules.get(key);
    this.schedules.delete(key);
    schedule?.drop();
    if (schedule) this.records.receiptObjects.collect(this, schedule.uid);
  }

  keys(): Iterable<string> {
    return this.schedules.keys();
  }

  resubscribe(reader: Reader, old: readonly InputName[], next: readonly InputName[]): void {
    for (const input of old) this.kinds.get(input.kind)?.view.unsubscribe(input, reader);
    for (const input of next) this.kinds.get(input.kind)?.view.subscribe(input, reader);
  }

  inputOf(primary: Identity, input: InputName, version: Version): string | null | undefined {
    const kind = this.kinds.get(input.kind);
    // Without this check, a forged receipt could learn what exists in another namespace from whether a pass follows.
    if (!kind || !reaches(kind.source, primary.namespace, { namespace: input.namespace })) return undefined;
    return kind.view.current(input, kind.own ? primary.uid : undefined, version);
  }

  childListsOf(primary: Identity): ListName[] {
    return [...this.kinds.values()].flatMap(({ source }) => childList(this.controller.name, source, primary) ?? []);
  }

  alert(primary: Identity, alert: Alert): void {
    this.records.alerts.raise(this.controller, primary, alert);
  }

  deliver(primary: Identity, { id, cause, copy, inputs, hasReceiptObject, warning, batch }: Sending): Promise<void> {
    const { namespace, name, uid } = primary;
    const { cluster, signal } = this.runtime;
    const controller = this.controller.name;
    const hint: Hint = { v: 1, id, cluster, controller, namespace, name, uid, cause, reads: 2 };
    const install = this.records.receiptObjects.namespace;
    if (install) hint.install = install;
    if (install && hasReceiptObject) hint.receiptObject = true;
    if (warning) hint.warning = warning;
    if (this.lane.delivery.oneWay) hint.notify = this.records.notices.namespace;

    const children: KnownChildren = {};
    const lists = this.childListsOf(primary).filter((list) => {
      const members = this.kinds.get(list.kind)?.view.children(list, uid) ?? [];
      children[list.kind] = members;
      return members.length > 0;
    });
    const briefing: Briefing = { primary: copy, children, inputs: [...inputs, ...lists], batch };
    return this.lane.delivery.send(hint, signal, briefing);
  }
}

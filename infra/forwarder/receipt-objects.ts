// The Receipt objects in the install's namespace. Each is shown to its primary's schedule, and deleted once it is of no use.
import { causeOf, isAbsent } from "../../shared/kube/errors.js";
import { objectKey, type KubeObject } from "../../shared/kube/object.js";
import { succeeded, type Call } from "../../shared/kube/transport.js";
import type { ControllerDescription } from "../../shared/protocol/description.js";
import {
  receiptObjectName,
  RECEIPTS,
  receiptSpecOf,
  storedReceipt,
  type ReceiptSpec,
} from "../../shared/protocol/receipt-homes.js";
import { pause } from "../../shared/runtime/clock.js";
import { answerOf, type Answer } from "./answers.js";
import type { Runtime } from "./runtime.js";
import type { Schedule } from "./schedule.js";
import type { Feed, Feeds, Subscriber } from "./watch.js";

/** One controller's primaries. */
export interface Ledger {
  readonly controller: ControllerDescription;
  readonly namespaces: readonly (string | undefined)[];
  readonly schedules: ReadonlyMap<string, Schedule>;
  /** They have all been listed. */
  readonly active: boolean;
}

interface Held {
  ledger: Ledger;
  primary: ReceiptSpec["primary"];
  answer: Answer | undefined;
  metadata: Pick<KubeObject["metadata"], "name" | "uid" | "resourceVersion">;
  deleting: boolean;
}

const RETRY_MS = 60_000;

export class ReceiptObjects implements Subscriber {
  /** By controller name. */
  readonly ledgers = new Map<string, Ledger>();
  readonly feed: Feed | undefined;
  readonly #held = new Map<string, Held>();

  constructor(
    private readonly runtime: Runtime,
    feeds: Feeds,
    private readonly install: string | undefined,
  ) {
    this.feed = install ? feeds.subscribeOptional({ resource: RECEIPTS, namespace: install }, this) : undefined;
  }

  /** Where a pass may put a Receipt object. It is `undefined` unless one that was put there would be seen. */
  get namespace(): string | undefined {
    return this.feed?.available ? this.install : undefined;
  }

  answerFor(ledger: Ledger, uid: string): Answer | undefined {
    return this.#held.get(this.#keyOf(ledger, uid))?.answer;
  }

  put(object: KubeObject): void {
    const spec = receiptSpecOf(object);
    const ledger = spec && this.ledgers.get(spec.controller);
    const key = objectKey(object.metadata);
    // Another forwarder may share the install's namespace, and serve other controllers or namespaces.
    const served = ledger?.namespaces.some((each) => each === undefined || each === spec?.primary.namespace);
    if (!spec || !ledger || !served) return this.remove(key);
    const receipt = storedReceipt("object", spec.receipt, spec.primary.uid);
    const known = this.#held.get(key)?.answer;
    const arrival = { now: this.runtime.clock.now(), resyncMs: ledger.controller.resyncMs, old: !ledger.active };
    const answer = receipt?.id === known?.id ? known : receipt && answerOf(receipt, arrival);
    const { name, uid, resourceVersion } = object.metadata;
    const held = { ledger, primary: spec.primary, answer, metadata: { name, uid, resourceVersion }, deleting: false };
    this.#held.set(key, held);
    this.#scheduleOf(held)?.updateObject(answer, receipt);
    this.#collect(held);
  }

  remove(key: string): void {
    const held = this.#held.get(key);
    this.#held.delete(key);
    if (held) this.#scheduleOf(held)?.updateObject(undefined);
  }

  keys(): Iterable<string> {
    return this.#held.keys();
  }

  /** Deletes this primary's Receipt object if the primary has gone, or holds a newer receipt itself. */
  collect(ledger: Ledger, uid: string): void {
    const held = this.#held.size > 0 && this.#held.get(this.#keyOf(ledger, uid));
    if (held) this.#collect(held);
  }

  collectAll(ledger: Ledger): void {
    for (const held of this.#held.values()) if (held.ledger === ledger) this.#collect(held);
  }

  #keyOf({ controller }: Ledger, uid: string): string {
    return objectKey({ namespace: this.install, name: receiptObjectName(controller.name, uid) });
  }

  #scheduleOf({ ledger, primary }: Held): Schedule | undefined {
    const schedule = ledger.schedules.get(objectKey(primary));
    return schedule?.uid === primary.uid ? schedule : undefined;
  }

  #collect(held: Held): void {
    // Until the primaries have been listed, any of them may seem to have gone.
    if (!held.ledger.active || held.deleting || this.#scheduleOf(held)?.supersedesObject === false) return;
    held.deleting = true;
    void this.#delete(held);
  }

  async #delete(held: Held): Promise<void> {
    const { connection, clock, log, signal } = this.runtime;
    const call: Call = { verb: "delete", resource: RECEIPTS, namespace: this.install, ...held.metadata };
    const reply = await connection.call(call, signal);
    if (succeeded(reply) || isAbsent(reply) || reply.code === 409 || signal.aborted) return;
    log.warn("a Receipt object could not be deleted", { name: held.metadata.name, error: causeOf(reply) });
    await pause(clock, RETRY_MS, signal);
    held.deleting = false;
    this.collect(held.ledger, held.primary.uid);
  }
}

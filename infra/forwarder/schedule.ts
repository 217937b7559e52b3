import type { Delivery } from "../../shared/delivery/delivery.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { digest, fingerprint } from "../../shared/protocol/fingerprint.js";
import type { Cause, Hint } from "../../shared/protocol/hint.js";
import { parseReceipt, receiptAnnotation, type Receipt } from "../../shared/protocol/receipt.js";
import { backoff } from "../../shared/runtime/clock.js";
import type { LogFields } from "../../shared/runtime/log.js";
import { messageOf } from "../../shared/runtime/text.js";
import type { Sleeper } from "./alarms.js";
import type { Sender } from "./dispatch.js";
import { Guards } from "./guards.js";
import type { Tracker } from "./tracker.js";
import { disagreementOf, type Claims, type Disagreement } from "./verdict.js";
import type { Reader } from "./view.js";

/** A hint that no new receipt has answered yet. */
interface Outstanding {
  since: number;
  /** Sends that the delivery took, or is working on. */
  sends: number;
  /** Sends in a row that it reported as failed. They have a back-off of their own. */
  failures: number;
  /** `Infinity` while the delivery is still working on it. */
  resendAt: number;
  /** When it would be sent again had it been the first. */
  earliestResendAt: number;
  /** The spec changed since it was sent. */
  urgent: boolean;
  release(): void;
}

const ROUTINE: readonly Cause[] = ["resync", "epoch", "resend"];

/** What the forwarder knows of one primary, and when it next sends a hint for it. */
export class Primary implements Reader, Sender, Sleeper {
  readonly #tracker: Tracker;
  readonly #namespace: string | undefined;
  readonly #name: string;
  readonly uid: string;
  readonly #guards = new Guards();
  #self = "";
  #generation: number | undefined;
  #receipt: (Claims & Pick<Receipt, "wake">) | undefined;
  #receiptId: string | undefined;
  /** `wakeAt`, on this clock. */
  #wakeAt = Infinity;
  #settleUntil = 0;
  #outstanding: Outstanding | undefined;
  /** Why it waits in the lane, or for a guard. */
  #due: { cause: Cause; disagreement?: Disagreement } | undefined;
  #alarm = Infinity;

  constructor(tracker: Tracker, { metadata }: KubeObject) {
    this.#tracker = tracker;
    this.#namespace = metadata.namespace;
    this.#name = metadata.name;
    this.uid = metadata.uid;
  }

  get unansweredSince(): number | undefined {
    return this.#outstanding?.since;
  }

  /** A hint is owed or unanswered. */
  get busy(): boolean {
    return this.#outstanding !== undefined || this.#due !== undefined;
  }

  update(object: KubeObject): void {
    const { controller } = this.#tracker;
    const { generation, annotations } = object.metadata;
    const firstSight = this.#self === "";
    this.#self = fingerprint(controller.primary, object);

    // Deletion raises the generation too.
    if (generation !== this.#generation) {
      this.#generation = generation;
      this.#guards.forgive();
      const outstanding = this.#outstanding;
      if (outstanding)
        Object.assign(outstanding, { sends: 0, failures: 0, urgent: true, resendAt: outstanding.earliestResendAt });
    }
    const text = annotations?.[receiptAnnotation(controller.name)];
    const receiptId = text && digest(text);
    const changed = receiptId !== this.#receiptId;
    this.#receiptId = receiptId;
    if (changed) this.#received(parseReceipt(text, this.uid), firstSight);
    this.evaluate();
  }

  inputChanged(): void {
    if (!this.#outstanding) this.evaluate();
  }

  drop(): void {
    this.#tracker.resubscribe(this, this.#receipt, undefined);
    this.#tracker.lane.leave(this);
    this.#alarm = this.#tracker.alarms.move(this, this.#alarm, Infinity);
    this.#answered();
  }

  /** Applies the rule: enters the lane if a hint is due, else sets an alarm for when one may be. */
  evaluate(): void {
    const tracker = this.#tracker;
    if (!tracker.active) return;
    const now = tracker.runtime.clock.now();
    const at = this.#outstanding ? this.#resendTime(this.#outstanding) : this.#sendTime(now);
    if (at > now) tracker.lane.leave(this);
    this.#alarm = tracker.alarms.move(this, this.#alarm, at > now ? at : Infinity);
    if (at <= now)
      tracker.lane.enter(this, this.#outstanding?.urgent || !ROUTINE.includes(this.#due?.cause ?? "resend"));
  }

  send(delivery: Delivery, release: () => void): void {
    const { runtime, controller } = this.#tracker;
    const { clock, tuning, random, counters, log, signal } = runtime;
    const { cause, disagreement } = this.#due ?? { cause: "resend" };
    const earlier = this.#outstanding;
    if (!earlier) this.#guards.sent(runtime, disagreement);
    const since = earlier?.since ?? clock.now();
    const sends = (earlier?.sends ?? 0) + 1;
    const counts = { sends, failures: earlier?.failures ?? 0 };
    const outstanding = { since, ...counts, resendAt: Infinity, earliestResendAt: Infinity, urgent: false, release };
    this.#outstanding = outstanding;
    this.#due = undefined;
    earlier?.release();

    const id = Array.from({ length: 2 }, () => Math.floor(random() * 36 ** 8).toString(36)).join("");
    const { cluster } = runtime;
    const hint: Hint = {
      v: 1,
      id,
      cluster,
      controller: controller.name,
      namespace: this.#namespace,
      name: this.#name,
      uid: this.uid,
      cause,
    };
    counters.hints[cause] = (counters.hints[cause] ?? 0) + 1;
    log.debug("hint", { ...this.#fields(), hint: id, cause, subject: disagreement?.subject });

    const waitFrom = (firstMs: number, attempts: number): void => {
      if (this.#outstanding !== outstanding) return;
      const jitter = random();
      const after = (attempt: number): number =>
        clock.now() + backoff(attempt, firstMs, Math.max(firstMs, tuning.longestDelayMs), jitter);
      outstanding.earliestResendAt = after(1);
      outstanding.resendAt = after(Math.max(1, attempts));
      this.evaluate();
    };
    delivery.send(hint, signal).then(
      () => {
        outstanding.failures = 0;
        waitFrom(delivery.patienceMs, outstanding.sends);
      },
      (error: unknown) => {
        if (signal.aborted) return;
        counters.failedSends++;
        log.warn("a hint was not answered, and will be sent again", { ...this.#fields(), error: messageOf(error) });
        release();
        outstanding.sends = Math.max(0, outstanding.sends - 1);
        waitFrom(tuning.firstDelayMs, ++outstanding.failures);
      },
    );
  }

  #received(receipt: Receipt | undefined, firstSight: boolean): void {
    const { runtime, controller } = this.#tracker;
    this.#tracker.resubscribe(this, this.#receipt, receipt);
    this.#receipt = receipt && { self: receipt.self, epoch: receipt.epoch, inputs: receipt.inputs, wake: receipt.wake };
    if (!receipt) return;
    // A delay, counted from arrival, does not depend on the function's clock. Only an old receipt has to trust it.
    const now = runtime.clock.now();
    const delay = Math.min(receipt.wakeAt - receipt.at, controller.resyncMs);
    this.#wakeAt = firstSight ? Math.min(receipt.wakeAt, now + delay) : now + delay;
    this.#settleUntil = firstSight ? 0 : now + runtime.tuning.settleMs;
    this.#guards.answered(runtime);
    this.#tracker.lane.leave(this);
    this.#answered();
  }

  #answered(): void {
    const outstanding = this.#outstanding;
    this.#outstanding = undefined;
    this.#due = undefined;
    outstanding?.release();
  }

  /** An overdue hint gives up its place in the lane at once, though its resend may be far off. */
  #resendTime(outstanding: Outstanding): number {
    this.#due = { cause: "resend" };
    if (this.#tracker.runtime.clock.now() < outstanding.earliestResendAt) return outstanding.earliestResendAt;
    queueMicrotask(outstanding.release);
    return outstanding.resendAt;
  }

  #sendTime(now: number): number {
    const { runtime } = this.#tracker;
    const disagreement = disagreementOf(this.#receipt, this.#tracker.viewOf(this.uid, this.#namespace, this.#self));
    if (!disagreement) {
      this.#settleUntil = 0;
      this.#guards.forgive();
    }
    const wake = this.#receipt && this.#wakeAt <= now ? this.#receipt.wake : undefined;
    const cause = disagreement?.cause === "epoch" ? (wake ?? "epoch") : (disagreement?.cause ?? wake);
    this.#due = cause && { cause, disagreement };
    if (!cause) return this.#wakeAt;
    // The primary's own watch is in order with its receipt. Any other may still be behind it.
    if (cause === "input" && !wake && now < this.#settleUntil) return Math.min(this.#settleUntil, this.#wakeAt);
    return this.#guards.allowedAt(runtime, disagreement, this.#wakeAt, () => this.#fields());
  }

  #fields(): LogFields {
    return { controller: this.#tracker.controller.name, namespace: this.#namespace, name: this.#name };
  }
}

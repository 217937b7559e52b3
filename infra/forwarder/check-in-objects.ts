// The CheckIn objects in the install's namespace, one for each function. On `sqs` the function writes its answer there.
// On the relay the forwarder does, so that `rouse status` and `rouse doctor` find it in the same place.
import { causeOf } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { succeeded } from "../../shared/kube/transport.js";
import { CHECK_INS, checkInSpecOf, checkInWrite, type CheckInAnswer } from "../../shared/protocol/check-in.js";
import type { Hint } from "../../shared/protocol/hint.js";
import type { CheckIns } from "./check-in.js";
import type { Runtime } from "./runtime.js";
import type { Feed, Feeds, Subscriber } from "./watch.js";

export class CheckInObjects implements Subscriber {
  /** By function name. */
  readonly listeners = new Map<string, CheckIns>();
  readonly feed: Feed | undefined;

  constructor(
    private readonly runtime: Runtime,
    feeds: Feeds,
    private readonly install: string | undefined,
  ) {
    this.feed = install ? feeds.subscribeOptional({ resource: CHECK_INS, namespace: install }, this) : undefined;
  }

  /** Where a function may put its answer. It is `undefined` unless one that was put there would be seen. */
  get namespace(): string | undefined {
    return this.feed?.available ? this.install : undefined;
  }

  async publish(name: string, hint: Hint, answer: CheckInAnswer): Promise<void> {
    const { connection, clock, log, signal } = this.runtime;
    if (!this.namespace) return;
    const reply = await connection.call(checkInWrite(this.namespace, name, hint, answer, clock.now()), signal);
    if (!succeeded(reply) && !signal.aborted)
      log.warn("a check-in could not be stored", { function: name, error: causeOf(reply) });
  }

  put(object: KubeObject): void {
    const spec = checkInSpecOf(object);
    if (spec) this.listeners.get(object.metadata.name)?.seen(spec.hint, spec);
  }

  /** Nothing is kept of the objects themselves. */
  remove(): void {}

  keys(): Iterable<string> {
    return [];
  }
}

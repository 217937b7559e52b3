// The notices by which a function on `sqs` says that a pass has ended without a receipt.
import { ReceiptNotStored } from "../../shared/delivery/delivery.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { noticeIn, noticesIn } from "../../shared/protocol/notice.js";
import type { Ledger } from "./receipt-objects.js";
import type { Feed, Feeds, Subscriber } from "./watch.js";

export class Notices implements Subscriber {
  /** Resolves after the first list, even if it failed: Events may have a store of their own, and passes need none. */
  readonly tried: Promise<void>;
  readonly #feed: Feed | undefined;

  constructor(
    feeds: Feeds,
    /** By controller name. */
    private readonly ledgers: ReadonlyMap<string, Ledger>,
    private readonly install: string | undefined,
  ) {
    const feed = (this.#feed = install ? feeds.subscribeOptional(noticesIn(install), this) : undefined);
    this.tried = new Promise((resolve) => {
      feed?.observers.push(resolve);
      void Promise.resolve(feed?.synced).then(resolve);
    });
  }

  /** Where a function may leave a notice. It is `undefined` unless one that was left there would be seen. */
  get namespace(): string | undefined {
    return this.#feed?.available ? this.install : undefined;
  }

  put(object: KubeObject): void {
    const notice = noticeIn(object);
    if (!notice) return;
    const error = notice.ran ? new ReceiptNotStored(notice.cause, []) : new Error(notice.cause);
    const schedules = this.ledgers.get(notice.controller)?.schedulesNamed(notice.primary) ?? [];
    for (const schedule of schedules) schedule.notAnswered(notice.hint, error);
  }

  /** Nothing is kept of the objects themselves. */
  remove(): void {}

  keys(): Iterable<string> {
    return [];
  }
}

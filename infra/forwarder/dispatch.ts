import type { Delivery } from "../../shared/delivery/delivery.js";

export interface Sender {
  /** Its turn has come. It calls `release` when its hint is answered or given up on; a second call does nothing. */
  send(release: () => void): void;
  /** The delivery works again, so its hint need not wait for its back-off. */
  revive(): void;
}

/** When both kinds wait, one hint in this many is routine. */
const ROUTINE_TURN = 5;
/** Routine hints leave most of the capacity free, so that an edit never queues behind a resync. */
const ROUTINE_SHARE = 1 / 4;

/** One function's queue. Each function has its own, so one that fails holds up no other. */
export class Lane {
  readonly delivery: Delivery;
  readonly #fresh = new Set<Sender>();
  readonly #routine = new Set<Sender>();
  /** Those whose hint failed or is overdue, for a reason that may be the delivery's. */
  readonly #stalled = new Set<Sender>();
  /** An answer to another hint revives each stalled one only once, because it may be stalled for a reason of its own. */
  readonly #hopeful = new Set<Sender>();
  readonly #revived = new Set<Sender>();
  /** Those whose hint holds a place. A sender has two while the place of its last hint is being given up. */
  readonly #running = new Set<{ sender: Sender }>();
  #routineRunning = 0;
  #freshInARow = 0;
  #pumping = false;

  constructor(delivery: Delivery) {
    this.delivery = delivery;
  }

  /** Keeps its place if it is already waiting with the same urgency. */
  enter(sender: Sender, fresh: boolean): void {
    (fresh ? this.#routine : this.#fresh).delete(sender);
    (fresh ? this.#fresh : this.#routine).add(sender);
    this.#pump();
  }

  leave(sender: Sender): void {
    this.#fresh.delete(sender);
    this.#routine.delete(sender);
  }

  get hasStalled(): boolean {
    return this.#stalled.size > 0;
  }

  stall(sender: Sender): void {
    this.#stalled.add(sender);
    if (!this.#revived.has(sender)) this.#hopeful.add(sender);
  }

  unstall(sender: Sender, answered = false): void {
    this.#stalled.delete(sender);
    this.#hopeful.delete(sender);
    if (answered) this.#revived.delete(sender);
  }

  /** A hint was answered. */
  worked(): void {
    for (const sender of [...this.#hopeful]) {
      this.#hopeful.delete(sender);
      this.#revived.add(sender);
      sender.revive();
    }
  }

  /**
   * The function was out of reach, and is back. Hints that are still under way were sent into the outage, and may yet
   * fail. The lane's capacity paces what follows.
   */
  recovered(): void {
    const underWay = [...this.#running].map(({ sender }) => sender);
    for (const sender of [...this.#stalled, ...underWay]) sender.revive();
  }

  clear(): void {
    this.#fresh.clear();
    this.#routine.clear();
  }

  #pump(): void {
    if (this.#pumping) return;
    this.#pumping = true;
    while (this.#running.size < this.delivery.capacity) {
      const routineMay = this.#routine.size > 0 && this.#routineRunning < this.delivery.capacity * ROUTINE_SHARE;
      const routine = routineMay && (this.#fresh.size === 0 || this.#freshInARow >= ROUTINE_TURN - 1);
      const [sender] = routine ? this.#routine : this.#fresh;
      if (!sender) break;
      this.leave(sender);
      this.#freshInARow = routine ? 0 : this.#freshInARow + 1;
      this.#start(sender, routine);
    }
    this.#pumping = false;
  }

  #start(sender: Sender, routine: boolean): void {
    const place = { sender };
    this.#running.add(place);
    if (routine) this.#routineRunning++;
    sender.send(() => {
      if (!this.#running.delete(place)) return;
      if (routine) this.#routineRunning--;
      this.#pump();
    });
  }
}

import { randomUUID } from "node:crypto";
import type { Delivery } from "../../shared/delivery/delivery.js";
import { describeCall, noAnswer } from "../../shared/kube/errors.js";
import { isKubeObject } from "../../shared/kube/object.js";
import { succeeded, type Call, type Reply } from "../../shared/kube/transport.js";
import type { Outcome } from "../../shared/pass/decision.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import { runPass, type RunOptions } from "../../shared/pass/run.js";
import type { Hint } from "../../shared/protocol/hint.js";
import { receiptAnnotation } from "../../shared/protocol/receipt.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { sameSite, type Fault, type Plan, type Site } from "./checker-plan.js";

const MOST_PASSES_IN_A_STEP = 100;

interface Pass {
  primary: string;
  life: AbortController;
  /** Its writes go one at a time, so that a crash can fall between two that were made together. */
  writing: Promise<unknown>;
  /** Every resourceVersion that it has read. A write that returns one of them changed nothing. */
  seen: Set<unknown>;
  changes: string[];
  lostSomething: boolean;
  late: boolean;
  /** Lets the forwarder give it up for dead. */
  abandon(): void;
}

/** Events and the receipt are not the controller's writes: a fault there leaves what one at the write before leaves. */
function isFaultable(call: Call, { controller }: Hint): boolean {
  if (call.verb === "service") return call.method !== "GET";
  if (call.verb === "get" || call.verb === "list" || call.resource.plural === "events") return false;
  return !readPath(call, ["body", "metadata", "annotations", receiptAnnotation(controller)]);
}

function versionsIn({ body }: Reply): string[] {
  const items = readPath(body, ["items"]);
  return (Array.isArray(items) ? items : [body]).filter(isKubeObject).map(({ metadata }) => metadata.resourceVersion);
}

/** Runs passes in this process, as `local` does, and makes them go wrong as a plan says. */
export class FaultyDelivery implements Delivery {
  readonly capacity = 16;
  readonly patienceMs = 10_000;
  /** The writes that succeeded. */
  readonly sites: Site[] = [];
  readonly injected = new Set<Fault>();
  /** For each step so far, what the passes wrote and what befell them. */
  readonly trace: string[][] = [];
  /** Resolves, with its name, when a primary has had so many passes that they will never end. It gets no more. */
  readonly runaway: Promise<string>;
  #onRunaway: (primary: string) => void = () => {};
  readonly #passes = new Map<string, number>();
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #held: { step: number; resume(): void }[] = [];
  readonly #running = new Set<Pass>();
  readonly #parked = new Set<Pass>();
  readonly #stopping = new AbortController();
  #queued = 0;

  constructor(
    readonly fn: HostedFunction,
    readonly options: Omit<RunOptions, "signal">,
    readonly plan: Plan,
  ) {
    this.runaway = new Promise((resolve) => (this.#onRunaway = resolve));
  }

  get busy(): boolean {
    return this.#queued > 0 || this.#running.size > this.#parked.size;
  }

  beginStep(): void {
    this.trace.push([]);
    this.#passes.clear();
  }

  /** Lets the late passes go on that began before this step. Returns whether there were any. */
  resumeFrom(before: number): boolean {
    const due = this.#held.filter(({ step }) => step < before);
    for (const held of due) this.#held.splice(this.#held.indexOf(held), 1)[0]?.resume();
    return due.length > 0;
  }

  stop(): void {
    this.#stopping.abort();
    for (const pass of this.#running) pass.life.abort(new Error("the run is over"));
    this.resumeFrom(Infinity);
  }

  send(hint: Hint): Promise<void> {
    return this.#inTurn(hint, async () => {
      const twin = this.plan.repeat === "at once" ? this.#run(hint) : undefined;
      let { outcome, pass } = await this.#run(hint);
      await twin;
      if (this.plan.repeat === "in turn") ({ outcome, pass } = await this.#run(hint));
      // The retry that the receipt asks for is made now, to save the wait.
      while (pass.lostSomething && outcome.result === "answered" && outcome.receipt.wake !== "resync")
        ({ outcome, pass } = await this.#run({ ...hint, id: randomUUID() }));
      if (outcome.result === "unanswered") throw new Error(outcome.cause);
    });
  }

  /** Runs a pass that nothing asked for, and returns the writes with which it changed the cluster. */
  probe(hint: Hint): Promise<string[]> {
    return this.#inTurn(hint, async () => (await this.#run(hint)).pass.changes);
  }

  /** Passes over one primary overlap only where the plan says so. */
  #inTurn<T>({ controller, uid }: Hint, work: () => Promise<T>): Promise<T> {
    this.#queued++;
    const turn = (this.#turns.get(controller + uid) ?? Promise.resolve()).then(work).finally(() => this.#queued--);
    this.#turns.set(controller + uid, Promise.allSettled([turn]));
    return turn;
  }

  #run(hint: Hint): Promise<{ outcome: Outcome; pass: Pass }> {
    const local = (text: string): string =>
      text.replaceAll(`${hint.namespace}/`, "").replaceAll(`${hint.namespace}`, "<namespace>");
    const primary = local(`${hint.controller} ${hint.name}`);
    const count = (this.#passes.get(primary) ?? 0) + 1;
    this.#passes.set(primary, count);

    return new Promise((resolve) => {
      const pass: Pass = {
        primary,
        life: new AbortController(),
        writing: Promise.resolve(),
        seen: new Set(),
        changes: [],
        lostSomething: false,
        late: false,
        abandon: () => resolve({ outcome: { result: "unanswered", cause: "the pass is late" }, pass }),
      };
      if (count > MOST_PASSES_IN_A_STEP) this.#onRunaway(primary);
      if (count > MOST_PASSES_IN_A_STEP || this.#stopping.signal.aborted) return pass.abandon();

      const { signal } = pass.life;
      const call = async (each: Call): Promise<Reply> => {
        if (signal.aborted) return noAnswer(signal.reason);
        const send = (): Promise<Reply> => this.options.transport.call(each, signal);
        if (isFaultable(each, hint)) return this.#write(pass, local(describeCall(each)), send, each.verb !== "service");
        const reply = await send();
        for (const version of versionsIn(reply)) pass.seen.add(version);
        return reply;
      };
      const step = async (name: string, effect: () => Promise<unknown>): Promise<unknown> => {
        const send = async (): Promise<Reply> => ({ code: 200, body: await effect() });
        const reply = await this.#write(pass, local(`ctx.step ${name}`), send, false);
        if (!succeeded(reply)) throw new Error(`the step ${name} got no answer`);
        return reply.body;
      };
      this.#running.add(pass);
      void runPass(this.fn, hint, { ...this.options, transport: { call }, step, signal }).then((outcome) => {
        this.#running.delete(pass);
        resolve({ outcome, pass });
      });
    });
  }

  #write(pass: Pass, write: string, send: () => Promise<Reply>, inCluster: boolean): Promise<Reply> {
    const writing = pass.writing.then(async () => {
      const reply = await this.#withFault(pass, write, send);
      const unchanged = versionsIn(reply).some((version) => pass.seen.has(version));
      if (inCluster && succeeded(reply) && !unchanged) pass.changes.push(write);
      return reply;
    });
    pass.writing = Promise.allSettled([writing]);
    return writing;
  }

  async #withFault(pass: Pass, write: string, send: () => Promise<Reply>): Promise<Reply> {
    const { primary, life } = pass;
    if (life.signal.aborted) return noAnswer(life.signal.reason);
    const note = (text: string): void => void this.trace.at(-1)?.push(`${primary}: ${write}${text}`);
    const step = this.trace.length - 1;
    const earlier = this.sites.filter((site) => sameSite(site, { ...site, step, primary, write }));
    const site = { step, primary, write, occurrence: earlier.length + 1 };
    const fault = pass.late ? undefined : this.plan.faults.find((each) => sameSite(each, site));
    const fresh = fault !== undefined && !this.injected.has(fault);

    if (fresh && fault.kind !== "crash") {
      this.injected.add(fault);
      note(fault.kind === "lost" ? "  <- the request is lost" : "  <- the pass stalls before this");
      if (fault.kind === "lost") return this.#lose(pass);
      await this.#park(pass, step);
    }
    const reply = await send();
    const by = pass.late ? "  <- by the old pass" : "";
    if (!succeeded(reply)) {
      note(` (HTTP ${reply.code})${by}`);
      return reply;
    }
    if (!pass.late) this.sites.push(site);
    if (fault?.kind === "lost") {
      note("  <- the reply is lost");
      return this.#lose(pass);
    }
    if (fault?.kind === "crash") {
      this.injected.add(fault);
      note("  <- the function crashes after this");
      life.abort(new Error("the function crashed"));
      return noAnswer(life.signal.reason);
    }
    note(by);
    return reply;
  }

  #lose(pass: Pass): Reply {
    pass.lostSomething = true;
    return noAnswer("the connection was cut");
  }

  #park(pass: Pass, step: number): Promise<void> {
    pass.late = true;
    this.#parked.add(pass);
    pass.abandon();
    return new Promise((resolve) => {
      const resume = (): void => {
        this.#parked.delete(pass);
        resolve();
      };
      this.#held.push({ step, resume });
    });
  }
}

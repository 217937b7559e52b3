// Takes a pass beyond the steps that a plan does not run, for as long as it has no need of their results.
import { describeCall } from "../../../shared/kube/errors.js";
import type { Reply, Transport } from "../../../shared/kube/transport.js";
import type { Decision, PassHost } from "../../../shared/pass/decision.js";
import { DEFAULT_PASS_TIMEOUT_MS } from "../../../shared/pass/run.js";
import { deadline, systemClock } from "../../../shared/runtime/clock.js";
import { toJson } from "../../../shared/runtime/json.js";

/** Runs the same pass each time that it is called, given the same answers. */
export type Pass = (host: Pick<PassHost, "transport" | "step" | "signal">) => Promise<Decision>;

export interface Walk {
  /** The steps that the pass would take, in order. None of them was run. */
  steps: string[];
  /** The step or Service call whose result it needed. It then has no `decision`. */
  stoppedAt?: string;
  decision?: Decision;
  /** A read-only step followed one of `steps`, and so saw a world without that effect. */
  readAfterStep: boolean;
}

interface World {
  /** Answers a call or a read-only step. `key` is the same whenever the question is. */
  ask<T>(key: string, live: () => Promise<T>): Promise<T>;
  onStep?(): void;
  /** The step with this index gives `undefined`, and the others a `tripwire`. */
  emptyStep?: number;
}

class Stopped extends Error {
  constructor(readonly what: string) {
    super(`a plan does not run ${what}`);
  }
}

const theStep = (name: string | undefined): string => `the step "${name}"`;

/** Stands for a result that is not known. It can be awaited and passed around, and any look at it calls `trip`. */
function tripwire(trip: () => never): object {
  const get = (_target: object, key: string | symbol): undefined => (key === "then" ? undefined : trip());
  return new Proxy({}, { get, has: trip, ownKeys: trip, getPrototypeOf: trip, getOwnPropertyDescriptor: trip });
}

async function walk(pass: Pass, transport: Transport, world: World): Promise<Walk> {
  const halt = new AbortController();
  const limit = deadline(systemClock, DEFAULT_PASS_TIMEOUT_MS, "the pass ran out of time", halt.signal);
  const result: Walk = { steps: [], readAfterStep: false };
  const calls: Promise<Reply>[] = [];
  function stop(what: string): never {
    result.stoppedAt ??= what;
    halt.abort(new Stopped(what));
    throw halt.signal.reason;
  }

  const decision = await pass({
    signal: limit.signal,
    transport: {
      async call(call) {
        if (call.verb === "service" && call.method !== "GET") stop(describeCall(call));
        const reply = world.ask(toJson(call), () => transport.call(call));
        calls.push(reply);
        return reply;
      },
    },
    async step(name, effect, readOnly) {
      if (readOnly) {
        result.readAfterStep ||= result.steps.length > 0;
        // If the read itself looked into a result, its replay has to stop as well.
        return world
          .ask(theStep(name), effect)
          .catch((error: unknown) => (error instanceof Stopped ? stop(error.what) : Promise.reject(error)));
      }
      world.onStep?.();
      const index = result.steps.push(name) - 1;
      return index === world.emptyStep ? undefined : tripwire(() => stop(theStep(name)));
    },
  })
    .catch((error: unknown) => (result.stoppedAt ? undefined : Promise.reject(error)))
    .finally(limit.release);
  await Promise.allSettled(calls);
  return result.stoppedAt ? result : { ...result, decision };
}

/**
 * Runs the pass with its read-only steps, and lists the others. It stops at a step whose result the pass looks into.
 *
 * A tripwire cannot notice `if (result)`. So the pass is replayed in memory for each step, with `undefined` as that one's
 * result, and if it then does anything else the plan is taken back to that step. Neither way notices a result that is
 * only compared, as in `result === "done"`. `checkpoint` gives a function that undoes all later writes.
 */
export async function walkPastSteps(pass: Pass, transport: Transport, checkpoint: () => () => void): Promise<Walk> {
  const answers: { key: string; answer: Promise<unknown> }[] = [];
  const undos: (() => void)[] = [];
  const first = await walk(pass, transport, {
    onStep: () => undos.push(checkpoint()),
    ask(key, live) {
      const answer = live();
      answers.push({ key, answer });
      return answer.then(structuredClone);
    },
  });

  for (const [emptyStep, undo] of undos.entries()) {
    const name = first.steps[emptyStep];
    if (first.stoppedAt === theStep(name)) continue;
    const unused = [...answers];
    let strayed = false;
    const replay = await walk(pass, transport, {
      emptyStep,
      async ask<T>(key: string) {
        const index = unused.findIndex((each) => each.key === key);
        strayed ||= index < 0;
        if (strayed) throw new Error("the pass took another course");
        return structuredClone(await unused.splice(index, 1)[0]?.answer) as T; // It answered the same question.
      },
    });
    if (!strayed && unused.length === 0 && toJson(replay) === toJson(first)) continue;
    undo();
    return { steps: first.steps.slice(0, emptyStep + 1), stoppedAt: theStep(name), readAfterStep: false };
  }
  return first;
}

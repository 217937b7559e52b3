import { setImmediate as nextTurn } from "node:timers/promises";
import { describeCall, noAnswer } from "../../shared/kube/errors.js";
import type { Call, Reply } from "../../shared/kube/transport.js";
import type { Decision, PassHost, PassInput } from "../../shared/pass/decision.js";
import type { HostedFunction } from "../../shared/pass/hosted.js";
import { canonicalJson } from "../../shared/runtime/json.js";
import { silentLog } from "../../shared/runtime/log.js";

/** One attempt at a pass, with all that it was told, in the order in which it was told. */
export interface Recording {
  input: PassInput;
  settings: PassHost["settings"];
  answers: { question: string; answer: unknown }[];
  status: string;
}

const statusIn = (decision: Decision): string => canonicalJson([decision.next === "close" && decision.status]);

/** `fn`, adding each attempt to `recordings`. One in which an outside effect threw cannot be replayed, and is left out. */
export function recorded(fn: HostedFunction, recordings: Recording[]): HostedFunction {
  async function decide(given: PassInput, host: PassHost): Promise<Decision> {
    const input = structuredClone(given);
    const answers: Recording["answers"] = [];
    let asked = 0;
    async function note<T>(question: string, pending: Promise<T>): Promise<T> {
      asked++;
      const answer = await pending;
      answers.push({ question, answer: structuredClone(answer) });
      return answer;
    }
    const decision = await fn.decide(given, {
      ...host,
      transport: { call: (call, signal) => note(canonicalJson(call), host.transport.call(call, signal)) },
      step: (name, effect, readOnly) => note(name, host.step ? host.step(name, effect, readOnly) : effect()),
    });
    if (asked === answers.length)
      recordings.push({ input, settings: host.settings, answers, status: statusIn(decision) });
    return decision;
  }
  return { ...fn, decide };
}

/** Runs the attempt again, with no cluster. Says what it did differently, if anything. */
export async function divergenceOf(fn: HostedFunction, recording: Recording): Promise<string | undefined> {
  const unused = new Set(recording.answers);
  const waiting = new Map<Recording["answers"][number], (answer: unknown) => void>();
  let strayed: string | undefined;

  function ask(question: string, description: string): Promise<unknown> {
    const entry = [...unused].find((each) => each.question === question);
    if (!entry) {
      strayed ??= description;
      return Promise.resolve(noAnswer("the first run did not make this call"));
    }
    unused.delete(entry);
    return new Promise((resolve) => waiting.set(entry, resolve));
  }
  const call = (each: Call): Promise<Reply> => ask(canonicalJson(each), describeCall(each)) as Promise<Reply>; // A call's answer is its reply.

  let done = false;
  const deciding = fn
    .decide(recording.input, {
      transport: { call },
      step: (name) => ask(name, `step ${name}`),
      settings: recording.settings,
      log: silentLog,
      signal: AbortSignal.timeout(30_000),
    })
    .finally(() => (done = true));
  while (!done) {
    await nextTurn();
    const entry = recording.answers.find((each) => waiting.has(each));
    if (!entry) continue;
    waiting.get(entry)?.(entry.answer);
    waiting.delete(entry);
  }
  const status = statusIn(await deciding);
  if (strayed) return `its call to ${strayed} differs`;
  if (unused.size > 0) return "it makes fewer calls";
  return status === recording.status ? undefined : "its status differs";
}

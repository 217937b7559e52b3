import { Alarms } from "../../../infra/forwarder/alarms.js";
import { answerOf } from "../../../infra/forwarder/answers.js";
import { Backlog } from "../../../infra/forwarder/backlog.js";
import { Copies } from "../../../infra/forwarder/copies.js";
import { Lane } from "../../../infra/forwarder/dispatch.js";
import { Schedule } from "../../../infra/forwarder/schedule.js";
import { DEFAULT_TUNING } from "../../../infra/forwarder/tuning.js";
import { fingerprint } from "../../../shared/protocol/fingerprint.js";
import { storedReceipt } from "../../../shared/protocol/receipt-homes.js";
import { formatReceipt } from "../../../shared/protocol/receipt.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { virtualClock } from "../simulation/virtual-clock.js";

export const PATIENCE_MS = 10_000;
export const HOUR = 3_600_000;
export const SETTING = { kind: "configmaps", namespace: "ns", name: "setting" };
export const CHILDREN = { kind: "configmaps", namespace: "ns", selector: "of=primary" };

const controller = { name: "widget", primary: { kind: "Widget", builtin: false }, resyncMs: 10 * HOUR };
const nameOf = (input) => input.name ?? input.selector;

/** Schedules in fake surroundings, without jitter. Each of `sent` has `take` and `fail`, which end its delivery. */
export function scheduleRig({ capacity = 4, batchSize, namesOnly = false, tuning = {} } = {}) {
  const clock = virtualClock();
  const [sent, alerts, readers, view] = [[], [], new Map(), new Map()];
  const counters = { hints: {}, postponed: { rate: 0, stubborn: 0 }, failedSends: 0 };
  const runtime = {
    ...{
      clock,
      random: () => 0,
      log: silentLog,
      counters,
      backlog: new Backlog(clock),
      copies: new Copies(tuning.copyBytes ?? DEFAULT_TUNING.copyBytes),
    },
    tuning: { ...DEFAULT_TUNING, ...tuning },
    signal: new AbortController().signal,
  };
  const checkIns = {
    ...{ expected: "e1", asked: 0, finished: 0, suspect() {} },
    accepts: (epoch) => epoch === checkIns.expected,
    ask: () => ++checkIns.asked,
    isAwaiting: (number = 0) => checkIns.finished < number,
  };
  const around = {
    ...{ runtime, controller, checkIns, active: true },
    lane: new Lane({ capacity, batchSize, namesOnly, patienceMs: PATIENCE_MS }),
    alarms: new Alarms(clock, runtime.backlog),
    inputOf: (_primary, input) => view.get(nameOf(input)) ?? null,
    childListsOf: () => [CHILDREN],
    resubscribe(reader, _old, next) {
      if (next.length > 0) readers.set(reader, next.map(nameOf));
      else readers.delete(reader);
    },
    alert: (_primary, alert) => alerts.push(alert),
    deliver: ({ name }, sending) => new Promise((take, fail) => sent.push({ name, ...sending, take, fail })),
  };
  let changes = 0;

  function primaryIn(namespace, name, value = 0) {
    const metadata = { namespace, name, uid: name, generation: 1 };
    const schedule = new Schedule(around, metadata);
    let object = { metadata, spec: { value } };
    const show = (fields) => schedule.update((object = { ...object, ...fields }));
    function receipt({ wakeInMs = 10 * HOUR, reads = [], ...fields } = {}) {
      return formatReceipt({
        ...{ v: 2, hint: `hint-${++changes}`, uid: name, generation: object.metadata.generation, epoch: "e1" },
        ...{ at: clock.now(), wakeAt: clock.now() + wakeInMs, wake: "resync", failures: 0 },
        self: fingerprint(controller.primary, object),
        inputs: reads.map((input) => ({ ...input, fingerprint: around.inputOf(metadata, input) })),
        ...fields,
      });
    }
    const arrival = () => ({ now: clock.now(), resyncMs: controller.resyncMs, old: false });
    const change = (fields) => show({ metadata: { ...object.metadata, ...fields } });
    show({});
    return {
      schedule,
      change,
      edit: () =>
        show({
          metadata: { ...object.metadata, generation: object.metadata.generation + 1 },
          spec: { value: object.spec.value + 1 },
        }),
      poke: () => change({ annotations: { poked: `${++changes}` } }),
      answer: (fields) => show({ status: { receipts: { widget: receipt(fields) } } }),
      answerInObject(fields) {
        const stored = storedReceipt("object", receipt(fields), name);
        schedule.updateObject(answerOf(stored, arrival()), stored);
      },
    };
  }

  return {
    ...{ clock, sent, alerts, around, checkIns, readers, view, primaryIn },
    primary: (name = "a") => primaryIn("ns", name),
    causes: () => sent.map(({ cause }) => cause),
    changeInput(input, { readers: count = 1, object } = {}) {
      const change = { kind: "ConfigMap", key: `ns/${nameOf(input)}`, object, readers: count };
      view.set(nameOf(input), `${++changes}`);
      for (const [reader, names] of [...readers]) if (names.includes(nameOf(input))) reader.inputChanged(change);
    },
    take: () => (sent.at(-1).take(), clock.run(0)),
    fail: (error = new Error("the queue is down")) => (sent.at(-1).fail(error), clock.run(0)),
    /** Lets time pass until another hint is sent, and gives how long that took. */
    async untilNext(stepMs = 250) {
      const [from, count] = [clock.now(), sent.length];
      while (sent.length === count && clock.now() - from < HOUR) await clock.run(stepMs);
      return clock.now() - from;
    },
  };
}

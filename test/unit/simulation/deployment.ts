// The function's side of a simulated run: which code answers, and how hints and check-ins reach it.
import { requireAnswered } from "../../../shared/delivery/delivery.js";
import { briefingIn, messageFor } from "../../../shared/delivery/sqs/message.js";
import { answerCheckIn } from "../../../shared/pass/hosted.js";
import { checkInWrite } from "../../../shared/protocol/check-in.js";
import { parseHint } from "../../../shared/protocol/hint.js";
import { noticeWrite } from "../../../shared/protocol/notice.js";
import { pause } from "../../../shared/runtime/clock.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { connectionTo } from "./network.js";

/** `local` and `relay` carry the whole briefing and see how a pass ends. `relay` and `sqs` prefetch. */
export const DELIVERIES = ["local", "relay", "sqs"];
/** On `sqs`, an answer is queued and then written to the cluster. With `lost`, no check-in ever arrives. */
export const CHECK_INS = ["off", "answered", "ignored", "lost"];
export const PATIENCE_MS = 50_000;

/** A hint as a forwarder that reads only version 1 sends it, and as a function that writes only version 1 reads it. */
export const asVersion1 = ({ v, id, cluster, controller, namespace, name, uid, cause }) => ({
  ...{ v, id, cluster, controller, namespace, name, uid, cause },
});

/**
 * `deployed.versions` are the functions that answer, each as `{ fn, old }`, while `deployed.up` is set. `pass` runs
 * one of them. `deployed.underWay` counts the passes and check-ins that are still to end.
 */
export function deliveryTo(world, deployed, { delivery, checkIns, pass }) {
  const { clock, random, chaos } = world;
  const queued = delivery === "sqs";

  async function arrive(handle) {
    deployed.underWay++;
    await pause(clock, random() * (chaos.strikes("lateHint") ? 180_000 : 50));
    const version = deployed.versions[Math.floor(random() * deployed.versions.length)];
    return handle(version).finally(() => deployed.underWay--);
  }

  function run(sent, given) {
    const hint = queued ? parseHint(messageFor(sent, given)) : sent;
    const briefing = queued ? given && briefingIn(hint) : given;
    return arrive(async ({ fn, old }) => {
      if (old) return pass(fn, asVersion1(hint), {});
      const outcome = await pass(fn, hint, { briefing, prefetch: delivery !== "local" });
      const notice = { cause: outcome.cause, ran: Boolean(outcome.receipt) };
      if (outcome.result === "unanswered" && hint.notify)
        await connectionTo(world).call(noticeWrite(hint.notify, hint, notice, clock.now()));
      return outcome;
    });
  }

  async function answer(hint, { fn, old }) {
    if (old || checkIns === "ignored") return "ignored";
    const reply = await answerCheckIn(fn, hint, {}, silentLog);
    if (queued && hint.install)
      await connectionTo(world).call(checkInWrite(hint.install, fn.description.name, hint, reply, clock.now()));
    return reply;
  }

  return {
    capacity: 4,
    patienceMs: PATIENCE_MS,
    namesOnly: queued,
    oneWay: queued,
    async send(hint, _signal, briefing) {
      if (!deployed.up && !queued) throw new Error("the function is down");
      const copies = !deployed.up || chaos.strikes("droppedHint") ? 0 : chaos.strikes("repeatedHint") ? 2 : 1;
      const [first] = Array.from({ length: copies }, () => run(hint, briefing));
      if (first && !queued) requireAnswered(await first);
    },
    async checkIn(hint) {
      const lost = !deployed.up || checkIns === "lost" || chaos.strikes("lostCheckIn");
      if (chaos.strikes("queueDown") || (lost && !queued)) throw new Error("the function cannot be reached");
      const answering = lost ? undefined : arrive((version) => answer(hint, version));
      return queued ? "queued" : answering;
    },
  };
}

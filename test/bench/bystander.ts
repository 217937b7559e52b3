// The time of an edit that has nothing to do with a load, with and without that load.
import { setTimeout as sleep } from "node:timers/promises";
import { holdsWithin, openCrowd, within } from "./crowd.js";
import { percentile } from "./samples.js";

const EDITS = 15;
const WARM_UP_ROUNDS = 4;
const EDIT_LIMIT_MS = 30_000;
/** An edit does not wait longer than this for the one before it, or a slow one would outlast the load alone. */
const OVERLAP_MS = 200;
const MOST_RENEWALS = 2 * EDITS;
const RENEWAL_LIMIT_MS = 60_000;

/** Each edit of a round goes to an object of its own, so that edits can overlap and none meets a rate limit. */
export const openBystanders = (lab, beside) => openCrowd(lab, EDITS, beside);

/** A load of passes is under way once the first has ended, and while a quarter are still to come. */
export const passesOf = (crowd, renew) => ({
  renew,
  isUnderWay: () => crowd.waiting() < crowd.size && crowd.waiting() >= crowd.size / 4,
});

/** The median of a round of edits. One counts only if the load was under way when it was sent and when it was stored. */
async function medianEdit(bystanders, { isUnderWay, renew }) {
  const times = [];
  for (let renewals = 0; times.length < EDITS;) {
    if (!(await isUnderWay())) {
      if (!renew || ++renewals > MOST_RENEWALS) throw new Error(`the load lasted for only ${times.length} edits`);
      await renew();
      if (!(await holdsWithin(RENEWAL_LIMIT_MS, isUnderWay))) throw new Error("the load did not get under way");
    }
    const started = performance.now();
    const { done } = await bystanders.edit(times.length);
    const time = within(EDIT_LIMIT_MS, done).then((ended) => (ended ? performance.now() - started : EDIT_LIMIT_MS));
    if (await isUnderWay()) times.push(time);
    await within(OVERLAP_MS, time);
    await sleep(10);
  }
  return percentile(await Promise.all(times), 50);
}

/** Creates the bystanders, warms the code up, and returns their median edit with no load. */
export async function timeUnloaded(bystanders) {
  await bystanders.createAll(() => ({ value: "first" }), "first");
  await bystanders.mustSettle();
  const round = () => medianEdit(bystanders, { isUnderWay: () => true });
  for (let i = 0; i < WARM_UP_ROUNDS; i++) await round();
  const ms = await round();
  // Every ratio to it would look good.
  if (ms >= EDIT_LIMIT_MS) throw new Error("the edits were not answered even with no load");
  return ms;
}

/** `load` has `isUnderWay`, and `renew` if it can be started again. */
export async function recordLoaded(bystanders, load, unloadedMs, measure, record) {
  const ms = await medianEdit(bystanders, load);
  record(`${measure}UnloadedMs`, unloadedMs);
  record(`${measure}Ms`, ms, { gaveUp: ms >= EDIT_LIMIT_MS });
}

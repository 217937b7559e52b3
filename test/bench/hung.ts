// An edit in one cluster, while another cluster's passes hang in the function that both share.
import { openBystanders, recordLoaded, timeUnloaded } from "./bystander.js";
import { sharedWorker } from "./contenders.js";
import { holdsWithin, openCrowd } from "./crowd.js";

/** How long a primary gets to reach its step before the next is made. Once no instance is free, none does. */
const START_MS = 200;

async function busyPrimaries(running) {
  const reply = await fetch(`${await running.monitorUrl()}/metrics`, { signal: AbortSignal.timeout(10_000) });
  return Number(/^rouse_busy_primaries (\d+)$/m.exec(await reply.text())?.[1]);
}

export async function measureHung(lab, _name, { load: { hung } }, record) {
  const [crowd, bystanders] = [await openCrowd(lab, hung), await openBystanders(lab)];
  const running = await sharedWorker(lab, "crowd", [crowd.namespace, bystanders.namespace]);
  const unloadedMs = await timeUnloaded(bystanders);

  const hanging = () => running.passes.total("a step hangs").count - running.passes.total("a step was stopped").count;
  // One by one, so that each comes in a batch of its own and takes a whole instance.
  for (let index = 0; index < hung; index++) {
    const before = hanging();
    await crowd.create(index, { hang: true }, "");
    await holdsWithin(START_MS, () => hanging() > before);
  }
  const isUnderWay = async () => hanging() > 0 && (await busyPrimaries(running)) === hung;
  await holdsWithin(10 * START_MS, isUnderWay);
  await recordLoaded(bystanders, { isUnderWay }, unloadedMs, "hung", record);
  await running.stop();
}

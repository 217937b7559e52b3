// One ConfigMap changes, and many primaries read it: what that costs, and how long an edit waits meanwhile.
import { ConfigMap } from "../../shared/index.js";
import { openBystanders, passesOf, recordLoaded, timeUnloaded } from "./bystander.js";
import { openCrowd, serve } from "./crowd.js";

const SHARED = "shared";
/** For the few only: cold code would weigh ten times as much on them, and hide a cost that grows faster than the count. */
const WARM_UPS = 3;

async function openReaders(lab, size) {
  const crowd = await openCrowd(lab, size);
  const share = (value) => crowd.client.apply(ConfigMap, { metadata: { name: SHARED }, data: { value } });
  await share("first");
  await crowd.populate(() => ({ shared: SHARED }), "first");
  function change() {
    const value = lab.newName("value");
    for (let index = 0; index < size; index++) crowd.expect(index, value);
    return share(value);
  }
  return { crowd, change };
}

async function costOfChange(lab, name, size, warmUps) {
  const { crowd, change } = await openReaders(lab, size);
  const running = await serve(lab, name, crowd);
  for (let i = 0; i < warmUps; i++) await change().then(crowd.mustSettle);
  await running.quiet();
  const meter = async () => ({
    ...(await lab.apiWork()),
    seconds: running.processes.reduce((sum, each) => sum + each.cpuSeconds(), 0),
  });
  const before = await meter();
  await change();
  const gaveUp = !(await crowd.settles());
  if (!gaveUp) await running.quiet();
  const after = await meter();
  await running.stop();
  const used = Object.fromEntries(Object.keys(after).map((key) => [key, after[key] - before[key]]));
  // Each pass reads the ConfigMap, so a smaller count means that the metrics have changed their names.
  if (!gaveUp && used.objectsRead < size) throw new Error(`${size} passes read only ${used.objectsRead} objects`);
  return { ...used, gaveUp };
}

export async function measureFanOut(lab, name, { load: { primaries } }, record) {
  const few = await costOfChange(lab, name, primaries / 10, WARM_UPS);
  const many = await costOfChange(lab, name, primaries, 0);
  const measures = { seconds: "Seconds", serverSeconds: "ServerSeconds", objectsRead: "Reads" };
  for (const [key, measure] of Object.entries(measures)) {
    record(`fanOutFew${measure}`, few[key]);
    record(`fanOut${measure}`, many[key], { gaveUp: few.gaveUp || many.gaveUp });
  }
}

export async function measureTurns(lab, name, { load: { primaries } }, record) {
  const { crowd, change } = await openReaders(lab, primaries);
  const [elsewhere, alongside] = [await openBystanders(lab), await openBystanders(lab, crowd)];
  const running = await serve(lab, name, crowd, elsewhere);
  const [elsewhereMs, alongsideMs] = [await timeUnloaded(elsewhere), await timeUnloaded(alongside)];
  const load = passesOf(crowd, change);
  await recordLoaded(elsewhere, load, elsewhereMs, "elsewhere", record);
  await recordLoaded(alongside, load, alongsideMs, "alongside", record);
  await running.stop();
}

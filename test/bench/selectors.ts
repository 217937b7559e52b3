// What Pods cost a forwarder when many primaries list Pods, and none of their selectors matches.
import { setTimeout as sleep } from "node:timers/promises";
import { Pod, ServiceAccount } from "../../shared/index.js";
import { CLIENTS, openCrowd, serve } from "./crowd.js";
import { inParallel } from "./processes.js";

/** As the rendered probes allow. */
const PROBE_LIMIT_MS = 5000;
const PROBE_EVERY_MS = 500;
/** Work that the forwarder has put off for a moment is counted too. */
const AFTERMATH_MS = 1000;

const term = (key, operator, ...values) => ({ key, operator, ...(values.length > 0 && { values }) });
const UNRELATED = { app: "other", tier: "batch", zone: "a" };

/** None matches `UNRELATED`. `own` is a word that only one primary uses, or the same word for all. */
const OPERATORS = [
  (own) => [term("app", "In", `a-${own}`, `b-${own}`)],
  (own) => [term("tier", "NotIn", "batch", own)],
  (own) => [term(`role-${own}`, "Exists")],
  (own) => [term("tier", "DoesNotExist"), term(`skip-${own}`, "DoesNotExist")],
  (own) => [
    term("app", "In", "other", own),
    term("zone", "Exists"),
    term("role", "DoesNotExist"),
    term("tier", "NotIn", "batch"),
  ],
];
const ONE_VALUE = [(own) => [term("app", "In", `a-${own}`)]];

/** Goes round the forms, by turns with a word of the primary's own and with the shared one. */
function selectorFor(forms, index) {
  const own = Math.floor(index / forms.length) % 2 === 0 ? `p${index}` : "all";
  return { matchExpressions: forms[index % forms.length](own) };
}

/** Asks for /healthz until the function that it returns is called. That resolves to the number of probes that failed. */
function startProbing(url) {
  const answers = [];
  const probe = () =>
    fetch(`${url}/healthz`, { signal: AbortSignal.timeout(PROBE_LIMIT_MS) }).then(
      ({ ok }) => ok,
      () => false,
    );
  const timer = setInterval(() => answers.push(probe()), PROBE_EVERY_MS).unref();
  return async () => {
    clearInterval(timer);
    return (await Promise.all(answers)).filter((ok) => !ok).length;
  };
}

async function createPodsBeside(lab, name, forms, size, pods) {
  const crowd = await openCrowd(lab, size);
  await crowd.populate((index) => ({ selector: selectorFor(forms, index) }), "0");
  await crowd.client.until(ServiceAccount, "default");
  // No scheduler has this name, so each Pod is written once.
  const spec = { schedulerName: "none", containers: [{ name: "main", image: "none" }] };
  const createPod = (pod, labels) =>
    crowd.client.create(Pod, { metadata: { name: pod, labels: { ...UNRELATED, pod, ...labels } }, spec });

  const running = await serve(lab, name, crowd);
  await running.quiet();
  const [forwarder] = running.processes;
  const stopProbing = startProbing(await running.monitorUrl());
  const before = forwarder.cpuSeconds();
  await inParallel(pods, CLIENTS, (index) => createPod(`pod-${index}`));
  // Only the first primary selects this one. Its pass shows that the forwarder has seen all the Pods before it.
  crowd.expect(0, "1");
  await createPod("last", { app: "a-p0" });
  const gaveUp = !(await crowd.settles());
  await sleep(AFTERMATH_MS);
  const seconds = forwarder.cpuSeconds() - before;
  const failedProbes = await stopProbing();
  await running.stop();
  return { seconds, gaveUp, failedProbes, leasesLost: forwarder.total("no longer leading").count };
}

export async function measureSelectors(lab, name, { load: { primaries, pods } }, record) {
  const few = await createPodsBeside(lab, name, OPERATORS, primaries / 10, pods);
  const plain = await createPodsBeside(lab, name, ONE_VALUE, primaries, pods);
  const many = await createPodsBeside(lab, name, OPERATORS, primaries, pods);
  const gaveUp = few.gaveUp || plain.gaveUp || many.gaveUp;
  record("selectorsFewSeconds", few.seconds);
  record("selectorsPlainSeconds", plain.seconds);
  record("selectorsSeconds", many.seconds, { gaveUp });
  for (const measure of ["leasesLost", "failedProbes"]) record(measure, few[measure] + plain[measure] + many[measure]);
}

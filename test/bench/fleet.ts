// A real hub with simulated members, and the memory of a real member.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { INSTALL } from "../../infra/install/names.js";
import { TestClient } from "../../infra/testing/client.js";
import { connectAs } from "../../infra/testing/cluster.js";
import { eventually } from "../../infra/testing/eventually.js";
import { FleetApp, Member, MemberReport, Parcel } from "../../shared/fleet/index.js";
import { hubNamespaceOf, MEMBER_OBJECT, PARCELS_NAMESPACE, SECRETS_NAMESPACE } from "../../shared/fleet/names.js";
import { Namespace, Secret, ServiceAccount } from "../../shared/index.js";
import { CONTENDERS, MEMBERS } from "./contenders.js";
import { rouse } from "./lab.js";
import { inParallel } from "./processes.js";
import { bareNode, residentAfter } from "./scale.js";
import { simulateMember } from "./simulated-member.js";

const PATIENCE_MS = 10 * 60_000;
/** In units of `silentAfter`: the window in which a member's liveness may be checked once. By default it is 5 minutes. */
export const WINDOW = 5 / 6;
export const MEMBER_APPS = 10;

/** A Deployment, a Service, a ConfigMap with a value of the member's, and a Secret. It has the default rollout. */
function appOf(name, selector, release) {
  const [metadata, labels] = [{ name }, { app: name }];
  const template = { metadata: { labels }, spec: { containers: [{ name: "main", image: `shop:${release}` }] } };
  const manifests = [
    { apiVersion: "apps/v1", kind: "Deployment", metadata, spec: { selector: { matchLabels: labels }, template } },
    { apiVersion: "v1", kind: "Service", metadata, spec: { selector: labels, ports: [{ port: 80 }] } },
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { shop: "${member.name}", rest: "x".repeat(2048) } },
  ];
  return { metadata, spec: { selector: { matchLabels: selector }, manifests, secrets: [{ from: "password", name }] } };
}

async function openHub(lab) {
  const client = new TestClient(lab.admin, SECRETS_NAMESPACE);
  for (const name of [SECRETS_NAMESPACE, PARCELS_NAMESPACE, INSTALL.namespace])
    await client.apply(Namespace, { metadata: { name } });
  await client.apply(Secret, { metadata: { name: "password" }, stringData: { value: "open sesame" } });
  const running = await CONTENDERS.local(lab, undefined, { functions: ["fleet"] });

  /** Gives the time until the hub shows every member as healthy at the new release. */
  async function rollOut(app, members) {
    const started = performance.now();
    const { metadata } = await client.apply(FleetApp, app);
    const isDone = ({ status }) =>
      status?.observedGeneration === metadata.generation &&
      status.completedRevision === status.revision &&
      status.summary === `${members}/${members} healthy`;
    const limit = AbortSignal.timeout(PATIENCE_MS);
    const done = new AbortController();
    const { name, resourceVersion } = metadata;
    const request = { resource: FleetApp.resource, fieldSelector: `metadata.name=${name}`, resourceVersion };
    const onEvent = ({ object }) => isDone(object) && done.abort();
    await lab.admin.watch(
      { ...request, timeoutSeconds: PATIENCE_MS / 1000 },
      onEvent,
      AbortSignal.any([limit, done.signal]),
    );
    if (!done.signal.aborted) throw new Error(`the rollout of ${name} did not end`);
    return (performance.now() - started) / 1000;
  }
  return { client, running, rollOut };
}

async function joinSimulated(lab, { client }, name, silentAfter) {
  const namespace = hubNamespaceOf(name);
  await client.create(Member, { metadata: { name, labels: { simulated: "yes" } }, spec: { silentAfter } });
  await client.until(MemberReport, MEMBER_OBJECT, undefined, { namespace });
  const account = { resource: ServiceAccount.resource, namespace, name: MEMBER_OBJECT };
  const minted = await lab.admin.call({
    verb: "create",
    ...account,
    subresource: "token",
    body: { spec: { expirationSeconds: 86_400 } },
  });
  const connection = connectAs(lab.sandbox, minted.body.status.token);
  const read = { verb: "list", resource: Parcel.resource, namespace };
  await eventually(`the role of ${name}`, async () => (await connection.call(read)).code === 200);
  return simulateMember(name, connection);
}

/** Waits until the hub shows each member's latest facts, since those cost passes too, and has come to rest. */
async function settle({ client, running }, members) {
  const isShown = (live) => {
    const { counts } = live?.status?.facts ?? {};
    return counts?.failing === 0 && counts.primaries === members.get(live.metadata.name).parcels.size;
  };
  const check = async () => (await client.list(Member, { labels: { simulated: "yes" } })).every(isShown) || sleep(1000);
  await eventually("the members' facts", check, PATIENCE_MS);
  await running.quiet();
}

/** Each repeat places a new app on all members, and then changes it. */
async function measureRollouts(hub, members, name, record) {
  for (const [release, what] of ["place", "change"].entries()) {
    const before = hub.running.passCount();
    const seconds = await hub.rollOut(appOf(name, { simulated: "yes" }, release), members.size);
    const image = ({ parcels }) => parcels.get(name).spec.manifests[0].spec.template.spec.containers[0].image;
    if (![...members.values()].every((member) => image(member) === `shop:${release}`))
      throw new Error("a member lacks the release that the hub shows as rolled out");
    await settle(hub, members);
    const passes = hub.running.passCount() - before;
    console.error(`  ${what} ${name} on ${members.size} members: ${seconds.toFixed(1)} s, ${passes} passes`);
    record(`${what}Seconds`, seconds);
    record(`${what}Passes`, passes / members.size);
  }
}

/** Counts the passes while members only send heartbeats, until a whole window has followed each one's first check. */
async function measureRest({ running }, members, silentMs, record) {
  const heartbeats = () => [...members.values()].reduce((sum, { seen }) => sum + seen.heartbeats, 0);
  const [before, passes, windowMs] = [heartbeats(), [], WINDOW * silentMs];
  const isLiveness = ({ controller, cause }) => controller === "fleet-member" && cause === "timer";
  const checksOfEach = () =>
    [...members.keys()].map((name) =>
      passes.filter((pass) => isLiveness(pass) && pass.name === name).map(({ time }) => Date.parse(time)),
    );
  running.passes.onEntry = (entry) => entry.hint && passes.push(entry);
  await eventually(
    "a check of each member's liveness",
    () => checksOfEach().every(({ length }) => length > 0),
    2 * silentMs,
  );
  await sleep(windowMs);
  running.passes.onEntry = undefined;
  const most = checksOfEach().flatMap((times) =>
    times.map((from) => times.filter((time) => time >= from && time < from + windowMs).length),
  );
  record("restHeartbeats", heartbeats() - before);
  record("heartbeatPasses", passes.filter((pass) => !isLiveness(pass)).length);
  record("livenessPasses", Math.max(...most));
}

/** One hub grows from a tenth of the members to all of them. The long rest is left out if it would pass `endsAt`. */
export async function measureFleet(lab, { repeats, fleet: { members: many, silentSeconds } }, record, endsAt) {
  const hub = await openHub(lab);
  const members = new Map();
  try {
    for (const [size, count] of Object.entries({ few: many / 10, many })) {
      const had = members.size;
      await inParallel(count - had, 8, async (index) => {
        const name = `shop-${had + index}`;
        members.set(name, await joinSimulated(lab, hub, name, `${silentSeconds}s`));
      });
      await settle(hub, members);
      // A slow start would weigh on the few alone, and hide time that grows faster than the count.
      if (size === "few") await measureRollouts(hub, members, "warm-up", () => {});
      for (let repeat = 0; repeat < repeats; repeat++)
        await measureRollouts(hub, members, lab.newName("app"), (measure, value) =>
          record("hub", `${size}-${measure}`, value),
        );
    }
    const silentMs = silentSeconds * 1000;
    if (performance.now() + (1 + WINDOW) * silentMs < endsAt)
      await measureRest(hub, members, silentMs, record.bind(null, "hub"));
    const [warning] = [...members.values()].flatMap(({ seen }) => seen.warnings);
    // An overloaded machine can make a watch time out. Each rollout has been checked, so the figures stand.
    if (warning) console.error(`  a link warned: ${warning}`);
  } finally {
    await Promise.all([...members.values()].map((member) => member.stop()));
    await hub.running.stop();
  }
}

/** A member that has been sent its apps and a change to each, and has come to rest, beside a Node that does nothing. */
export async function measureMemberMemory(lab, { repeats }, record) {
  const hub = await openHub(lab);
  const file = join(lab.folder, "hub.kubeconfig");
  await rouse(
    "fleet",
    "join",
    "box",
    "--label",
    "real=yes",
    "--hub-file",
    file,
    "--kubeconfig",
    lab.sandbox.kubeconfig,
  );
  let release = 0;
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const [who, start] of Object.entries(MEMBERS)) {
      const [bare, member] = [bareNode(), await start(lab, file)];
      await hub.client.until(Member, "box", ({ status }) => status?.facts);
      for (const next of [++release, ++release])
        await inParallel(MEMBER_APPS, MEMBER_APPS, (index) =>
          hub.rollOut(appOf(`real-${index}`, { real: "yes" }, next), 1),
        );
      await member.quiet();
      record(who, "memberMb", await residentAfter(member.processes[0]));
      if (who === "install") record("node", "memberMb", await bare.residentMb());
      await Promise.all([bare.stop(), member.stop()]);
    }
  }
  await hub.running.stop();
}

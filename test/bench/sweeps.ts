// What a cluster with no pod costs: the packaged Lambdas `sweep` and `nudge`, on Lambda's Node and far from the cluster.
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { CheckpointStore, pack, unpack } from "../../infra/sweep/checkpoint.js";
import { COALESCE_MS } from "../../infra/sweep/nudge.js";
import { TestClient } from "../../infra/testing/client.js";
import { eventually } from "../../infra/testing/eventually.js";
import { Secret, Service } from "../../shared/index.js";
import { listAndWatch } from "../../shared/kube/watch.js";
import { runCli } from "../support/cli.js";
import { startPodlessStack } from "../system/aws-podless-stack.js";
import { createProject } from "../system/aws-project.js";
import { FUNCTION_MB } from "./changes.js";
import { ROUND_TRIP_MS } from "./cloud.js";
import { openEstate, Session } from "./estate.js";
import { BUNDLED } from "./lab.js";
import { openLink } from "./link.js";
import { cpuMsOf, peakMbOf, run } from "./processes.js";

/** Lambda gives a whole vCPU for 1,769 MB, and its share of one for less. */
const CPU_SHARE = FUNCTION_MB / 1769;
const CLUSTER = "bench";
const INSTALL_NAMESPACE = "rouse-system";
const SETTLE_MS = 600_000;
const WARM_UPS = 3;

/** A burst of changes can outrun the API server's history. The sweep then lists everything, and counts as it is. */
const IDLE = { results: ["idle", "quiet"], hasPasses: false };
const FULL = { results: ["quiet"], hasPasses: false };
const BUSY = { results: ["quiet"], hasPasses: true };

/** The time if no work overlapped a wait, and all of it were slowed to Lambda's share of a core. */
const slowed = (ms, cpuMs) => ms + cpuMs * Math.max(0, 1 / CPU_SHARE - 1);
const gbSecondsOf = (ms) => (ms / 1000) * (FUNCTION_MB / 1024);

/** Packages, registers and installs as docs/guides/aws.md says. The webhook of the nudge is there only inside `nudging`. */
async function deploy(lab, context) {
  const project = createProject();
  context.onTestFinished(project.remove);
  const packaged = await project.package({ sqs: "none", relay: "none", sweep: BUNDLED.join() });
  if (packaged.code !== 0) throw new Error(packaged.output);
  const stack = await startPodlessStack(context, project);
  const nudgeUrl = stack.renderFlags.find((flag) => flag.startsWith("--sweep-url=")).split("=")[1];
  const [toCluster, toNudge] = await Promise.all([lab.sandbox.server, nudgeUrl].map(openLink));
  context.onTestFinished(() => [toCluster, toNudge].forEach((link) => link.close()));

  async function rouse(args, input) {
    const env = { ...stack.env, KUBECONFIG: lab.sandbox.kubeconfig };
    const { code, stdout, stderr } = await runCli(context, args, { cwd: project.dir, env, input });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }
  const kubectl = (documents, ...args) =>
    run(lab.sandbox.kubectl, [
      ...[`--kubeconfig=${lab.sandbox.kubeconfig}`, `--cache-dir=${lab.folder}/kubectl`, ...args],
      ...["-f", lab.file("install.yaml", documents.join("---\n"))],
    ]);
  const apply = (documents) =>
    kubectl(documents, "apply", "--server-side", "--force-conflicts", "--field-manager=rouse");

  const render = ["render", "--podless", `--cluster=${CLUSTER}`, `--functions=${BUNDLED}`];
  await apply([await rouse([...render, "--account-only"])]);
  const install = new TestClient(lab.admin, INSTALL_NAMESPACE);
  const { data } = await install.until(Secret, "rouse-function-token", (secret) => secret.data?.token);
  await rouse(
    [
      "cluster",
      "add",
      CLUSTER,
      "--podless",
      "--token-file=-",
      `--server=${toCluster.url}`,
      `--ca-file=${lab.file("ca.crt", lab.sandbox.caData)}`,
    ],
    atob(data.token),
  );
  const documents = (await rouse([...render, ...stack.renderFlags, `--sweep-url=${toNudge.url}`])).split(/^---\n/m);
  const hooks = documents.filter((each) => /^kind: ValidatingWebhookConfiguration$/m.test(each));
  await apply(documents.filter((each) => !hooks.includes(each)));

  return {
    ...{ stack, toCluster, toNudge },
    setRoundTrip: (ms) => (toCluster.roundTripMs = toNudge.roundTripMs = ms),
    async nudging(action) {
      await apply(hooks);
      await action();
      await kubectl(hooks, "delete");
    },
  };
}

/** `rouse cost` adds the lines of metrics by itself, since they can be turned off. */
const loggedBytes = (stack) => JSON.stringify(stack.logs().filter(({ _aws }) => !_aws)).length;

/** The invocations that `action` caused, each with its billed time and its CPU time, and what crossed to the cluster. */
async function metered({ stack, toCluster }, action) {
  const cpuBefore = new Map(stack.instances.filter(({ free }) => free).map(({ pid }) => [pid, cpuMsOf(pid)]));
  const [from, logged] = [stack.invocations.length, loggedBytes(stack)];
  const started = stack.instances.length;
  const spent = (pid) => cpuMsOf(pid) - (cpuBefore.get(pid) ?? 0);
  const pids = () => [...cpuBefore.keys(), ...stack.instances.slice(started).map(({ pid }) => pid)];
  const cpuMsSoFar = () => pids().reduce((sum, pid) => sum + spent(pid), 0);
  const used = await toCluster.meter(() => action(cpuMsSoFar).then(stack.idle));
  const invocations = stack.invocations.slice(from).map((each) => ({
    ...each,
    ms: each.initMs + each.ms,
    cpuMs: spent(each.pid),
    peakMb: peakMbOf(each.pid),
  }));
  return {
    sweeps: invocations.filter(({ event }) => event.cluster),
    // The schedule's own invocation, or the nudge.
    starter: invocations.find(({ event }) => !event.cluster),
    used: { ...used, logKb: (loggedBytes(stack) - logged) / 1024 },
  };
}

/** Resolves when a watch shows that the session's status has answered a generation after `generation`. */
async function watchForStatus(lab, { metadata: { name, namespace, generation } }) {
  const stopping = new AbortController();
  const signal = AbortSignal.any([stopping.signal, lab.closing]);
  let shown;
  const put = ({ status }) => status?.observedGeneration > generation && shown?.();
  const selection = { resource: Session.resource, namespace, fieldSelector: `metadata.name=${name}` };
  await new Promise((listed) => listAndWatch(lab.admin, selection, { put, listed, remove() {} }, { signal }));
  return (onShown) => (shown = () => (stopping.abort(), onShown()));
}

async function openMeasures(lab, context, { repeats: runs, sweeps: { primaries, idleRuns } }, record) {
  const deployed = await deploy(lab, context);
  const { stack, toCluster, toNudge, setRoundTrip } = deployed;
  const estate = await openEstate(lab);
  const sweep = () => stack.invoke("sweep", { cluster: CLUSTER });
  const edit = () =>
    estate.home.patch(Session, "p-0", { spec: { session: { env: [{ name: "TURN", value: lab.newName("v") }] } } });

  function keep(who, { ms, cpuMs, peakMb }, more = {}) {
    const [gbSeconds, slowedGbSeconds] = [gbSecondsOf(ms), gbSecondsOf(slowed(ms, cpuMs))];
    for (const [name, value] of Object.entries({ ms, cpuMs, peakMb, gbSeconds, slowedGbSeconds, ...more }))
      record(who, `sweep-${name}`, value);
  }
  /** Keeps the figures of the one sweep that `action` causes, if it was of the expected sort. */
  async function keepSweep(who, { results, hasPasses, cold = false }, action) {
    const { sweeps, starter, used } = await metered(deployed, action);
    const seen = sweeps.map((each) => ({ cold: each.cold, ...each.result }));
    const fits = (each) => each.cold === cold && results.includes(each.result) && each.passes > 0 === hasPasses;
    if (seen.length !== 1 || !fits(seen[0])) throw new Error(`the sweeps for "${who}" were ${JSON.stringify(seen)}`);
    keep(who, sweeps[0], used);
    return { starter, listed: seen[0].result === "quiet" };
  }

  async function settle() {
    setRoundTrip(0);
    await eventually(
      "the cluster to be at rest",
      async () => {
        const [unready, outcome] = [await estate.unready(), await sweep()];
        if (unready.length > 0 || outcome.result !== "idle") throw new Error(JSON.stringify({ ...outcome, unready }));
        return true;
      },
      SETTLE_MS,
    );
    setRoundTrip(ROUND_TRIP_MS);
  }
  /** Instances that have only been idle, as in a cluster at rest. */
  async function measureIdle(who) {
    stack.coolDown();
    for (let i = 0; i < WARM_UPS; i++) await stack.tick().then(stack.idle);
    let lists = 0;
    for (let i = 0; i < idleRuns; i++) {
      await estate.churn();
      const { starter, listed } = await keepSweep(who, IDLE, stack.tick);
      if (who === "idle") keep("schedule", starter);
      if (listed) lists++;
    }
    record(who, "sweep-lists", lists);
  }
  /** As an hour without a change does. */
  async function measureFull(who, times) {
    const store = new CheckpointStore(lab.admin, INSTALL_NAMESPACE, Date.now);
    for (let i = 0; i < times; i++) {
      const read = await store.read();
      await store.write(read, { position: pack({ ...unpack(read.spec.position, z.unknown()), dueAt: 0 }) });
      await keepSweep(who, FULL, sweep);
    }
  }
  /** An edit to a session, from before it is sent. Cold, neither Lambda has an instance, nor the API server a connection. */
  async function measureNudged(who, cold) {
    await sleep(COALESCE_MS);
    if (cold) {
      stack.coolDown();
      toNudge.cut();
    }
    const whenShown = await watchForStatus(lab, await estate.home.get(Session, "p-0"));
    const took = {};
    const { starter } = await keepSweep(who, { ...BUSY, cold }, async (cpuMsSoFar) => {
      const [startedAt, before] = [performance.now(), toCluster.roundTrips()];
      whenShown(() => {
        took.statusMs = performance.now() - startedAt;
        took.slowedStatusMs = slowed(took.statusMs, cpuMsSoFar());
        took.statusRoundTrips = toCluster.roundTrips() - before;
      });
      await edit();
      took.writeMs = performance.now() - startedAt;
      await eventually("the edit's status", () => took.statusMs);
    });
    for (const [name, value] of Object.entries(took)) record(who, `sweep-${name}`, value);
    keep(cold ? "nudge, cold" : "nudge", starter);
  }

  return {
    async usual() {
      await settle();
      await estate.growTo(primaries);
      await settle();
      await measureIdle("idle");
      for (let i = 0; i < runs; i++) {
        stack.coolDown();
        await estate.churn();
        await keepSweep("idle, cold", { ...IDLE, cold: true }, sweep);
      }
      await measureFull("full", runs);
      for (let i = 0; i < runs; i++) {
        await estate.home.delete(Service, "p-5");
        await keepSweep("busy", BUSY, sweep);
      }
      await deployed.nudging(async () => {
        // The API server takes a moment to load the webhook.
        await eventually("a nudge", () => edit().then(() => stack.invocations.some(({ key }) => key === "nudge")));
        await stack.idle();
        for (let i = 0; i < runs; i++)
          await measureNudged("nudged, cold", true).then(() => measureNudged("nudged", false));
      });
    },
    async large() {
      await estate.growTo(primaries * 10);
      await settle();
      await measureIdle("idle, large");
      await measureFull("full, large", 1);
    },
  };
}

/** Two turns on one cluster, so that the second, which takes most of the time, cannot fail the first. */
export async function measureSweeps(lab, sizes, turn) {
  const endings = [];
  const context = { onTestFinished: (ending) => endings.push(ending), onTestFailed() {} };
  let current;
  let measures;
  await turn("sweeps", async (record) => {
    current = record;
    measures = await openMeasures(lab, context, sizes, (...sample) => current(...sample));
    await measures.usual();
  });
  if (measures) await turn("sweeps, ten times the objects", (record) => ((current = record), measures.large()));
  for (const ending of endings.toReversed()) await ending();
}

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { INSTALL } from "../../infra/install/names.js";
import { NODE_FLAGS } from "../../infra/install/node-flags.js";
import { here, rouse } from "./lab.js";
import { openLink } from "./link.js";
import { startNode } from "./processes.js";

const LEASES = { group: "coordination.k8s.io", version: "v1", plural: "leases" };
/** What `rouse render` and `rouse forward` together give a forwarder. */
const SMALL_HEAP = [...NODE_FLAGS.sqs, "--no-opt", "--heap-growing-percent=15"];

const QUIET_LIMIT_MS = 120_000;
const PASS_LINES = ["reconciled", "pass failed", "pass not answered"];

/**
 * Each contender starts its processes, the one that watches the cluster first. `passes` is the one that logs each pass,
 * and `billed` tells what Lambda would have charged for so far. With the option `linked`, `link` lies between the
 * function and the cluster.
 */
function group(processes, passes, billed, link) {
  const passCount = () => PASS_LINES.reduce((sum, message) => sum + passes.total(message).count, 0);
  return {
    ...{ processes, passes, billed, link, passCount },
    /** Where the first process serves /healthz and /metrics. */
    monitorUrl: async () => `http://127.0.0.1:${(await processes[0].logged("serving health and metrics")).port}`,
    /** Waits until no pass has run for a second. */
    async quiet() {
      const endsAt = Date.now() + QUIET_LIMIT_MS;
      for (let seen; passes && seen !== (seen = passCount());) {
        if (Date.now() > endsAt) throw new Error("the passes never came to rest");
        await sleep(1000);
      }
    },
    stop: () => Promise.all(processes.map((each) => each.stop())).then(() => link?.close()),
  };
}

/** With the flags that `rouse render` gives its Deployment, but listening on loopback. */
async function forwarder(lab, delivery, namespace, args, env, install = "default") {
  // The last one was killed, and so still holds the Lease.
  await lab.admin.call({ verb: "delete", resource: LEASES, namespace: install, name: INSTALL.lease });
  const replica = ["--leader-elect", `--install-namespace=${install}`, "--listen=127.0.0.1:0"];
  const scope = namespace ? ["-n", namespace] : [];
  return startNode([...NODE_FLAGS[delivery], lab.cli, ...args, ...replica, ...scope], { ...lab.podEnv, ...env });
}

const descriptions = (lab, functions) => [
  "--description",
  ...functions.map((name) => join(lab.built, name, "description.json")),
];
const peer = (lab, namespace, args, env) =>
  group([startNode(args, { KUBECONFIG: lab.sandbox.kubeconfig, NAMESPACE: namespace, ...env })]);

/** In the order of their turns: `local` next to the informer, with which it is compared most closely. */
export const CONTENDERS = {
  floor: async () => group([]),
  informer: async (lab, namespace, { smallHeap } = {}) =>
    peer(lab, namespace, [...(smallHeap ? SMALL_HEAP : []), lab.informer]),

  async local(lab, namespace, { built = lab.built, functions = ["bench"], env } = {}) {
    const args = ["run", "--built", built, "--functions", functions.join()];
    const both = await forwarder(lab, "local", namespace, args, env);
    await both.logged("watching");
    return group([both], both);
  },

  async sqs(lab, namespace, { functions = ["bench"], linked } = {}) {
    const link = linked ? await openLink(lab.sandbox.server) : undefined;
    const prefix = lab.newName("queue");
    const [url] = await Promise.all(functions.map((name) => lab.sqs.createQueue(`${prefix}-${name}`)));
    const queue = ["--queue-url", url.replace(`${prefix}-${functions[0]}`, `${prefix}-{function}`)];
    const worker = startNode([lab.cli, "worker", "--built", lab.built, "--functions", functions.join(), ...queue], {
      ...lab.podEnv,
      ...lab.sqs.env,
      ...(link && { KUBERNETES_SERVICE_PORT: new URL(link.url).port }),
    });
    const watcher = await forwarder(
      lab,
      "sqs",
      namespace,
      ["forward", ...descriptions(lab, functions), ...queue],
      lab.sqs.env,
    );
    await Promise.all([worker.logged("polling"), watcher.logged("watching")]);
    const billed = async () => ({
      // The worker deletes once for each batch, as Lambda invokes once for each.
      invocations: lab.sqsRequests.get("DeleteMessageBatch") ?? 0,
      functionMs: worker.total("reconciled").ms,
    });
    return group([watcher, worker], worker, billed, link);
  },

  async relay(lab, namespace, { functions = ["bench"], linked } = {}) {
    const serve = [
      "serve",
      "--built",
      lab.built,
      "--functions",
      functions.join(),
      "--registry",
      lab.registry,
      "--port",
      "0",
    ];
    const server = startNode(["--import", here("count-requests.js"), lab.cli, ...serve]);
    const { url } = await server.logged("serving");
    const link = linked ? await openLink(url) : undefined;
    const relay = ["--relay-url", `${link?.url ?? url}/{function}`, "--relay-key-file", lab.keyFile];
    const watcher = await forwarder(lab, "relay", namespace, ["forward", ...descriptions(lab, functions), ...relay]);
    await watcher.logged("watching");
    return group([watcher, server], watcher, async () => (await server.ask("billed")).billed, link);
  },

  pepr: async (lab, namespace) =>
    peer(lab, namespace, [here("peers/pepr.js")], { PEPR_WATCH_MODE: "true", LOG_LEVEL: "info" }),
};

/** One worker for several clusters. Each is a namespace of the one API server, with a name and a forwarder of its own. */
export async function sharedWorker(lab, fn, namespaces) {
  const registry = ["--registry", join(lab.folder, `${lab.newName("registry")}.json`)];
  const queue = ["--queue-url", await lab.sqs.createQueue(lab.newName("queue"))];
  const access = ["--kubeconfig", lab.sandbox.kubeconfig, "--token-file", join(lab.folder, "token"), "--any-sender"];
  for (const name of namespaces) await rouse("cluster", "add", name, ...registry, ...access);
  const work = ["worker", "--built", lab.built, "--functions", fn, ...queue, ...registry];
  const worker = startNode([lab.cli, ...work], lab.sqs.env);
  const watchers = await Promise.all(
    namespaces.map((name) => {
      const args = ["forward", ...descriptions(lab, [fn]), ...queue, "--cluster", name];
      return forwarder(lab, "sqs", name, args, lab.sqs.env, name);
    }),
  );
  await Promise.all([worker.logged("polling"), ...watchers.map((each) => each.logged("watching"))]);
  return group([...watchers, worker], worker);
}

/** As an author starts it: the installed command, from a kubeconfig, with no flags for Node. */
export async function fromKubeconfig(lab, namespace) {
  const args = [here("../../dist/cli.js"), "run", "--built", lab.built, "--functions", "bench", "-n", namespace];
  const both = startNode(args, { HOME: lab.folder, KUBECONFIG: lab.sandbox.kubeconfig });
  await both.logged("watching");
  return group([both], both);
}

async function linked(member) {
  await member.logged("linked to the hub");
  return group([member], member);
}

/** The ways to run a member, given its hub file. */
export const MEMBERS = {
  async install(lab, hub) {
    const args = ["run", "--built", lab.built, "--functions", "parcel", "--hub", hub];
    return linked(await forwarder(lab, "local", undefined, args, {}, INSTALL.namespace));
  },
  /** As the docs start it: the installed command, which bundles `parcel` from source, with no flags for Node. */
  kubeconfig(lab, hub) {
    const args = [here("../../dist/cli.js"), "run", "--functions", "parcel", "--hub", hub];
    return linked(startNode(args, { HOME: lab.folder, KUBECONFIG: lab.sandbox.kubeconfig }));
  },
};

/** The informer as the library comes, with no care taken for memory. Only its memory is measured. */
export const stockInformer = async (lab, namespace) =>
  peer(lab, namespace, [here("peers/informer.js")], { STOCK: "true" });

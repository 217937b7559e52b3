import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { MEMBER_CONTROLLER } from "../../shared/fleet/names.js";
import type { Connection, Transport } from "../../shared/kube/transport.js";
import { untilAborted } from "../../shared/runtime/shutdown.js";
import { messageOf } from "../../shared/runtime/text.js";
import type { Census } from "../forwarder/census.js";
import { Election } from "../forwarder/election.js";
import { startForwarder, type Forwarder, type ForwarderOptions } from "../forwarder/forwarder.js";
import type { Vitals } from "../forwarder/health.js";
import { forwarderPages, serveMetrics } from "../forwarder/monitor.js";
import { admissionOff, servesHooks } from "../install/hooks.js";
import { INSTALL } from "../install/names.js";
import { electionGrant } from "../install/rbac.js";
import type { Trial } from "../install/trial.js";
import type { Link } from "../link/link.js";
import { namespacesFor } from "../link/parcel-function.js";
import type { Hooks } from "../webhook/hooks.js";
import { checkGrants, checkRecords } from "./preflight.js";
import type { ReplicaFlags } from "./replica-options.js";
import { metricsByController, type ProcessTelemetry } from "./telemetry.js";

/** What makes the forwarder's cluster a member of a fleet. */
export interface Membership {
  name: string;
  census: Census;
  /** Throws if the link could not work in this cluster. It does not call the hub. */
  check(connection: Connection): Promise<void>;
  /** The transport for a function in this process. That of `parcel` keeps it from harming the install. */
  transportFor(fn: { name: string }, transport: Transport): Transport;
  /** Only a managed install has one. */
  startTrial(options: ForwarderOptions, signal: AbortSignal): Trial | undefined;
  link(options: ForwarderOptions): Link;
  close(): void;
}

async function electionFor({ connection, log, clock }: ForwarderOptions, flags: ReplicaFlags): Promise<Election> {
  const { installNamespace: namespace, leaseSeconds } = flags;
  await checkGrants(connection, [electionGrant(namespace)]);
  const identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  return new Election({ transport: connection, namespace, name: INSTALL.lease, identity, leaseSeconds, log, clock });
}

const isHub = ({ functions }: ForwarderOptions): boolean =>
  functions.some(({ description }) => description.controllers.some(({ name }) => name === MEMBER_CONTROLLER));

type ServedOptions = ForwarderOptions & { telemetry?: ProcessTelemetry };

async function forwardUntil(
  options: ServedOptions,
  signal: AbortSignal,
  replica?: ReplicaFlags,
  membership?: Membership,
  trial?: Trial,
): Promise<void> {
  const { connection, log } = options;
  const functions = options.functions.map(({ description }) => description.name).join();
  let forwarder: Forwarder | undefined;
  const members =
    replica?.listen && isHub(options) ? (await import("./fleet/metrics.js")).memberMetrics(options) : undefined;

  async function lead(term: AbortSignal): Promise<void> {
    if (term.aborted) return;
    forwarder = startForwarder({
      installNamespace: replica?.installNamespace ?? INSTALL.namespace,
      census: membership?.census,
      ...options,
      functions: options.functions.map((fn) => ({
        ...fn,
        namespaces: namespacesFor(fn.description, options.namespaces),
      })),
    });
    const link = membership?.link(options);
    void forwarder.synced.then(() => log.info("watching", { server: connection.server, functions }));
    members?.watchUntil(term);
    await untilAborted(term);
    await Promise.all([link?.stop(), forwarder.stop()]);
    forwarder = undefined;
  }

  const election = replica?.leaderElect ? await electionFor(options, replica) : undefined;
  const vitals = (): Vitals => ({
    stats: forwarder?.stats(),
    electionProblem: trial?.held ?? election?.problem,
    stopping: signal.aborted,
  });
  const pages = forwarderPages(
    options.cluster,
    vitals,
    () => metricsByController(options, forwarder) + (members?.text() ?? ""),
  );
  const monitor = replica?.listen && (await serveMetrics(replica.listen, pages));
  if (monitor) log.info("serving health and metrics", { port: monitor.port });
  try {
    await trial?.admitted;
    await (election ? election.run(lead, signal) : lead(signal));
  } finally {
    monitor?.close();
  }
}

/** What a command does before its forwarder starts. */
export interface Preparations {
  /** Changes the cluster. It waits for word that the API server can reach the hooks, since a new CRD may need them. */
  install?(): Promise<void>;
  /** Reads the cluster. The hooks are served by then, since a read may need a conversion. */
  check?(): Promise<void>;
  /** With it, the link runs for as long as the forwarder does. */
  membership?: Membership;
  /** Takes the place of the forwarder that runs until the signal. */
  instead?(): Promise<void>;
}

/** How long a replica goes on answering hooks after SIGTERM, while the cluster stops sending it requests. */
const DRAIN_MS = 3000;

async function hooksFor(
  options: ForwarderOptions,
  flags?: ReplicaFlags,
  prepare?: () => Promise<void>,
  trial?: Trial,
): Promise<Hooks | undefined> {
  const choice = { descriptions: options.functions.map(({ description }) => description), admission: flags?.admission };
  const off = admissionOff(choice);
  if (off) options.log.info(off);
  if (!flags || !servesHooks(choice)) return void (await prepare?.());
  const { serveHooks } = await import("./serve-hooks.js");
  const scope = { namespace: flags.installNamespace, served: options.namespaces ?? [], keepsSecret: true };
  return serveHooks({ ...options, ...scope, prepare, whyUnready: () => trial?.held }, flags);
}

/**
 * Runs a forwarder until `signal` aborts: all the time, or with `leaderElect` only while it holds the Lease. Hooks are
 * answered all the time.
 */
export async function serveForwarder(
  options: ServedOptions,
  signal: AbortSignal,
  replica?: ReplicaFlags,
  { install, check, membership, instead }: Preparations = {},
): Promise<void> {
  const hasPeers = replica?.leaderElect ?? replica?.webhookService;
  const trial = membership?.startTrial(options, signal);
  let hooks: Hooks | undefined;
  try {
    hooks = await hooksFor(options, replica, install, trial);
    if (hasPeers) signal.addEventListener("abort", () => void hooks?.stop(DRAIN_MS));
    await check?.();
    await membership?.check(options.connection);
    const descriptions = options.functions.map(({ description }) => description);
    await checkRecords(options.connection, descriptions, replica?.installNamespace ?? INSTALL.namespace);
    await (instead?.() ?? forwardUntil(options, signal, replica, membership, trial));
  } finally {
    await trial?.stop();
    await hooks?.stop();
    // A URL that ends with this process must not go on refusing the cluster's writes.
    if (!hasPeers)
      await hooks
        ?.withdraw()
        .catch((error: unknown) => options.log.warn("the hooks' address was not removed", { error: messageOf(error) }));
    await options.telemetry?.tracer?.flush();
    options.connection.close();
    membership?.close();
  }
  options.log.info("stopped");
}

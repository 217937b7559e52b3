import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { untilAborted } from "../../shared/runtime/shutdown.js";
import { Election } from "../forwarder/election.js";
import { startForwarder, type Forwarder, type ForwarderOptions } from "../forwarder/forwarder.js";
import type { Vitals } from "../forwarder/health.js";
import { startMonitor } from "../forwarder/monitor.js";
import { INSTALL } from "../install/names.js";
import { electionGrant } from "../install/rbac.js";
import { checkGrants } from "./preflight.js";
import type { ReplicaFlags } from "./replica-options.js";

async function electionFor({ connection, log, clock }: ForwarderOptions, flags: ReplicaFlags): Promise<Election> {
  const { installNamespace: namespace, leaseSeconds } = flags;
  await checkGrants(connection, [electionGrant(namespace)]);
  const identity = `${hostname()}_${randomBytes(4).toString("hex")}`;
  return new Election({ transport: connection, namespace, name: INSTALL.lease, identity, leaseSeconds, log, clock });
}

/** Runs a forwarder until `signal` aborts: all the time, or with `leaderElect` only while it holds the Lease. */
export async function serveForwarder(
  options: ForwarderOptions,
  signal: AbortSignal,
  replica?: ReplicaFlags,
): Promise<void> {
  const { connection, log } = options;
  const functions = options.functions.map(({ description }) => description.name).join();
  let forwarder: Forwarder | undefined;

  async function lead(term: AbortSignal): Promise<void> {
    if (term.aborted) return;
    forwarder = startForwarder({ installNamespace: replica?.installNamespace ?? INSTALL.namespace, ...options });
    void forwarder.synced.then(() => log.info("watching", { server: connection.server, functions }));
    await untilAborted(term);
    await forwarder.stop();
    forwarder = undefined;
  }

  const election = replica?.leaderElect ? await electionFor(options, replica) : undefined;
  const vitals = (): Vitals => ({
    stats: forwarder?.stats(),
    electionProblem: election?.problem,
    stopping: signal.aborted,
  });
  const monitor = replica?.listen && (await startMonitor(replica.listen, vitals));
  if (monitor) log.info("serving health and metrics", { port: monitor.port });
  try {
    await (election ? election.run(lead, signal) : lead(signal));
    log.info("stopped");
  } finally {
    monitor?.close();
    connection.close();
  }
}

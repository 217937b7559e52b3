import { connect } from "../../../shared/kube/connection.js";
import { causeOf, noAnswer } from "../../../shared/kube/errors.js";
import { kubeconfigAccess } from "../../../shared/kube/kubeconfig.js";
import type { Connection } from "../../../shared/kube/transport.js";
import { deadline, systemClock } from "../../../shared/runtime/clock.js";
import { logInAtTerminal } from "../connect.js";
import { checkReachable } from "../preflight.js";
import { clusterFlags } from "./advice.js";
import { DEFAULT_REQUEST_MS, type OperateFlags } from "./flags.js";
import { span } from "./output.js";

export interface Cluster {
  connection: Connection;
  context: string;
  /** From `-n`, else the context's. */
  namespace: string;
  /** The flags that chose it, as shell words. */
  chosenBy: string[];
}

function impatient(connection: Connection, ms: number): Connection {
  const reason = `no answer from ${connection.server} in ${span(ms)}`;
  return {
    ...connection,
    async call(call, signal) {
      const limit = deadline(systemClock, ms, reason, signal);
      const reply = await connection.call(call, limit.signal).finally(limit.release);
      return reply.code === 0 && causeOf(reply).endsWith(reason) ? noAnswer(reason) : reply;
    },
  };
}

export async function openCluster(flags: OperateFlags & { allContexts?: boolean }): Promise<Cluster> {
  const access = await kubeconfigAccess(flags);
  // A time that the user chose holds for the login too, and one cluster must not hold up a survey of all.
  if (flags.requestTimeout === DEFAULT_REQUEST_MS && !flags.allContexts) await logInAtTerminal(access);
  const connection = impatient(connect(access), flags.requestTimeout);
  await checkReachable(connection);
  return {
    connection,
    context: access.context,
    namespace: flags.namespace ?? access.namespace,
    chosenBy: clusterFlags(flags),
  };
}

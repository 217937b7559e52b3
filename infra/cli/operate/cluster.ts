import { connect } from "../../../shared/kube/connection.js";
import { noAnswer } from "../../../shared/kube/errors.js";
import { kubeconfigAccess } from "../../../shared/kube/kubeconfig.js";
import type { Connection, Reply } from "../../../shared/kube/transport.js";
import { deadline, systemClock } from "../../../shared/runtime/clock.js";
import { checkReachable } from "../preflight.js";
import { clusterFlags } from "./advice.js";
import type { OperateFlags } from "./flags.js";
import { span } from "./output.js";

export interface Cluster {
  connection: Connection;
  context: string;
  /** From `-n`, else the context's. */
  namespace: string;
  /** The flags that chose it, as shell words. */
  chosenBy: string[];
}

/** The limit also covers a credential plugin, which takes no signal. */
function impatient(connection: Connection, ms: number): Connection {
  const reason = `no answer from ${connection.server} in ${span(ms)}`;
  return {
    ...connection,
    call(call, signal) {
      const limit = deadline(systemClock, ms, reason, signal);
      const expired = new Promise<Reply>((resolve) =>
        limit.signal.addEventListener("abort", () => resolve(noAnswer(reason))),
      );
      return Promise.race([expired, connection.call(call, limit.signal)]).finally(limit.release);
    },
  };
}

export async function openCluster(flags: OperateFlags): Promise<Cluster> {
  const access = await kubeconfigAccess(flags);
  const connection = impatient(connect(access), flags.requestTimeout);
  await checkReachable(connection);
  return {
    connection,
    context: access.context,
    namespace: flags.namespace ?? access.namespace,
    chosenBy: clusterFlags(flags),
  };
}

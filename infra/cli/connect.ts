import { isatty } from "node:tty";
import { connect, type Access } from "../../shared/kube/connection.js";
import { kubeconfigAccess, type KubeconfigOptions } from "../../shared/kube/kubeconfig.js";
import type { Connection } from "../../shared/kube/transport.js";
import { checkReachable } from "./preflight.js";

/** At a terminal, runs the kubeconfig's plugin before any call's time starts, because a person may have to log in. */
export async function logInAtTerminal(access: Access): Promise<void> {
  if (access.waitsFor && isatty(0)) await access.credentials(false);
}

/** A connection that is known to work, and the context's default namespace. */
export async function connectOrExplain(
  options: KubeconfigOptions,
): Promise<{ connection: Connection; namespace: string; access: Access }> {
  const access = await kubeconfigAccess(options);
  await logInAtTerminal(access);
  const connection = connect(access);
  await checkReachable(connection);
  return { connection, namespace: access.namespace, access };
}

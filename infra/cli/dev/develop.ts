import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import { checkClusterName } from "../../../shared/protocol/hint.js";
import type { Log } from "../../../shared/runtime/log.js";
import { outliveStrayPromises, promptShutdownSignal } from "../../../shared/runtime/shutdown.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { authorsLines } from "../../build/authors-line.js";
import { findFunctions, type FunctionSource } from "../../build/sources.js";
import { forwarderPages, serveMetrics, type Address, type Monitor } from "../../forwarder/monitor.js";
import { prepareRecords } from "../../install/crds.js";
import { INSTALL } from "../../install/names.js";
import { recordsGrant } from "../../install/rbac.js";
import { kubectlAdvice } from "../../sandbox/advice.js";
import { startSandbox } from "../../sandbox/index.js";
import { connectOrExplain } from "../connect.js";
import { lacking } from "../preflight.js";
import type { WebhookFlags } from "../replica-options.js";
import { metricsByController, telemetryFor } from "../telemetry.js";
import { devHooks } from "./hooks.js";
import { generatedPermissions, ownPermissions } from "./permissions.js";
import { createReloader, type Reloader } from "./reloader.js";
import { sourceStamp } from "./saves.js";

const POLL_MS = 300;

export interface DevOptions extends KubeconfigOptions, WebhookFlags {
  functions?: string[];
  namespace?: string[];
  cluster: string;
  admin?: boolean;
  listen?: Address;
}

function firstCommand(sources: readonly FunctionSource[]): string | undefined {
  const samples = sources.map(({ entry }) => relative(".", join(entry, "..", "sample.yaml")));
  const sample = samples.find((path) => /^[\w./-]+$/.test(path) && existsSync(path));
  return sample && `kubectl apply -f ${sample}`;
}

async function reloadOnSave(reloader: Reloader, log: Log, signal: AbortSignal): Promise<void> {
  // Elsewhere only bundled functions run, and the folder could be as large as a home directory.
  const inProject = existsSync("functions");
  let loaded: string | undefined;
  while (!signal.aborted) {
    const stamp = inProject ? sourceStamp(".") : "";
    if (stamp !== loaded) {
      loaded = stamp;
      await reloader.reload().catch((error: unknown) => {
        if (!inProject) throw error;
        if (!signal.aborted) log.error("not loaded; save again when it is fixed", { error: messageOf(error) });
      });
    }
    await sleep(POLL_MS);
  }
}

/** Only a cluster that is named is used: the current context may be one that matters. */
export async function develop(options: DevOptions, log: Log): Promise<void> {
  const { functions, namespace: namespaces } = options;
  const cluster = checkClusterName(options.cluster);
  const sources = findFunctions(functions);
  const named = options.context !== undefined || options.kubeconfig !== undefined;
  const telemetry = await telemetryFor("forwarder", options.listen, log);
  const sandbox = named ? undefined : await startSandbox({ onProgress: (line) => log.info(line) });
  let monitor: Monitor | undefined;
  try {
    const signal = promptShutdownSignal();
    const own = await connectOrExplain(sandbox ? { kubeconfig: sandbox.kubeconfig } : options);
    const { connection } = own;
    if (sandbox) process.stdout.write(`\n${kubectlAdvice(sandbox, firstCommand(sources))}\n\n`);
    outliveStrayPromises(log, [{ locate: authorsLines }]);
    // In a cluster that is not its own, it creates no namespace, and keeps Receipt objects only if the account may.
    await prepareRecords(connection, log, sandbox && INSTALL.namespace);
    const lacks = await lacking(connection, [recordsGrant("forwarder", INSTALL.namespace)]);
    const installNamespace = lacks.length === 0 ? INSTALL.namespace : undefined;
    const onNewKinds = sandbox?.refreshGarbageCollector;
    const shared = { connection, functions, namespaces, cluster, log };
    const permissions = options.admin
      ? ownPermissions(connection)
      : generatedPermissions({ ...own, served: namespaces, inSandbox: !named, log });
    const reloader = createReloader({
      ...shared,
      permissions,
      installNamespace,
      onNewKinds,
      telemetry,
      hooks: devHooks({ ...options, ...shared }),
    });
    const pages = forwarderPages(
      cluster,
      () => ({ stats: reloader.forwarder()?.stats(), electionProblem: undefined, stopping: signal.aborted }),
      () => metricsByController({ cluster, telemetry }, reloader.forwarder()),
    );
    try {
      monitor = options.listen && (await serveMetrics(options.listen, pages));
      if (monitor) log.info("serving health and metrics", { port: monitor.port });
      await reloadOnSave(reloader, log, signal);
    } finally {
      await reloader.stop().finally(() => permissions.stop());
      connection.close();
    }
  } finally {
    monitor?.close();
    await Promise.all([telemetry.tracer?.flush(), sandbox?.stop()]);
  }
}

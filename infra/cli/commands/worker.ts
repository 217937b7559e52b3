import type { Command } from "commander";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import type { Registry } from "../../../shared/registry/registry.js";
import type { LogLevel } from "../../../shared/runtime/log.js";
import { outliveStrayPromises, shutdownSignal } from "../../../shared/runtime/shutdown.js";
import { repeated, urlsFor } from "../delivery-options.js";
import {
  builtOption,
  clusterOption,
  functionsOption,
  logFor,
  logLevelOption,
  positiveInteger,
  registryOption,
  withExample,
  withKubeconfig,
} from "../options.js";
import { UsageError } from "../usage.js";

interface WorkerFlags extends KubeconfigOptions {
  functions?: string[];
  built?: string;
  registry?: string;
  cluster: string;
  queueUrl: string[];
  concurrency: number;
  logLevel: LogLevel;
}

/** Without a registry there is one cluster, the kubeconfig's, and whoever may send to the queue speaks for it. */
async function clustersFor(flags: WorkerFlags): Promise<Pick<Registry, "findCluster" | "settingsOf" | "close">> {
  if (flags.registry) {
    if (flags.kubeconfig || flags.context)
      throw new UsageError("with --registry, --kubeconfig and --context have no use");
    const { openRegistry } = await import("../../../shared/registry/registry.js");
    const registry = openRegistry(flags.registry);
    const { size } = await registry.store.list("clusters");
    if (size === 0)
      logFor(flags).warn('no cluster is registered yet; see "rouse cluster add"', { registry: flags.registry });
    return registry;
  }
  const { connectOrExplain } = await import("../connect.js");
  const { connection } = await connectOrExplain(flags);
  return {
    findCluster: async (name) => (name === flags.cluster ? { transport: connection, allows: () => true } : undefined),
    settingsOf: () => async () => process.env,
    close: connection.close,
  };
}

async function work(flags: WorkerFlags): Promise<void> {
  const { sqsHandler } = await import("../../../shared/delivery/sqs/receive.js");
  const { pollQueue } = await import("../../../shared/delivery/sqs/poll.js");
  const { loadFunctions } = await import("../../build/load.js");
  const { queueFor } = await import("../queue.js");
  const log = logFor(flags);
  const hosted = await loadFunctions(flags.functions, flags.built);
  const urlOf = urlsFor(
    "sqs",
    flags,
    hosted.map(({ description }) => description),
  );
  const queues = hosted.map((fn) => ({ fn, ...queueFor(urlOf(fn.description.name)) }));
  const { findCluster, settingsOf, close } = await clustersFor(flags);
  const signal = shutdownSignal();
  outliveStrayPromises(log);
  await Promise.all(
    queues.map(({ fn, client, queueUrl }) => {
      const { name } = fn.description;
      log.info("polling", { function: name, queue: queueUrl });
      const handler = sqsHandler(fn, { findCluster, settings: settingsOf(name), log });
      return pollQueue({ client, queueUrl, handler, log, signal, concurrency: flags.concurrency }).finally(() =>
        client.destroy(),
      );
    }),
  );
  close();
}

export function addWorkerCommand(program: Command): void {
  const command = program
    .command("worker")
    .description("poll a queue and run the function's Lambda handler on what arrives")
    .addOption(functionsOption())
    .addOption(builtOption())
    .requiredOption(
      "--queue-url <url>",
      "the SQS FIFO queue; {function} stands for each function's name, or repeat it as name=url",
      repeated,
    )
    .option("--concurrency <n>", "batches at once, for each function", positiveInteger, 16)
    .addOption(registryOption())
    .addOption(clusterOption())
    .addOption(logLevelOption())
    .action(work);
  withExample(
    withKubeconfig(command),
    "rouse worker --functions amalthea --queue-url $QUEUE_URL --registry clusters.json",
    "rouse worker --functions amalthea --queue-url $QUEUE_URL --cluster prod --context prod",
  );
}

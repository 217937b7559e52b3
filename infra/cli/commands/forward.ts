import { Option, type Command } from "commander";
import type { Delivery } from "../../../shared/delivery/delivery.js";
import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import type { Transport } from "../../../shared/kube/transport.js";
import type { FunctionDescription } from "../../../shared/protocol/description.js";
import type { Log, LogLevel } from "../../../shared/runtime/log.js";
import { promptShutdownSignal } from "../../../shared/runtime/shutdown.js";
import {
  deliveryOf,
  hookUrlOption,
  unnamedCluster,
  urlsFor,
  withDeliveryOptions,
  type DeliveryFlags,
} from "../delivery-options.js";
import {
  builtOption,
  checkInOption,
  clusterOption,
  concurrencyOption,
  functionsOption,
  logFor,
  logLevelOption,
  namespacesOption,
  withExample,
  withKubeconfig,
} from "../options.js";
import { withReplicaOptions, type ReplicaFlags } from "../replica-options.js";
import { UsageError } from "../usage.js";

interface ForwardFlags extends KubeconfigOptions, DeliveryFlags, ReplicaFlags {
  description?: string[];
  functions?: string[];
  built?: string;
  relayKeyFile?: string;
  checkInSeconds: number;
  concurrency?: number;
  namespace?: string[];
  cluster: string;
  logLevel: LogLevel;
}

type Deliver = (description: FunctionDescription, url: string, transport: Transport) => Delivery;

async function bySqs(flags: ForwardFlags, descriptions: FunctionDescription[], log: Log): Promise<Deliver> {
  const { sqsDelivery } = await import("../../../shared/delivery/sqs/send.js");
  const { queueFor } = await import("../queue.js");
  const { hookedFunctions } = await import("../../install/hooks.js");
  const { hookLinesFor } = await import("../forward-inputs.js");
  const lineOf = await hookLinesFor(flags, hookedFunctions({ descriptions, admission: flags.admission }), log);
  return (description, url, transport) =>
    sqsDelivery({ ...queueFor(url), capacity: flags.concurrency, hook: lineOf(description, transport) });
}

async function byRelay({ relayKeyFile, allowInsecure, concurrency }: ForwardFlags, log: Log): Promise<Deliver> {
  if (!relayKeyFile) throw new UsageError('--relay-url needs --relay-key-file; "rouse key new" makes a key');
  const { relayDelivery } = await import("../../../shared/delivery/relay/send.js");
  const { relayKeyFrom } = await import("../forward-inputs.js");
  const key = relayKeyFrom(relayKeyFile, log);
  return (description, url, transport) =>
    relayDelivery({ url, description, key, transport, log, allowInsecure, capacity: concurrency });
}

async function descriptionsFor({ description, functions, built }: ForwardFlags): Promise<FunctionDescription[]> {
  if (description) return (await import("../forward-inputs.js")).readDescriptions(description);
  return (await import("../../build/load.js")).loadDescriptions(functions, built);
}

async function forward(flags: ForwardFlags, command: Command): Promise<void> {
  const signal = promptShutdownSignal();
  const delivery = deliveryOf(flags);
  if (delivery === "local") throw new UsageError('pass --queue-url or --relay-url, or use "rouse run" to need neither');
  const { connectOrExplain } = await import("../connect.js");
  const { preflight } = await import("../preflight.js");
  const { serveForwarder } = await import("../serve-forwarder.js");
  const log = logFor(flags);
  const unnamed = unnamedCluster(command, flags);
  if (unnamed) log.warn(unnamed);
  const descriptions = await descriptionsFor(flags);
  const urlOf = urlsFor(delivery, flags, descriptions);
  const targets = descriptions.map((description) => ({ description, url: urlOf(description.name) }));
  const deliver = await (delivery === "sqs" ? bySqs(flags, descriptions, log) : byRelay(flags, log));
  const { connection } = await connectOrExplain(flags);
  const functions = targets.map(({ description, url }) => ({
    description,
    delivery: deliver(description, url, connection),
  }));
  const { cluster, namespace: namespaces } = flags;
  const check = (): Promise<void> =>
    preflight(connection, descriptions, delivery === "sqs" ? ["forwarder"] : ["forwarder", "function"], namespaces);
  const tuning = { checkInMs: flags.checkInSeconds * 1000 };
  await serveForwarder({ cluster, namespaces, connection, functions, log, tuning }, signal, flags, { check });
}

export function addForwardCommand(program: Command): void {
  const command = program
    .command("forward")
    .description("watch a cluster and send hints to functions that run elsewhere")
    .addOption(
      new Option("--description <files...>", "the functions' descriptions; no controller code is loaded").conflicts(
        "functions",
      ),
    )
    .addOption(functionsOption())
    .addOption(builtOption());
  withDeliveryOptions(command, ["sqs", "relay"])
    .option("--relay-key-file <path>", "this cluster's relay key; a new one in the file is used at once")
    .addOption(hookUrlOption())
    .addOption(checkInOption())
    .addOption(concurrencyOption())
    .addOption(namespacesOption())
    .addOption(clusterOption())
    .addOption(logLevelOption())
    .action(forward);
  withExample(
    withKubeconfig(withReplicaOptions(command)),
    "rouse forward --functions amalthea --cluster prod --queue-url $QUEUE_URL",
    "rouse forward --functions amalthea --cluster edge --relay-url $FUNCTION_URL --relay-key-file edge.key",
  );
}

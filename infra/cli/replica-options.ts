import { InvalidArgumentError, Option, type Command } from "commander";
import type { Address } from "../forwarder/monitor.js";
import { INSTALL } from "../install/names.js";
import { namespaceName, positiveInteger } from "./options.js";

/** How a forwarder behaves as one replica of a Deployment. */
export interface ReplicaFlags {
  listen?: Address;
  leaderElect?: boolean;
  installNamespace: string;
  leaseSeconds: number;
}

function address(text: string): Address {
  const [, bracketed, host = bracketed, port] = /^(?:\[(.+)\]|([^:]+))?:(\d{1,5})$/.exec(text) ?? [];
  if (port && Number(port) <= 65_535) return { host, port: Number(port) };
  throw new InvalidArgumentError("It must be host:port, or :port for every interface.");
}

export const installNamespaceOption = (): Option =>
  new Option("--install-namespace <name>", "the namespace of Rouse's own objects")
    .argParser(namespaceName)
    .default(INSTALL.namespace);

export function withReplicaOptions(command: Command): Command {
  return command
    .option("--listen <host:port>", "serve /healthz, /readyz and /metrics here", address)
    .option("--leader-elect", "work only while holding the Lease in the install's namespace")
    .option("--lease-seconds <n>", "how long a dead leader keeps the Lease", positiveInteger, 15)
    .addOption(installNamespaceOption());
}

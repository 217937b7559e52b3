// The one manifest that makes a cluster a member: the install, and the Secrets that it waits for.
import type { Command } from "commander";
import { formatRelayKey } from "../../../shared/delivery/relay/key.js";
import { switchSilenceAlarm } from "../../clouds/aws/alarm-actions.js";
import { needsRelayKey } from "../../install/deployment.js";
import { installManifests, keptNamespace } from "../../install/install.js";
import { INSTALL } from "../../install/names.js";
import type { Install, Manifest, Values } from "../../install/shape.js";
import { toYaml } from "../../install/yaml.js";
import { addKey, keysWithRoom, registryFlag } from "../commands/key.js";
import { installFor, notesOn } from "../render/install-for.js";
import type { InstallFlags } from "../render/options.js";
import { UsageError } from "../usage.js";
import { advise, isMissingFile, withRegistry } from "../with-registry.js";
import { checkFolderOf } from "./join-credential.js";

export interface ManifestFlags extends InstallFlags {
  relayKey?: boolean;
  registry?: string;
  rebuilt?: boolean;
  hubUrl?: string;
}

const isLoopback = (url: string): boolean =>
  /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(new URL(url).hostname);

/** These bear no label of the install, since `rouse uninstall` deletes no Secret that could not be made again. */
const secret = (namespace: string, name: string, field: string, text: string): Manifest => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name, namespace },
  type: "Opaque",
  data: { [field]: Buffer.from(text).toString("base64") },
});

function manifestText(install: Install, values: Values, secrets: readonly Manifest[]): string {
  const { namespace: _own, forwarder, ...rest } = installManifests(install, values);
  // A cluster that has just been set up has none of these, and one that has them loses nothing.
  const namespaces = new Set([install.namespace, ...install.served, ...(install.member?.namespaces ?? [])]);
  return toYaml([...[...namespaces].map(keptNamespace), ...Object.values(rest).flat(), ...secrets, ...forwarder]);
}

/** Checks the registry, and returns the function that adds a key to it and hands that to `print`. */
async function keyMaker(
  { cluster }: Install,
  { registry, rebuilt }: ManifestFlags,
): Promise<(print: (key: string) => void) => Promise<void>> {
  if (!registry) throw new UsageError("--relay-key needs --registry, where the functions look up each cluster's keys");
  if (isMissingFile(registry)) await checkFolderOf(registry, "--registry");
  else await withRegistry({ registry }, cluster, async ({ store }) => void (await keysWithRoom(store, cluster)));
  return (print) =>
    withRegistry(
      { registry },
      cluster,
      async (opened) => {
        const { key, older } = await addKey(opened.store, cluster);
        print(`${formatRelayKey(key)}\n`);
        // Removing a member turns its alarm off.
        const alarm = older.length > 0 ? [] : await switchSilenceAlarm(opened, cluster, "on");
        advise(`Made the relay key ${key.id}, which only this manifest holds.`, ...alarm);
        const when = rebuilt
          ? "The old cluster's relay keys are still valid. Retire them now"
          : "Once the member has it, retire the older keys";
        if (older.length > 0) advise(`${when}: rouse key retire ${cluster} ${registryFlag(registry)}`);
      },
      { creates: true },
    );
}

/** Throws for whatever would stop the manifest. Returns the function that prints it, given the member's kubeconfig. */
export async function prepareManifest(
  name: string,
  flags: ManifestFlags,
  command: Command,
): Promise<(kubeconfig: string, hubUrl: string) => Promise<void>> {
  const { install, values } = await installFor(flags, command, { cluster: name, isMember: true });
  const { namespace } = install;
  if (flags.relayKey && !needsRelayKey(install))
    throw new UsageError("this install has no use for --relay-key; pass --relay-url, or leave it out");
  const withKey = flags.relayKey && (await keyMaker(install, flags));
  return async (kubeconfig, hubUrl) => {
    const credential = secret(namespace, INSTALL.hubSecret, INSTALL.hubField, kubeconfig);
    const print = (...more: Manifest[]) =>
      void process.stdout.write(manifestText(install, values, [credential, ...more]));
    if (withKey) await withKey((key) => print(secret(namespace, INSTALL.relayKeySecret, INSTALL.relayKeyField, key)));
    else print();
    const waits = `The pods wait for the Secret ${INSTALL.relayKeySecret}. Unless the member has it, join again with --relay-key.`;
    const remedy = flags.hubUrl ? "Give --hub-url an address" : "Join again, and give --hub-url an address";
    const loopback = `Warning: the hub's address is ${hubUrl}, which in a pod means the pod itself. ${remedy} that the member's pods can reach.`;
    advise(
      ...notesOn(install),
      ...(install.delivery === "relay" && !withKey ? [waits] : []),
      "The manifest holds a credential, so keep it out of Git. Apply it in the member:",
      "  kubectl apply --server-side --field-manager=rouse -f FILE",
      ...(isLoopback(hubUrl) ? [loopback] : []),
    );
  };
}

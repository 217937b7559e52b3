// Takes a cluster out of a registry.
import type { Registry } from "../../shared/registry/registry.js";
import { sectionOf, settingNames } from "../../shared/registry/settings.js";
import { isDenied, unlessDenied } from "../../shared/registry/ssm-store.js";
import { messageOf } from "../../shared/runtime/text.js";
import { switchSilenceAlarm } from "../clouds/aws/alarm-actions.js";
import { advise } from "./with-registry.js";

/** What the registry held of a cluster. */
export interface Forgotten {
  entry: boolean;
  keys: boolean;
  settings: number;
  /** Lines for the user, about its alarm. */
  advice: string[];
}

/** Someone may be allowed only clusters and keys, which is enough to lock a cluster out. */
async function removeSettings({ store }: Registry, cluster: string): Promise<number> {
  try {
    const own = (await settingNames(store)).filter((setting) => setting.cluster === cluster);
    for (const setting of own) await store.remove(sectionOf(setting), setting.name);
    return own.length;
  } catch (error) {
    const problem = `${cluster} is locked out, but settings of its own may remain: ${messageOf(error)}`;
    if (!isDenied(error)) throw new Error(`${problem}; run "rouse cluster remove ${cluster}" again`, { cause: error });
    advise(problem);
    return 0;
  }
}

/**
 * Removes a cluster's entries and relay keys, turns off its alarm, and removes its settings, which a later cluster of the
 * same name must not inherit. It can be run again after a failure.
 */
export async function forgetCluster(registry: Registry, cluster: string): Promise<Forgotten> {
  const { store } = registry;
  const [entry, keys, podless] = await Promise.all([
    store.get("clusters", cluster),
    store.get("keys", cluster),
    store.get("podless", cluster).catch(unlessDenied),
  ]);
  // This goes first, or a sweep that began in between would fail for want of credentials.
  if (podless !== undefined) await store.remove("podless", cluster);
  if (entry !== undefined) await store.remove("clusters", cluster);
  if (keys !== undefined) await store.remove("keys", cluster);
  const advice = await switchSilenceAlarm(registry, cluster, "off");
  const settings = await removeSettings(registry, cluster);
  return { entry: (entry ?? podless) !== undefined, keys: keys !== undefined, settings, advice };
}

/**
 * Removes a cluster's relay keys, and turns off its alarm unless it can still check in by `sqs`. Its settings stay,
 * for a cluster that takes its place. The other reads only choose the advice, so someone who may touch keys alone is not stopped.
 */
export async function revokeRelayKeys(
  registry: Registry,
  cluster: string,
): Promise<{ found: boolean; advice: string[] }> {
  const { store } = registry;
  const found = (await store.get("keys", cluster)) !== undefined;
  if (found) await store.remove("keys", cluster);
  const command = `rouse cluster remove ${cluster}`;
  if (await store.get("clusters", cluster).then(Boolean, () => false))
    return { found, advice: [`It is still registered for sqs. To end that too: ${command}`] };
  const advice = await switchSilenceAlarm(registry, cluster, "off");
  if ((await settingNames(store).catch(() => [])).some((setting) => setting.cluster === cluster))
    advice.push(`Its own settings stay in the registry, for a cluster that takes its name. To remove them: ${command}`);
  return { found, advice };
}

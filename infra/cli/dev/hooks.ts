// Serves the hooks of the code that `rouse dev` has loaded last.
import { localDelivery } from "../../../shared/delivery/local/send.js";
import { listPages } from "../../../shared/kube/list.js";
import type { Connection } from "../../../shared/kube/transport.js";
import type { Log } from "../../../shared/runtime/log.js";
import { loadBundle } from "../../build/load.js";
import { findFunctions } from "../../build/sources.js";
import { conversionAddressOf, CRDS, MANAGED_BY } from "../../install/crds.js";
import { admissionOff, servesHooks } from "../../install/hooks.js";
import { INSTALL } from "../../install/names.js";
import type { Hooks } from "../../webhook/hooks.js";
import type { WebhookFlags } from "../replica-options.js";
import type { Reloader } from "./reloader.js";

interface DevHookOptions extends WebhookFlags {
  connection: Connection;
  functions?: string[];
  namespaces?: string[];
  cluster: string;
  log: Log;
}

/** The same reloader, which also serves hooks. The reloader keeps its code to itself, so this loads a second copy. */
export function withHooks(reloader: Reloader, options: DevHookOptions): Reloader {
  const { connection, cluster, admission, log } = options;
  let running: { hooks: Hooks | undefined; contract: string } | undefined;
  let looked = false;

  async function mayNeedHooks(): Promise<boolean> {
    if (admission || !looked) return (looked = true);
    let converted = false;
    const selection = { resource: CRDS, labelSelector: `${MANAGED_BY}=rouse` };
    await listPages(connection, selection, (crd) => (converted ||= conversionAddressOf(crd) !== undefined));
    return converted;
  }

  async function stopHooks(): Promise<void> {
    const hooks = running?.hooks;
    running = undefined;
    await hooks?.stop();
    await hooks?.withdraw();
  }

  async function reloadHooks(): Promise<void> {
    if (!running?.hooks && !(await mayNeedHooks())) return;
    const bundles = await Promise.all(
      findFunctions(options.functions).map((each) => loadBundle(each, { readable: true })),
    );
    const functions = bundles.map(({ fn }) => ({
      description: fn.description,
      delivery: localDelivery(fn, { transport: connection, settings: process.env, log }),
    }));
    const descriptions = functions.map(({ description }) => description);
    const contract = JSON.stringify(descriptions.map(({ epoch, ...rest }) => rest));
    if (running?.contract === contract) return running.hooks?.replace(functions);

    await stopHooks();
    const off = admissionOff({ descriptions, admission });
    if (off) log.info(off);
    const { serveHooks } = await import("../serve-hooks.js");
    const scope = { namespace: INSTALL.namespace, served: options.namespaces ?? [], keepsSecret: false };
    const hooks = servesHooks({ descriptions, admission })
      ? await serveHooks({ connection, cluster, functions, log, ...scope }, options)
      : undefined;
    running = { hooks, contract };
  }

  return {
    async reload() {
      try {
        await reloader.reload();
      } catch (error) {
        // The load may have failed for want of a conversion, and then the next one needs it too.
        if (!running?.hooks) await reloadHooks().catch(() => (looked = false));
        throw error;
      }
      await reloadHooks();
    },
    async stop() {
      await reloader.stop();
      await stopHooks();
    },
  };
}

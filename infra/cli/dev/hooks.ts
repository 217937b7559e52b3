// Serves the hooks of the code that `rouse dev` has loaded last.
import type { Connection } from "../../../shared/kube/transport.js";
import type { Log } from "../../../shared/runtime/log.js";
import type { ForwarderOptions } from "../../forwarder/forwarder.js";
import { admissionOff, servesHooks } from "../../install/hooks.js";
import { INSTALL } from "../../install/names.js";
import type { Hooks } from "../../webhook/hooks.js";
import type { WebhookFlags } from "../replica-options.js";

interface DevHookOptions extends WebhookFlags {
  connection: Connection;
  namespaces?: string[];
  cluster: string;
  log: Log;
}

export interface DevHooks {
  /** Answers with these functions from now on. It calls `install` when the cluster is ready for their CRDs. */
  serve(functions: ForwarderOptions["functions"], install: () => Promise<void>): Promise<void>;
  stop(): Promise<void>;
}

export function devHooks(options: DevHookOptions): DevHooks {
  const { connection, cluster, admission, log } = options;
  let running: { hooks: Hooks | undefined; contract: string } | undefined;

  async function stop(): Promise<void> {
    const hooks = running?.hooks;
    running = undefined;
    await hooks?.stop();
    await hooks?.withdraw();
  }

  const serve: DevHooks["serve"] = async (functions, install) => {
    const descriptions = functions.map(({ description }) => description);
    const contract = JSON.stringify(descriptions.map(({ epoch, ...rest }) => rest));
    if (running?.contract === contract) {
      await install();
      return running.hooks?.replace(functions);
    }
    await stop();
    const off = admissionOff({ descriptions, admission });
    if (off) log.info(off);
    const { serveHooks } = await import("../serve-hooks.js");
    const scope = { namespace: INSTALL.namespace, served: options.namespaces ?? [], keepsSecret: false };
    const hooks = servesHooks({ descriptions, admission })
      ? await serveHooks({ connection, cluster, functions, log, prepare: install, ...scope }, options)
      : void (await install());
    running = { hooks, contract };
  };
  return { serve, stop };
}

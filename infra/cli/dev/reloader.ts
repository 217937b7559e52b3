import { localDelivery } from "../../../shared/delivery/local/send.js";
import type { Connection } from "../../../shared/kube/transport.js";
import type { HostedFunction } from "../../../shared/pass/hosted.js";
import type { Log } from "../../../shared/runtime/log.js";
import type { Telemetry } from "../../../shared/runtime/telemetry.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { checkControllerNames } from "../../build/controller-names.js";
import { loadBundle } from "../../build/load.js";
import { findFunctions } from "../../build/sources.js";
import { startForwarder, type Forwarder } from "../../forwarder/forwarder.js";
import { installCrd, resourceCrdsOf } from "../../install/crds.js";
import { INSTALL } from "../../install/names.js";
import { checkRecords, hasNamespace, preflight } from "../preflight.js";
import type { DevHooks } from "./hooks.js";
import type { Permissions } from "./permissions.js";

export interface ReloaderOptions {
  /** It has the user's own permissions, and installs the CRDs. */
  connection: Connection;
  permissions: Permissions;
  functions?: string[];
  namespaces?: string[];
  /** Where Receipt objects are kept. Left out: there are none. */
  installNamespace?: string;
  cluster: string;
  log: Log;
  telemetry: Telemetry;
  hooks: DevHooks;
  /** Called after installing a CRD for the first time. */
  onNewKinds?(): Promise<void>;
}

export interface Reloader {
  /** Runs the code as it is saved now. If that throws, what ran before goes on running. */
  reload(): Promise<void>;
  /** It is `undefined` until the code has loaded once. */
  forwarder(): Forwarder | undefined;
  stop(): Promise<void>;
}

/** Kubernetes lets no CRD change its scope or kind. */
function adviseOnRefusal(cause: unknown): never {
  if (!/field is immutable/.test(messageOf(cause))) throw cause;
  const advice = "undo the change, or delete the CRD, which deletes its objects and all that they own";
  throw new Error(`${messageOf(cause)}; ${advice}`, { cause });
}

export function createReloader(options: ReloaderOptions): Reloader {
  const { connection, permissions, namespaces, cluster, log, telemetry, hooks } = options;
  const installed = new Set<string>();
  let running: Forwarder | undefined;
  let loaded: string | undefined;
  let saidUnchanged = false;

  async function installCrdsOf(hosted: readonly HostedFunction[]): Promise<void> {
    const known = installed.size;
    for (const crd of resourceCrdsOf(hosted)) {
      const { name } = crd.metadata;
      const outcome = await installCrd(connection, crd).catch(adviseOnRefusal);
      if (outcome === "kept") log.warn("kept a CRD that Rouse did not install", { name });
      installed.add(name);
    }
    if (installed.size > known) await options.onNewKinds?.();
  }

  return {
    async reload() {
      const loading = findFunctions(options.functions).map((source) => loadBundle(source, { readable: true }));
      const bundles = await Promise.all(loading);
      const hosted = bundles.map(({ fn }) => fn);
      checkControllerNames(hosted);
      const descriptions = hosted.map(({ description }) => description);
      // Not the epochs: a new comment leaves those as they were, and moves the lines that an error names.
      const code = bundles.map(({ code }) => code).join();
      // It is said once, because a log that `tee` keeps in a text file of the project counts as a save itself.
      if (code === loaded && !saidUnchanged) log.info("the functions are as they were");
      saidUnchanged = code === loaded;
      if (saidUnchanged) return;
      loaded = undefined; // If one CRD is refused, the others have to be put back with the old code.

      const functions = hosted.map((fn) => ({
        description: fn.description,
        delivery: localDelivery(fn, { transport: permissions.connection, settings: process.env, log, telemetry }),
      }));
      await hooks.serve(functions, () => installCrdsOf(hosted));
      await preflight(connection, descriptions, ["forwarder", "function"], namespaces);
      const home = options.installNamespace;
      await checkRecords(connection, descriptions, home ?? INSTALL.namespace);
      const installNamespace = home && (await hasNamespace(connection, home)) ? home : undefined;
      await permissions.follow(descriptions, installNamespace);

      const message = running ? "reloaded" : "watching";
      await running?.stop();
      running = startForwarder({
        cluster,
        namespaces,
        installNamespace,
        connection: permissions.connection,
        functions,
        log,
        telemetry,
      });
      loaded = code;
      const fields = { server: connection.server, functions: descriptions.map(({ name }) => name).join() };
      void running.synced.then(() => log.info(message, fields));
    },
    forwarder: () => running,
    async stop() {
      await running?.stop();
      await hooks.stop();
    },
  };
}

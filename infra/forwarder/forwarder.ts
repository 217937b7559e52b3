import { setMaxListeners } from "node:events";
import type { Delivery } from "../../shared/delivery/delivery.js";
import type { Connection } from "../../shared/kube/transport.js";
import type { FunctionDescription } from "../../shared/protocol/description.js";
import { checkClusterName } from "../../shared/protocol/hint.js";
import { namespacesOf, sameResource } from "../../shared/protocol/permission.js";
import { candidatesOf } from "../../shared/protocol/served.js";
import { systemClock, type Clock } from "../../shared/runtime/clock.js";
import { canonicalJson } from "../../shared/runtime/json.js";
import type { Log } from "../../shared/runtime/log.js";
import { Lane } from "./dispatch.js";
import type { Counters, Runtime } from "./runtime.js";
import { Tracker, type TrackedKind } from "./tracker.js";
import { DEFAULT_TUNING, type Tuning } from "./tuning.js";
import { KindView } from "./view.js";
import { Feeds } from "./watch.js";

export interface ForwarderOptions {
  cluster: string;
  connection: Connection;
  functions: readonly { description: FunctionDescription; delivery: Delivery }[];
  /** Serve only primaries in these. Left out or empty: in all. */
  namespaces?: readonly string[];
  log: Log;
  clock?: Clock;
  random?: () => number;
  tuning?: Partial<Tuning>;
}

export interface ForwarderStats extends Counters {
  /** Every controller's kinds have been listed. */
  synced: boolean;
  primaries: number;
  /** Primaries for which a hint is owed or unanswered. */
  busy: number;
  viewSize: number;
  oldestUnansweredMs: number;
  /** How long the quietest watch has gone without a sign of life. */
  watchSilenceMs: number;
}

export interface Forwarder {
  /** Resolves once every controller's kinds have been listed. */
  readonly synced: Promise<void>;
  stats(): ForwarderStats;
  /** Stops watching and aborts the passes under way, at once. */
  stop(): Promise<void>;
}

/** Watches what the descriptions declare, and sends a hint whenever a receipt is missing, disagrees or is due. */
export function startForwarder(options: ForwarderOptions): Forwarder {
  const { connection, log, clock = systemClock, random = Math.random } = options;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const counters: Counters = { hints: {}, postponed: { rate: 0, stubborn: 0 }, failedSends: 0, relists: 0 };
  const tuning = { ...DEFAULT_TUNING, ...options.tuning };
  const cluster = checkClusterName(options.cluster);
  const runtime: Runtime = { cluster, connection, clock, random, log, tuning, counters, signal: stopping.signal };
  const feeds = new Feeds(runtime);
  const views = new Map<string, KindView>();
  const trackers: Tracker[] = [];
  const starts: Promise<void>[] = [];

  for (const { description, delivery } of options.functions) {
    const lane = new Lane(delivery);
    for (const controller of description.controllers) {
      const kinds = new Map<string, TrackedKind>();
      const tracker = new Tracker(runtime, controller, description.epoch, lane, kinds);
      const homes = namespacesOf(controller, controller.primary, options.namespaces);
      const needed = feeds.subscribe(candidatesOf(controller), homes, tracker);
      for (const source of controller.sources.filter(({ tracked }) => tracked)) {
        const namespaces = namespacesOf(controller, source, options.namespaces);
        const key = canonicalJson([source.resource, namespaces, source.name, source.labels, source.fields]);
        const view = views.get(key) ?? new KindView(source);
        views.set(key, view);
        kinds.set(source.id, { source, view, own: sameResource(source.resource, controller.primary.resource) });
        needed.push(...feeds.subscribe(source, namespaces, view));
      }
      trackers.push(tracker);
      starts.push(Promise.all(needed.map((feed) => feed.synced)).then(() => tracker.start()));
    }
  }

  const startedAt = clock.now();
  const running = Promise.all(feeds.all.map((feed) => feed.run()));
  return {
    synced: Promise.all(starts).then(() => {}),
    stats() {
      const now = clock.now();
      const primaries = trackers.flatMap((tracker) => [...tracker.primaries.values()]);
      return {
        ...structuredClone(counters),
        synced: trackers.every(({ active }) => active),
        primaries: primaries.length,
        busy: primaries.filter(({ busy }) => busy).length,
        viewSize: [...views.values()].reduce((sum, { size }) => sum + size, primaries.length),
        oldestUnansweredMs:
          now - primaries.reduce((oldest, each) => Math.min(oldest, each.unansweredSince ?? now), now),
        watchSilenceMs: now - Math.min(now, ...feeds.all.map(({ progressAt }) => progressAt ?? startedAt)),
      };
    },
    async stop() {
      stopping.abort(new Error("the forwarder stopped"));
      trackers.forEach((tracker) => tracker.stop());
      await running;
    },
  };
}

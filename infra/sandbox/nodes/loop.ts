import { ApiError } from "../../../shared/kube/errors.js";
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import type { Connection, Selection } from "../../../shared/kube/transport.js";
import { listAndWatch } from "../../../shared/kube/watch.js";
import { backoff } from "../../../shared/runtime/clock.js";

const CONCURRENCY = 8;

export interface LoopContext {
  connection: Connection;
  signal: AbortSignal;
  report(line: string): void;
}

export interface Handlers<T> {
  /** Runs after each change, never twice at once for one object. It is repeated if it throws or asks to be. */
  sync(object: T): Promise<"again" | void>;
  /** Runs as each change arrives. */
  changed?(before: T | undefined, after: T | undefined): void;
}

export interface Loop<T> {
  objects: ReadonlyMap<string, T>;
  enqueue(key: string): void;
}

/** Watches one kind and syncs its objects until `signal` aborts. */
export function startLoop<T extends KubeObject>(
  { connection, signal, report }: LoopContext,
  selection: Selection,
  { sync, changed }: Handlers<T>,
): Loop<T> {
  const objects = new Map<string, T>();
  const queued = new Set<string>();
  const running = new Set<string>();
  const retries = new Map<string, { count: number; timer: NodeJS.Timeout }>();

  function enqueue(key: string): void {
    queued.add(key);
    drain();
  }

  function drain(): void {
    for (const key of queued) {
      if (signal.aborted || running.size >= CONCURRENCY) return;
      if (running.has(key)) continue;
      queued.delete(key);
      running.add(key);
      void run(key).finally(() => {
        running.delete(key);
        drain();
      });
    }
  }

  async function run(key: string): Promise<void> {
    const { count = 0, timer } = retries.get(key) ?? {};
    clearTimeout(timer);
    retries.delete(key);
    const object = objects.get(key);
    try {
      if (!object || (await sync(object)) !== "again") return;
    } catch (error) {
      const passing = error instanceof ApiError && [0, 404, 409].includes(error.code);
      if (!passing && count === 3) report(`The simulation is stuck on ${key}: ${String(error)}`);
    }
    const wait = backoff(count + 1, 100, 2000, 0);
    retries.set(key, { count: count + 1, timer: setTimeout(enqueue, wait, key).unref() });
  }

  function record(key: string, after: T | undefined): void {
    const before = objects.get(key);
    if (after) objects.set(key, after);
    else objects.delete(key);
    changed?.(before, after);
    enqueue(key);
  }

  void listAndWatch(
    connection,
    selection,
    {
      put(object) {
        delete object.metadata.managedFields;
        record(objectKey(object.metadata), object as T); // The selection names the kind.
      },
      remove: (object) => record(objectKey(object.metadata), undefined),
      listed(keys) {
        for (const key of objects.keys()) if (!keys.has(key)) record(key, undefined);
      },
    },
    { signal },
  );
  return { objects, enqueue };
}

import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { TestClient } from "../../infra/testing/client.js";
import { ConfigMap, defineKind, Namespace } from "../../shared/index.js";
import { listPages } from "../../shared/kube/list.js";
import { listAndWatch } from "../../shared/kube/watch.js";
import { CONTENDERS } from "./contenders.js";
import { configMapFor, statusFor } from "./peers/job.js";
import { inParallel } from "./processes.js";

export const Bench = defineKind()({ group: "bench.rouse.dev", version: "v1", kind: "Bench", plural: "benches" });

const CLIENTS = 16;
const STALLED_MS = 90_000;

/** A namespace of its own, in which a user makes changes and watches for their status. */
export async function openArena(lab, name) {
  const client = new TestClient(lab.admin, lab.newName(name));
  const { namespace } = client;
  await client.create(Namespace, { metadata: { name: namespace } });
  const [wanted, waiting] = [new Map(), new Map()];
  const stopping = new AbortController();
  let progressAt = 0;

  function put({ metadata, status }) {
    const waiter = waiting.get(metadata.name);
    if (!waiter || status?.value !== wanted.get(metadata.name)) return;
    progressAt = Date.now();
    waiting.delete(metadata.name);
    waiter.resolve();
  }
  await new Promise((listed) =>
    listAndWatch(lab.admin, { resource: Bench.resource, namespace }, { put, listed, remove() {} }, stopping),
  );
  const watchdog = setInterval(() => {
    const processes = arena.running?.processes ?? [];
    const ended = processes.some((each) => each.hasEnded());
    if (waiting.size === 0 || (!ended && Date.now() - progressAt < STALLED_MS)) return;
    const logs = processes.flatMap(({ tail }) => tail).join("\n");
    const error = new Error(`${name} ${ended ? "ended" : "stalled"} with ${waiting.size} to do\n${logs}`);
    for (const { reject } of waiting.values()) reject(error);
  }, 1000);
  lab.closing.addEventListener("abort", leave);

  function leave() {
    stopping.abort();
    clearInterval(watchdog);
  }

  /** Creates or edits an object, and resolves once that is stored. `done` resolves when the status shows it. */
  async function change(index) {
    const [metadata, value] = [{ name: `o-${index}` }, randomBytes(6).toString("hex")];
    const exists = wanted.has(metadata.name);
    wanted.set(metadata.name, value);
    progressAt = Date.now();
    const done = new Promise((resolve, reject) => waiting.set(metadata.name, { resolve, reject }));
    done.catch(() => {}); // Reported where it is awaited.
    const bench = exists
      ? await client.patch(Bench, metadata.name, { spec: { value } })
      : await client.create(Bench, { metadata, spec: { value, payload: randomBytes(1024).toString("hex") } });
    if (name === "floor") {
      await client.apply(ConfigMap, configMapFor(bench));
      await client.patch(Bench, metadata.name, { status: statusFor(bench) }, { subresource: "status" });
    }
    return { done };
  }

  const arena = {
    namespace,
    change,
    running: undefined,
    /** Starts a contender here, and waits until it has shown that it works. */
    async start(contender = CONTENDERS[name], options) {
      await arena.running?.stop();
      arena.running = await contender(lab, namespace, options);
      if (options?.probe !== false) await arena.timeChange(0);
    },
    async timeChange(index) {
      const started = performance.now();
      await (
        await change(index)
      ).done;
      return performance.now() - started;
    },
    /** Milliseconds from the first create to the last status. */
    async timeCreates(count) {
      const [first, started, statuses] = [wanted.size, performance.now(), []];
      await inParallel(count, CLIENTS, async (index) => statuses.push((await change(first + index)).done));
      await Promise.all(statuses);
      return performance.now() - started;
    },
    passes: () => arena.running.passCount(),
    quiet: () => arena.running.quiet(),
    /** Stops the contender, and throws unless every object has the right child and status. */
    async close() {
      await arena.running?.stop();
      leave();
      await checkEndState(lab.admin, namespace, wanted);
    },
  };
  return arena;
}

/** `wanted` holds the last value that each object was given. */
async function checkEndState(admin, namespace, wanted) {
  const [benches, children] = await Promise.all(
    [Bench, ConfigMap].map(async ({ resource }) => {
      const objects = new Map();
      const result = await listPages(admin, { resource, namespace }, (each) => objects.set(each.metadata.name, each));
      if ("failed" in result)
        throw new Error(`cannot list the ${resource.plural} in ${namespace}: ${result.failed.code}`);
      return objects;
    }),
  );
  children.delete("kube-root-ca.crt");
  function faultOf(name) {
    const [bench, child] = [benches.get(name), children.get(name)];
    if (!wanted.has(name)) return "was not asked for";
    if (bench?.spec.value !== wanted.get(name)) return "lost its last edit";
    if (
      !isDeepStrictEqual(statusFor(bench), {
        value: bench.status?.value,
        observedGeneration: bench.status?.observedGeneration,
      })
    )
      return "has the wrong status";
    if (!isDeepStrictEqual(child?.data, bench.spec)) return "has no child with its spec";
    if (!isDeepStrictEqual(child.metadata.ownerReferences, configMapFor(bench).metadata.ownerReferences))
      return "does not control its child";
  }
  const wrong = [...new Set([...wanted.keys(), ...children.keys()])].filter(faultOf);
  if (wrong.length > 0)
    throw new Error(`${wrong.length} objects in ${namespace} ended wrong: ${wrong[0]} ${faultOf(wrong[0])}`);
}

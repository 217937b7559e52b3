import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../../infra/testing/eventually.js";
import { defineKind } from "../../shared/index.js";
import { listAndWatch } from "../../shared/kube/watch.js";
import { newNamespace } from "./cloud.js";
import { CONTENDERS } from "./contenders.js";
import { inParallel } from "./processes.js";

export const Member = defineKind()({ group: "bench.rouse.dev", version: "v1", kind: "Member", plural: "members" });

export const CLIENTS = 16;
/** The longest wait for a whole crowd. */
const CROWD_LIMIT_MS = 120_000;

/** Whether `promise` resolves in time. */
export const within = (ms, promise) => Promise.race([promise.then(() => true), sleep(ms, false, { ref: false })]);

/** Whether `check` comes to hold in time. */
export const holdsWithin = (ms, check) =>
  eventually("", check, ms).then(
    () => true,
    () => false,
  );

/** Starts a delivery of the function `crowd`, for the namespaces of these crowds. */
export const serve = (lab, name, ...crowds) =>
  CONTENDERS[name](lab, [...new Set(crowds.map(({ namespace }) => namespace))].join(), { functions: ["crowd"] });

/**
 * `size` primaries of the function `crowd`, in a new namespace or in that of the crowd `beside`. A member is *waiting*
 * from the time that a value is expected of it until a watch shows that value in its status.
 */
export async function openCrowd(lab, size, beside) {
  const client = beside?.client ?? (await newNamespace(lab, "crowd"));
  const [{ namespace }, id, waiting] = [client, lab.newName("member"), new Map()];
  const nameOf = (index) => `${id}-${index}`;

  function put({ metadata: { name }, status }) {
    const waiter = waiting.get(name);
    if (!waiter || status?.value !== waiter.value) return;
    waiting.delete(name);
    waiter.resolve();
  }
  const selection = { resource: Member.resource, namespace, labelSelector: `crowd=${id}` };
  const listing = new Promise((listed) =>
    listAndWatch(lab.admin, selection, { put, listed, remove() {} }, { signal: lab.closing }),
  );
  if (!(await within(CROWD_LIMIT_MS, listing))) throw new Error(`cannot list the members in ${namespace}`);

  const crowd = {
    ...{ client, namespace, size },
    waiting: () => waiting.size,
    /** Resolves when the member shows `value`. Call it before the write that leads to that. */
    expect: (index, value) => new Promise((resolve) => waiting.set(nameOf(index), { value, resolve })),
    create(index, spec, shows) {
      crowd.expect(index, shows);
      return client.create(Member, { metadata: { name: nameOf(index), labels: { crowd: id } }, spec });
    },
    createAll: (specOf, shows) => inParallel(size, CLIENTS, (index) => crowd.create(index, specOf(index), shows)),
    /** Resolves once the edit is stored. `done` resolves when the status shows it. */
    async edit(index) {
      const value = lab.newName("value");
      const done = crowd.expect(index, value);
      await client.patch(Member, nameOf(index), { spec: { value } });
      return { done };
    },
    /** Whether every member stops waiting in time. */
    settles: () => holdsWithin(CROWD_LIMIT_MS, () => waiting.size === 0),
    /** For a wait that only sets a measure up, and so cannot count as a miss. */
    async mustSettle() {
      if (!(await crowd.settles())) throw new Error(`${waiting.size} of ${size} in ${namespace} never got a status`);
    },
    /** Creates the members and gives each its first pass, so that a forwarder which starts later finds them at rest. */
    async populate(specOf, shows) {
      await crowd.createAll(specOf, shows);
      const running = await serve(lab, "local", crowd);
      await crowd.mustSettle();
      await running.quiet();
      await running.stop();
    },
  };
  return crowd;
}

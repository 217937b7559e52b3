import { Deployment, Job, Pod, StatefulSet } from "rouse";

/** What would differ if any workload in the client's namespace had been changed, replaced or restarted. */
export async function workloadsOf(client) {
  const lists = [Deployment, StatefulSet, Job, Pod].map(async (kind) =>
    (await client.list(kind)).map(({ metadata: { name, uid, generation, deletionTimestamp }, spec }) => [
      `${kind.kind}/${name}`,
      { uid, generation, deletionTimestamp, template: spec.template },
    ]),
  );
  return Object.fromEntries((await Promise.all(lists)).flat());
}

/** Deletes a child, and waits until another of its name is there. */
export async function deleteAndAwaitRepair(client, kind, name) {
  const { uid } = (await client.get(kind, name)).metadata;
  await client.delete(kind, name);
  await client.until(kind, name, ({ metadata }) => metadata.uid !== uid);
}

import { ConfigMap } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { Peer } from "./project/functions/peers/index.js";
import { deleteAndAwaitRepair } from "./workloads.js";

/** Waits until the Peer's child, status and conditions all follow its spec, and its status has these values. */
export function untilConverged(client, name, status) {
  return client.until(Peer, name, async (peer) => {
    const { word } = peer.spec;
    expect(peer.status).toMatchObject({ said: word, observedGeneration: peer.metadata.generation, ...status });
    expect(peer.status.conditions.map(({ type }) => type).filter((type) => /^Said/.test(type))).toEqual([
      `Said${word}`,
    ]);
    expect(conditionOf(peer, "Ready")).toMatchObject({ status: "True" });
    expect((await client.get(ConfigMap, name)).data).toEqual({ word });
    return true;
  });
}

export const createPeer = (client, name, spec) =>
  client.create(Peer, { metadata: { name }, spec: { word: "Hello", ...spec } });

/** Creates `a` and `b`, which read each other and run a workload each; `idle`, which is never edited; and a guest. */
export async function createPeers(client, by) {
  await createPeer(client, "a", { listensTo: "b", image: "peer:1" });
  await createPeer(client, "b", { listensTo: "a", image: "peer:1" });
  await createPeer(client, "idle");
  await createPeer(client, "guest-0");
  for (const name of ["a", "b"]) await untilConverged(client, name, { by: by.name, heard: "Hello" });
  for (const name of ["idle", "guest-0"]) await untilConverged(client, name, { by: by.name });
}

/**
 * Shows that the function of the version `by` does its job. Rounds count from 1. An edit lands and reaches the other
 * reader, a new primary is served, the one from the round before is finalized, and a deleted child comes back.
 */
export async function exercise(client, round, by) {
  const [speaker, listener] = round % 2 ? ["a", "b"] : ["b", "a"];
  const word = `Round${round}`;
  await client.patch(Peer, speaker, { spec: { word } });
  await createPeer(client, `guest-${round}`);
  await client.delete(Peer, `guest-${round - 1}`);

  await untilConverged(client, speaker, { by: by.name, said: word });
  await untilConverged(client, listener, { by: by.name, heard: word });
  await untilConverged(client, `guest-${round}`, { by: by.name });
  await client.untilGone(Peer, `guest-${round - 1}`);
  await deleteAndAwaitRepair(client, ConfigMap, listener);
}

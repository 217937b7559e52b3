import { expect, test } from "vitest";
import { useCluster } from "./cluster.js";
import { createPeers, exercise, untilConverged } from "./peers.js";
import { openSite } from "./site.js";
import { useVersions } from "./versions.js";
import { workloadsOf } from "./workloads.js";

const versions = useVersions();
const cluster = useCluster();

/**
 * A state gives the versions of the forwarder, the function and the CRDs, each `o` for old or `n` for new. The eight
 * states are the corners of a cube. Every order of upgrade and rollback is a path along its edges, and this walk takes
 * each edge once in each direction. It visits every corner with old CRDs before it first applies the new ones, because
 * a rollback leaves behind the CRDs that only the new version has.
 */
const WALK = `
  ooo ono ooo noo nno ono nno
  nnn onn ono onn oon ooo oon non noo non nnn non oon onn nnn
  nno noo ooo`
  .trim()
  .split(/\s+/);

function partsOf(state) {
  const [forwarder, fn, crds] = [...state].map((letter) => (letter === "o" ? versions.old : versions.new));
  return { forwarder, fn, crds };
}

const crdsOf = (version) => version.rouse(["crds", `--built=${version.built}`]);

/** Replaces what differs. The description goes with the function, so a new function restarts the forwarder too. */
async function deploy(site, { forwarder, fn }) {
  if (site.delivery === "local") {
    if (site.forwarder?.version === fn) return;
    await site.stopForwarder();
    return site.startForwarder(fn, fn);
  }
  if (site.host?.version !== fn) {
    await Promise.all([site.stopForwarder(), site.stopHost()]);
    await site.startHost(fn);
  }
  if (site.forwarder?.version === forwarder) return;
  // On sqs, a forwarder would wait 50 s for the answer to its check-in before it sent a hint for a changed epoch.
  const unanswered = site.delivery === "sqs" && forwarder.checksIn && !fn.checksIn;
  await site.stopForwarder();
  await site.startForwarder(forwarder, fn, ...(unanswered ? ["--check-in-seconds=0"] : []));
}

const failuresOf = (site) => site.passes().filter(({ message }) => message === "pass failed");

test("the walk takes each of the cube's 24 directed edges once", () => {
  const edges = WALK.slice(1).map((to, index) => [WALK[index], to]);
  const changes = edges.map(([from, to]) => [...from].filter((letter, index) => letter !== to[index]).length);
  expect(changes).toEqual(Array(24).fill(1));
  expect(new Set(edges.map(String)).size).toBe(24);
});

// The deliveries take each step together, since a cluster has one CRD of each name.
test("after each upgrade or rollback of one part, every delivery converges and rests, and no workload restarts", async (context) => {
  const crds = { old: await crdsOf(versions.old), new: await crdsOf(versions.new) };
  await cluster.applyCrds(crds.old);
  const sites = await Promise.all(
    ["local", "sqs", "relay"].map(async (delivery) => {
      const site = await openSite(context, cluster, versions, delivery);
      await deploy(site, partsOf(WALK[0]));
      await createPeers(site.client, versions.old);
      return { site, workloads: await workloadsOf(site.client), failures: failuresOf(site) };
    }),
  );

  for (let round = 1; round < WALK.length; round++) {
    const [before, parts] = [partsOf(WALK[round - 1]), partsOf(WALK[round])];
    if (parts.crds !== before.crds) await cluster.applyCrds(crds[parts.crds.name]);
    const steps = sites.map(async ({ site, workloads, failures }) => {
      try {
        await deploy(site, parts);
        await exercise(site.client, round, parts.fn);
        await untilConverged(site.client, "idle", { by: parts.fn.name });
        await site.untilQuiet();
        expect(await workloadsOf(site.client)).toEqual(workloads);
        expect(failuresOf(site)).toEqual(failures);
      } catch (error) {
        const step = `step ${round}, from ${WALK[round - 1]} to ${WALK[round]} (forwarder, function, CRDs)`;
        error.message = `on ${site.delivery}, at ${step}: ${error.message}`;
        throw error;
      }
    });
    await Promise.all(steps);
  }
});

test.concurrent.for(["sqs", "relay"])(
  "on %s, a new forwarder that keeps the old description follows the function's upgrade",
  async (delivery, context) => {
    await cluster.applyCrds(await crdsOf(versions.new));
    const site = await openSite(context, cluster, versions, delivery);
    await site.startHost(versions.old);
    await site.startForwarder(versions.new, versions.old);
    await createPeers(site.client, versions.old);
    await site.untilQuiet();
    const workloads = await workloadsOf(site.client);

    await site.stopHost();
    await site.startHost(versions.new);
    await exercise(site.client, 1, versions.new);
    // Only a check-in can tell a forwarder of an epoch that its description lacks.
    await untilConverged(site.client, "idle", { by: "new" });
    await site.untilQuiet();
    context.expect(await workloadsOf(site.client)).toEqual(workloads);
    context.expect(failuresOf(site)).toEqual([]);
  },
);

import { checkConvergence, startSandbox } from "rouse/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { crdsOf, installCrd } from "../../infra/install/crds.js";
import { connectAs } from "../../infra/testing/cluster.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { story as akri } from "../cluster/akri/story.js";
import { story as amalthea } from "../cluster/amalthea/story.js";
import { story as glance } from "../cluster/glance/story.js";
import { Certificate, Issuer } from "../cluster/kcp/resources.js";
import { story as kcp } from "../cluster/kcp/story.js";
import { story as m3db } from "../cluster/m3db/story.js";

const STORIES = { akri, amalthea, glance, kcp, m3db };
const sample = process.env.ROUSE_CHECKER_SAMPLE ? Number(process.env.ROUSE_CHECKER_SAMPLE) : undefined;

let cluster;
beforeAll(async () => {
  cluster = await startSandbox();
  const admin = connectAs(cluster, cluster.adminToken);
  const functions = Object.entries(STORIES).map(([name, { controllers }]) => hostFunction(name, controllers, ""));
  const crds = crdsOf([...functions, { resources: [Certificate.definition, Issuer.definition] }]);
  await Promise.all(crds.map((crd) => installCrd(admin, crd))).finally(() => admin.close());
  await cluster.refreshGarbageCollector();
});
afterAll(() => cluster?.stop());

test.concurrent.for(Object.keys(STORIES))("%s converges whatever goes wrong", { timeout: 1_800_000 }, async (name) => {
  const report = await checkConvergence({ ...STORIES[name], cluster, installCrds: false, sample, concurrency: 4 });
  console.log(name, JSON.stringify(report));
  expect(report.faults).toBeGreaterThan(report.unreached);
});

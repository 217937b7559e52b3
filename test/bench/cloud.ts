// What a function pays for being far from its cluster: round trips, invocations and bytes.
import { readFileSync } from "node:fs";
import { parseAllDocuments } from "yaml";
import { TestClient } from "../../infra/testing/client.js";
import { conditionOf } from "../../infra/testing/condition.js";
import { eventually } from "../../infra/testing/eventually.js";
import { ConfigMap, defineKind, Namespace, Secret } from "../../shared/index.js";
import { openArena } from "./arena.js";
import { CONTENDERS } from "./contenders.js";
import { here } from "./lab.js";
import { percentile } from "./samples.js";

export const ROUND_TRIP_MS = 80;
export const CHILDREN = 50;
/** Edits go round this many objects, so that none meets its rate limit. */
const OBJECTS = 5;
const WIDE_PASSES = 3;

const kindOf = (group, version, kind, plural) => defineKind()({ group, version, kind, plural });
const Wide = kindOf("bench.rouse.dev", "v1", "Wide", "wides");
const Glance = kindOf("glance.openstack.org", "v1beta1", "Glance", "glances");
const Topology = kindOf("topology.openstack.org", "v1beta1", "Topology", "topologies");

export async function newNamespace(lab, prefix) {
  const client = new TestClient(lab.admin, lab.newName(prefix));
  await client.create(Namespace, { metadata: { name: client.namespace } });
  return client;
}

/** Meters `edit` to the end of its pass, which may go on after the status shows. */
function meterPass(running, edit) {
  return running.link.meter(async () => {
    const before = running.passCount();
    await edit();
    await eventually("the pass to end", () => running.passCount() > before);
  });
}

/** The job of every other stage, one edit at a time. */
export async function measureDistantChanges(lab, name, { distantEdits }, record) {
  const arena = await openArena(lab, name);
  await arena.start(CONTENDERS[name], { linked: true });
  await arena.timeCreates(OBJECTS);
  await arena.quiet();
  const { running } = arena;
  running.link.roundTripMs = ROUND_TRIP_MS;
  await meterPass(running, () => arena.timeChange(0)); // Opens the connections that overlapping calls need.
  const [times, roundTrips] = [[], []];
  for (let i = 0; i < distantEdits; i++) {
    const used = await meterPass(running, async () => times.push(await arena.timeChange(1 + (i % OBJECTS))));
    roundTrips.push(used.roundTrips);
  }
  record("distantLatency", percentile(times, 50));
  record("roundTrips", percentile(roundTrips, 50));
  await arena.close();
}

/** One primary gets all its children but one, then the last, and then edits that change none of them. */
export async function measureWidePass(lab, name, _sizes, record) {
  const client = await newNamespace(lab, "wide");
  const running = await CONTENDERS[name](lab, client.namespace, { functions: ["wide"], linked: true });
  async function set(children) {
    const value = lab.newName("value");
    await client.apply(Wide, { metadata: { name: "w" }, spec: { value, children } });
    await client.until(Wide, "w", ({ status }) => status?.value === value);
  }
  const versions = async () =>
    (await client.list(ConfigMap)).flatMap(({ metadata }) =>
      metadata.ownerReferences ? metadata.resourceVersion : [],
    );

  await running.quiet();
  const { uploadedKb } = await running.link.meter(() => set(CHILDREN - 1).then(running.quiet));
  if (name === "relay") record("uploadedKb", uploadedKb);
  await set(CHILDREN).then(running.quiet);
  const before = await versions();
  if (before.length !== CHILDREN) throw new Error(`there are ${before.length} children, not ${CHILDREN}`);

  running.link.roundTripMs = ROUND_TRIP_MS;
  const roundTrips = [];
  // The first may have connections to open, and the median leaves it out.
  for (let i = 0; i < WIDE_PASSES; i++) roundTrips.push((await meterPass(running, () => set(CHILDREN))).roundTrips);
  record("wideRoundTrips", percentile(roundTrips, 50));
  await running.stop();
  if (String(await versions()) !== String(before)) throw new Error("a pass changed a child that it should have left");
}

/** The sample that Glance's function ships, on the relay, until it is Ready and no more passes follow. */
export async function measureGlance(lab, name, _sizes, record) {
  const client = await newNamespace(lab, "glance");
  const running = await CONTENDERS[name](lab, client.namespace, { functions: ["glance"] });
  const sample = parseAllDocuments(readFileSync(here("../../functions/glance/sample.yaml"), "utf8"));
  await running.quiet();
  const before = await running.billed();
  for (const object of sample.map((document) => document.toJS()))
    await client.create({ Secret, Topology, Glance }[object.kind], object);
  await client.until(Glance, "glance", (glance) => conditionOf(glance, "Ready")?.status === "True");
  await running.quiet();
  record("glanceInvocations", (await running.billed()).invocations - before.invocations);
  record("glancePasses", running.passCount());
  await running.stop();
}

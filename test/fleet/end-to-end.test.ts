import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FleetApp, Member } from "rouse/fleet";
import { conditionOf, startHarness, startSandbox } from "rouse/testing";
import { expect, test } from "vitest";
import { freePort } from "../../infra/sandbox/ports.js";
import { Configuration } from "../../functions/akri/resources.js";
import fleet from "../../functions/fleet/index.js";
import { runCli, startCli, tempFolder } from "../support/cli.js";

const camera = (more) => [
  Configuration.of({
    metadata: { name: "camera" },
    spec: { discoveryHandler: { name: "debugEcho", discoveryDetails: "" }, ...more },
  }),
];

// One API server is both the hub and the member.
test("a hub on sqs shows the readiness of an Akri Configuration in a member", async (context) => {
  const cluster = await startSandbox({ nodes: [] });
  context.onTestFinished(() => cluster.stop());
  const hub = await startHarness({ cluster, controllers: fleet, delivery: "sqs" });
  context.onTestFinished(() => hub.close());
  const at = { env: { KUBECONFIG: cluster.kubeconfig } };
  const file = join(tempFolder(context), "hub");
  expect(await runCli(context, ["fleet", "join", "shop", "--hub-file", file], at)).toMatchObject({ code: 0 });
  await hub.patch(Member, "shop", { spec: { silentAfter: "32s" } });
  startCli(context, ["run", "--functions", "akri", "--hub", file, "--install-crds"], at);
  await hub.until(Member, "shop", (member) => conditionOf(member, "Connected")?.status === "True");

  const doctor = (path) => runCli(context, ["doctor", "--functions", "parcel", "--hub", path], at);
  const wrong = `${file} with a wrong address`;
  writeFileSync(
    wrong,
    readFileSync(file, "utf8").replace(/server: .*/, `server: https://127.0.0.1:${await freePort()}`),
  );
  expect(await Promise.all([file, wrong].map(doctor))).toMatchObject([
    { stdout: expect.stringMatching(/ok +hub +the hub last heard from shop/) },
    { code: 3, stdout: expect.stringMatching(/fail +hub +this machine cannot reach the hub at .*\n.*--hub-url URL/) },
  ]);

  const isReady = (object) => conditionOf(object, "Ready")?.status === "True";
  await hub.create(FleetApp, { metadata: { name: "cameras" }, spec: { selector: {}, manifests: camera() } });
  await hub.until(FleetApp, "cameras", isReady);
  const live = () => hub.get(Configuration, "camera", { namespace: "default" });
  expect(isReady(await live())).toBe(true);

  // The CRD takes two kinds of broker at once, and Akri's controller does not.
  const manifests = camera({ brokerSpec: { brokerPodSpec: {}, brokerJobSpec: {} } });
  await hub.patch(FleetApp, "cameras", { spec: { manifests } });
  const refused = await hub.until(Configuration, "camera", (each) => !isReady(each), { namespace: "default" });
  const cause = conditionOf(refused, "Ready").message.slice(0, 60);
  const app = await hub.until(FleetApp, "cameras", ({ status }) => status.members[0].message?.includes(cause));
  expect([isReady(app), app.status.summary]).toEqual([false, "0/1 healthy"]);
  await hub.until(Member, "shop", ({ status }) => status.facts.problems.some(({ kind }) => kind === "Configuration"));
  expect((await runCli(context, ["fleet", "why", "shop"], at)).stdout).toContain(cause);

  await hub.patch(FleetApp, "cameras", { spec: { manifests: camera() } });
  await hub.until(FleetApp, "cameras", isReady);
  expect(isReady(await live())).toBe(true);
});

import { Pod, StatefulSet } from "rouse";
import { conditionOf, eventually, imageThat, setPodBehavior } from "rouse/testing";
import { expect } from "vitest";
import { scenarios } from "../../support/scenarios.js";
import { rewritePodTemplates } from "../../support/webhook.js";
import {
  annotate,
  controllers,
  create,
  edit,
  getSet,
  groups,
  imageOf,
  images,
  IN_PROGRESS,
  P,
  podUids,
  REPAIR,
  running,
  untilRolled,
  untilSays,
  untilStatus,
  UPDATE,
  writesTo,
} from "./cluster.js";

const BROKEN = imageThat("crash-loop");
const podImages = async (rouse) => (await rouse.list(Pod)).map((pod) => pod.spec.containers[0].image);
const isUpdate = (call) => call.resource?.plural === "statefulsets" && Array.isArray(call.body);
const behave = (rouse, name, behavior) => setPodBehavior(rouse.admin, { namespace: rouse.namespace, name }, behavior);
const marksOf = ({ metadata }) => Object.keys(metadata.annotations).filter((key) => /update|repair|fence/.test(key));

scenarios("an M3DBCluster's update", { controllers }, (scenario) => {
  scenario("waits for the annotation and a healthy cluster, and consumes it in one guarded write", async (rouse) => {
    await running(rouse, { envVars: [{ name: "A", value: "1" }], containerResources: { limits: { memory: "1Gi" } } });
    await edit(rouse, { envVars: null, containerResources: { limits: { memory: "2048Mi" } } });
    await annotate(rouse, { [`${P}/update`]: "true" }, 0);
    const stale = await untilSays(rouse, "db-rep1 is out of date and waits for the annotation");
    expect(conditionOf(stale, "UpToDate").message).toContain("db-rep0 is out of date");

    await behave(rouse, "db-rep0-0", "unready");
    await untilSays(rouse, "db-rep0 has 0 of 1 pods ready");
    await annotate(rouse, { ...UPDATE, mine: "kept" }, 1);
    await untilSays(rouse, "db-rep1 is annotated and waits because db-rep0 has 0 of 1 pods ready");
    expect(rouse.writes.filter(isUpdate)).toEqual([]);

    await behave(rouse, "db-rep0-0", undefined);
    const pod = await rouse.until(Pod, "db-rep1-0", ({ spec }) => spec.containers[0].resources.limits.memory === "2Gi");
    expect(pod.spec.containers[0].env.map(({ name }) => name)).toEqual(["NAMESPACE", "M3CLUSTER_ENVIRONMENT"]);
    await rouse.settle();
    expect(
      rouse.writes
        .filter(isUpdate)
        .at(-1)
        .body.map(({ op, path }) => `${op} ${path}`),
    ).toEqual(
      expect.arrayContaining([
        "replace /spec/template",
        `remove /metadata/annotations/${P}~1update`,
        "replace /metadata/resourceVersion",
      ]),
    );
    expect((await getSet(rouse, 1)).metadata.annotations.mine).toBe("kept");
    expect((await getSet(rouse, 0)).metadata.generation).toBe(1);
    expect(conditionOf(await untilSays(rouse, "db-rep0"), "UpToDate").message).not.toContain("db-rep1 is");
  });

  scenario("is not called for by what a webhook rewrites, but is by an edit to the set", async (rouse, context) => {
    await rewritePodTemplates(context, rouse, StatefulSet);
    const tolerations = [{ key: "mine", operator: "Exists" }];
    await running(rouse, { containerResources: { requests: { cpu: "100m" } }, tolerations });
    expect((await getSet(rouse, 0)).spec.template.spec.containers[0].resources.requests.cpu).toBe("250m");

    const path = "/spec/template/spec/containers/0/resources/requests/cpu";
    await rouse.patch(StatefulSet, "db-rep0", [{ op: "replace", path, value: "300m" }]);
    await rouse.patch(StatefulSet, "db-rep1", [{ op: "remove", path }]);
    await untilStatus(rouse, (cluster) => /rep0 is out.*rep1 is out/.test(conditionOf(cluster, "UpToDate").message));
    await annotate(rouse, UPDATE, 0, 1);
    await untilRolled(rouse);
  });

  scenario("restarts nothing when only server defaults differ, and still consumes the annotation", async (rouse) => {
    const sidecarContainers = [{ name: "side", image: "s", readinessProbe: { httpGet: { port: 80 } } }];
    await running(rouse, { sidecarContainers, containerResources: { requests: { cpu: "1000m" } }, hostNetwork: false });
    const before = await podUids(rouse);
    await annotate(rouse, UPDATE, 0, 1);
    await eventually(
      "the annotations to go",
      async () => (await rouse.list(StatefulSet)).flatMap(marksOf).length === 0,
    );
    await untilRolled(rouse);
    expect((await rouse.list(StatefulSet)).map(({ metadata }) => metadata.generation)).toEqual([1, 1]);
    expect(await podUids(rouse)).toEqual(before);

    await edit(rouse, { sidecarContainers: [{ name: "side", image: "s" }] });
    await untilSays(rouse, "db-rep0 is out of date");
  });

  for (const [what, plural, stale] of [
    ["a set's status is of an earlier generation", "statefulsets", (set) => set.metadata.generation++],
    ["a set's status hides a deleted pod", "pods", (pod) => (pod.metadata.deletionTimestamp = "2030-01-01T00:00:00Z")],
  ]) {
    scenario(`does not start while ${what}`, async (rouse) => {
      await running(rouse, { onDeleteUpdateStrategy: plural === "pods" });
      rouse.intercept = async (call, proceed) => {
        const reply = await proceed();
        if (call.verb === "list" && call.resource.plural === plural) stale(reply.body.items[0]);
        return reply;
      };
      await edit(rouse, { image: "m3:2" });
      await annotate(rouse, UPDATE, 1);
      await untilSays(rouse, "db-rep1 is annotated and waits because db-rep0");
      expect(await images(rouse)).toEqual(["m3:1", "m3:1"]);
    });
  }

  scenario("refuses a late write from a pass that chose another set", async (rouse) => {
    await running(rouse);
    await edit(rouse, { image: BROKEN });
    let late;
    rouse.intercept = async (call, proceed) => {
      if (!isUpdate(call) || late) return proceed();
      late = call;
      await annotate(rouse, UPDATE, 0);
      return { code: 0, body: { message: "held up on the way" } };
    };
    await annotate(rouse, UPDATE, 1);
    await rouse.until(StatefulSet, "db-rep0", (set) => imageOf(set) === BROKEN);
    expect(late.name).toBe("db-rep1");
    expect((await rouse.admin.call(late)).code).toBe(409);
    expect(await images(rouse)).toEqual([BROKEN, "m3:1"]);
  });

  scenario("under OnDelete deletes a batch at a time, lowest ordinal first, and clears its mark", async (rouse) => {
    await running(rouse, { ...groups(3, 1), onDeleteUpdateStrategy: true });
    await edit(rouse, { image: imageThat("unready") });
    await annotate(rouse, { [`${P}/parallel-update`]: "two" }, 0);
    await annotate(rouse, UPDATE, 1);
    await untilSays(rouse, "parallel-update on db-rep0 must be a whole number from 1");
    await annotate(rouse, { [`${P}/parallel-update`]: "2" }, 0);
    const isNew = (pod) => pod.spec.containers[0].image !== "m3:1";
    for (const name of ["db-rep0-0", "db-rep0-1"]) await rouse.until(Pod, name, isNew);
    await untilSays(rouse, "db-rep0 has 1 of 3 pods left to restart and waits because");
    expect((await getSet(rouse, 0)).metadata.annotations[IN_PROGRESS]).toBe("2");
    expect(writesTo(rouse, Pod).flatMap(({ verb, name }) => (verb === "delete" ? name : []))).toEqual([
      "db-rep0-0",
      "db-rep0-1",
    ]);

    for (const name of ["db-rep0-0", "db-rep0-1", "db-rep0-2", "db-rep1-0"]) {
      if (name !== "db-rep1-0") expect(imageOf(await getSet(rouse, 1))).toBe("m3:1");
      await rouse.until(Pod, name, isNew);
      await behave(rouse, name, "run");
    }
    await untilRolled(rouse);
    expect((await rouse.list(StatefulSet)).flatMap(marksOf)).toEqual([]);
  });

  for (const [how, spec] of Object.entries({
    RollingUpdate: {},
    OrderedReady: { parallelPodManagement: false },
    OnDelete: { onDeleteUpdateStrategy: true },
  })) {
    scenario(`that broke a set under ${how} stops there, and takes its fix as a repair`, async (rouse) => {
      await running(rouse, { ...groups(2, 1), ...spec });
      await edit(rouse, { image: BROKEN });
      await annotate(rouse, UPDATE, 0, 1);
      await eventually("a broken pod", async () => (await podImages(rouse)).includes(BROKEN));
      await edit(rouse, { image: "m3:3" });
      await annotate(rouse, UPDATE, 0);
      await untilSays(rouse, "to update it anyway, set m3db.rouse.dev/repair=enabled");
      expect(await images(rouse)).toEqual([BROKEN, "m3:1"]);

      await annotate(rouse, REPAIR, 0);
      await untilRolled(rouse);
      expect(await podImages(rouse)).toEqual(["m3:3", "m3:3", "m3:3"]);
      expect((await rouse.list(StatefulSet)).flatMap(marksOf)).toEqual([]);
    });
  }

  scenario(
    "repairs a cluster that never started, and keeps the annotation if the template is refused",
    async (rouse) => {
      await create(rouse, { image: BROKEN });
      expect((await untilSays(rouse, "db-rep1 has 0 of 1 pods ready")).status.state).toBe("red");
      await edit(rouse, { image: "m3:2", dnsPolicy: "Sometimes" });
      await annotate(rouse, REPAIR, 0, 1);
      await untilSays(rouse, "dnsPolicy");
      expect((await getSet(rouse, 0)).metadata.annotations).toMatchObject(REPAIR);
      await edit(rouse, { dnsPolicy: null });
      await untilRolled(rouse);
      expect(await podImages(rouse)).toEqual(["m3:2", "m3:2"]);
    },
  );
});

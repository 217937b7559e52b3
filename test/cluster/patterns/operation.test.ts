import { defineController } from "rouse";
import { checkConvergence, conditionOf } from "rouse/testing";
import { expect, inject, test } from "vitest";
import { runOperation } from "../../../shared/patterns/operation.js";
import { scenarios } from "../../support/scenarios.js";
import { Disk } from "./resources.js";

const POLL_MS = 60_000;
const TIMEOUT_MS = 10 * POLL_MS;

/** A provider that keeps one operation for each key. With `byId`, it can find one only by its own id. */
function resizing({ byId = false, begins = "running" } = {}) {
  const operations = [];
  const starts = [];
  const controllers = defineController({
    name: "disk",
    for: Disk,
    async reconcile(disk, ctx) {
      const { size } = disk.spec;
      await runOperation(ctx, disk, {
        field: "resize",
        condition: "Resized",
        wish: size,
        pollMs: POLL_MS,
        timeoutMs: TIMEOUT_MS,
        async start(key) {
          starts.push(key);
          const { namespace } = disk.metadata;
          if (!operations.some((each) => each.key === key)) operations.push({ key, namespace, size, state: begins });
          return byId ? `id-${key}` : undefined;
        },
        poll: async ({ key, id }) => operations.find((each) => (byId ? `id-${each.key}` === id : each.key === key)),
      });
    },
  });
  return { controllers, operations, starts, sizes: () => operations.map(({ size }) => size) };
}

const create = (rouse) => rouse.create(Disk, { metadata: { name: "data" }, spec: { size: 1 } });
const resize = (rouse, size) => rouse.patch(Disk, "data", { spec: { size } });

async function untilReason(rouse, reason) {
  const disk = await rouse.until(Disk, "data", (each) => {
    const condition = conditionOf(each, "Resized");
    return condition?.reason === reason && condition.observedGeneration === each.metadata.generation;
  });
  return conditionOf(disk, "Resized");
}

/** Refuses the first status write that follows a start, as if the pass had died. Gives how many were refused. */
function loseStatusAfterStart(rouse, starts) {
  let lost = 0;
  rouse.intercept = async (call, proceed) => {
    if (lost > 0 || starts.length === 0 || call.subresource !== "status") return proceed();
    lost++;
    return { code: 409, body: { kind: "Status", reason: "Conflict" } };
  };
  return () => lost;
}

scenarios("an operation", { controllers: resizing().controllers, start: false }, (scenario) => {
  scenario("starts once though its status write is lost, and is polled until it succeeds", async (rouse) => {
    const { controllers, operations, starts } = resizing();
    const lost = loseStatusAfterStart(rouse, starts);
    await rouse.start(controllers);
    await create(rouse);
    expect(await untilReason(rouse, "OperationRunning")).toMatchObject({ status: "False" });
    await rouse.advance(POLL_MS);
    operations[0].state = "succeeded";
    await rouse.advance(POLL_MS);
    expect(await untilReason(rouse, "OperationSucceeded")).toMatchObject({ status: "True" });
    expect([lost(), starts.length]).toEqual([1, 1]);
  });

  scenario(
    "that is found only by its id is asked for again with the same key, and its failure shows",
    async (rouse) => {
      const { controllers, operations, starts } = resizing({ byId: true });
      loseStatusAfterStart(rouse, starts);
      await rouse.start(controllers);
      await create(rouse);
      await untilReason(rouse, "OperationRunning");
      Object.assign(operations[0], { state: "failed", message: "over quota" });
      await rouse.advance(POLL_MS);
      expect(await untilReason(rouse, "OperationFailed")).toMatchObject({ status: "False", message: "over quota" });
      await rouse.advance(TIMEOUT_MS);
      expect(starts).toEqual([operations[0].key, operations[0].key]);
    },
  );

  scenario(
    "holds back new wishes until it ends or times out, and an earlier wish is a new operation",
    async (rouse) => {
      const { controllers, operations, sizes } = resizing();
      await rouse.start(controllers);
      await create(rouse);
      await untilReason(rouse, "OperationRunning");
      for (const size of [2, 3]) {
        await resize(rouse, size);
        await untilReason(rouse, "OperationQueued");
      }
      expect(sizes()).toEqual([1]);
      operations[0].state = "succeeded";
      await rouse.advance(POLL_MS);
      await untilReason(rouse, "OperationRunning");
      await rouse.advance(TIMEOUT_MS);
      await untilReason(rouse, "OperationTimedOut");
      await resize(rouse, 1);
      await untilReason(rouse, "OperationRunning");
      expect(sizes()).toEqual([1, 3, 1]);
    },
  );
});

test("the checker finds one operation for each wish, whatever fault it puts in", async () => {
  const { controllers, operations } = resizing({ begins: "succeeded" });
  const sizesIn = (namespace) => operations.filter((each) => each.namespace === namespace).map(({ size }) => size);
  const finishing = (change) => async (rouse) => {
    await change(rouse);
    await rouse.advance(POLL_MS);
  };
  const report = await checkConvergence({
    cluster: inject("cluster"),
    installCrds: false,
    controllers,
    steps: [finishing(create), finishing((rouse) => resize(rouse, 2))],
    random: [/status\.resize\.(key|wish)/],
    outside: ({ namespace }) => sizesIn(namespace),
    sample: 6,
  });
  expect(report.faults).toBeGreaterThan(0);
  expect(operations.map(({ namespace }) => sizesIn(namespace))).toContainEqual([1, 2]);
});

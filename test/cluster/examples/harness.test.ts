import { ConfigMap, defineController, defineResource, Secret, z } from "rouse";
import { eventually, recordPass } from "rouse/testing";
import { expect, test } from "vitest";
import { harnessFor } from "../../support/scenarios.js";

const memoWith = (kind, spec = {}) =>
  defineResource({ group: "kit.example.com", version: "v1", kind, spec: z.object(spec) });
const hello = { metadata: { name: "hello" }, spec: {} };
const soon = { timeoutMs: 1 };

test.concurrent("a wait that gives up says what it saw, and why the last pass failed", async (context) => {
  const Memo = memoWith("FailingMemo");
  const reconcile = (_memo, ctx) => ctx.apply(Secret.of({ metadata: hello.metadata }));
  const rouse = await harnessFor(context, { controllers: defineController({ name: "memo", for: Memo, reconcile }) });
  await rouse.create(Memo, hello);
  await rouse.settle();
  await expect(rouse.until(Secret, "hello", undefined, soon)).rejects.toThrow(
    /Secret hello to exist: .*not found\nThe last pass of memo over hello failed: .*Secret.* \(at test\/cluster\/examples\/harness.test.ts:13\)/,
  );
  await expect(rouse.until(Memo, "hello", async () => false, soon)).rejects.toThrow("its status is");
  await expect(rouse.untilGone(Memo, "hello", soon)).rejects.toThrow("nothing has deleted it");
  await expect(eventually("a check with no result", () => {}, 1)).rejects.toThrow("gives undefined");
  await expect(recordPass(rouse, undefined, "hello")).rejects.toThrow("needs a harness that is stopped");
  await expect(harnessFor(context, { delivery: "lambda" })).rejects.toThrow("choose from local, sqs, relay");
});

test.concurrent("a start ends when the harness is stopped before its watches are up", async (context) => {
  const controllers = defineController({ name: "memo", for: memoWith("StoppedMemo"), reconcile() {} });
  const rouse = await harnessFor(context, { controllers, start: false });
  const starting = rouse.start();
  while (!rouse.stats) await new Promise(setImmediate);
  await rouse.stop();
  await expect(starting).resolves.toBeUndefined();
});

test.concurrent("new code gets its own CRD and RBAC", async (context) => {
  const first = defineController({ name: "memo", for: memoWith("GrowingMemo"), reads: [ConfigMap], reconcile() {} });
  const Memo = memoWith("GrowingMemo", { text: z.string().default("new") });
  const second = defineController({
    name: "memo",
    for: Memo,
    owns: [ConfigMap, Secret],
    async reconcile({ metadata: { name }, spec }, ctx) {
      await ctx.apply(ConfigMap.of({ metadata: { name }, data: spec }));
      await ctx.apply(Secret.of({ metadata: { name } }));
    },
  });
  const rouse = await harnessFor(context, { controllers: first });
  await rouse.create(Memo, hello);
  await rouse.start(second);
  await rouse.until(Secret, "hello");
  await rouse.until(Memo, "hello", ({ spec }) => spec.text === "new");
  expect((await rouse.get(ConfigMap, "hello")).data).toEqual({ text: "new" });
});

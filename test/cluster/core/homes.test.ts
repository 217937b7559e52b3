import { ConfigMap, defineController, defineResource, z } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { runPass } from "../../../shared/pass/run.js";
import { receiptOf, storedReceipts } from "../../../shared/protocol/receipt-homes.js";
import { formatReceipt } from "../../../shared/protocol/receipt.js";
import { silentLog } from "../../../shared/runtime/log.js";
import { scenarios } from "../../support/scenarios.js";
import { admitWith } from "../../support/webhook.js";
import { Alien, Receipt, Strict } from "./alien.js";
import { Gadget, Widget } from "./resources.js";
import {
  before,
  createWidget,
  editWidget,
  eventsOf,
  forget,
  mirror,
  poke,
  reasonsOf,
  summaryOf,
  widgetController,
  widgetReceipt,
} from "./widget.js";

const ANNOTATION = "receipt.rouse.dev/widget";
const alien = { controllers: widgetController({ ...mirror.options, for: Alien }) };
const create = (rouse, kind, metadata = {}) => rouse.create(kind, { metadata: { name: "w", ...metadata }, spec: {} });
const homesOf = async (rouse, kind = Widget) =>
  storedReceipts(await rouse.get(kind, "w"), "widget").map(({ home }) => home);
const onMain = (verdict) => (request) => !request.subResource && verdict(request);

async function expectAtRest(rouse) {
  await rouse.settle();
  forget(rouse);
  await rouse.advance(3_600_000);
  expect(rouse.hints).toEqual([]);
}

/** The primary has been answered in a Receipt object, which says why, and its child heals at once. */
async function expectAnsweredAside(rouse, reason, cause) {
  await eventually("a Receipt object", async () => (await rouse.list(Receipt)).length > 0);
  await expectAtRest(rouse);
  expect(await rouse.list(Receipt)).toMatchObject([
    {
      spec: { primary: { name: "w" }, refusal: { reason, message: expect.stringMatching(cause) } },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    },
  ]);
  expect(await eventsOf(rouse)).toMatchObject([
    { type: "Warning", reason: "ReceiptRefused", message: expect.stringMatching(cause) },
  ]);
  await rouse.delete(ConfigMap, "w");
  await rouse.until(ConfigMap, "w");
  await rouse.settle();
  expect(rouse.hints.map(({ cause }) => cause)).toEqual(["input"]);
}

/** A pass as a forwarder of the first release asks for it. */
async function passForReleasedForwarder(rouse, controller = mirror, kind = Widget) {
  const { namespace, name, uid } = (await rouse.get(kind, "w")).metadata;
  const hint = { v: 1, id: "old", cluster: "test", controller: controller.name, namespace, name, uid, cause: "new" };
  await runPass(hostFunction("test", controller, "test"), hint, {
    transport: rouse.admin,
    settings: {},
    log: silentLog,
  });
}

scenarios("a receipt's home", { controllers: mirror }, (scenario) => {
  scenario("is the status under Rouse's own CRD, and one write closes the pass", async (rouse) => {
    await createWidget(rouse);
    await rouse.settle();
    expect(await homesOf(rouse)).toEqual(["status"]);
    expect(summaryOf(rouse.writes)).toEqual(["apply configmaps", "patch widgets/status"]);
    expect((await rouse.get(Widget, "w")).metadata.annotations).toBeUndefined();
  });

  scenario(
    "is the annotation under another CRD, which does not vouch for an edit just before it",
    alien,
    async (rouse) => {
      const isAnnotating = (call) => call.body?.metadata?.annotations?.[ANNOTATION];
      before(rouse, isAnnotating, () => rouse.patch(Alien, "w", { spec: { value: "late" } }));
      await create(rouse, Alien);
      await rouse.settle();
      expect(await homesOf(rouse, Alien)).toEqual(["annotation"]);
      expect((await rouse.get(ConfigMap, "w")).data.value).toBe("late");
      expect(await rouse.list(Receipt)).toEqual([]);

      forget(rouse);
      await poke(rouse, "w", Alien);
      await rouse.settle();
      expect(summaryOf(rouse.writes)).toEqual(["patch aliens"]);
    },
  );

  const Till = defineResource({
    group: "test.rouse.dev",
    version: "v1",
    kind: "Till",
    spec: z.object({}),
    status: z.object({ receipts: z.record(z.string(), z.string()) }),
  });
  const till = defineController({
    name: "widget",
    for: Till,
    reconcile: (_, ctx) => void (ctx.status.receipts = { widget: "paid" }),
  });

  scenario(
    "is the annotation when `status.receipts` is the author's own field",
    { controllers: till, installCrds: true },
    async (rouse) => {
      await create(rouse, Till);
      await expectAtRest(rouse);
      expect((await rouse.get(Till, "w")).status.receipts).toEqual({ widget: "paid" });
      expect(await homesOf(rouse, Till)).toEqual(["annotation"]);
    },
  );

  scenario(
    "becomes the annotation when another writer drops it from the status, so the two do not chase each other",
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await rouse.patch(Widget, "w", { status: { receipts: null } }, { subresource: "status" });
      await expectAtRest(rouse);
      expect(await homesOf(rouse)).toEqual(["annotation"]);
    },
  );

  const setsUnknown = widgetController({ for: Strict, reconcile: (_, ctx) => void (ctx.status.unknown = "pruned") });

  scenario(
    "stays the status when the CRD prunes a field, at one pass for each change",
    { controllers: setsUnknown },
    async (rouse) => {
      await create(rouse, Strict);
      await rouse.settle();
      await rouse.patch(Strict, "w", { spec: { value: "two" } });
      await rouse.settle();
      expect(rouse.hints).toHaveLength(2);
      expect(await homesOf(rouse, Strict)).toEqual(["status"]);
    },
  );

  scenario(
    "is a Receipt object while a policy refuses updates, which goes when it is no longer needed",
    alien,
    async (rouse, context) => {
      let frozen = true;
      await admitWith(
        context,
        rouse,
        Alien,
        onMain(() => frozen && { deny: "this uid is frozen" }),
      );
      await create(rouse, Alien);
      await expectAnsweredAside(rouse, "Refused", /this uid is frozen/);

      frozen = false;
      await poke(rouse, "w", Alien);
      await eventually("the Receipt object to go", async () => (await rouse.list(Receipt)).length === 0);
      await expectAtRest(rouse);
    },
  );

  scenario("is a Receipt object when the annotations are full, which goes with its primary", alien, async (rouse) => {
    await create(rouse, Alien, { annotations: { big: "x".repeat(256 * 1024 - 10) } });
    await expectAnsweredAside(rouse, "Refused", /annotations: Too long/);

    await rouse.start();
    await expectAtRest(rouse);
    expect(await rouse.list(Receipt)).toHaveLength(1);
    await rouse.stop();
    await rouse.delete(Alien, "w");
    await rouse.start();
    await eventually("the Receipt object to go", async () => (await rouse.list(Receipt)).length === 0);
  });

  scenario("is a Receipt object when a webhook strips the annotation", alien, async (rouse, context) => {
    await admitWith(
      context,
      rouse,
      Alien,
      onMain(() => ({ patch: [{ op: "add", path: "/metadata/annotations", value: {} }] })),
    );
    await create(rouse, Alien);
    await expectAnsweredAside(rouse, "Stripped", /is removed or rewritten/);
  });

  scenario(
    "stays the annotation when a webhook only fills in a default, which the controller then sees",
    alien,
    async (rouse, context) => {
      await admitWith(
        context,
        rouse,
        Alien,
        onMain(() => ({ patch: [{ op: "add", path: "/spec/value", value: "default" }] })),
      );
      await create(rouse, Alien);
      await rouse.until(ConfigMap, "w", ({ data }) => data.value === "default");
      await expectAtRest(rouse);
      expect([await rouse.list(Receipt), await eventsOf(rouse)]).toEqual([[], []]);
    },
  );

  for (const [kind, options, path] of [
    [Alien, alien, "/metadata/labels"],
    [Widget, {}, "/status/count"],
  ]) {
    scenario(`is a Receipt object when a webhook stamps ${path} on each update`, options, async (rouse, context) => {
      let stamps = 0;
      const stamp = () => (kind === Alien ? { stamp: String(++stamps) } : ++stamps);
      await admitWith(
        context,
        rouse,
        kind,
        ({ subResource }) => !subResource === (kind === Alien) && { patch: [{ op: "add", path, value: stamp() }] },
      );
      await create(rouse, kind);
      await expectAnsweredAside(rouse, "Altered", /changes it in some other way/);
    });
  }

  scenario(
    "is a Receipt object that shows the failure when the status is refused, and the retries back off",
    async (rouse, context) => {
      await admitWith(context, rouse, Widget, () => ({ deny: "no updates" }));
      await createWidget(rouse);
      const failures = async () => JSON.parse((await rouse.list(Receipt))[0].spec.receipt).failures;
      await eventually("a second failure", async () => (await failures()) >= 2);
      expect((await rouse.list(Receipt))[0].status.conditions).toMatchObject([
        { status: "False", reason: "StatusNotWritten" },
      ]);
      expect(await reasonsOf(rouse)).toEqual(["ReceiptRefused", "StatusNotWritten"]);
    },
  );

  scenario(
    "can be none: an Event and the log say so, and a deleted child does not wait for the back-off",
    alien,
    async (rouse, context) => {
      await admitWith(
        context,
        rouse,
        Alien,
        onMain(() => ({ deny: "frozen" })),
      );
      const refusal = { code: 403, body: { message: "no Receipts either" } };
      rouse.intercept = (call, proceed) => (call.resource.plural === "receipts" ? refusal : proceed());
      await create(rouse, Alien);
      const failed = () => rouse.logs.filter(({ message }) => message === "pass not answered");
      // By then the back-off is at its longest.
      await eventually("eleven failures", () => failed().length >= 11 || void rouse.clock.advance(4 * 60_000));
      expect(failed().map(({ fields }) => fields.error)).toContainEqual(
        expect.stringMatching(/frozen.*no Receipts either/),
      );
      expect(await reasonsOf(rouse)).toContain("ReceiptNotStored");
      await rouse.delete(ConfigMap, "w");
      await rouse.until(ConfigMap, "w");
    },
  );

  scenario(
    "is the annotation, in version 1, for a released forwarder; and each newer receipt supersedes the other",
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await rouse.stop();
      await editWidget(rouse, { value: "two" });
      await passForReleasedForwarder(rouse);
      const old = await widgetReceipt(rouse);
      expect(old).toMatchObject({ v: 1, home: "annotation", hint: "old" });
      expect(await homesOf(rouse)).toEqual(["annotation", "status"]);

      // Its fingerprint includes the receipt that is left in the status, so only version 1 of the view's can agree.
      forget(rouse);
      await rouse.start();
      await rouse.settle();
      expect(rouse.hints).toEqual([]);

      const future = formatReceipt({ ...old, at: old.at + 3_600_000 });
      await rouse.patch(Widget, "w", { metadata: { annotations: { [ANNOTATION]: future } }, spec: { value: "three" } });
      await expectAtRest(rouse);
      expect(await widgetReceipt(rouse)).toMatchObject({ v: 2, home: "status", generation: 3 });
      expect(await homesOf(rouse)).toEqual(["status"]);
    },
  );

  const readsWidget = defineController({
    name: "gadget",
    for: Gadget,
    reads: [Widget],
    async reconcile(_, ctx) {
      const [widget] = await ctx.list(Widget);
      ctx.status.value = Object.keys(widget.status).sort().join();
    },
  });

  scenario(
    "is hidden from a reader, whose version 1 receipt is still compared by version 1",
    { controllers: [mirror, readsWidget] },
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      await rouse.stop();
      await create(rouse, Gadget);
      await passForReleasedForwarder(rouse, readsWidget, Gadget);
      forget(rouse);
      await rouse.start();
      await rouse.settle();
      expect(rouse.hints).toEqual([]);
      const gadget = await rouse.get(Gadget, "w");
      expect([gadget.status.value, receiptOf(gadget, "gadget").v]).toEqual(["conditions,observedGeneration,value", 1]);
      expect(conditionOf(gadget, "Ready").status).toBe("True");
    },
  );
});

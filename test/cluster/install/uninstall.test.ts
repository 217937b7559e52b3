import { ConfigMap, defineResource, Secret } from "rouse";
import { expect } from "vitest";
import { uninstall } from "../../../infra/install/uninstall.js";
import { CHECK_INS } from "../../../shared/protocol/check-in.js";
import { RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, poke, widgetController, widgetReceipt } from "../core/widget.js";
import { recordCheckIn, refuseWrites } from "../operate/scope.js";

const HELD = "example.test/in-use";
const OTHERS = "example.test/someone-else";

const controller = widgetController({
  patches: [Secret],
  async reconcile({ metadata: { name } }, ctx) {
    await ctx.apply(configMap(name));
    const shared = await ctx.get(Secret, "shared");
    const finalizers = shared?.metadata.finalizers ?? [];
    if (shared && !finalizers.includes(HELD)) {
      await ctx.patch(shared, { metadata: { finalizers: [...finalizers, HELD] } });
    }
  },
  finalize() {},
});

async function remove({ admin, namespace }, transport = admin, { description } = controller) {
  const lines = [];
  const descriptions = [{ name: "test", controllers: [description] }];
  await uninstall(transport, { namespace, descriptions, served: [namespace], report: (line) => lines.push(line) });
  return lines;
}

async function served(rouse) {
  await createWidget(rouse);
  await rouse.settle();
  await rouse.stop();
}

scenarios("uninstall", { controllers: controller, deliveries: ["local"] }, (scenario) => {
  scenario("releases Rouse's finalizers, on shared references too, and nobody else's", async (rouse) => {
    await rouse.create(Secret, { metadata: { name: "shared", finalizers: [OTHERS] } });
    await served(rouse);
    expect((await rouse.get(Secret, "shared")).metadata.finalizers).toEqual([OTHERS, HELD]);
    await remove(rouse);
    expect((await rouse.get(Secret, "shared")).metadata.finalizers).toEqual([OTHERS]);
    expect((await rouse.get(Widget, "w")).metadata.finalizers).toBeUndefined();
    expect(await widgetReceipt(rouse)).toBeUndefined();
    expect(await rouse.find(ConfigMap, "w")).toBeDefined();
  });

  const second = widgetController({ name: "second", owns: [], reconcile() {} });
  scenario(
    "removes a controller's receipts, votes and records, and leaves another's",
    { controllers: [controller, second] },
    async (rouse) => {
      await createWidget(rouse);
      await rouse.settle();
      refuseWrites(rouse, "widgets");
      await poke(rouse);
      await rouse.settle();
      await rouse.stop();
      await recordCheckIn(rouse, controller, "test");
      await rouse.patch(Widget, "w", { metadata: { annotations: { "receipt.rouse.dev/widget.conditions": "{}" } } });
      const names = async (resource) => {
        const { body } = await rouse.admin.call({ verb: "list", resource, namespace: rouse.namespace });
        return body.items.map(({ metadata }) => metadata.name.split(".")[0]);
      };
      const marks = async () => {
        const { metadata, status } = await rouse.get(Widget, "w");
        return {
          annotations: Object.keys(metadata.annotations).filter((key) => key.includes("rouse.dev")),
          receipts: status.receipts && Object.keys(status.receipts),
          conditions: status.conditions.map(({ type }) => type),
          objects: [...(await names(RECEIPTS)), ...(await names(CHECK_INS))],
        };
      };
      expect(await marks()).toMatchObject({
        conditions: expect.arrayContaining(["widget.rouse.dev/Ready"]),
        objects: ["second", "widget", "test"],
      });

      await remove(rouse);
      expect(await marks()).toEqual({
        annotations: [],
        receipts: ["second"],
        conditions: ["Ready", "Reconciled", "second.rouse.dev/Ready"],
        objects: ["second"],
      });
      await remove(rouse, rouse.admin, second);
      expect(await marks()).toEqual({ annotations: [], conditions: ["Ready", "Reconciled"], objects: [] });
    },
  );

  scenario("releases the finalizer of a primary whose status may not be written, and says so", async (rouse) => {
    await served(rouse);
    const call = async (next) =>
      next.subresource === "status" ? { code: 403, body: { message: "frozen" } } : rouse.admin.call(next);
    expect(await remove(rouse, { call })).toEqual([
      `remove the finalizer rouse.dev/widget from Widget ${rouse.namespace}/w`,
      expect.stringMatching(/^leave the status of Widget .* as it is: .*frozen/),
    ]);
    expect((await rouse.get(Widget, "w")).metadata.finalizers).toBeUndefined();
  });

  const narrowed = widgetController({
    for: Widget.labelled({ shard: "a" }),
    finalizer: { name: HELD },
    reconcile() {},
    finalize() {},
  });
  scenario(
    "releases a primary that has lost its labels, and none that it never served",
    { controllers: narrowed },
    async (rouse) => {
      await rouse.create(Widget, { metadata: { name: "w", labels: { shard: "a" } }, spec: {} });
      await rouse.create(Widget, { metadata: { name: "others", finalizers: [HELD] }, spec: {} });
      await rouse.settle();
      await rouse.stop();
      expect((await rouse.patch(Widget, "w", { metadata: { labels: null } })).metadata.finalizers).toEqual([HELD]);
      await remove(rouse, rouse.admin, narrowed);
      expect((await rouse.get(Widget, "w")).metadata.finalizers).toBeUndefined();
      expect((await rouse.get(Widget, "others")).metadata.finalizers).toEqual([HELD]);
    },
  );

  scenario("keeps a finalizer that someone adds meanwhile", async (rouse) => {
    await served(rouse);
    let raced;
    const call = async (next) => {
      if (next.verb === "patch") {
        await (raced ??= rouse.patch(Widget, "w", [{ op: "add", path: "/metadata/finalizers/-", value: OTHERS }]));
      }
      return rouse.admin.call(next);
    };
    await remove(rouse, { call });
    expect((await rouse.get(Widget, "w")).metadata.finalizers).toEqual([OTHERS]);
  });

  scenario("lets a stuck deletion end, and says that its clean-up is skipped", async (rouse) => {
    await served(rouse);
    await rouse.delete(Widget, "w");
    expect(await remove(rouse)).toEqual([expect.stringContaining("its clean-up is skipped")]);
    expect(await rouse.find(Widget, "w")).toBeUndefined();
  });

  scenario("says so if it cannot look at a kind, since that is served at another version", async (rouse) => {
    const old = widgetController({ for: defineResource({ ...Widget.definition, version: "v1beta1" }), reconcile() {} });
    expect(await remove(rouse, rouse.admin, old)).toEqual([
      expect.stringMatching(/^leave any finalizers .* Widget .* at v1, and not at v1beta1$/),
    ]);
  });

  scenario("fails, and says why, while something still puts the finalizers back", async (rouse) => {
    await createWidget(rouse);
    const call = async (next) => {
      if (next.verb === "list" && next.resource.plural === "widgets") await rouse.settle();
      return rouse.admin.call(next);
    };
    await expect(remove(rouse, { call })).rejects.toThrow('stop any "rouse run"');
  });
});

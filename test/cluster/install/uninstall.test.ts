import { ConfigMap, Secret } from "rouse";
import { expect } from "vitest";
import { uninstall } from "../../../infra/install/uninstall.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, widgetController, widgetReceipt } from "../core/widget.js";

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
  const descriptions = [{ controllers: [description] }];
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

  scenario("fails, and says why, while something still puts the finalizers back", async (rouse) => {
    await createWidget(rouse);
    const call = async (next) => {
      if (next.verb === "list" && next.resource.plural === "widgets") await rouse.settle();
      return rouse.admin.call(next);
    };
    await expect(remove(rouse, { call })).rejects.toThrow('stop any "rouse run"');
  });
});

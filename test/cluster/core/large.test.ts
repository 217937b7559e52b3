import { randomBytes } from "node:crypto";
import { ConfigMap } from "rouse";
import { conditionOf, eventually } from "rouse/testing";
import { expect } from "vitest";
import { listAndWatch } from "../../../shared/kube/watch.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "./resources.js";
import { configMap, createWidget, forget, reasonsOf, widgetController, widgetReceipt } from "./widget.js";

const MIB = 1024 * 1024;
/** They do not compress. */
const createLarge = (rouse, count, bytes) =>
  Promise.all(
    Array.from({ length: count }, (_, i) =>
      rouse.create(ConfigMap, configMap(`large-${i}`, { value: randomBytes(bytes).toString("base64") })),
    ),
  );
const longNames = (count) => Array.from({ length: count }, (_, i) => `${"long-".repeat(48)}${i}`);
const readsNames = widgetController({
  async reconcile(widget, ctx) {
    const found = await Promise.all(widget.spec.names.map((name) => ctx.get(ConfigMap, name)));
    ctx.status.count = found.filter(Boolean).length;
  },
});

scenarios("beside large objects", { deliveries: ["relay"], controllers: readsNames }, (scenario) => {
  const many = widgetController({
    async reconcile(_widget, ctx) {
      await Promise.all(Array.from({ length: 300 }, (_, i) => ctx.apply(configMap(`child-of-the-widget-${i}`))));
    },
  });
  scenario("300 children are tracked by their label", { controllers: many }, async (rouse) => {
    await createLarge(rouse, 6, 750_000);
    await createWidget(rouse);
    await rouse.settle();
    const receipt = await widgetReceipt(rouse);
    expect(receipt).toMatchObject({ failures: 0, inputs: [{ selector: expect.stringContaining("primary=w") }] });

    forget(rouse);
    await rouse.delete(ConfigMap, "large-0");
    await rouse.delete(ConfigMap, "child-of-the-widget-7");
    await rouse.until(ConfigMap, "child-of-the-widget-7");
    await rouse.settle();
    expect(rouse.hints).toHaveLength(1);
  });

  scenario("more names than a receipt holds are tracked by their metadata", async (rouse) => {
    await createLarge(rouse, 6, 750_000);
    const names = longNames(70);
    await createWidget(rouse, { names });
    await rouse.settle();
    expect(await widgetReceipt(rouse)).toMatchObject({ failures: 0, inputs: [{ selector: "" }] });
    await rouse.create(ConfigMap, configMap(names[3]));
    await rouse.until(Widget, "w", ({ status }) => status.count === 1);
  });

  scenario("a watch lists in pages of at most 2 MiB, and misses nothing", { start: false }, async (rouse, context) => {
    await createLarge(rouse, 8, 600_000);
    const [pages, stopping] = [[], new AbortController()];
    context.onTestFinished(() => stopping.abort());
    async function call(...given) {
      const reply = await rouse.admin.call(...given);
      pages.push(JSON.stringify(reply.body).length);
      return reply;
    }
    let keys;
    const sink = { put() {}, remove() {}, listed: (listed) => (keys = [...listed]) };
    const selection = { resource: ConfigMap.resource, namespace: rouse.namespace };
    void listAndWatch({ ...rouse.admin, call }, selection, sink, { signal: stopping.signal });
    await eventually("the list", () => keys);
    expect(keys.filter((key) => key.includes("large-"))).toHaveLength(8);
    expect(Math.max(...pages)).toBeLessThanOrEqual(2 * MIB);
  });
});

scenarios("inputs that cannot be tracked", { controllers: readsNames }, (scenario) => {
  scenario("fail the pass where it shows, until they can", async (rouse) => {
    const timedOut = { code: 500, body: { message: "etcd timed out" } };
    rouse.intercept = (call, proceed) => (call.verb === "list" ? timedOut : proceed());
    await createWidget(rouse, { names: longNames(70) });
    const widget = await rouse.until(Widget, "w", (each) => conditionOf(each, "Ready"));
    expect(conditionOf(widget, "Ready")).toMatchObject({
      status: "False",
      reason: "InputsNotTracked",
      message: expect.stringMatching(/read 7\d objects.*ConfigMap.*etcd timed out/),
    });
    expect(await reasonsOf(rouse)).toContain("InputsNotTracked");

    rouse.intercept = undefined;
    await rouse.until(Widget, "w", (each) => conditionOf(each, "Ready").status === "True");
    await rouse.settle();
    expect(new Set(rouse.hints.map(({ cause }) => cause))).toEqual(new Set(["new", "retry"]));
    expect((await widgetReceipt(rouse)).inputs).toMatchObject([{ kind: "ConfigMap", selector: "" }]);
  });
});

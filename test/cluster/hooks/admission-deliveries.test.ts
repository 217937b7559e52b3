// These hand a review to each delivery as the webhook's server does, and let its reads go to the API server.
import { ConfigMap, Secret } from "rouse";
import { describe, expect, inject, test } from "vitest";
import { connectAs, createAccount, harnessGrants } from "../../../infra/testing/cluster.js";
import { WIRINGS } from "../../../infra/testing/wiring.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { logTo } from "../../../shared/runtime/log.js";
import { ALLOWED, responseOf, reviewOf } from "../../support/reviews.js";
import { ALL_DELIVERIES, harnessFor } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, widgetController } from "../core/widget.js";

const controllers = widgetController({
  reads: [Secret.named("token")],
  reconcile() {},
  async validate({ spec }, ctx) {
    if (spec.value === "throw") throw new TypeError("the rule is broken");
    if (spec.value === "hang") await new Promise(() => {});
    const [found, token] = await Promise.all([ctx.get(ConfigMap, spec.ref), ctx.get(Secret.named("token"), "token")]);
    const others = await ctx.list(ConfigMap, { labels: { offered: "yes" } });
    if (!found) ctx.refuse("spec.ref", `try ${others.map(({ metadata }) => metadata.name)}, with ${token.keys}`);
  },
});

describe.concurrent.each(ALL_DELIVERIES)("a hook on %s", (name) => {
  test("reads the cluster with the rights that an install has, and tells why it threw or hung", async (context) => {
    const rouse = await harnessFor(context, { controllers, installCrds: false, start: false });
    const fn = hostFunction("test", controllers, "one");
    // On `sqs`, the forwarder makes a hook's reads with its own role.
    const grants = harnessGrants([fn.description], [name === "sqs" ? "forwarder" : "function"], rouse.namespace);
    const transport = connectAs(inject("cluster"), await createAccount(rouse, "reader", grants));
    context.onTestFinished(() => transport.close());
    const errors = [];
    const log = logTo((level, _, fields) => level === "error" && errors.push(fields.error));
    async function validator(timeoutMs) {
      const { delivery, stop } = await WIRINGS[name](fn, "edge", { transport, settings: {}, log, timeoutMs });
      context.onTestFinished(stop);
      return async (spec) => {
        const review = reviewOf(Widget.of({ metadata: { name: "w", namespace: rouse.namespace }, spec }));
        return responseOf(
          await delivery.hook({ type: "validate", controller: "widget", cluster: "edge", review }, context.signal),
        );
      };
    }
    const [validate, impatient] = await Promise.all([
      validator(),
      validator(300),
      rouse.create(ConfigMap, { ...configMap("a"), metadata: { name: "a", labels: { offered: "yes" } } }),
      rouse.create(Secret, { metadata: { name: "token" }, stringData: { bearer: "t" } }),
    ]);

    expect(await validate({ ref: "a" })).toEqual(ALLOWED);
    expect((await validate({ ref: "b" })).status.message).toBe("spec.ref: try a, with bearer");
    const failed = 'the hook "validate" of the controller widget failed: ';
    expect((await validate({ value: "throw" })).status.message).toBe(`${failed}the rule is broken`);
    expect((await impatient({ value: "hang" })).status.message).toBe(`${failed}it did not finish in time`);
    expect(errors).toEqual(["the rule is broken", "it did not finish in time"]);
  });
});

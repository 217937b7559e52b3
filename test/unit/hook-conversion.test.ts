import { describe, expect, test } from "vitest";
import app from "../../docs/examples/functions/app/index.js";
import { WIRINGS } from "../../infra/testing/wiring.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { logTo } from "../../shared/runtime/log.js";
import { mirror } from "../cluster/core/widget.js";

const fn = hostFunction("test", [app, mirror], "one");

test("a description names the CRDs that its function converts, and has no such field if there are none", () => {
  expect(fn.description.conversions).toEqual(["apps.example.com"]);
  expect(hostFunction("test", mirror, "one").description).not.toHaveProperty("conversions");
});

describe.each(Object.keys(WIRINGS))("on %s", (name) => {
  test("a conversion is answered with no call to the cluster, and a failed one is logged", async (context) => {
    const [calls, errors] = [[], []];
    const log = logTo((level, _, fields) => level === "error" && errors.push(fields.error));
    const transport = { call: async (call) => (calls.push(call), { code: 500, body: {} }) };
    const { delivery, stop } = await WIRINGS[name](fn, "edge", { transport, settings: {}, log });
    context.onTestFinished(stop);
    async function convert(kind) {
      const object = {
        apiVersion: "example.com/v1alpha1",
        kind,
        metadata: { name: "a" },
        spec: { image: "i", size: 3 },
      };
      const review = { request: { uid: "u", desiredAPIVersion: "example.com/v1", objects: [object] } };
      return (await delivery.hook({ type: "convert", cluster: "edge", review }, context.signal)).response;
    }

    expect((await convert("App")).convertedObjects).toMatchObject([
      { apiVersion: "example.com/v1", spec: { replicas: 3 } },
    ]);
    const { result } = await convert("Other");
    expect(result).toEqual({ status: "Failure", message: expect.stringContaining("does not define this resource") });
    expect([calls, errors]).toEqual([[], [result.message]]);
  });
});

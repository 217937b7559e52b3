import { ConfigMap, defineController } from "rouse";
import { expect, test } from "vitest";
import { hostFunction } from "../../shared/pass/hosted.js";
import { runPass } from "../../shared/pass/run.js";
import { silentLog } from "../../shared/runtime/log.js";
import { modelServer } from "./simulation/model-server.js";
import { Gadget } from "./simulation/system.js";
import { virtualClock } from "./simulation/virtual-clock.js";

const controller = defineController({
  name: "gadget",
  for: Gadget,
  owns: [ConfigMap],
  async reconcile({ spec }, ctx) {
    const data = { value: spec.value, replicas: "1" };
    await ctx.apply(ConfigMap.of({ metadata: { name: "a" }, data }), { preserve: ["data.replicas"] });
  },
});

test("a preserved field that changes just before a write to a busy child keeps its new value", async () => {
  const server = modelServer(virtualClock());
  const write = (verb, { resource }, body) => server.call({ verb, resource, name: "a", body }).body;
  const gadget = Gadget.of({ metadata: { name: "a", namespace: "ns" }, spec: { value: "one" } });
  const { uid } = write("create", Gadget, gadget).metadata;
  const hint = { v: 1, id: "h", cluster: "c", controller: "gadget", namespace: "ns", name: "a", uid, reads: 2 };
  async function passWith(meddling) {
    async function call(each) {
      if (each.verb === "apply" && meddling.length > 0) write("patch", ConfigMap, meddling.shift());
      return server.call(each);
    }
    await runPass(hostFunction("test", controller, "e"), hint, { transport: { call }, settings: {}, log: silentLog });
  }

  await passWith([]);
  write("patch", Gadget, { spec: { value: "two" } });
  await passWith([{ status: { beat: 1 } }, { status: { beat: 2 } }, { data: { replicas: "5" } }]);
  expect(server.find("configmaps", "a").data).toEqual({ value: "two", replicas: "5" });
});

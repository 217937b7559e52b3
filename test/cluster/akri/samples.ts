import { Job, Node, Pod, Service } from "rouse";
import { addNode, conditionOf, eventually } from "rouse/testing";
import { expect, inject } from "vitest";
import { Configuration, Instance } from "../../../functions/akri/resources.js";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { upstreamSample } from "../../support/upstream.js";
import { agentOn } from "./agent.js";
import { brokerPods, configure, eventOn, TAINT } from "./fixtures.js";

const sample = (name) => upstreamSample("akri", `akri-${name}.yaml`)[0];

/** Creates the Configuration, and does what the agent and the kubelet on `node-a` do when they find a device. */
async function withDevice(rouse, draft) {
  const configuration = await rouse.create(Configuration, draft);
  const device = `${draft.metadata.name}-8120fe`;
  const slots = { [`akri.sh/${device}`]: "100" };
  await rouse.patch(Node, "node-a", { status: { capacity: slots, allocatable: slots } }, { subresource: "status" });
  const cluster = inject("cluster");
  await agentOn("node-a", { cluster, namespace: rouse.namespace, configuration, device, shared: false }).join();
  return device;
}

/** The samples name their nodes, so every delivery's scenario shares them. */
async function ensureNode(rouse, name) {
  await eventually(`Node ${name}`, async () => {
    if (!(await rouse.find(Node, name))) await addNode(rouse.admin, { name, taints: [TAINT] });
    return true;
  });
}

export function samples(scenario) {
  scenario("reconcile", async (rouse) => {
    const servesPods = async (draft) => {
      const device = await withDevice(rouse, draft);
      const pod = await rouse.until(Pod, `${device}-pod`, ({ status }) => status.phase === "Running");
      expect(pod.spec.containers[0].resources.limits).toEqual({ [`akri.sh/${device}`]: "1" });
      expect((await rouse.until(Service, `${device}-svc`)).spec).toMatchObject(draft.spec.instanceServiceSpec);
      const { spec } = await rouse.until(Service, `${draft.metadata.name}-svc`);
      expect(spec).toMatchObject(draft.spec.configurationServiceSpec);
    };
    const runsJob = async (draft) =>
      rouse.until(Job, `${await withDevice(rouse, draft)}-1-job`, ({ status }) => status.completionTime);
    const getsBrokers = async (draft, pods) => {
      await Promise.all(draft.spec.nodes.map((node) => ensureNode(rouse, node)));
      await configure(rouse, brokerPods(), draft.spec.configurationName);
      await rouse.create(Instance, draft);
      await Promise.all(pods.map((name) => rouse.until(Pod, name, ({ status }) => status.phase === "Running")));
      const taken = Object.entries(draft.spec.deviceUsage).filter(([, holder]) => holder);
      expect((await rouse.get(Instance, draft.metadata.name)).spec).toEqual({
        ...draft.spec,
        deviceUsage: Object.fromEntries(taken),
      });
    };
    await Promise.all([
      servesPods(sample("debug-echo-pod-configuration")),
      servesPods(sample("onvif-video-configuration")),
      runsJob(sample("debug-echo-job-configuration")),
      getsBrokers(sample("instance-usb-camera"), ["usb-dev-video0-ffffff-pod"]),
      getsBrokers(
        sample("instance-onvif-camera"),
        ["linux-dev2", "linux-dev3"].map((node) => `${node}-onvif-camera-ffffff-pod`),
      ),
    ]);
    await rouse.settle();
    const receipts = [
      ...(await rouse.list(Instance)).map((each) => receiptOf(each, "akri-instance")),
      ...(await rouse.list(Configuration)).map((each) => receiptOf(each, "akri-configuration")),
    ];
    expect(receipts.map(({ error }) => error)).toEqual(Array(10).fill(undefined));
    for (const kind of [Instance, Configuration]) {
      for (const { metadata, status } of await rouse.list(kind)) {
        if (status) await rouse.until(kind, metadata.name, (live) => conditionOf(live, "Ready").status === "True");
        else await eventOn(rouse, metadata.name, "Ready");
      }
    }
  });
}

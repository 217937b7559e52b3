import { Pod, Service } from "rouse";
import { addNode, eventually, removeNode, startSandbox } from "rouse/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import akri from "../../functions/akri/index.js";
import { Configuration, Instance } from "../../functions/akri/resources.js";
import { MAX_RECEIPT_BYTES } from "../../shared/protocol/receipt.js";
import { agentOn, DEVICE } from "../cluster/akri/agent.js";
import { agentsFor, brokerOn, brokerPods, configure, listing, running, SERVICES } from "../cluster/akri/fixtures.js";
import { harnessFor } from "../support/scenarios.js";

const NODES = Array.from({ length: 500 }, (_, i) => `edge-${String(i).padStart(3, "0")}`);
const LONG = 300_000;

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [] });
});
afterAll(() => sandbox?.stop());

/** 1,500 applies to one growing object would take minutes. So one agent writes, and its entries are copied for the rest. */
async function copyForEveryNode(rouse, kind, name, spec) {
  const [first] = NODES;
  const { managedFields } = (await rouse.get(kind, name)).metadata;
  const own = JSON.stringify(managedFields.filter(({ manager }) => manager.includes(first)));
  await rouse.patch(kind, name, { metadata: { finalizers: NODES }, spec });
  const copies = NODES.flatMap((node) => JSON.parse(own.replaceAll(first, node)));
  await rouse.patch(kind, name, { metadata: { managedFields: copies } });
}

test("nodes that vanish are removed although the API server was away and forgot its history", async (context) => {
  const rouse = await harnessFor(context, { cluster: sandbox, controllers: akri });
  const [a, b] = await agentsFor(rouse, "ab", brokerPods(), sandbox);
  await running(rouse, brokerOn(a.node));
  await rouse.settle();
  await b.claim({ 0: b.node });
  await sandbox.compact();
  await sandbox.stopApiServer();
  await sandbox.startApiServer();
  await removeNode(rouse.admin, b.node);
  expect((await listing(rouse, a.node)).spec.deviceUsage).toEqual({});
  expect(await a.claim({ 0: a.node })).toBe(200);
});

test("an Instance shared by 500 nodes works within the receipt's limit", async (context) => {
  const delivery = process.env.ROUSE_DELIVERIES?.split(",").at(-1);
  const rouse = await harnessFor(context, { cluster: sandbox, controllers: akri, delivery, start: false });
  for (let i = 0; i < NODES.length; i += 50)
    await Promise.all(NODES.slice(i, i + 50).map((name) => addNode(rouse.admin, { name })));
  const configuration = await configure(rouse, { ...brokerPods(), ...SERVICES });
  const agent = (node) => agentOn(node, { cluster: sandbox, namespace: rouse.namespace, configuration });
  await agent(NODES[0]).join();
  await copyForEveryNode(rouse, Instance, DEVICE, { nodes: NODES });
  await copyForEveryNode(rouse, Configuration, "cam", {});
  const [leaver, survivor] = [agent(NODES[123]), agent(NODES[321])];
  expect(await leaver.claim({ 0: leaver.node })).toBe(200);

  await rouse.start();
  const allReady = async () => (await rouse.get(Instance, DEVICE)).status?.readyBrokers === 500;
  await eventually("500 brokers to be ready", allReady, LONG);
  await rouse.settle();
  expect(await rouse.list(Service)).toHaveLength(2);
  for (const [kind, name, controller] of [
    [Instance, DEVICE, "akri-instance"],
    [Configuration, "cam", "akri-configuration"],
  ]) {
    const receipt = (await rouse.get(kind, name)).status.receipts[controller];
    expect(receipt.length).toBeLessThan(MAX_RECEIPT_BYTES / 16);
  }
  expect(rouse.writes.filter(({ verb, resource }) => verb === "create" && resource.plural === "pods")).toHaveLength(
    500,
  );
  rouse.hints.length = 0;
  await rouse.advance(3_600_000);
  expect(rouse.hints).toEqual([]);

  await removeNode(rouse.admin, leaver.node);
  const instance = await listing(rouse, ...NODES.filter((node) => node !== leaver.node));
  expect(instance.metadata.finalizers).toHaveLength(499);
  await rouse.until(Configuration, "cam", ({ metadata }) => metadata.finalizers.length === 499);
  expect(await survivor.claim({ 0: survivor.node })).toBe(200);
  await survivor.leave();
  await rouse.untilGone(Pod, brokerOn(survivor.node));
  await rouse.until(Instance, DEVICE, ({ status }) => status.readyBrokers === 498);
});

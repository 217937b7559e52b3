import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Deployment, Secret } from "rouse";
import { FleetApp, Member, Parcel } from "rouse/fleet";
import { startHarness, startSandbox } from "rouse/testing";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import priceList, { PriceList } from "../../docs/examples/functions/price-list/index.js";
import { appController } from "../../functions/fleet/app.js";
import { DELIVERIES } from "../support/scenarios.js";
import { configMap, fleetOf } from "./hub-rig.js";

let cluster, rouse;
beforeAll(async () => {
  cluster = await startSandbox({ nodes: [] });
  rouse = await startHarness({ cluster, controllers: [appController, priceList], delivery: DELIVERIES.at(-1) });
});
afterEach(async () => {
  rouse.intercept = undefined;
  await rouse.stop();
  for (const { metadata } of await rouse.list(FleetApp)) {
    await rouse.patch(FleetApp, metadata.name, { metadata: { finalizers: null } });
    if (!metadata.deletionTimestamp) await rouse.delete(FleetApp, metadata.name);
  }
  await rouse.start();
});
afterAll(async () => {
  await rouse?.close();
  await cluster?.stop();
});

const version = (value) => ({ manifests: [configMap(value)] });
const stage = (name, more) => ({ name, selector: { matchLabels: { stage: name } }, ...more });

/** An app whose first version is healthy on each of these members. */
async function running(name, letters, spec) {
  const fleet = fleetOf(rouse, name);
  await fleet.join(letters);
  await fleet.create({ ...version("1"), rollout: { maxUnavailable: "100%" }, ...spec });
  await fleet.finish();
  expect(await fleet.ready()).toMatchObject({ status: "True" });
  return fleet;
}

describe("a rollout", () => {
  test("goes to one member first, and then to a quarter at a time", async () => {
    const fleet = fleetOf(rouse, "plain");
    await fleet.join("abcdefgh");
    await fleet.create(version("1"));
    expect(await fleet.ready()).toMatchObject({ status: "False", reason: "Progressing" });
    expect(await fleet.finish()).toEqual(["a", "bc", "de", "fg", "h"]);
    expect((await fleet.get()).status.summary).toBe("8/8 healthy");
    expect(await fleet.ready()).toMatchObject({ status: "True" });

    await fleet.join("xy");
    expect(await fleet.finish()).toEqual(["xy"]);
  });

  test("counts only health that is reported for the digest that it sent", async () => {
    const fleet = await running("digest", "ab");
    const old = (await fleet.parcel("a")).status;
    await fleet.edit(version("2"));
    expect(await fleet.given("2")).toBe("a");
    await fleet.report("a", "Healthy", { digest: old.digest });
    await fleet.report("a", "Healthy", { revision: old.revision });
    const failed = {
      type: "Reconciled",
      status: "False",
      reason: "Forbidden",
      message: "no",
      lastTransitionTime: "2026-01-01T00:00:00Z",
    };
    expect(await fleet.given("2")).toBe("a");
    await fleet.report("a", "Healthy", { conditions: [failed] });
    expect(await fleet.given("2")).toBe("a");
    await fleet.report("a", "Healthy", { conditions: null });
    expect(await fleet.given("2")).toBe("ab");
  });

  test("times the soak anew for each revision, and after a relapse", async () => {
    const fleet = await running("soak", "ab");
    await fleet.edit({ ...version("2"), rollout: { soak: "1h" } });
    await fleet.report("a");
    await rouse.advance(50 * 60_000);
    expect(await fleet.ready()).toMatchObject({ reason: "Soaking" });

    // The pass that sends the next revision dies before its status, so the hub sees the member healthy throughout.
    const { members } = (await fleet.get()).status;
    await fleet.edit(version("3"));
    await rouse.stop();
    await rouse.patch(FleetApp, "soak", { status: { members } }, { subresource: "status" });
    const { metadata, spec } = await fleet.parcel("a");
    const status = { revision: spec.revision, digest: spec.digest };
    await rouse.patch(Parcel, "soak", { status }, { namespace: metadata.namespace, subresource: "status" });
    await rouse.start();
    await rouse.advance(50 * 60_000);
    expect(await fleet.given("3")).toBe("a");

    await fleet.report("a", "Progressing");
    await fleet.report("a");
    await rouse.advance(50 * 60_000);
    expect(await fleet.given("3")).toBe("a");
    await rouse.advance(11 * 60_000);
    expect(await fleet.given("3")).toBe("ab");
  });

  test("halts at a failure, tries the next revision on the broken member, and rolls back without waiting for it", async () => {
    const fleet = await running("halt", "abcd");
    await fleet.edit({ ...version("2"), rollout: { maxUnavailable: 1 } });
    await fleet.report("a");
    await fleet.report("b", "Failed", { message: "no such\u001b[2J image" });
    expect(await fleet.ready()).toMatchObject({
      reason: "Halted",
      message: expect.stringContaining("halt-b: no such [2J image"),
    });
    expect(await fleet.given("2")).toBe("ab");

    await fleet.edit(version("3"));
    expect(await fleet.given("3")).toBe("b");
    await fleet.edit(version("1"));
    expect(await fleet.given("1")).toBe("abcd");
    await fleet.finish();
    expect(await fleet.ready()).toMatchObject({ status: "True" });
  });

  test("counts a member as failed at the deadline, and goes on only within the budget", async () => {
    const fleet = await running("budget", "abcd");
    await fleet.edit({ ...version("2"), rollout: { deadline: "1m", failureBudget: 1 } });
    await rouse.advance(61_000);
    expect(await fleet.stateOf("a")).toMatchObject({ state: "Failed", message: expect.stringContaining("deadline") });
    expect(await fleet.given("2")).toBe("ab");
    await rouse.advance(61_000);
    expect(await fleet.given("2")).toBe("ab");
    expect(await fleet.ready()).toMatchObject({ reason: "Halted" });
  });

  test("takes its stages in order, and an approval holds for one revision", async () => {
    const fleet = fleetOf(rouse, "stages");
    await fleet.join("a");
    await fleet.join("bc", { labels: { stage: "north" } });
    await fleet.join("yz", { labels: { stage: "lab" } });
    const stages = [stage("lab", { maxUnavailable: 2 }), stage("north", { approval: true })];
    await fleet.create({ ...version("1"), rollout: { stages } });
    expect(await fleet.finish()).toEqual(["yz"]);
    expect((await fleet.get()).status.gates).toMatchObject([{ stage: "north", members: ["stages-b", "stages-c"] }]);
    await fleet.approve();
    expect(await fleet.finish()).toEqual(["b", "c", "a"]);

    await fleet.edit(version("2"));
    expect(await fleet.finish()).toEqual(["yz"]);
    expect(await fleet.ready()).toMatchObject({ reason: "AwaitingApproval" });
  });

  test("passes over a silent member without counting it healthy, and gives it only the current revision", async () => {
    const fleet = await running("silent", "abc");
    await fleet.edit(version("2"));
    expect(await fleet.given("2")).toBe("a");
    await fleet.silence("a");
    expect(await fleet.stateOf("a")).toMatchObject({
      state: "Unknown",
      message: "It was last heard from at noon",
    });
    expect(await fleet.given("2")).toBe("b");
    await fleet.edit(version("3"));
    expect(await fleet.finish()).toEqual(["b", "c"]);
    expect(await fleet.ready()).toMatchObject({ status: "Unknown", reason: "Silent" });
    expect((await fleet.get()).status.summary).toBe("2/3 healthy");
    expect((await fleet.parcel("a")).spec.held).toBe(true);

    const applied = (await fleet.parcel("a")).status.revision;
    await fleet.revive("a");
    expect(await fleet.given("3")).toBe("abc");
    expect((await fleet.parcel("a")).spec.predecessors).toContain(applied);
  });

  test("is not held up by a member that broke after the last one, if that member is not to change", async () => {
    const fleet = await running("apart", "ab");
    await fleet.report("a", "Failed");
    const selector = { matchLabels: { "fleet.rouse.dev/member": "apart-b" } };
    await fleet.edit({ overrides: [{ selector, patches: [configMap("own")] }] });
    expect([await fleet.given("1"), await fleet.given("own")]).toEqual(["a", "b"]);
    expect(await fleet.ready()).toMatchObject({ status: "False", reason: "Failed" });
  });

  test("goes past a member whose Parcel the hub refuses to store, and tries that again", async () => {
    const fleet = await running("quota", "abc");
    rouse.intercept = (call, proceed) =>
      call.verb === "apply" && call.namespace === "rouse-member-quota-a"
        ? { code: 403, body: { reason: "Forbidden", message: "exceeded quota" } }
        : proceed();
    await fleet.edit(version("2"));
    expect(await fleet.finish()).toEqual(["b", "c"]);
    expect(await fleet.ready()).toMatchObject({
      reason: "Refused",
      message: expect.stringContaining("exceeded quota"),
    });
    rouse.intercept = undefined;
    await rouse.advance(61_000);
    expect(await fleet.given("2")).toBe("abc");
  });

  test("stops at a member that has diverged, and says so", async () => {
    const fleet = await running("fork", "ab");
    await fleet.edit(version("2"));
    const { spec, status } = await fleet.parcel("a");
    await fleet.report("a", "Healthy", {
      revision: "other",
      digest: status.digest,
      diverged: { refused: spec.revision, applied: "other" },
    });
    await rouse.advance(11 * 60_000);
    expect(await fleet.ready()).toMatchObject({ status: "False", reason: "Diverged" });
    expect(await fleet.given("2")).toBe("a");
  });
});

describe("what is sent", () => {
  test("a wrong manifest is refused with its position, and no member sees it", async () => {
    const fleet = await running("wrong", "a");
    const before = await fleet.parcel("a");
    const secret = Secret.of({ metadata: { name: "db" }, stringData: { password: "hunter2" } });
    for (const [spec, place] of [
      [{ manifests: [configMap("2"), configMap("3")] }, "spec.manifests[1].metadata.name"],
      [{ manifests: [configMap("2"), secret] }, "spec.manifests[1].stringData"],
      [{ manifests: [configMap("${member.valeus.x}")] }, "spec.manifests[0].data.value"],
      [
        { ...version("2"), overrides: [{ selector: {}, patches: [configMap("2", "typo")] }] },
        "spec.overrides[0].patches[0]",
      ],
      [{ overrides: null, selector: { matchLabels: { app: "not a label" } } }, "spec.selector"],
    ]) {
      await fleet.edit(spec);
      expect(await fleet.ready()).toMatchObject({ reason: "InvalidSpec", message: expect.stringContaining(place) });
      expect(JSON.stringify((await fleet.get()).status)).not.toContain("hunter2");
    }
    await expect(
      fleet.edit({ manifests: [configMap("2"), { apiVersion: "v1", metadata: { name: "x" } }] }),
    ).rejects.toThrow("spec.manifests[1].kind");
    await expect(fleet.edit({ manifests: [] })).rejects.toThrow("spec.manifests");
    await rouse.advance(10_000);
    expect(await fleet.parcel("a")).toEqual(before);
  });

  test("a member that lacks a value, or whose Parcel would be too large, keeps what it has and stops no other", async () => {
    const fleet = await running("values", "abc");
    await fleet.patchMembers("b", { spec: { values: { text: "x".repeat(600_000) } } });
    await fleet.patchMembers("c", { spec: { values: { text: '": ${member.name}\n' } } });
    await fleet.edit(version("${member.values.text}${member.values.text}"));
    expect(await fleet.given('": ${member.name}\n'.repeat(2))).toBe("c");
    expect(await fleet.given("1")).toBe("ab");
    expect((await fleet.stateOf("a")).message).toContain("manifests[0].data.value needs text");
    expect((await fleet.stateOf("b")).message).toMatch(/would have 1200\d{3} bytes, and the limit is 1048576/);
    await rouse.delete(Member, "values-b");
  });

  test("a Secret goes as a Secret, only to those selected, in stages, and its value is nowhere else", async () => {
    const fleet = fleetOf(rouse, "secret");
    await fleet.join("ab");
    await fleet.join("z", { labels: { app: "other" } });
    await fleet.create({ ...version("1"), secrets: [{ from: "db", name: "login" }] });
    expect((await fleet.ready()).message).toContain('no Secret "db" in rouse-fleet');
    await fleet.keepSecret("db", "first-password");
    await fleet.finish();
    const passwords = async (letter) => (await fleet.carriers(letter)).map(({ data }) => atob(data.password));
    expect(await Promise.all([..."abz"].map(passwords))).toEqual([["first-password"], ["first-password"], []]);

    await fleet.keepSecret("db", "second-password");
    expect(await Promise.all([..."ab"].map(passwords))).toEqual([["second-password"], ["first-password"]]);
    await fleet.finish();
    const [carrier] = await fleet.carriers("a");
    expect((await fleet.parcel("a")).spec.secrets).toMatchObject([{ carrier: carrier.metadata.name, name: "login" }]);
    await rouse.delete(Secret, carrier.metadata.name, carrier.metadata);
    await rouse.settle();
    expect(await passwords("a")).toEqual(["second-password"]);

    const all = JSON.stringify([await fleet.get(), await fleet.parcel("a"), carrier.metadata, rouse.logs, rouse.hints]);
    for (const text of ["first-password", "second-password"].flatMap((each) => [each, btoa(each)]))
      expect(all).not.toContain(text);
    await fleet.deselect("b");
    await rouse.advance(6000);
    expect(await passwords("b")).toEqual([]);
  });

  test("a Parcel that is edited at the hub is put back, and one at rest costs no write", async () => {
    const container = { name: "web", image: "web:1", args: ["${member.name}"], resources: {}, env: [], tty: null };
    const manifest = Deployment.of({
      metadata: { name: "web", annotations: null },
      spec: { template: { spec: { containers: [container] } } },
    });
    const fleet = await running("edited", "a", { manifests: [manifest] });
    const { metadata, spec } = await fleet.parcel("a");
    await rouse.patch(Parcel, "edited", { spec: version("by hand") }, metadata);
    await rouse.settle();
    expect((await fleet.parcel("a")).spec).toEqual(spec);

    rouse.calls.length = 0;
    await fleet.edit({ rollout: { soak: "1s" } });
    expect(rouse.writes.map(({ resource }) => resource.plural)).toEqual(["fleetapps"]);
  });

  test("an author's own controller computes the manifests of each member", async () => {
    const fleet = fleetOf(rouse, "drinks", PriceList, `pricelist.${rouse.namespace}.drinks`);
    await fleet.join("a", { values: { taxPercent: "20" } });
    await fleet.join("b", { values: { taxPercent: "10" } });
    await fleet.create({ cents: { value: 250 } });
    expect(await fleet.finish()).toEqual(["a", "b"]);
    expect([await fleet.given("300"), await fleet.given("275")]).toEqual(["a", "b"]);

    await rouse.delete(PriceList, "drinks");
    await rouse.settle();
    await fleet.approve();
    await fleet.report("a", "Removed");
    await fleet.report("b", "Removed");
    await rouse.untilGone(PriceList, "drinks");
  });
});

describe("a removal", () => {
  test("shows as removing until the member confirms it, however long that member is silent", async () => {
    const fleet = await running("leave", "ab");
    await fleet.silence("a");
    await rouse.advance(3_600_000);
    expect(await fleet.removing()).toBe("");

    await fleet.deselect("a");
    await rouse.advance(6000);
    await rouse.advance(3_600_000);
    expect([await fleet.removing(), await fleet.inState("Removing")]).toEqual(["a", "a"]);
    expect(await fleet.ready()).toMatchObject({ status: "False", reason: "Removing" });
    expect((await fleet.ready()).message).toContain("rouse fleet abandon");
    await fleet.report("a", "Removed", { revision: "an earlier one" });
    expect(await fleet.inState("Removing")).toBe("a");
    await fleet.report("a", "Removed");
    expect(await fleet.parcel("a")).toBeUndefined();
    expect(await fleet.ready()).toMatchObject({ status: "True" });
  });

  test("from the last member leaves a condition that shows the selector", async () => {
    const fleet = await running("last", "a");
    await fleet.deselect("a");
    await rouse.advance(6000);
    await fleet.report("a", "Removed");
    expect(await fleet.ready()).toMatchObject({
      reason: "NoMembers",
      message: expect.stringMatching(/"app=last" picks no Member.*--show-labels/),
    });
  });

  test("is taken back from a silent member that is selected again", async () => {
    const fleet = await running("back", "ab");
    await fleet.silence("a");
    await fleet.deselect("a");
    await rouse.advance(6000);
    expect(await fleet.removing()).toBe("a");
    await fleet.patchMembers("a", { metadata: { labels: { app: "back" } } });
    expect(await fleet.removing()).toBe("");
    await fleet.deselect("a");
    await rouse.advance(6000);
    expect(await fleet.removing()).toBe("a");
  });

  test("spares what the app keeps by now, though that has not reached the member", async () => {
    const fleet = await running("spare", "ab", { keep: ["Namespace"] });
    await fleet.silence("a");
    await fleet.silence("b");
    await fleet.edit({ keep: ["ConfigMap"] });
    await fleet.deselect("a");
    await rouse.advance(6000);
    expect((await fleet.parcel("a")).spec).toMatchObject({ remove: true, keep: ["ConfigMap", "Namespace"] });
    await fleet.edit({ keepOnRemoval: true });
    await rouse.delete(FleetApp, "spare");
    await rouse.settle();
    await fleet.approve();
    expect((await fleet.parcel("b")).spec).toMatchObject({ remove: true, keepOnRemoval: true });
  });

  test("from many members waits for approval, also when their labels change one by one", async () => {
    const fleet = await running("mass", "abcdefgh");
    await fleet.deselect("ab");
    await rouse.advance(6000);
    expect(await fleet.removing()).toBe("ab");
    expect((await fleet.ready()).message).toMatch(/^The removal is not confirmed by [^"]*$/);
    await fleet.report("ab", "Removed");

    await fleet.deselect("c");
    await rouse.advance(3_600_000);
    expect(await fleet.removing()).toBe("");
    expect(await fleet.ready()).toMatchObject({
      reason: "AwaitingApproval",
      message: expect.stringContaining("mass-c"),
    });
    await fleet.approve();
    expect(await fleet.removing()).toBe("c");

    await fleet.deselect("defg");
    await rouse.advance(6000);
    expect(await fleet.removing()).toBe("c");
    await fleet.edit({
      selector: {
        matchLabels: { app: null },
        matchExpressions: [
          { key: "fleet.rouse.dev/member", operator: "In", values: [..."defgh"].map((each) => `mass-${each}`) },
        ],
      },
    });
    expect((await fleet.get()).status.gates).toBeUndefined();
  });

  test("never follows from a list that fails, or that lacks the Members", async () => {
    const fleet = await running("doubt", "a");
    const before = await fleet.parcel("a");
    for (const reply of [
      { code: 503, body: { message: "etcd is down" } },
      { code: 200, body: { metadata: { resourceVersion: "1" }, items: [] } },
    ]) {
      let asked = 0;
      rouse.intercept = (call, proceed) =>
        call.verb === "list" && call.resource.plural === "members" && ++asked ? reply : proceed();
      for (const soak of ["1s", "2s"]) {
        const seen = asked;
        const { metadata } = await rouse.patch(FleetApp, "doubt", { spec: { rollout: { soak } } });
        await rouse.until(
          FleetApp,
          "doubt",
          ({ status }) => asked > seen && status.conditions[0].observedGeneration === metadata.generation,
        );
        rouse.clock.advance(10_000);
      }
      expect(await fleet.parcel("a")).toEqual(before);
    }
  });

  test("of the app waits for approval and for each member, but not for one whose Member has gone", async () => {
    const fleet = await running("gone", "ab");
    await rouse.delete(FleetApp, "gone");
    await rouse.settle();
    expect(await fleet.ready()).toMatchObject({ reason: "AwaitingApproval" });
    expect(await fleet.removing()).toBe("");
    await fleet.approve();
    await fleet.report("a", "Removed");
    expect(await fleet.inState("Removing")).toBe("b");
    await rouse.delete(Member, "gone-b");
    await rouse.untilGone(FleetApp, "gone");
  });

  test("is not sent when a Member is deleted, or when the app is deleted with its children orphaned", async () => {
    const fleet = await running("stay", "ab");
    rouse.calls.length = 0;
    await rouse.delete(Member, "stay-a");
    await rouse.advance(10_000);
    await promisify(execFile)(cluster.kubectl, [
      "--kubeconfig",
      cluster.kubeconfig,
      "delete",
      "fleetapp",
      "stay",
      "--cascade=orphan",
    ]);
    expect(await fleet.given("1")).toContain("b");
    expect(rouse.writes.filter(({ body }) => body?.spec?.remove)).toEqual([]);
  });
});

import { ConfigMap, ReconcileError, Secret } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect, inject } from "vitest";
import { diagnose } from "../../../infra/cli/doctor/doctor.js";
import { annotate } from "../../../infra/cli/operate/annotate.js";
import { formatJson } from "../../../infra/cli/operate/output.js";
import { isTroubled, statusLines, statusRows } from "../../../infra/cli/operate/status.js";
import { listPrimaries } from "../../../infra/cli/operate/targets.js";
import { why, whyLines } from "../../../infra/cli/operate/why.js";
import { connectAs, createAccount } from "../../../infra/testing/cluster.js";
import { eventually } from "../../../infra/testing/eventually.js";
import { formatReceipt, receiptAnnotation } from "../../../shared/protocol/receipt.js";
import { scenarios } from "../../support/scenarios.js";
import { Widget } from "../core/resources.js";
import { configMap, createWidget, editWidget, poke, widgetController, widgetReceipt } from "../core/widget.js";
import {
  absent,
  recordCheckIn,
  recordForwarder,
  recordInstall,
  refuseWrites,
  renewLease,
  scopeFor,
  text,
  unused,
} from "./scope.js";

const MINUTE = 60_000;
const controllers = widgetController({
  reads: [Secret],
  async reconcile({ metadata, spec }, ctx) {
    await ctx.get(Secret, "token");
    if (spec.value === "bad") throw new ReconcileError("no \x1b[2Jluck\x9b\nforged", { permanent: true });
    if (spec.value === "later") return ctx.wait("Built", "NoParts", "The parts are late");
    await ctx.apply(configMap(metadata.name, { value: spec.value }));
  },
});

async function explain(rouse, { word = "widget/w", later = 0, staleAfter = 10 * MINUTE, ...options } = {}) {
  const scope = await scopeFor(rouse, controllers, options);
  const [finding] = await why(scope, [word], staleAfter, () => Date.now() + later);
  return { ...finding, text: text(whyLines(scope, finding)) };
}

async function settled(rouse, spec) {
  await createWidget(rouse, spec);
  await rouse.until(Widget, "w", ({ status }) => status.conditions);
  await rouse.settle();
}

scenarios("operating", { controllers, deliveries: ["local"] }, (scenario) => {
  scenario("a primary in a fight is not called ready by why, status or doctor", async (rouse) => {
    await settled(rouse);
    for (let round = 0; round < 6; round++) {
      await rouse.patch(ConfigMap, "w", { data: { value: "mine" } }, { manager: "rival" });
      await rouse.settle();
    }
    const cause = expect.stringMatching(/Fighting: .*'rival'.*ConfigMap/);
    const found = await explain(rouse);
    expect(found).toMatchObject({ state: "failing", summary: cause });
    expect(found.text).toContain("stop the other writer");
    const [scope, request] = [await scopeFor(rouse, controllers), { namespace: rouse.namespace, staleAfter: MINUTE }];
    expect((await statusRows(scope, request)).filter(isTroubled)).toMatchObject([{ attention: [{ summary: cause }] }]);
    expect((await diagnose(scope, request)).filter(({ check }) => check === "passes")).toMatchObject([
      { result: "fail", detail: cause, fix: expect.stringContaining("stop the other writer") },
    ]);
  });

  scenario("a settled primary is ready, though the local code has another epoch", async (rouse) => {
    await settled(rouse);
    const found = await explain(rouse, { word: "Widgets.v1.test.rouse.dev/w" });
    expect(found).toMatchObject({ state: "ready", due: undefined, nextWake: { cause: "resync" } });
    expect(found.inputs.map(({ input, state }) => `${input} ${state}`).sort()).toEqual([
      `ConfigMap ${rouse.namespace}/w unchanged`,
      `Secret ${rouse.namespace}/token absent`,
      "this Widget unchanged",
    ]);
    expect((await explain(rouse, { later: 11 * 60 * MINUTE })).summary).toMatch(/^its resync came due .* no pass has/);
    await expect(explain(rouse, { word: "widget/other" })).rejects.toThrow(/no Widget other in test-/);
    const misplaced = { ...(await scopeFor(rouse, controllers)), namespace: "default" };
    await createWidget(rouse, {}, rouse.namespace);
    await expect(why(misplaced, ["widget", rouse.namespace], MINUTE)).rejects.toThrow(
      `but there is in ${rouse.namespace};`,
    );
    await expect(explain(rouse, { word: "pod/w" })).rejects.toThrow(/choose from widgets\.test\.rouse\.dev/);
    await expect(explain(rouse, { word: "widget" })).rejects.toThrow(/KIND\/NAME/);

    await recordInstall(rouse, controllers, "newer");
    expect((await explain(rouse)).summary).toBe("epoch newer is expected since the last pass; a pass is due");
    await recordInstall(rouse, absent);
    await expect(explain(rouse, { word: "abs/w" })).rejects.toThrow(
      /short name, but the CRD absents.* is not installed/,
    );
  });

  scenario("a receipt that its primary refused is found, and the refusal is named", async (rouse) => {
    await settled(rouse);
    expect((await explain(rouse)).text).toMatch(/^Receipt: +in status\.receipts\.widget$/m);
    refuseWrites(rouse, "widgets");
    const { uid } = (await poke(rouse)).metadata;
    await rouse.settle();
    const found = await explain(rouse);
    const told = `its receipt is in the Receipt ${rouse.namespace}/widget.${uid}, because .* refused: .*widgets are frozen`;
    expect(found).toMatchObject({ state: "ready", summary: expect.stringMatching(told), receipt: { home: "object" } });
    expect(found.text).not.toMatch(/succeeded$/m);
    const rows = await statusRows(await scopeFor(rouse, controllers), { namespace: rouse.namespace, staleAfter: 1 });
    expect(rows).toMatchObject([{ counts: { ready: 1 }, attention: [], refused: [{ name: "w" }] }]);
    expect(text(statusLines(rows))).toMatch(new RegExp(told));

    rouse.intercept = undefined;
    await poke(rouse);
    await rouse.settle();
    expect((await explain(rouse)).summary).toBe("the last pass succeeded, and no change is waiting");
  });

  scenario("a receipt that no home took is explained by its Event", async (rouse) => {
    refuseWrites(rouse, "widgets", "receipts");
    await createWidget(rouse);
    const found = await eventually("the Event", async () => {
      const each = await explain(rouse, { staleAfter: 1 });
      return each.notStored && each;
    });
    expect(found.text).toMatch(
      /is failing: a pass ran .* ago, but the receipt cannot be stored: .*widgets are frozen.*receipts are frozen/,
    );
    expect(found.text).not.toContain("Hints are not being answered");
    rouse.intercept = undefined;
    await editWidget(rouse, { value: "two" });
    await rouse.settle();
    expect(await explain(rouse)).toMatchObject({ state: "ready", notStored: undefined });
  });

  scenario("the function's answer gives the epoch only while it is current", async (rouse) => {
    await settled(rouse);
    await rouse.stop();
    await recordInstall(rouse, controllers, "described", "sqs");
    await recordCheckIn(rouse, controllers, "test", Date.now() - 5 * MINUTE);
    expect(await explain(rouse)).toMatchObject({ state: "ready", expectedEpoch: "test" });
    const rows = await statusRows(await scopeFor(rouse, controllers), { staleAfter: MINUTE });
    expect(text(statusLines(rows))).toContain("test answered a check-in 5 minutes ago, with epoch test");
    for (const [seconds, standing] of [
      [0, "off"],
      [60, "overdue"],
    ]) {
      await recordForwarder(rouse, `--check-in-seconds=${seconds}`);
      expect(await explain(rouse)).toMatchObject({ expectedEpoch: "described", checkIn: { standing } });
    }

    // The function is rolled back to a release that answers no check-ins, and that writes version 1 receipts.
    await recordForwarder(rouse);
    const receipt = formatReceipt({ ...(await widgetReceipt(rouse)), v: 1, epoch: "described" });
    await rouse.patch(Widget, "w", { metadata: { annotations: { [receiptAnnotation("widget")]: receipt } } });
    const found = await explain(rouse);
    expect(found).toMatchObject({ expectedEpoch: "described", checkIn: { standing: "replaced" } });
    expect(found.text).toMatch(/^Receipt: +in the annotation receipt\.rouse\.dev\/widget$/m);
  });

  scenario("a deletion that another's finalizer holds is named", async (rouse) => {
    await settled(rouse);
    await rouse.patch(Widget, "w", { metadata: { finalizers: ["example.com/backup"] } });
    await rouse.delete(Widget, "w");
    await rouse.settle();
    const found = await explain(rouse);
    expect(found.summary).toBe("its deletion waits for example.com/backup, which this controller does not remove");
    expect(found.text).toMatch(/^Deleted: .* ago, and held by example\.com\/backup$/m);
    await rouse.patch(Widget, "w", { metadata: { finalizers: null } });
  });

  const narrowed = widgetController({
    for: Widget.labelled({ shard: "a" }),
    reconcile() {},
    finalize: (_widget, ctx) => ctx.wait("Drained", "Busy", "Still in use"),
  });
  scenario(
    "a primary that lost its labels shows again while it is finalized",
    { controllers: narrowed },
    async (rouse) => {
      await rouse.create(Widget, { metadata: { name: "w", labels: { shard: "a" } }, spec: {} });
      await rouse.settle();
      await rouse.patch(Widget, "w", { metadata: { labels: null } });
      const scope = await scopeFor(rouse, narrowed);
      const listed = async () => (await listPrimaries(scope, scope.controllers[0], rouse.namespace)).length;
      await expect(why(scope, ["widget/w"], MINUTE)).rejects.toThrow("no controller selects");
      expect(await listed()).toBe(0);
      await rouse.delete(Widget, "w");
      await rouse.until(Widget, "w", (widget) => conditionOf(widget, "Drained"));
      expect(text(whyLines(scope, (await why(scope, ["widget/w"], MINUTE))[0]))).toContain("Still in use");
      expect(await listed()).toBe(1);
    },
  );

  scenario("with delivery broken, a change first waits and then is stale", async (rouse) => {
    await settled(rouse);
    await rouse.stop();
    await rouse.delete(ConfigMap, "w");
    expect((await explain(rouse, { staleAfter: 1 })).summary).toBe(
      `ConfigMap ${rouse.namespace}/w was deleted since the last pass and no pass has answered`,
    );
    const { at } = await widgetReceipt(rouse);
    await eventually("the next whole second, as Kubernetes keeps no finer time", () => Date.now() > at + 1000);
    await editWidget(rouse, { value: "two" });
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
    await rouse.create(Secret, { metadata: { name: "token", annotations }, stringData: { key: "hunter2" } });
    expect((await explain(rouse)).state).toBe("waiting");
    const found = await explain(rouse, { later: 20 * MINUTE });
    expect(found.text).toMatch(/is stale: changed 2\d minutes ago and no pass has answered\n/);
    expect(found.text).toMatch(/^Next wake-up: +a pass is due now$/m);
    expect(found.text).toContain(`Run "rouse doctor --context here --install-namespace ${rouse.namespace}"`);
    expect(found.text).toMatch(/\/token +created 2\d minutes ago\n/);
    expect(formatJson(found)).not.toMatch(/hunter2|aHVudGVyMg/);
  });

  scenario("a failure's cause is shown, with its control characters escaped", async (rouse) => {
    await settled(rouse, { value: "bad" });
    const found = await explain(rouse);
    const [at] = /test\/cluster\/operate\/why.test.ts:\d+: /.exec(found.text);
    expect(found.text).toContain("is failing: the last pass failed: " + at + "no \\u001b[2Jluck\\u009b\\u000aforged\n");
    expect(found.text + formatJson(found)).not.toMatch(/[^\P{Cc}\n]/u);
    expect(JSON.parse(formatJson(found)).lastPass.error).toBe(at + "no \x1b[2Jluck\x9b\nforged");
  });

  scenario("an input that the user may not read is unknown, and not a change", async (rouse, { onTestFinished }) => {
    await rouse.create(Secret, { metadata: { name: "token" } });
    await settled(rouse);
    const rules = [{ apiGroups: ["test.rouse.dev"], resources: ["widgets"], verbs: ["get", "list"] }];
    const token = await createAccount(rouse, "viewer", [{ namespace: rouse.namespace, rules }]);
    const connection = connectAs(inject("cluster"), token);
    onTestFinished(() => connection.close());
    const { state, inputs } = await explain(rouse, { connection });
    expect([state, ...inputs.map(({ state }) => state)]).toEqual(["ready", "unchanged", "unknown", "unknown"]);

    const scope = await scopeFor(rouse, controllers, { connection, more: [unused] });
    const rowsOf = (each) => statusRows(each, { namespace: rouse.namespace, staleAfter: MINUTE });
    expect(await rowsOf(scope)).toMatchObject([{ counts: { ready: 1 } }]);
    expect(await rowsOf({ ...scope, guessed: false })).toMatchObject([
      { counts: { ready: 1 } },
      { kind: "Absent", error: expect.stringContaining("forbidden") },
    ]);
  });

  scenario("pause holds a change back until resume, and poke brings a pass", async (rouse) => {
    await settled(rouse);
    const scope = await scopeFor(rouse, controllers);
    const act = async (action) => (await annotate(scope, action, ["widget", "w"]))[0].result;
    await expect(annotate(scope, "pause", ["widget/w", "widget/typo"])).rejects.toThrow("no Widget typo");
    expect([await act("resume"), await act("pause"), await act("pause")]).toEqual([
      "not paused",
      "paused",
      "already paused",
    ]);
    await editWidget(rouse, { value: "two" });
    await rouse.settle();
    expect((await rouse.get(ConfigMap, "w")).data.value).toBe("one");
    await act("resume");
    await rouse.until(ConfigMap, "w", ({ data }) => data.value === "two");
    await rouse.settle();
    const { hint } = await widgetReceipt(rouse);
    await act("poke");
    await eventually("a new receipt", async () => (await widgetReceipt(rouse)).hint !== hint);
  });

  scenario("pause takes all of a kind, or those with a label", { start: false }, async (rouse) => {
    const names = [..."abcdefghij"];
    for (const name of names) await rouse.create(Widget, { metadata: { name, labels: { id: name } }, spec: {} });
    const scope = await scopeFor(rouse, [controllers, widgetController({ name: "second", reconcile() {} })]);
    const paused = async () =>
      (await rouse.list(Widget)).flatMap(({ metadata }) =>
        metadata.annotations?.["rouse.dev/paused"] ? metadata.name : [],
      );

    await annotate(scope, "pause", ["widgets"], { selector: "id in (b, d)" });
    expect(await paused()).toEqual(["b", "d"]);
    expect(await annotate(scope, "pause", ["widgets"], { all: true })).toHaveLength(names.length);
    expect(await paused()).toEqual(names);

    await recordInstall(rouse, controllers);
    const away = { ...(await scopeFor(rouse, controllers)), namespace: "default" };
    const resume = (words, choice) => annotate(away, "resume", words, choice);
    await expect(resume(["widgets"], { all: true })).rejects.toThrow("no Widget in default matches; see -n and -A");
    await expect(resume(["widgets"], { selector: "id in" })).rejects.toThrow(/unable to parse requirement/);
    await expect(resume(["widget/a"], { all: true })).rejects.toThrow("go with a kind alone");
    await expect(resume(["widgets"], { allNamespaces: true })).rejects.toThrow("-A goes with --all or -l");
    await expect(resume(["widgets"], { selector: " " })).rejects.toThrow("-l is empty");
    await expect(resume(["widgets"])).rejects.toThrow("or add --all or -l");
    await resume(["widgets"], { selector: "id!=a", allNamespaces: true });
    expect(await paused()).toEqual(["a"]);

    const deleting = async (call) => {
      if (call.verb === "patch" && call.name === "b") await rouse.delete(Widget, "b");
      return rouse.admin.call(call);
    };
    const results = await annotate({ ...scope, connection: { call: deleting } }, "pause", ["widgets"], { all: true });
    expect(results[1]).toMatchObject({ name: "b", result: "was deleted meanwhile" });
    expect(await paused()).toEqual(names.filter((name) => name !== "b"));
  });

  scenario("a refused pause is reported, and stops no other", { start: false }, async (rouse, { onTestFinished }) => {
    const [refused, ...allowed] = [..."abcdefghij"];
    for (const name of [refused, ...allowed]) await createWidget(rouse, {}, name);
    const widgets = { apiGroups: ["test.rouse.dev"], resources: ["widgets"] };
    const rules = [
      { ...widgets, verbs: ["list"] },
      { ...widgets, verbs: ["patch"], resourceNames: allowed },
    ];
    const token = await createAccount(rouse, "limited", [{ namespace: rouse.namespace, rules }]);
    const connection = connectAs(inject("cluster"), token);
    onTestFinished(() => connection.close());
    const scope = await scopeFor(rouse, controllers, { connection });
    expect(await annotate(scope, "pause", ["widgets"], { all: true })).toMatchObject([
      { name: refused, result: "failed", error: expect.stringContaining("forbidden") },
      ...allowed.map((name) => ({ name, result: "paused" })),
    ]);
    await expect(annotate(await scopeFor(rouse, absent), "pause", ["absent"], { all: true })).rejects.toThrow(
      /the CRD absents.* is not installed/,
    );
  });

  scenario("status shows a forwarder that is down, though no pass is due", async (rouse) => {
    await settled(rouse);
    await recordInstall(rouse, controllers);
    const scope = await scopeFor(rouse, controllers);
    const troubles = async () => (await statusRows(scope, { staleAfter: MINUTE })).filter(isTroubled);
    const down = [
      { context: "here", error: expect.stringMatching(/^no forwarder is leading.*rouse doctor --context here/) },
    ];
    expect(await troubles()).toEqual(down);
    await renewLease(rouse, new Date());
    expect(await troubles()).toEqual([]);
    await renewLease(rouse, new Date(Date.now() - 60 * MINUTE));
    expect(await troubles()).toEqual(down);
  });

  scenario("status counts each state, from the install's record alone", async (rouse) => {
    for (const value of ["one", "two", "bad", "later", "held", "lost"]) await createWidget(rouse, { value }, value);
    await recordInstall(rouse, controllers);
    await renewLease(rouse, new Date());
    const scope = await scopeFor(rouse, "no local code");
    await annotate(scope, "pause", ["widget/held"]);
    await rouse.settle();
    await rouse.stop();
    await rouse.delete(ConfigMap, "lost");
    const rows = await statusRows(scope, { staleAfter: 1 });
    expect(rows.map(({ counts }) => counts)).toEqual([{ ready: 2, waiting: 1, failing: 1, stale: 1, paused: 1 }]);
    expect(rows[0].attention.map(({ name }) => name)).toEqual(["lost", "bad", "later", "held"]);
    expect(text(statusLines(rows))).toMatch(/later +waiting +Ready is False: .*The parts are late/);
  });
});

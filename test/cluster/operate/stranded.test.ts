import { ConfigMap, Secret } from "rouse";
import { expect } from "vitest";
import { diagnose } from "../../../infra/cli/doctor/doctor.js";
import { releaseFinalizers, releaseLines } from "../../../infra/cli/operate/release.js";
import { strandedRows } from "../../../infra/cli/operate/status.js";
import { explainAll, strandedLines } from "../../../infra/cli/operate/why.js";
import { uninstall } from "../../../infra/install/uninstall.js";
import { hostFunction } from "../../../shared/pass/hosted.js";
import { scenarios } from "../../support/scenarios.js";
import { Gadget, Widget } from "../core/resources.js";
import { createWidget, mirror, widgetController } from "../core/widget.js";
import { recordCheckIn, recordInstall, renewLease, scopeFor, text } from "./scope.js";

const OWN = "rouse.dev/widget";
const HELD = "example.test/in-use";
const OTHERS = "example.test/someone-else";

const newer = widgetController({
  patches: [Secret],
  async reconcile(_widget, ctx) {
    const shared = await ctx.get(Secret, "shared");
    const finalizers = shared.metadata.finalizers ?? [];
    if (!finalizers.includes(HELD)) await ctx.patch(shared, { metadata: { finalizers: [...finalizers, HELD] } });
  },
  finalize() {},
});
/** The release that is rolled back to. It knows nothing of Widgets. */
const older = widgetController({ name: "gadget", for: Gadget, reconcile() {} });

async function served(rouse) {
  await rouse.create(Secret, { metadata: { name: "shared", finalizers: [OTHERS] } });
  await createWidget(rouse);
  await rouse.settle();
  await rouse.stop();
  await renewLease(rouse, new Date());
}

const finalizersOf = async (rouse) => ({
  widget: (await rouse.find(Widget, "w"))?.metadata.finalizers,
  secret: (await rouse.get(Secret, "shared")).metadata.finalizers,
});
const rows = async (rouse, code = older, staleAfter = 1) =>
  strandedRows(await scopeFor(rouse, code), { namespace: rouse.namespace, staleAfter });
const release = async (rouse, request, options) =>
  text(
    releaseLines(
      await releaseFinalizers(await scopeFor(rouse, older, options), { words: [], ...request }),
      request.dryRun,
    ),
  );

scenarios("stranded finalizers", { controllers: newer, deliveries: ["local"] }, (scenario) => {
  scenario("status, doctor and why name them after a rollback, and release ends the deletion", async (rouse) => {
    await served(rouse);
    await recordInstall(rouse, newer);
    expect(await rows(rouse)).toEqual([]);
    await recordInstall(rouse, older);
    await rouse.delete(Widget, "w");
    const advice = `rouse release --finalizer ${OWN} -n ${rouse.namespace} --context here`;
    expect(await rows(rouse)).toMatchObject([
      { kind: "Widget", controller: "widget", error: expect.stringContaining(advice), stranded: [{ name: "w" }] },
    ]);

    const scope = await scopeFor(rouse, older);
    const checks = await diagnose(scope, { staleAfter: 1, requestTimeout: 60_000 });
    expect(checks.filter(({ check }) => check === "finalizers")).toMatchObject([
      {
        result: "fail",
        detail: expect.stringMatching(`${OWN} .*/w, whose deletion began`),
        fix: expect.stringContaining(advice),
      },
      { result: "fail", detail: expect.stringMatching(`${HELD} of the controller widget.* Secret .*/shared`) },
    ]);
    const { findings, stranded } = await explainAll(scope, ["widgets.test.rouse.dev/w"], 1);
    expect(findings).toEqual([]);
    expect(text(strandedLines(scope, stranded[0]))).toContain(
      `rouse release widgets.test.rouse.dev/w -n ${rouse.namespace} --finalizer ${OWN}`,
    );

    expect(await release(rouse, { controller: "widget", dryRun: true })).toMatch(/^would remove .*\nwould remove /);
    expect(await finalizersOf(rouse)).toEqual({ widget: [OWN], secret: [OTHERS, HELD] });
    expect(await release(rouse, { words: ["widgets.test.rouse.dev/w"] })).toMatch(
      /its clean-up is skipped\)\nWhat widget made outside/,
    );
    expect(await finalizersOf(rouse)).toEqual({ widget: undefined, secret: [OTHERS, HELD] });
    await expect(release(rouse, { words: ["secret/shared"], finalizer: OTHERS })).rejects.toThrow(
      `Rouse has ${HELD} (of widget) there`,
    );
    await release(rouse, { controller: "widget" });
    expect((await finalizersOf(rouse)).secret).toEqual([OTHERS]);
    await expect(release(rouse, { controller: "widget" })).rejects.toThrow("there is no finalizer of the controller");
  });

  scenario(
    "a controller that lost its finalize, or a function that lost the controller, strands one too",
    async (rouse) => {
      await served(rouse);
      await recordInstall(rouse, mirror);
      expect(await rows(rouse)).toMatchObject([{ stranded: [{ finalizer: OWN }] }]);
      const both = await explainAll(await scopeFor(rouse, mirror), ["widget/w"], 600_000);
      expect(both).toMatchObject({ findings: [{ controller: "widget" }], stranded: [{ finalizer: OWN }] });

      await recordInstall(rouse, [newer, older], "test", "sqs");
      await recordCheckIn(rouse, [newer, older], "test");
      expect(await rows(rouse)).toEqual([]);
      await recordCheckIn(rouse, older, "older");
      expect(await rows(rouse)).toMatchObject([{ stranded: [{ finalizer: OWN }] }]);
    },
  );

  scenario("with no install, only a deletion that is stuck counts", async (rouse) => {
    await served(rouse);
    expect(await rows(rouse)).toEqual([]);
    await rouse.delete(Widget, "w");
    expect([await rows(rouse, older, 600_000), await rows(rouse, newer, 0)]).toEqual([[], []]);
    expect(await rows(rouse, older, 0)).toMatchObject([{ controller: "widget" }]);
  });

  scenario("release refuses while a running install serves the controller, unless forced", async (rouse) => {
    await served(rouse);
    await recordInstall(rouse, newer);
    await expect(release(rouse, { controller: "widget" })).rejects.toThrow(/is running.* pass --force/);
    const elsewhere = { ...(await scopeFor(rouse, older)), install: undefined, installNamespace: "another" };
    await expect(releaseFinalizers(elsewhere, { words: [], finalizer: OWN })).rejects.toThrow(
      `the install in ${rouse.namespace} is running`,
    );
    await expect(releaseFinalizers({ ...elsewhere, hidden: true }, { words: [], finalizer: OWN })).rejects.toThrow(
      "may be running",
    );
    expect(await finalizersOf(rouse)).toEqual({ widget: [OWN], secret: [OTHERS, HELD] });

    await release(rouse, { finalizer: OWN, force: true });
    expect(await finalizersOf(rouse)).toEqual({ widget: undefined, secret: [OTHERS, HELD] });
    await renewLease(rouse, new Date(Date.now() - 3_600_000));
    let raced;
    const call = async (next) => {
      const late = [{ op: "add", path: "/metadata/finalizers/-", value: "example.test/late" }];
      if (next.verb === "patch") await (raced ??= rouse.patch(Secret, "shared", late));
      return rouse.admin.call(next);
    };
    await release(rouse, { controller: "widget" }, { connection: { call } });
    expect((await finalizersOf(rouse)).secret).toEqual([OTHERS, "example.test/late"]);
  });

  scenario("uninstall releases them, but not those that another install serves", async (rouse) => {
    await served(rouse);
    async function remove(transport = rouse.admin) {
      const lines = [];
      const descriptions = [hostFunction("test", older, "test").description];
      const install = { namespace: `${rouse.namespace}-old`, descriptions, served: [rouse.namespace], whole: true };
      await uninstall(transport, { ...install, report: (line) => lines.push(line) });
      return lines;
    }
    await recordInstall(rouse, newer);
    expect(await remove()).toEqual([]);
    await rouse.delete(ConfigMap, "rouse-install");
    const call = async (next) =>
      next.resource.plural === "configmaps" && !next.namespace ? { code: 403, body: {} } : rouse.admin.call(next);
    expect(await remove({ call })).toEqual(
      [OWN, HELD].map((name) => expect.stringContaining(`leave the finalizer ${name}`)),
    );
    expect(await remove()).toEqual([OWN, HELD].map((name) => expect.stringContaining(`remove the finalizer ${name}`)));
    expect(await finalizersOf(rouse)).toEqual({ widget: undefined, secret: [OTHERS] });
  });
});

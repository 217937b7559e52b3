import { Secret, Service } from "rouse";
import { eventually } from "rouse/testing";
import { describe, expect, test } from "vitest";
import { hookVerdicts } from "../../../infra/cli/doctor/hooks.js";
import { conversionAddressOf, CRDS } from "../../../infra/install/crds.js";
import { configurationName } from "../../../infra/install/hooks.js";
import { MovableClock } from "../../../infra/testing/movable-clock.js";
import { readObject } from "../../../infra/webhook/targets.js";
import { removeHooks } from "../../../infra/webhook/uninstall.js";
import { scopeFor } from "../operate/scope.js";
import { defineChangingDial, defineDial, dialController, readConfiguration } from "./webhook-fixtures.js";
import { installFor } from "./webhook-install.js";

const DAY_MS = 24 * 3_600_000;

const keysOf = async (site) => JSON.parse(atob((await site.get(Secret, "rouse-webhook")).data["keys.json"]));
const configurationOf = (site, type) => readConfiguration(site.admin, type, configurationName(site.namespace));
const doctor = async (site) => hookVerdicts(await scopeFor(site, []));

/** The sandbox opens the way to each pod a moment after it is exposed. */
async function untilBothAnswer(site, kind, replicas) {
  const body = { apiVersion: kind.apiVersion, kind: "Dial", metadata: { name: "try" }, spec: { amount: 1 } };
  const call = { verb: "create", resource: kind.resource, namespace: site.namespace, name: "try", dryRun: true, body };
  await eventually("the hooks to answer", async () => {
    const replies = await Promise.all(Array.from({ length: 6 }, () => site.admin.call(call)));
    expect(replies.map(({ body }) => body.message).filter(Boolean)).toEqual([]);
    return replicas.every(({ requests }) => requests > 0);
  });
}

describe.concurrent("a rendered install with hooks", () => {
  test("two replicas replace the certificate, its authority and both secrets, and no write fails", async (context) => {
    const { Dial, OldDial, crd } = defineDial();
    const site = await installFor(context);
    await site.render(dialController(Dial));
    const clock = new MovableClock();
    // The first certificate is issued in the past, since the API server's clock does not move.
    clock.advance(-31 * DAY_MS);
    const replicas = await site.startReplicas({ settleMs: 2000 }, clock);
    await untilBothAnswer(site, OldDial, replicas);
    const before = (await keysOf(site)).current;

    let [writes, rotating] = [0, true];
    const failures = [];
    const streams = ["a", "b", "c"].map(async (name) => {
      // Each of these is converted, defaulted and validated.
      for (; rotating; writes++) {
        const spec = { amount: (writes % 1000) + 1 };
        await site.apply(OldDial, { metadata: { name }, spec }).catch((error) => failures.push(error.message));
      }
    });
    const counts = replicas.map(({ requests }) => requests);
    clock.advance(31 * DAY_MS);
    const after = await eventually("the old authority to be retired", async () => {
      const { previous, current, next } = await keysOf(site);
      if (previous || next || current.authority === before.authority) return undefined;
      const addresses = [
        conversionAddressOf(await readObject(site.admin, CRDS, crd)),
        (await configurationOf(site, "default")).webhooks[0].clientConfig,
        (await configurationOf(site, "validate")).webhooks[0].clientConfig,
      ];
      return addresses.every(({ caBundle }) => atob(caBundle) === current.authority) && current;
    }).finally(async () => {
      const enough = writes + 10;
      await eventually("writes under the new keys alone", () => writes >= enough);
      rotating = false;
    });
    await Promise.all(streams);

    expect(failures.slice(0, 3)).toEqual([]);
    for (const [index, { requests }] of replicas.entries()) expect(requests).toBeGreaterThan(counts[index]);
    for (const part of ["key", "admission", "conversion"]) expect(after[part]).not.toBe(before[part]);
    expect(site.logs.filter(({ message }) => message === "offered a new certificate")).toHaveLength(1);
    expect((await site.get(Dial, "a")).spec.unit).toBe("volts");
  });

  test("it loses no field before a pod is up, takes a second apply, and can drop its hooks again", async (context) => {
    const { Dial, OldDial, RetiredDial, crd } = defineDial();
    const site = await installFor(context);
    const controller = dialController(Dial);
    await site.render(controller);
    const old = { metadata: { name: "a" }, spec: { amount: 5 } };
    await eventually("a refusal", () =>
      expect(site.create(OldDial, old))
        .rejects.toThrow("webhook")
        .then(() => true),
    );
    expect((await doctor(site)).map(({ detail }) => detail)).toEqual([
      "admission for dial cannot be called, as no server has published its address",
      expect.stringContaining("as no server has published its address"),
    ]);

    const replicas = await site.startReplicas();
    await untilBothAnswer(site, OldDial, replicas);
    await site.create(OldDial, old);
    await expect(site.patch(OldDial, "a", { spec: { amount: 5000 } })).rejects.toThrow("is too high");
    expect((await doctor(site)).map(({ result, detail }) => `${result} ${detail}`)).toEqual([
      "ok admission for dial answers. While the function is down, no Dial that it serves can be created or edited; each can still be read, paused and deleted in the stored version",
      `ok the conversion of ${crd} answers. While the function is down, ${crd} can be read, written and deleted as v1, but not as v1alpha1`,
    ]);

    const { manifests, changed } = await site.render(controller);
    expect(changed).toEqual([]);
    const keys = await keysOf(site);
    const { admission, conversion } = keys.current;
    const published = JSON.stringify(await readObject(site.admin, CRDS, crd));
    expect([published.includes(conversion), published.includes(admission)]).toEqual([true, false]);

    // A GitOps tool that replaces an object takes away what the pods wrote.
    await site.patch(Secret, "rouse-webhook", { data: null });
    await eventually("the keys to be put back", async () => (await keysOf(site)).current.key === keys.current.key);

    await Promise.all(replicas.map(({ stop }) => stop()));
    const down = await doctor(site);
    expect(down.map(({ result }) => result)).toEqual(["fail", "fail"]);
    expect(down[0].detail).toContain("/admission/<secret>/");
    expect(JSON.stringify([manifests, site.logs, down])).not.toMatch(new RegExp(`${admission}|${conversion}`));

    await site.render(dialController(RetiredDial, { default: undefined }));
    expect((await readObject(site.admin, CRDS, crd)).spec.conversion).toEqual({ strategy: "None" });
    expect((await configurationOf(site, "default")).webhooks).toBeUndefined();
    await site.render(dialController(RetiredDial), { admission: undefined });
    expect(await doctor(site)).toMatchObject([{ result: "fail", detail: expect.stringContaining("still there") }]);
    await site.render(dialController(RetiredDial, { default: undefined, validate: undefined }));
    expect((await configurationOf(site, "validate")).webhooks).toBeUndefined();
  });

  test("while the old version is stored, doctor and an uninstall name the garbage collector and the way on", async (context) => {
    const { Dial, OldDial, crd } = defineChangingDial();
    const site = await installFor(context);
    await site.render(dialController(Dial));
    await untilBothAnswer(site, OldDial, await site.startReplicas());
    const danger = "can stop garbage collection in the whole cluster";
    const way = `in the code of ${crd}, remove storedVersion; deploy that, and then run`;
    const [, conversion] = await doctor(site);
    expect(conversion).toMatchObject({
      result: "warn",
      detail: expect.stringContaining(danger),
      fix: expect.stringContaining(way),
    });
    await expect(removeHooks(site.admin, { ...site.options(), report() {} })).rejects.toThrow(
      new RegExp(`${danger}.*${way} "rouse migrate`),
    );
  });

  test("an uninstall stops before it makes objects unreadable, and with force says what it leaves", async (context) => {
    const { Dial, crd } = defineDial();
    const site = await installFor(context);
    await site.render(dialController(Dial));
    const lines = [];
    const remove = (more) =>
      removeHooks(site.admin, { ...site.options(), report: (line) => lines.push(line), ...more });
    const setStored = (storedVersions) =>
      site.admin.call({
        verb: "patch",
        resource: CRDS,
        name: crd,
        subresource: "status",
        body: { status: { storedVersions } },
      });

    expect((await remove({ dryRun: true }))[0].controllers).toHaveLength(1);
    expect(lines.splice(0)).toEqual([
      `delete MutatingWebhookConfiguration rouse-webhook.${site.namespace}`,
      `delete ValidatingWebhookConfiguration rouse-webhook.${site.namespace}`,
      `delete Service ${site.namespace}/rouse-webhook`,
      `leave a CRD with nothing to convert its versions: ${crd} can be read, written and deleted as v1, but not as v1alpha1`,
    ]);
    await setStored(["v1alpha1", "v1"]);
    await expect(remove()).rejects.toThrow(`"rouse migrate ${crd}"`);
    expect(await configurationOf(site, "validate")).toBeDefined();

    expect((await remove({ force: true }))[0].controllers).toEqual([]);
    expect(lines.at(-1)).toContain("still stored as v1alpha1 cannot be read");
    expect([await configurationOf(site, "default"), await configurationOf(site, "validate")]).toEqual([
      undefined,
      undefined,
    ]);
    expect(await site.find(Service, "rouse-webhook")).toBeUndefined();
    expect((await readObject(site.admin, CRDS, crd)).spec.conversion.strategy).toBe("Webhook");
  });
});

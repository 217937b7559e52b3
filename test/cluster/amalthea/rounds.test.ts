import { Ingress } from "rouse";
import { expect } from "vitest";
import controllers from "../../../functions/amalthea/index.js";
import { scenarios } from "../../support/scenarios.js";
import { createSecrets, edit, getSession, INGRESS, MINUTE, running, untilImage, untilState } from "./session.js";

/** The rounds of the pass that answers this edit. */
async function roundsOf(rouse, change) {
  await rouse.settle();
  rouse.logs.length = 0;
  await edit(rouse, change);
  await rouse.settle();
  return rouse.logs.find(({ fields }) => fields.rounds).fields.rounds;
}

scenarios("an edit to an AmaltheaSession", { controllers, deliveries: ["relay"] }, (scenario) => {
  scenario("takes two rounds with every child and a sample of metrics, and four if it culls", async (rouse) => {
    await createSecrets(rouse, "login");
    await running(rouse, {
      ingress: INGRESS,
      authentication: { type: "oidc", secretRef: { name: "login", adopt: true } },
      culling: { maxIdleDuration: "1h" },
    });
    await rouse.advance(MINUTE);
    const everyChild = { session: { image: "lab:2" }, template: { metadata: { labels: { team: "a" } } } };
    expect(await roundsOf(rouse, everyChild)).toBe(2);
    expect((await rouse.get(Ingress, "s")).metadata.labels.team).toBe("a");
    await untilImage(rouse, "lab:2");
    await untilState(rouse, "Running");

    expect(await roundsOf(rouse, { reconcileStrategy: "never", session: { image: "lab:3" } })).toBeLessThanOrEqual(3);
    const cullingEdit = { culling: { maxAge: "1s" }, ingress: null, authentication: null };
    expect(await roundsOf(rouse, cullingEdit)).toBe(4);
    expect((await getSession(rouse)).spec.hibernated).toBe(true);
  });

  scenario("takes four rounds if it adds the finalizer as well as culls", async (rouse) => {
    await running(rouse);
    await rouse.advance(MINUTE);
    const change = { culling: { maxAge: "1s" }, imagePullSecrets: [{ name: "registry", adopt: true }] };
    expect(await roundsOf(rouse, change)).toBe(4);
    expect(await getSession(rouse)).toMatchObject({
      metadata: { finalizers: ["amalthea.dev/secrets-finalizer"] },
      spec: { hibernated: true },
    });
  });
});

// A story for each example, told once on each delivery here, and with faults by the checker in the system tests.
import { ConfigMap, Deployment, Namespace, Secret, Service } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import mirror from "../../../docs/examples/functions/mirror/index.js";
import preview, { Preview } from "../../../docs/examples/functions/preview/index.js";
import reloader from "../../../docs/examples/functions/reloader/index.js";
import { deployment } from "../kinds/fixtures.js";

const isReady = (object) => conditionOf(object, "Ready")?.status === "True";

export const RELOAD = { "reloader.example.com/enabled": "true" };
export const stampOf = ({ spec }) => spec.template.metadata.annotations?.["reloader.example.com/inputs"];
export const mounting = (name, annotations, configMap, secret) =>
  deployment(
    name,
    { annotations },
    {
      volumes: [
        { name: "a", configMap: { name: configMap } },
        ...(secret ? [{ name: "b", secret: { secretName: secret } }] : []),
      ],
    },
  );

async function restartAfter(rouse, change) {
  const before = stampOf(await rouse.get(Deployment, "web"));
  await change();
  await rouse.until(Deployment, "web", (web) => stampOf(web) !== before);
}

export const reloaderStory = {
  controllers: reloader,
  random: [/reloader.example.com\/inputs/, /digests\.Secret/],
  steps: [
    async (rouse) => {
      await rouse.create(ConfigMap, { metadata: { name: "settings" }, data: { colour: "red" } });
      await rouse.create(Secret, { metadata: { name: "token" }, stringData: { token: "one" } });
      await rouse.create(Deployment, mounting("web", RELOAD, "settings", "token"));
      await rouse.create(Deployment, mounting("other", {}, "settings"));
      await rouse.untilReceipt(Deployment, "web", isReady);
      expect(stampOf(await rouse.get(Deployment, "web"))).toBeUndefined();
    },
    (rouse) => restartAfter(rouse, () => rouse.patch(ConfigMap, "settings", { data: { colour: "blue" } })),
    (rouse) => restartAfter(rouse, () => rouse.patch(Secret, "token", { stringData: { token: "two" } })),
    async (rouse) => {
      await rouse.patch(Deployment, "web", { metadata: { annotations: { "reloader.example.com/enabled": null } } });
      expect(stampOf(await rouse.get(Deployment, "other"))).toBeUndefined();
    },
  ],
};

const AUDIENCE = "mirror.example.com/audience";
const SOURCE = { namespace: "shared-secrets" };
const team = (rouse, name) => ({ namespace: `${rouse.namespace}-${name}` });
const join = (rouse, name, audience = rouse.namespace) =>
  rouse.apply(Namespace, { metadata: { name: team(rouse, name).namespace, labels: { [AUDIENCE]: audience } } });
const copied = (rouse, name, token) =>
  rouse.until(Secret, "registry", ({ data }) => atob(data.token) === token, team(rouse, name));

export const mirrorStory = {
  controllers: mirror,
  steps: [
    async (rouse) => {
      await join(rouse, "a");
      const metadata = { name: "registry", ...SOURCE, annotations: { [AUDIENCE]: rouse.namespace } };
      await rouse.create(Secret, { metadata, stringData: { token: "one" } });
      await copied(rouse, "a", "one");
    },
    async (rouse) => {
      await rouse.patch(Secret, "registry", { stringData: { token: "two" } }, SOURCE);
      await copied(rouse, "a", "two");
    },
    async (rouse) => {
      await join(rouse, "b");
      await copied(rouse, "b", "two");
    },
    async (rouse) => {
      await join(rouse, "a", "nobody");
      await rouse.untilGone(Secret, "registry", team(rouse, "a"));
    },
    async (rouse) => {
      await rouse.delete(Secret, "registry", SOURCE);
      await rouse.untilGone(Secret, "registry", SOURCE);
      expect(await rouse.find(Secret, "registry", team(rouse, "b"))).toBeUndefined();
    },
  ],
};

const inside = (rouse) => ({ namespace: `preview-${rouse.namespace}-pr` });
const runs = (rouse, image) =>
  rouse.until(Deployment, "shop", ({ spec }) => spec.template.spec.containers[0].image === image, inside(rouse));

export const previewStory = {
  controllers: preview,
  steps: [
    async (rouse) => {
      await rouse.create(Preview, { metadata: { name: "pr" }, spec: { image: "shop:1", lifetime: "1h" } });
      await rouse.until(Preview, "pr", isReady);
      await runs(rouse, "shop:1");
      await rouse.get(Service, "shop", inside(rouse));
      expect((await rouse.get(ConfigMap, "shop", inside(rouse))).data).toEqual({ GREETING: "Welcome" });
    },
    async (rouse) => {
      await rouse.patch(Preview, "pr", { spec: { image: "shop:2" } });
      await runs(rouse, "shop:2");
    },
    async (rouse) => {
      await rouse.advance(3_600_000);
      await rouse.untilGone(Preview, "pr");
      await rouse.untilGone(Namespace, inside(rouse).namespace);
    },
  ],
};

import { defineController, defineKind, Deployment } from "rouse";
import { expect, test } from "vitest";
import { changesIn } from "../../infra/cli/plan/diff.js";
import { Mask } from "../../infra/cli/plan/mask.js";
import { crdsOf } from "../../infra/install/crds.js";
import { defaultValues, installManifests } from "../../infra/install/install.js";
import { holdsUpCollection } from "../../infra/webhook/crd-versions.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { defineDial, dialController } from "../cluster/hooks/webhook-fixtures.js";

function rendered(controller, changes) {
  const descriptions = [hostFunction("dials", controller, "one").description];
  const base = { namespace: "tools", cluster: "c", delivery: "local", served: [], crds: [], ownCrds: false };
  const install = { ...base, descriptions, urlOf: () => "https://example.test/q.fifo", ...changes };
  const all = Object.values(installManifests(install, { image: "rouse", ...defaultValues("local") })).flat();
  const of = (kind) => all.filter((object) => object.kind === kind);
  const pod = of("Deployment")[0].spec.template.spec;
  return { all, of, pod, container: pod.containers[0], webhooks: all.flatMap(({ webhooks = [] }) => webhooks) };
}

const plain = defineDial({ versioned: false });
const versioned = defineDial();
const validating = (kind) => defineController({ name: "guard", for: kind, validate() {}, reconcile() {} });

test("without the flag, a controller that gains admission hooks changes nothing but its description", () => {
  const [before, after] = [{ default: undefined, validate: undefined }, {}].map((hooks) => {
    const { all, pod } = rendered(dialController(plain.Dial, hooks));
    return [pod, all.filter(({ kind }) => kind !== "ConfigMap" && kind !== "Deployment")];
  });
  expect(after).toEqual(before);
});

test("conversion needs no flag, brings no admission, and is in the CRD before any pod has run", () => {
  const { webhooks, of, container } = rendered(dialController(versioned.Dial));
  expect([webhooks.length, of("Service").length, container.args.includes("--admission")]).toEqual([0, 1, false]);
  const [crd] = crdsOf([{ resources: [versioned.Dial.definition] }], "tools");
  expect(crd.spec.conversion.strategy).toBe("Webhook");
  expect(crd.spec.conversion.webhook.clientConfig).toEqual({
    service: { namespace: "tools", name: "rouse-webhook", port: 443 },
  });
});

test("the pods may touch only their own Secret, configurations and CRD, and may create none", () => {
  const { all } = rendered(dialController(versioned.Dial), { admission: true });
  const rules = all.flatMap(({ metadata, rules = [] }) => (metadata.name === "tools:rouse-webhook" ? rules : []));
  expect(rules.map(({ resources, resourceNames, verbs }) => `${resources} ${resourceNames} ${verbs}`)).toEqual([
    "mutatingwebhookconfigurations rouse-webhook.tools get,list,patch,watch",
    "validatingwebhookconfigurations rouse-webhook.tools get,list,patch,watch",
    `customresourcedefinitions ${versioned.crd} get,list,patch,watch`,
    "secrets rouse-webhook get,list,patch,watch",
  ]);
});

test("a pod with hooks is started and ready once it answers them, as its watches may need a conversion", () => {
  const { container } = rendered(dialController(versioned.Dial));
  for (const { httpGet } of [container.startupProbe, container.readinessProbe])
    expect(httpGet).toEqual({ path: "/readyz", port: "webhook", scheme: "HTTPS" });
});

test("on sqs the pod gets the URL and the key for its hooks only while some are on", () => {
  const sqs = { delivery: "sqs", hookUrlOf: (name) => `https://example.test/${name}` };
  const [on, off] = [true, undefined].map((admission) => rendered(dialController(plain.Dial), { ...sqs, admission }));
  expect(on.container.args).toEqual(
    expect.arrayContaining(["--hook-url=dials=https://example.test/dials", "--relay-key-file=/etc/rouse/relay/key"]),
  );
  expect(on.pod.volumes.map(({ name }) => name)).toContain("relay-key");
  expect(JSON.stringify(off.pod)).not.toMatch(/hook|relay/);
});

test("a hook on a built-in kind keeps to the namespaces that are served, less those that Rouse needs to start", () => {
  const selectors = (kind) =>
    rendered(validating(kind), { admission: true, served: ["a", "tools"] }).webhooks.map(({ namespaceSelector }) =>
      namespaceSelector.matchExpressions.map(({ operator, values }) => `${operator} ${values}`),
    );
  expect(selectors(Deployment)).toEqual([["In a,tools", "NotIn kube-node-lease,kube-system,tools"]]);
  expect(selectors(Deployment.in("a"))).toEqual([["In a", "NotIn kube-node-lease,kube-system,tools"]]);
  expect(selectors(Deployment.in("elsewhere"))).toEqual([]);
});

test("no hook is registered for Receipt objects", () => {
  const Receipt = defineKind()({ group: "rouse.dev", version: "v1", kind: "Receipt", plural: "receipts" });
  expect(rendered(validating(Receipt), { admission: true }).webhooks).toEqual([]);
});

test("with the flag and no hook, both configurations are rendered empty, so that an apply clears earlier ones", () => {
  const controller = dialController(plain.Dial, { default: undefined, validate: undefined });
  const { all, of, webhooks } = rendered(controller, { admission: true });
  expect(all.filter(({ kind }) => kind.endsWith("WebhookConfiguration"))).toHaveLength(2);
  expect([webhooks, of("Service")]).toEqual([[], []]);
});

test("a plan's diff of a CRD hides the secret in the address of its conversion", () => {
  const crdWith = (port) => ({
    kind: "CustomResourceDefinition",
    metadata: { name: versioned.crd },
    spec: { service: { path: `/conversion/${"ab".repeat(24)}/${versioned.crd}`, port } },
  });
  const [{ diff }] = changesIn([{ resource: "crds", before: crdWith(443), after: crdWith(444) }], new Mask());
  expect(diff.join("\n")).toContain(`path: /conversion/<secret>/${versioned.crd}`);
});

test.each([
  [["v1alpha1", "v1"], "v1"],
  [["v2beta1", "v1"], "v1"],
  [["v2", "v10"], "v10"],
  [["v2alpha1", "v1beta1", "v1beta2"], "v1beta2"],
  [["old", "v1alpha1"], "v1alpha1"],
])("of %s, the garbage collector needs a conversion unless %s is stored", (names, preferred) => {
  const crdStoring = (stored) => ({
    spec: { names: {}, versions: names.map((name) => ({ name, served: true, storage: name === stored })) },
  });
  expect(names.filter((name) => !holdsUpCollection(crdStoring(name)))).toEqual([preferred]);
});

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { defineKind } from "rouse";
import { eventually } from "rouse/testing";
import { inject } from "vitest";

const Webhooks = defineKind()({
  group: "admissionregistration.k8s.io",
  version: "v1",
  kind: "MutatingWebhookConfiguration",
  plural: "mutatingwebhookconfigurations",
  scope: "Cluster",
});

/**
 * A real admission webhook for writes of `kind` and its status in the harness's namespace, until the test ends.
 * `review(request)` sees the updates that the controller makes, and returns `{ deny, code }`, `{ patch }` or nothing.
 */
export async function admitWith({ onTestFinished }, rouse, kind, review) {
  const { kubeconfig, caData } = inject("cluster");
  // The API server's own certificate is valid for loopback.
  const [cert, key] = ["crt", "key"].map((ending) => readFileSync(join(dirname(kubeconfig), `apiserver.${ending}`)));
  let called = false;
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { apiVersion, request } = await json(incoming);
    called = true;
    const { deny, code = 403, patch } = (request.userInfo.username.endsWith("rouse-function") && review(request)) || {};
    const response = {
      uid: request.uid,
      allowed: !deny,
      status: deny && { code, message: deny },
      ...(patch && { patchType: "JSONPatch", patch: btoa(JSON.stringify(patch)) }),
    };
    outgoing.setHeader("content-type", "application/json");
    outgoing.end(JSON.stringify({ apiVersion, kind: "AdmissionReview", response }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { group, version, plural } = kind.resource;
  await rouse.create(Webhooks, {
    metadata: { name: rouse.namespace },
    webhooks: [
      {
        name: "test.rouse.dev",
        admissionReviewVersions: ["v1"],
        sideEffects: "None",
        clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(caData) },
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": rouse.namespace } },
        rules: [
          {
            apiGroups: [group],
            apiVersions: [version],
            operations: ["CREATE", "UPDATE"],
            resources: [plural, `${plural}/status`],
          },
        ],
      },
    ],
  });
  onTestFinished(async () => {
    await rouse.delete(Webhooks, rouse.namespace);
    server.close().closeAllConnections();
  });
  const probe = { verb: "create", resource: kind.resource, namespace: rouse.namespace, name: "probe", dryRun: true };
  const body = kind.of({ metadata: { name: "probe" }, spec: {} });
  await eventually("the webhook to be called", async () => (await rouse.admin.call({ ...probe, body }), called));
}

/** Rewrites the pod templates of `kind` as managed clusters do: it raises CPU requests, and adds items to lists. */
export function rewritePodTemplates(context, rouse, kind) {
  return admitWith(context, rouse, kind, ({ object }) => {
    const pod = object.spec.template?.spec;
    if (!pod) return undefined;
    const withItem = (items = [], item, key) =>
      items.some((each) => each[key] === item[key]) ? items : [item, ...items];
    for (const container of pod.containers) {
      container.resources = { ...container.resources, requests: { ...container.resources?.requests, cpu: "250m" } };
      container.env = withItem(container.env, { name: "INJECTED", value: "1" }, "name");
    }
    pod.tolerations = withItem(pod.tolerations, { key: "injected", operator: "Exists" }, "key");
    return { patch: [{ op: "replace", path: "/spec/template/spec", value: pod }] };
  });
}

import { defineKind, Secret, timestamp } from "rouse";

// The kcp function starts no server until its certificates are issued. This stands in for as much of cert-manager as that takes.

const group = "cert-manager.io";
const Certificate = defineKind()({ group, version: "v1", kind: "Certificate", plural: "certificates" });

function crdFor(kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, subresources: { status: {} }, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

export const CERT_MANAGER_CRDS = JSON.stringify({
  apiVersion: "v1",
  kind: "List",
  items: ["Certificate", "Issuer"].map(crdFor),
});

/** Gives each new Certificate a Secret, which holds no real key, and marks it as ready. */
export async function issueCertificates(client) {
  for (const { metadata, spec, status } of await client.list(Certificate)) {
    if (status) continue;
    await client.apply(Secret, {
      metadata: { name: spec.secretName, labels: spec.secretTemplate?.labels },
      stringData: { "tls.crt": "certificate", "tls.key": "key", "ca.crt": "issuer" },
    });
    const ready = { type: "Ready", status: "True", lastTransitionTime: timestamp(0) };
    const conditions = [{ ...ready, observedGeneration: metadata.generation }];
    await client.patch(Certificate, metadata.name, { status: { conditions } }, { subresource: "status" });
  }
}

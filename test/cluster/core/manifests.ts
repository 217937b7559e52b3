// Generators of manifests that the API server accepts. They favour what it treats specially: values that it holds
// whole, empty values, nulls, quantities and fields with defaults.
import fc from "fast-check";
import { ConfigMap, defineKind, Deployment, NetworkPolicy, PodDisruptionBudget, Role, Secret, Service } from "rouse";

const some = (fields, requiredKeys = []) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const oneOf = fc.constantFrom;
const word = oneOf("a", "b", "c");
const mapOf = (value) => fc.dictionary(word, value, { maxKeys: 3, noNullPrototype: true });
const listOf = (item) => fc.array(item, { maxLength: 2 });
const keyed = (item, selector, minLength = 0) => fc.uniqueArray(item, { selector, minLength, maxLength: 3 });
const named = (fields, required = [], minLength = 0) =>
  keyed(some({ name: word, ...fields }, ["name", ...required]), ({ name }) => name, minLength);
const orNull = (value) => fc.option(value, { freq: 8 });
const strings = mapOf(oneOf("x", "y", ""));
const byPort = (item) => `${item.port ?? item.containerPort}/${item.protocol ?? "TCP"}`;
const protocol = oneOf("TCP", "UDP");

const selector = some({
  matchLabels: strings,
  matchExpressions: listOf(some({ key: word, operator: oneOf("Exists") }, ["key", "operator"])),
});
const metadata = some({
  labels: strings,
  annotations: strings,
  finalizers: keyed(oneOf("a.dev/x", "a.dev/y", "a.dev/z")),
});

const container = {
  image: oneOf("i", "i:1"),
  args: orNull(listOf(word)),
  tty: fc.boolean(),
  imagePullPolicy: oneOf("Never", "Always", ""),
  env: named({ value: oneOf("x", "") }),
  ports: keyed(some({ containerPort: oneOf(53, 80), protocol }, ["containerPort"]), byPort),
  resources: orNull(some({ requests: some({ cpu: oneOf("1000m", 1, "0.5"), memory: oneOf("1024Mi", "1G") }) })),
  securityContext: some({ runAsUser: oneOf(0, 1), capabilities: some({ drop: listOf(oneOf("ALL")) }) }),
};
const pod = some(
  {
    containers: named(container, ["image"], 1),
    volumes: named({ emptyDir: some({ medium: oneOf("", "Memory"), sizeLimit: oneOf("1024Mi") }) }),
    nodeSelector: orNull(strings),
    tolerations: listOf(some({ key: word, value: oneOf("x", "") }, ["key"])),
    hostPID: fc.boolean(),
    securityContext: some({ fsGroup: oneOf(0, 1) }),
  },
  ["containers"],
);
const deployment = some({ pod, strategy: oneOf({}, { type: "Recreate" }), revisionHistoryLimit: orNull(oneOf(0, 3)) }, [
  "pod",
]).map(({ pod, ...rest }) => ({
  ...rest,
  paused: true,
  replicas: 0,
  selector: { matchLabels: { app: "a" } },
  template: { metadata: { labels: { app: "a" }, creationTimestamp: null }, spec: pod },
}));

const servicePorts = keyed(
  some({ port: oneOf(53, 80), protocol, targetPort: oneOf(0, 8080, "web") }, ["port"]),
  byPort,
  1,
).map((ports) => ports.map((port) => ({ ...port, name: `p${byPort(port).replace("/", "").toLowerCase()}` })));
const rule = some({
  from: listOf(some({ podSelector: selector, namespaceSelector: selector }, ["podSelector"])),
  ports: listOf(some({ port: oneOf(53, 80), protocol })),
});
const roleRule = fc.record({
  apiGroups: oneOf([""]),
  resources: oneOf(["pods"], ["nodes"]),
  verbs: oneOf(["get"], ["get", "list"]),
});

const free = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 2 }, oneOf("x", 0, false, null, {}, []), mapOf(tie("value")), listOf(tie("value"))),
})).value;
const item = some({ name: word, mode: oneOf("on", "off") }, ["name"]);
const items = keyed(item, ({ name }) => name);
const sampleSpec = some({
  whole: strings,
  parts: strings,
  list: listOf(item),
  keyed: items,
  set: keyed(oneOf("a", "b", "<&>")),
  groups: mapOf(items),
  settings: mapOf(some({ mode: oneOf("on", "off"), tags: listOf(word) })),
  nullable: orNull(strings),
  free: mapOf(free),
});

export const Sample = defineKind()({ group: "skip.test.rouse.dev", version: "v1", kind: "Sample", plural: "samples" });

export function sampleCrd() {
  const text = { type: "string" };
  const object = (properties) => ({ type: "object", properties });
  const map = (additionalProperties) => ({ type: "object", additionalProperties });
  const array = (items) => ({ type: "array", items });
  const mode = { ...text, default: "on" };
  const item = { ...object({ name: text, mode }), required: ["name"] };
  const keyed = { ...array(item), "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };
  const spec = object({
    whole: { ...map(text), "x-kubernetes-map-type": "atomic" },
    parts: map(text),
    list: array(item),
    keyed,
    set: { ...array(text), "x-kubernetes-list-type": "set" },
    groups: map(keyed),
    settings: map(object({ mode, tags: array(text) })),
    nullable: { ...map(text), nullable: true },
    free: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
  });
  const { group, version, plural } = Sample.resource;
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind: Sample.kind, plural },
      versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: object({ spec }) } }],
    },
  };
}

const withSpec = (spec) => some({ metadata, spec }, ["spec"]);

/** Each kind, with a generator of its manifests. They have no name. */
export const MANIFESTS = [
  [ConfigMap, some({ metadata, data: orNull(strings), binaryData: oneOf({}, { d: "AA==" }) })],
  [Secret, some({ metadata, data: mapOf(oneOf("eA==", "")), stringData: strings, type: oneOf("Opaque", "") })],
  [Role, some({ metadata, rules: orNull(listOf(roleRule)) })],
  [
    NetworkPolicy,
    withSpec(
      some({ podSelector: selector, ingress: listOf(rule), policyTypes: oneOf([], ["Egress"]) }, ["podSelector"]),
    ),
  ],
  [PodDisruptionBudget, withSpec(some({ selector: orNull(selector), minAvailable: oneOf(0, "50%") }))],
  [
    Service,
    withSpec(
      some(
        { clusterIP: oneOf("None"), ports: servicePorts, selector: strings, sessionAffinity: oneOf("", "ClientIP") },
        ["clusterIP", "ports"],
      ),
    ),
  ],
  [Deployment, withSpec(deployment)],
  [Sample, withSpec(sampleSpec)],
];

import { parseQuantity, placementFor, StatefulSet, templateDigest, type Live, type Placement } from "rouse";
import { tlsEndpoints } from "./inputs.js";
import { KOLLA_ORDERS } from "./kolla.js";
import {
  configSecretName,
  DEFAULT_IMAGE,
  ENDPOINTS,
  hostOf,
  logFileOf,
  mayBePrivileged,
  MOUNTED_CONFIG,
  podLabels,
  PORT,
  usesWsgi,
  workloadOf,
} from "./names.js";
import type { GlanceAPI } from "./resources.js";
import { GLANCE_ID, KOLLA_USER, RESTRICTED_USER } from "./security.js";
import {
  attachesVolumes,
  caBundle,
  certificates,
  claimTemplatesFor,
  LOGS,
  secretAt,
  stores,
  type Mounted,
} from "./volumes.js";

export type StatefulSetManifest = ReturnType<typeof statefulSetFor>;

const KOLLA_START = ["/usr/local/bin/kolla_start"];

const isPrivileged = (api: GlanceAPI): boolean =>
  attachesVolumes(api) || (mayBePrivileged(api) && Boolean(api.spec.imageCache?.size));

function processesOf(api: GlanceAPI) {
  const base = (orders: string): Mounted[] => [
    secretAt("config-data", configSecretName(api), {
      [MOUNTED_CONFIG]: undefined,
      "/etc/my.cnf": "my.cnf",
      [KOLLA_ORDERS]: orders,
    }),
    LOGS,
    ...caBundle(api.spec.tls?.caBundleSecretName),
  ];
  const serving = { ...KOLLA_USER, privileged: isPrivileged(api) || undefined };
  const log = { name: "glance-log", run: ["/usr/bin/tail", "-n+1", "-F", logFileOf(api)], as: RESTRICTED_USER };
  const httpd = { name: "glance-httpd", run: KOLLA_START };
  const front = [...base("glance-httpd-config.json"), ...certificates(api)];
  const servers = usesWsgi(api)
    ? [{ ...httpd, as: serving, uses: [...front, ...stores(api)] }]
    : [
        { ...httpd, as: KOLLA_USER, uses: front },
        {
          name: "glance-api",
          run: KOLLA_START,
          as: serving,
          uses: [...base("glance-api-config.json"), ...stores(api)],
        },
      ];
  return [{ ...log, uses: [LOGS] }, ...servers];
}

function networksOf({ metadata: { namespace }, spec }: GlanceAPI) {
  // Linux allows an interface name 15 characters.
  const networks = spec.networkAttachments?.map((name) => ({ name, namespace, interface: name.slice(0, 15) }));
  return networks?.length ? { "k8s.v1.cni.cncf.io/networks": JSON.stringify(networks) } : undefined;
}

export function statefulSetFor(api: GlanceAPI, topology: Placement | undefined, configHash: string) {
  const name = workloadOf(api);
  const labels = podLabels(api);
  const [probed] = ENDPOINTS[api.spec.apiType];
  const scheme = tlsEndpoints(api).some(({ endpoint }) => endpoint === probed) ? "HTTPS" : "HTTP";
  const httpGet = { path: "/healthcheck", port: PORT, scheme };
  const probe = { httpGet, initialDelaySeconds: 5, periodSeconds: 30, timeoutSeconds: 30 };
  const env = {
    CONFIG_HASH: configHash,
    GLANCE_DOMAIN: hostOf(name, api),
    KOLLA_CONFIG_STRATEGY: "COPY_ALWAYS",
    URISCHEME: scheme,
  };
  const processes = processesOf(api);
  const volumes = processes.flatMap(({ uses }) => uses.flatMap((each) => each.volumes));
  const spec = {
    serviceAccountName: api.spec.serviceAccount,
    securityContext: { fsGroup: GLANCE_ID },
    hostPID: isPrivileged(api) || undefined,
    nodeSelector: api.spec.nodeSelector,
    ...placementFor(topology, labels, { service: "glance" }),
    // Containers share some. Two different volumes of one name both stay, for the API server to refuse.
    volumes: [...new Map(volumes.map((volume) => [JSON.stringify(volume), volume])).values()],
    containers: processes.map((process) => ({
      name: process.name,
      image: api.spec.containerImage || DEFAULT_IMAGE,
      command: ["/usr/bin/dumb-init"],
      args: ["--single-child", "--", ...process.run],
      env: Object.entries(env).map(([name, value]) => ({ name, value })),
      resources: api.spec.resources,
      securityContext: process.as,
      volumeMounts: process.uses.flatMap(({ mounts }) => mounts),
      readinessProbe: probe,
      livenessProbe: probe,
    })),
  };
  return StatefulSet.of({
    metadata: { name, labels },
    spec: {
      serviceName: name,
      replicas: api.spec.replicas,
      podManagementPolicy: "Parallel",
      selector: { matchLabels: labels },
      template: { metadata: { labels, annotations: networksOf(api) }, spec },
      volumeClaimTemplates: claimTemplatesFor(api),
    },
  });
}

const CREATED_ANNOTATION = "glance.rouse.dev/created-for";

type LiveSet = Live<typeof StatefulSet>;

/** A digest of what Kubernetes cannot change. */
const fixedIn = ({ spec }: Pick<LiveSet, "spec">): string =>
  templateDigest([
    spec?.selector.matchLabels?.glanceAPI,
    spec?.volumeClaimTemplates?.map(({ metadata, spec: claim }) => [
      metadata?.name,
      claim?.storageClassName ?? "",
      Math.ceil(parseQuantity(claim?.resources?.requests?.storage ?? 0)),
    ]) ?? [],
  ]);

/** Notes what a StatefulSet was created for, since a webhook may store other claims. One that `stays` keeps its note. */
export function creationNote(stays: LiveSet | undefined, desired: StatefulSetManifest): Record<string, string> {
  const note = stays ? stays.metadata.annotations?.[CREATED_ANNOTATION] : fixedIn(desired);
  return note ? { [CREATED_ANNOTATION]: note } : {};
}

/** Whether the two differ in what Kubernetes cannot change. The note can only prevent a replacement, never cause one. */
export function mustRecreate(live: LiveSet, desired: StatefulSetManifest): boolean {
  return ![fixedIn(live), live.metadata.annotations?.[CREATED_ANNOTATION]].includes(fixedIn(desired));
}

import { ConfigMap, Secret, type Manifest } from "rouse";
import { mergedBundleName } from "./ca-bundle.js";
import {
  adminProfile,
  certificate,
  leafProfile,
  clientProfile,
  serverProfile,
  type Certificate,
} from "./cert-manager.js";
import { mountedKubeconfig, yamlText } from "./config-files.js";
import type { Plan } from "./plan.js";
import { baseUrl, caName, labelsOf, PORT } from "./names.js";
import type { FrontProxy, RootShard } from "./resources.js";
import { generated, issued, mount, rootCa, serviceFor, supplied, type Mount, type Pod } from "./workload.js";

const HOME = "/etc/kcp-front-proxy";
const ROOT_CA = "/etc/kcp/tls/ca";
const BUNDLE = "/etc/kcp/tls/ca-bundle";
const SERVICE_ACCOUNT = "/etc/kcp/tls/service-account";
const KUBECONFIG_NAMES = { cluster: "system:admin", user: "admin", context: "system:admin" };

const childName = (proxy: FrontProxy, root: RootShard, suffix: string): string =>
  `${root.metadata.name}-${proxy.metadata.name}-${suffix}`;
const configName = (proxy: FrontProxy): string => `${proxy.metadata.name}-config`;
const trustedFile = (proxy: FrontProxy): string => `${proxy.spec.caBundleSecretRef ? BUNDLE : ROOT_CA}/tls.crt`;

function certificatesFor(proxy: FrontProxy, root: RootShard): Manifest<typeof Certificate>[] {
  const leaves = {
    server: serverProfile(root, root.spec.external.hostname, proxy.spec.externalHostname),
    kubeconfig: clientProfile(root, "client", "kcp-front-proxy", "system:masters"),
    "admin-kubeconfig": adminProfile(root, "front-proxy-client", "external-logical-cluster-admin"),
    requestheader: {
      ...leafProfile(root, "requestheader-client"),
      usages: ["client auth"],
      dnsNames: ["kcp-front-proxy"],
    },
  };
  const labels = {
    "operator.kcp.io/rootshard": root.metadata.name,
    "operator.kcp.io/front-proxy": proxy.metadata.name,
  };
  return Object.entries(leaves).map(([leaf, profile]) =>
    certificate(childName(proxy, root, leaf), { ...profile, secretTemplate: { labels } }, labelsOf(proxy)),
  );
}

function pathMappingFor(proxy: FrontProxy, root: RootShard): Manifest<typeof ConfigMap> {
  const builtIn = ["/clusters/", "/services/"].map((path) => ({
    path,
    backend: baseUrl(root),
    backend_server_ca: trustedFile(proxy),
    proxy_client_cert: `${HOME}/requestheader-client/tls.crt`,
    proxy_client_key: `${HOME}/requestheader-client/tls.key`,
  }));
  return ConfigMap.of({
    metadata: { name: configName(proxy), labels: labelsOf(proxy) },
    data: { "path-mapping.yaml": yamlText([...builtIn, ...(proxy.spec.additionalPathMappings ?? [])]) },
  });
}

function kubeconfigFor(proxy: FrontProxy, root: RootShard): Manifest<typeof Secret> {
  const pair = `${HOME}/kubeconfig-client-cert`;
  return Secret.of({
    metadata: { name: childName(proxy, root, "dynamic-kubeconfig"), labels: labelsOf(proxy) },
    stringData: { kubeconfig: mountedKubeconfig(KUBECONFIG_NAMES, baseUrl(root), trustedFile(proxy), pair) },
  });
}

function oidcArgs({ spec }: FrontProxy): string[] {
  const oidc = spec.auth?.oidc;
  if (!oidc?.enabled) return [];
  const flags = {
    "issuer-url": oidc.issuerURL,
    "client-id": oidc.clientID,
    "groups-claim": oidc.groupsClaim,
    "groups-prefix": oidc.groupsPrefix,
    "username-claim": oidc.usernameClaim,
    "username-prefix": oidc.usernamePrefix,
  };
  return Object.entries(flags).flatMap(([flag, value]) => (value ? `--oidc-${flag}=${value}` : []));
}

function mountsFor(proxy: FrontProxy, root: RootShard): Mount[] {
  const own = (suffix: string): string => childName(proxy, root, suffix);
  const atHome = Object.entries({
    kubeconfig: generated(own("dynamic-kubeconfig")),
    "kubeconfig-client-cert": issued(own("kubeconfig")),
    tls: issued(own("server")),
    "requestheader-client": issued(own("requestheader")),
    "client-ca": issued(caName(root, "front-proxy-client")),
    config: { ...generated(configName(proxy)), kind: "ConfigMap" as const },
  });
  return [
    mount("kcp-ca", ROOT_CA, rootCa(root)),
    mount("service-account", SERVICE_ACCOUNT, issued(`${root.metadata.name}-service-account`)),
    ...atHome.map(([volume, input]) => mount(volume, `${HOME}/${volume}`, input)),
    ...(proxy.spec.caBundleSecretRef ? [mount("ca-bundle", BUNDLE, generated(mergedBundleName(proxy)))] : []),
  ];
}

function podFor(proxy: FrontProxy, root: RootShard): Pod {
  const timing = { initialDelaySeconds: 15, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 3 };
  const httpGet = { port: "https", scheme: "HTTPS" };
  return {
    container: {
      name: "kcp-front-proxy",
      command: ["/kcp-front-proxy"],
      args: [
        `--secure-port=${PORT}`,
        `--root-kubeconfig=${HOME}/kubeconfig/kubeconfig`,
        `--shards-kubeconfig=${HOME}/kubeconfig/kubeconfig`,
        `--tls-private-key-file=${HOME}/tls/tls.key`,
        `--tls-cert-file=${HOME}/tls/tls.crt`,
        `--client-ca-file=${HOME}/client-ca/tls.crt`,
        `--mapping-file=${HOME}/config/path-mapping.yaml`,
        `--service-account-key-file=${SERVICE_ACCOUNT}/tls.key`,
        ...oidcArgs(proxy),
      ],
      ports: [{ name: "https", containerPort: PORT, protocol: "TCP" }],
      readinessProbe: { ...timing, httpGet: { ...httpGet, path: "/readyz" } },
      livenessProbe: { ...timing, httpGet: { ...httpGet, path: "/livez" } },
      securityContext: { seccompProfile: { type: "RuntimeDefault" } },
    },
    mounts: mountsFor(proxy, root),
  };
}

export function frontProxyPlan(proxy: FrontProxy, root: RootShard, bundle?: Manifest<typeof Secret>): Plan {
  const { service, caBundleSecretRef } = proxy.spec;
  const port = { name: "https", port: root.spec.external.port, targetPort: PORT };
  return {
    children: [
      ...certificatesFor(proxy, root),
      pathMappingFor(proxy, root),
      kubeconfigFor(proxy, root),
      ...(bundle ? [bundle] : []),
      serviceFor(proxy, service?.type || "ClusterIP", [port]),
    ],
    pod: podFor(proxy, root),
    unmounted: caBundleSecretRef && [{ ...supplied(caBundleSecretRef.name), keys: ["tls.crt"] }],
  };
}

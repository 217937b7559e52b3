import type { Manifest } from "rouse";
import {
  adminProfile,
  caProfile,
  certificate,
  Issuer,
  serverProfile,
  serviceAccountProfile,
  signedBy,
  type Certificate,
  type Profile,
} from "./cert-manager.js";
import type { Plan } from "./plan.js";
import {
  baseHost,
  baseUrl,
  caName,
  externalUrl,
  labelsOf,
  rootCaSecret,
  serviceHost,
  type Authority,
} from "./names.js";
import type { RootShard } from "./resources.js";
import { kubeconfigFile, shardKubeconfig, shardPod, shardService } from "./shard-workload.js";
import { rootCa } from "./workload.js";

const AUTHORITIES: Authority[] = ["server", "client", "service-account", "requestheader-client", "front-proxy-client"];
const ADMIN = "logical-cluster-admin";
const EXTERNAL_ADMIN = "external-logical-cluster-admin";

const leafName = (root: RootShard, leaf: string): string => `${root.metadata.name}-${leaf}`;

function certificatesFor(root: RootShard): Manifest<typeof Certificate>[] {
  const { external, certificates } = root.spec;
  const labels = labelsOf(root);
  const secretTemplate = { labels: { "operator.kcp.io/rootshard": root.metadata.name } };
  const labelled = (name: string, profile: Profile): Manifest<typeof Certificate> =>
    certificate(name, { ...profile, secretTemplate }, labels);
  const ca = (name: string, issuerRef: Profile["issuerRef"]): Manifest<typeof Certificate> =>
    labelled(name, caProfile(name, issuerRef));
  const serviceAccount = leafName(root, "service-account");
  const hosts = ["localhost", serviceHost(root), external.hostname, baseHost(root)];
  return [
    ...(certificates.issuerRef && rootCa(root).origin === "certificate"
      ? [ca(caName(root), certificates.issuerRef)]
      : []),
    ...AUTHORITIES.map((authority) => ca(caName(root, authority), signedBy(root))),
    labelled(leafName(root, "server"), serverProfile(root, ...hosts)),
    labelled(leafName(root, "virtual-workspaces"), serverProfile(root, external.hostname)),
    labelled(serviceAccount, serviceAccountProfile(root, serviceAccount)),
    certificate(leafName(root, ADMIN), adminProfile(root, "client", ADMIN), labels),
    certificate(leafName(root, EXTERNAL_ADMIN), adminProfile(root, "front-proxy-client", EXTERNAL_ADMIN), labels),
  ];
}

function issuersFor(root: RootShard): Manifest<typeof Issuer>[] {
  const issuer = (name: string, secretName = name): Manifest<typeof Issuer> =>
    Issuer.of({ metadata: { name, labels: labelsOf(root) }, spec: { ca: { secretName } } });
  return [issuer(caName(root), rootCaSecret(root)), ...AUTHORITIES.map((each) => issuer(caName(root, each)))];
}

export function rootShardPlan(root: RootShard): Plan {
  return {
    children: [
      ...certificatesFor(root),
      ...issuersFor(root),
      shardKubeconfig(root, ADMIN, baseUrl(root)),
      shardKubeconfig(root, EXTERNAL_ADMIN, externalUrl(root)),
      shardService(root),
    ],
    pod: shardPod(root, root, {
      clients: [ADMIN, EXTERNAL_ADMIN],
      secretOf: (leaf) => leafName(root, leaf),
      args: [
        `--shard-base-url=${baseUrl(root)}`,
        `--shard-external-url=${externalUrl(root)}`,
        `--${ADMIN}-kubeconfig=${kubeconfigFile(ADMIN)}`,
        `--${EXTERNAL_ADMIN}-kubeconfig=${kubeconfigFile(EXTERNAL_ADMIN)}`,
      ],
    }),
  };
}

import { type ConfigMap, Deployment, Secret, Service, type Context, type Manifest } from "rouse";
import { Certificate, Issuer } from "./cert-manager.js";
import type { FrontProxy, RootShard, Shard } from "./resources.js";
import type { Input, Pod } from "./workload.js";

/** All but the status, which cert-manager writes several times for each issuance. The Secrets tell its outcome. */
const WRITTEN = ["spec", "metadata.labels", "metadata.ownerReferences"] as const;

export const CHILDREN = [Certificate.fields(...WRITTEN), Secret, Service, Deployment];
export const ISSUERS = Issuer.fields(...WRITTEN);

type Child = (typeof CHILDREN)[number] | typeof Issuer | typeof ConfigMap;
export type ServerContext = Context<typeof RootShard | typeof Shard | typeof FrontProxy, Child, unknown, Child>;

/** All that a RootShard, Shard or FrontProxy consists of. */
export interface Plan {
  children: Manifest<Child>[];
  pod: Pod;
  /** Inputs that reach the pod only through a generated child. */
  unmounted?: Input[];
}

import type { Transport } from "../../kube/transport.js";

export interface Cluster {
  transport: Transport;
  /** Whether this SQS `SenderId` may speak for the cluster. */
  allows(senderId: string | undefined): boolean;
}

/** Finds a cluster by the name in a hint. Resolves to `undefined` for one that is not registered. */
export type FindCluster = (name: string) => Promise<Cluster | undefined>;

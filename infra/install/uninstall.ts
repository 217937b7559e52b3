import * as kinds from "../../shared/kube/builtin-kinds.js";
import { bodyOf } from "../../shared/kube/errors.js";
import type { AnyKind } from "../../shared/kube/kind.js";
import { objectKey, type LiveMetadata } from "../../shared/kube/object.js";
import type { Call, Selection, Transport } from "../../shared/kube/transport.js";
import { pause, systemClock } from "../../shared/runtime/clock.js";
import { INSTALL } from "./names.js";
import type { InstallRecord } from "./record.js";
import { findHolds, listMetadata, release, type Hold } from "./release.js";

export interface UninstallOptions extends Pick<InstallRecord, "descriptions" | "served"> {
  namespace: string;
  dryRun?: boolean;
  /** Told of each change, as an order: `delete Deployment …`. */
  report(line: string): void;
}

const PODS_GO_WITHIN_MS = 45_000;
const MAX_SWEEPS = 5;
const BETWEEN_SWEEPS_MS = 1000;
const ROLES = [kinds.ClusterRoleBinding, kinds.RoleBinding, kinds.ClusterRole, kinds.Role];

function describeHold({ source, metadata, finalizers, receipt }: Hold): string {
  const marks = [...finalizers.map((name) => `the finalizer ${name}`), ...(receipt ? ["the receipt"] : [])];
  const ending = metadata.deletionTimestamp && finalizers.length > 0 ? " (being deleted: its clean-up is skipped)" : "";
  return `remove ${marks.join(" and ")} from ${source.kind} ${objectKey(metadata)}${ending}`;
}

/** Sweeps until nothing is found, since a pass that was under way may have put a finalizer back. */
async function releaseAll(transport: Transport, options: UninstallOptions): Promise<void> {
  const { descriptions, served, dryRun, report } = options;
  for (let sweep = 1; sweep <= MAX_SWEEPS; sweep++) {
    let found = 0;
    for (const controller of descriptions.flatMap(({ controllers }) => controllers)) {
      for (const hold of await findHolds(transport, controller, served)) {
        found++;
        if (dryRun || (await release(transport, hold))) report(describeHold(hold));
      }
    }
    if (dryRun || found === 0) return;
    await pause(systemClock, BETWEEN_SWEEPS_MS);
  }
  throw new Error(
    'finalizers or receipts keep coming back; stop any "rouse run" and any GitOps sync of Rouse, and run this again',
  );
}

/**
 * Removes an install, and the finalizers and receipts of its controllers. It deletes no CRD, namespace, primary, child
 * or Secret of the user's. The ConfigMap goes last, so an interrupted run can be repeated.
 */
export async function uninstall(transport: Transport, options: UninstallOptions): Promise<void> {
  const { namespace, dryRun, report } = options;
  const labelSelector = `${INSTALL.label}=${namespace}`;
  const find = ({ resource }: AnyKind, where: Omit<Selection, "resource">): Promise<LiveMetadata[]> =>
    listMetadata(transport, { resource, ...where });

  async function remove(kind: AnyKind, where: Omit<Selection, "resource">): Promise<void> {
    for (const { namespace, name, uid } of await find(kind, where)) {
      const call: Call = { verb: "delete", resource: kind.resource, namespace, name, uid, dryRun };
      const reply = await transport.call(call);
      if (reply.code !== 404) bodyOf(call, reply);
      report(`delete ${kind.kind} ${objectKey({ namespace, name })}`);
    }
  }

  const own = { namespace, labelSelector };
  await remove(kinds.Deployment, own);
  // A pod on a lost node never goes, but without its roles it can do nothing.
  const ends = Date.now() + PODS_GO_WITHIN_MS;
  while (!dryRun && Date.now() < ends && (await find(kinds.Pod, own)).length > 0) await pause(systemClock, 250);
  // This also stops functions that still have hints in their queue.
  for (const kind of ROLES) await remove(kind, { labelSelector });
  await releaseAll(transport, options);
  await remove(kinds.Lease, { namespace, fieldSelector: `metadata.name=${INSTALL.lease}` });
  for (const kind of [kinds.Secret, kinds.ServiceAccount, kinds.ConfigMap]) await remove(kind, own);
}

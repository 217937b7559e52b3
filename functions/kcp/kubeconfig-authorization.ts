// Gives a Kubeconfig its roles inside kcp, and takes them away. Where they are is in the status before any is made.
import type { Agent } from "node:https";
import { ReconcileError, type AnyKind, type Context, type KubeObject, type Waiting } from "rouse";
import { accessTo } from "./kcp-access.js";
import { selectorOf, syncBindings, type Failure } from "./kubeconfig-bindings.js";
import { Kubeconfig } from "./kubeconfig-resource.js";
import { TARGET_FIELDS, TARGET_KINDS, targetOf, type Target, type TargetReference } from "./target.js";

/** Upstream's, so that one which it left is released too. */
export const FINALIZER = "operator.kcp.io/cleanup-rbac";
/** How long a deletion waits for a kcp that does not answer. */
const PATIENCE_MS = 120_000;
const RETRY_MS = 15_000;

type KubeconfigContext = Omit<
  Context<typeof Kubeconfig, AnyKind, unknown, AnyKind, typeof Kubeconfig>,
  "apply" | "ensure" | "applySet" | "prune" | "keep"
>;

/** A workspace, and the way into its kcp. */
interface Place {
  workspace: string;
  target: Target;
  access: Parameters<typeof syncBindings>[1];
}

export function targetName(reference: TargetReference): string | undefined {
  const field = TARGET_FIELDS.find((each) => reference[each]);
  return field && `${TARGET_KINDS[field]}/${reference[field]?.name ?? ""}`;
}

function referenceIn(name = ""): TargetReference {
  const field = TARGET_FIELDS.find((each) => name.startsWith(`${TARGET_KINDS[each]}/`));
  return field ? { [field]: { name: name.slice(name.indexOf("/") + 1) } } : {};
}

/** The workspace in which the spec asks for bindings, if it asks for any. */
function workspaceOf({ spec: { authorization, targetWorkspace } }: Kubeconfig): string | undefined {
  return authorization && (targetWorkspace || authorization.clusterRoleBindings.cluster || "root");
}

/** Whether `reference` is a way into the same kcp as the target. */
async function isSameKcp(ctx: KubeconfigContext, reference: TargetReference, { root }: Target): Promise<boolean> {
  const other = await targetOf(ctx, reference);
  return !("problem" in other) && other.root.metadata.uid === root.metadata.uid;
}

const rolesOf = ({ spec }: Kubeconfig): string[] => spec.authorization?.clusterRoleBindings.clusterRoles ?? [];

/**
 * Makes the bindings in one place those of `roles`. kcp cannot refuse the write of a pass that a newer one has overtaken,
 * and such a pass could leave a role that was revoked. So if the spec has changed meanwhile, this follows the newer one.
 */
async function bind(
  { metadata }: KubeObject,
  ctx: KubeconfigContext,
  place: Place,
  roles: string[],
): Promise<Failure | undefined> {
  const { workspace, target, access } = place;
  const { wrote, failure } = await syncBindings(ctx, access, { owner: metadata, workspace, roles });
  const newer = wrote && !metadata.deletionTimestamp ? await ctx.peek(Kubeconfig, metadata.name) : undefined;
  if (newer?.metadata.uid !== metadata.uid || newer.metadata.generation === metadata.generation) return failure;
  const isHere = workspaceOf(newer) === workspace && newer.status?.authorization?.provisionedCluster === workspace;
  const isWanted = isHere && !newer.metadata.deletionTimestamp && (await isSameKcp(ctx, newer.spec.target, target));
  return bind(newer, ctx, place, isWanted ? rolesOf(newer) : []);
}

/**
 * Removes the bindings that the status records, and the record. If they can never be removed, or `giveUp` is set, an
 * Event says what is left. Otherwise it returns the failure, and the record stays.
 */
async function revoke(
  kubeconfig: KubeObject,
  ctx: KubeconfigContext,
  { agent, giveUp }: { agent?: Agent; giveUp?: boolean },
): Promise<Failure | undefined> {
  const workspace = ctx.status.authorization?.provisionedCluster;
  if (!workspace) return undefined;
  const target = await targetOf(ctx, referenceIn(ctx.status.targetName));
  const unavailable = ({ problem }: { problem: string }): Failure => ({
    reason: "WorkspaceUnavailable",
    message: problem,
  });
  async function unbind(workspace: string, target: Target): Promise<Failure | undefined> {
    const access = await accessTo(ctx, target, agent);
    return "problem" in access ? unavailable(access) : bind(kubeconfig, ctx, { workspace, target, access }, []);
  }
  const failure = "problem" in target ? unavailable(target) : await unbind(workspace, target);
  if (failure && failure.reason !== "WorkspaceUnavailable" && !giveUp) return failure;
  if (failure) {
    const message = `Any ClusterRoleBindings with the label ${selectorOf(kubeconfig.metadata)} are left in the workspace ${workspace}. ${failure.message}`;
    ctx.event("BindingsLeft", message, "Warning");
  }
  delete ctx.status.authorization;
  return undefined;
}

function failed(ctx: KubeconfigContext, { reason, message }: Failure): ReconcileError {
  ctx.condition("Authorized", false, reason, message);
  return new ReconcileError(message, { reason });
}

/**
 * Makes the bindings match the spec, sets `Authorized` if it asks for any, and tells whether that is done. It throws if
 * kcp is unreachable or refuses, so that the pass is tried again.
 */
export async function authorize(
  kubeconfig: Kubeconfig,
  ctx: KubeconfigContext,
  target: Target,
  agent?: Agent,
): Promise<boolean> {
  const { metadata, spec } = kubeconfig;
  const [workspace, name] = [workspaceOf(kubeconfig), targetName(spec.target)];
  const recorded = ctx.status.authorization?.provisionedCluster || undefined;
  const isRecorded = recorded === workspace && (!recorded || ctx.status.targetName === name);
  if (!isRecorded && !(recorded === workspace && (await isSameKcp(ctx, referenceIn(ctx.status.targetName), target)))) {
    const failure = await revoke(kubeconfig, ctx, { agent });
    if (failure) throw failed(ctx, failure);
  }
  ctx.status.targetName = name;

  if (!workspace) {
    const { finalizers = [] } = metadata;
    if (finalizers.includes(FINALIZER))
      await ctx.patch(kubeconfig, { metadata: { finalizers: finalizers.filter((each) => each !== FINALIZER) } });
    return true;
  }
  const access = await accessTo(ctx, target, agent);
  if ("problem" in access) {
    ctx.condition("Authorized", false, "WaitingForCertificate", access.problem);
    return false;
  }
  if (!isRecorded) {
    ctx.status.authorization = { provisionedCluster: workspace };
    ctx.condition("Authorized", false, "Pending", `The roles are about to be bound in the workspace ${workspace}`);
    ctx.again();
    return false;
  }
  const failure = await bind(kubeconfig, ctx, { workspace, target, access }, rolesOf(kubeconfig));
  if (failure) throw failed(ctx, failure);
  ctx.condition("Authorized", true, "RolesBound", `The roles are bound in the workspace ${workspace}`);
  return true;
}

/** For a Kubeconfig that is being deleted. It waits for kcp only for a while. */
export async function release(kubeconfig: KubeObject, ctx: KubeconfigContext, agent?: Agent): Promise<Waiting | void> {
  const since = Date.parse(kubeconfig.metadata.deletionTimestamp ?? "");
  const failure = await revoke(kubeconfig, ctx, { agent, giveUp: !(ctx.now.getTime() < since + PATIENCE_MS) });
  if (!failure) return;
  ctx.wakeIn(RETRY_MS);
  return ctx.wait("Authorized", failure.reason, failure.message);
}

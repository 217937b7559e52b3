import { type Deployment, ReconcileError, reportSpec, rollOnChange, Secret, type Live } from "rouse";
import { adopting } from "./adoption.js";
import { reportAvailability } from "./availability.js";
import { Certificate, isNotInstalled, reportCertManager } from "./cert-manager.js";
import { checkFields } from "./declined.js";
import { reportIssuer, reportMissing } from "./missing-inputs.js";
import { invalidName, nameProblem, workloadName } from "./names.js";
import type { Plan, ServerContext } from "./plan.js";
import type { Server } from "./resources.js";
import { deploymentFor } from "./workload.js";

async function applyDeployment(server: Server, plan: Plan, ctx: ServerContext): Promise<Live<typeof Deployment>> {
  const { pod, unmounted = [] } = plan;
  const rolling = await rollOnChange(ctx, deploymentFor(server, pod), { also: unmounted });
  await reportMissing(ctx, [...unmounted, ...pod.mounts], rolling.missing);
  const { manifest, kept } = adopting(server, rolling.manifest, rolling.live);
  const preserve = [
    ...(server.spec.replicas === undefined ? ["spec.replicas"] : []),
    ...(kept ? ["spec.template"] : []),
  ];
  const deployment = await ctx.apply(manifest, { preserve });
  if (kept) {
    const restart = `kubectl rollout restart deployment/${workloadName(server)}`;
    ctx.condition(
      "Adopted",
      true,
      "PodTemplateKept",
      `Pods keep their old template until an input changes, or: ${restart}`,
    );
  }
  return deployment;
}

const failuresOf = (results: PromiseSettledResult<unknown>[]): unknown[] =>
  results.flatMap((result): unknown[] => (result.status === "rejected" ? [result.reason] : []));

/** Joins the errors into one, which is permanent only if all of them are. */
function gathered(errors: unknown[]): ReconcileError {
  const [first] = errors;
  const message = errors.map((error) => (error instanceof Error ? error.message : String(error))).join("; ");
  return new ReconcileError(message, {
    reason: first instanceof ReconcileError ? first.reason : undefined,
    permanent: errors.every((error) => error instanceof ReconcileError && error.permanent),
    cause: first,
  });
}

/** Writes a plan and reports on it. A child that fails stops no other, and the Deployment waits for no Secret. */
export async function deploy(server: Server, plan: Plan, ctx: ServerContext): Promise<void> {
  const problem = nameProblem(server);
  if (problem) {
    reportSpec(ctx, { refused: { reason: "InvalidName", message: problem } });
    throw invalidName(problem);
  }
  if (!checkFields(server, ctx)) return reportAvailability(server, ctx);

  const failures = failuresOf(await Promise.allSettled(plan.children.map((child) => ctx.apply(child))));
  const [deployment, ...pruned] = await Promise.allSettled([
    applyDeployment(server, plan, ctx),
    ctx.prune(Certificate),
    ctx.prune(Secret),
  ]);
  await reportAvailability(server, ctx, deployment.status === "fulfilled" ? deployment.value : undefined);
  if (server.kind === "RootShard") await reportIssuer(server, ctx);
  reportCertManager(ctx, !failures.some(isNotInstalled));

  const errors = [...failures.filter((error) => !isNotInstalled(error)), ...failuresOf([deployment, ...pruned])];
  if (errors.length === 0) return;
  const error = gathered(errors);
  ctx.condition("Ready", false, error.reason, error.message);
  throw error;
}

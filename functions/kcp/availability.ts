import { Deployment, isControlledBy, isRolledOut, type Live } from "rouse";
import type { ServerContext } from "./plan.js";
import { workloadName } from "./names.js";
import type { Server } from "./resources.js";

/** Sets `Available` and the phase, from the Deployment as just written or else as it is now. */
export async function reportAvailability(
  server: Server,
  ctx: ServerContext,
  written?: Live<typeof Deployment>,
): Promise<void> {
  const name = workloadName(server);
  // As upstream's, the phase does not fall back from Running. The conditions tell the present.
  ctx.status.phase ||= "Provisioning";
  const deployment = written ?? (await ctx.get(Deployment, name));
  if (!deployment || !isControlledBy(deployment, server)) {
    return ctx.condition("Available", false, "DeploymentUnavailable", `Deployment ${name} has not been created`);
  }
  if (!isRolledOut(deployment)) {
    const message = `Deployment ${name} does not yet have all its replicas up to date and available`;
    return ctx.condition("Available", false, "ReplicasUnavailable", message);
  }
  ctx.condition("Available", true, "ReplicasUp", `Deployment ${name} is up to date and available`);
  ctx.status.phase = "Running";
}

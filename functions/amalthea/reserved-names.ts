import type { ValidationContext } from "rouse";
import type { AmaltheaSession, Session } from "./resource.js";

/** The volumes that the controller adds to a pod have names that start with this. */
const RESERVED_PREFIX = "amalthea-";

/**
 * Refuses a volume that a write adds under the reserved prefix. One that is already stored stays, so that its session
 * goes on running and can be hibernated. If it does collide, the API server rejects the workload, and the status says so.
 */
export function refuseReservedVolumes(
  { spec }: Pick<Session, "spec">,
  ctx: Pick<ValidationContext<typeof AmaltheaSession>, "operation" | "old" | "refuse">,
): void {
  if (ctx.operation === "pass") return;
  const stored = ctx.old?.spec.extraVolumes?.map(({ name }) => name) ?? [];
  for (const [index, { name }] of (spec.extraVolumes ?? []).entries()) {
    // A volume is passed through unchecked, so its name may be missing.
    if (String(name).startsWith(RESERVED_PREFIX) && !stored.includes(name))
      ctx.refuse(
        `spec.extraVolumes[${index}].name`,
        `the prefix "${RESERVED_PREFIX}" is reserved for Amalthea's own volumes`,
      );
  }
}

import { reportSpec, type Context } from "rouse";

export function reportDeclined(
  ctx: Pick<Context, "condition" | "wait" | "event" | "unknownFields">,
  primary: { status?: object },
  declined: string[] = [],
): void {
  const message = reportSpec(ctx, { ignored: [...ctx.unknownFields, ...declined] });
  // Upstream's CRDs store no condition.
  if (message && !primary.status) ctx.event("FieldsIgnored", message, "Warning");
}

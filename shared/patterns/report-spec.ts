import type { Context } from "../author/context.js";
import { SPEC_ACCEPTED } from "../author/spec-accepted.js";

interface SpecFindings {
  /** The fields that are set but have no effect, such as `ctx.unknownFields`. Each may carry an explanation. */
  ignored?: readonly string[];
  /** What stands between two of `ignored` in the message: a comma and a space by default. */
  separator?: string;
  /** Why the controller does not act on this spec. With `wait`, the pass is marked as waiting, as by `ctx.wait`. */
  refused?: { reason: string; message: string; wait?: boolean };
}

/**
 * Sets the condition `SpecAccepted`, and returns its message, if it has one. It is False if the spec is `refused`.
 * Otherwise it is True, with the reason `FieldsIgnored` if any field is `ignored`.
 *
 * A refusal does not end the pass: the caller must return or throw before it writes a child.
 */
export function reportSpec(
  ctx: Pick<Context, "condition" | "wait">,
  { ignored = [], separator = ", ", refused }: SpecFindings = {},
): string | undefined {
  if (refused) {
    const { reason, message, wait } = refused;
    if (wait) ctx.wait(SPEC_ACCEPTED, reason, message);
    else ctx.condition(SPEC_ACCEPTED, false, reason, message);
    return message;
  }
  const message = ignored.length > 0 ? `Not honoured: ${ignored.join(separator)}` : undefined;
  ctx.condition(SPEC_ACCEPTED, true, message && "FieldsIgnored", message);
  return message;
}

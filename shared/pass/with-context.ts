// Calls one of a controller's methods with a `ctx` of its own.
import type { Context } from "../author/context.js";
import { ReconcileError } from "../author/errors.js";
import type { Attempt } from "./attempt.js";
import { describeProblems } from "./author-copy.js";
import { createContext } from "./context.js";

export type Status = Context["status"];

export function configOf({ controller, host }: Attempt): unknown {
  const result = controller.options.config?.safeParse(host.settings);
  if (result?.error) {
    // It is not permanent, because a forwarder that does not check in would never learn of the fix.
    throw new ReconcileError(`the function's settings are invalid: ${describeProblems("config", result.error)}`, {
      reason: "InvalidConfig",
    });
  }
  return result?.data;
}

export async function withContext(
  attempt: Attempt,
  status: Status,
  unknownFields: string[],
  run: (ctx: Context) => unknown,
): Promise<void> {
  const { ctx, close } = createContext(attempt, { status, unknownFields, config: configOf(attempt) });
  try {
    await run(ctx);
  } catch (error) {
    await close().catch(() => {}); // The first error is the cause.
    throw error;
  }
  await close();
}

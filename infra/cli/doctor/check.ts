import { ApiError } from "../../../shared/kube/errors.js";
import { messageOf } from "../../../shared/runtime/text.js";

export interface Verdict {
  /** `warn` is also for what could not be checked from here. */
  result: "ok" | "warn" | "fail";
  detail: string;
  fix?: string;
}

export type Check = Verdict & { check: string };

export const ok = (detail: string): Verdict => ({ result: "ok", detail });
export const warn = (detail: string, fix: string): Verdict => ({ result: "warn", detail, fix });
export const fail = (detail: string, fix: string): Verdict => ({ result: "fail", detail, fix });

/** The advice for a failure that an author's conversion caused, and `undefined` for any other. */
export const mendConversion = (cause: string): string | undefined =>
  /cannot convert \S+ \S+ from /.test(cause)
    ? 'correct the conversion; the function\'s log has its file and line, in the entry "a hook failed"'
    : undefined;

/** A check that cannot be made does not stop the others. */
export async function checking(check: string, run: () => Promise<Verdict | Verdict[]>): Promise<Check[]> {
  const verdicts = await run().catch((error: unknown) =>
    error instanceof ApiError && error.code === 403
      ? warn(`not checked: ${error.message}`, "run this as a cluster administrator")
      : fail(messageOf(error), mendConversion(messageOf(error)) ?? "fix this cause, and run the check again"),
  );
  return [verdicts].flat().map((verdict) => ({ check, ...verdict }));
}

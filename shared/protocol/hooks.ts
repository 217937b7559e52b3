// A hook is a call from the API server that waits for the function's answer: admission, or conversion.
import * as z from "zod/mini";

/** Which admission hooks a controller has. */
export const admissionSchema = z.object({
  default: z.boolean(),
  validate: z.boolean(),
  /** The primary's other versions in which the hooks take a review, because the function converts it itself. */
  versions: z.optional(z.array(z.string())),
});

/** The names of the CRDs, such as `apps.example.com`, whose versions the function converts. */
export const conversionsSchema = z.array(z.string());

/** `review` is the AdmissionReview or ConversionReview as the API server sent it. The answer is one too. */
export type HookRequest = { cluster: string; review: unknown } & (
  { type: "default" | "validate"; controller: string } | { type: "convert" }
);

/** How long a hook may run. The API server waits 10 s by default, which leaves time to tell it why there is no answer. */
export const HOOK_TIMEOUT_MS = 8000;

/** Whether a function, by its description, has any hook for the API server to call. */
export function hasHooks(fn: {
  controllers: readonly { admission?: object }[];
  conversions?: readonly string[];
}): boolean {
  return Boolean(fn.conversions?.length) || fn.controllers.some(({ admission }) => admission);
}

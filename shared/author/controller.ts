// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- Types for a wildcard path cannot be imported.
/// <reference path="../file-imports.d.ts" preserve="true" />
import type { AnyKind } from "../kube/kind.js";
import type { ControllerDescription } from "../protocol/description.js";
import { describeController } from "./describe.js";
import type { ControllerOptions } from "./options.js";

/** What `defineController` returns. A function's `index.ts` exports one, or an array of them, as its default. */
export interface Controller {
  readonly name: string;
  /** @internal */
  readonly options: ControllerOptions;
  /** @internal */
  readonly description: ControllerDescription;
  /** @internal Source ids, each with the verb that may be used on objects that the primary does not control. */
  readonly unowned: ReadonlySet<`${"patch" | "delete"} ${string}`>;
}

/**
 * The kinds that a controller declares generate its CRDs, its RBAC and what the forwarder watches. Each is limited to
 * the primary's namespace unless narrowed with `.in()` or widened with `.anywhere()`.
 *
 * @example
 * export default defineController({
 *   name: "website",
 *   for: Website,
 *   owns: [Deployment],
 *   async reconcile(site, ctx) {
 *     ctx.condition("Available", isRolledOut(await ctx.apply(deploymentFor(site))));
 *   },
 * });
 */
export function defineController<
  Primary extends AnyKind,
  Owned extends AnyKind = never,
  Read extends AnyKind = never,
  Patched extends AnyKind = never,
  Removed extends AnyKind = never,
  Peeked extends AnyKind = never,
  Config = undefined,
>(typed: ControllerOptions<Primary, Owned, Read, Patched, Removed, Peeked, Config>): Controller {
  // The pass checks at run time what these type parameters promised: the spec, the config and each kind.
  const options = typed as unknown as ControllerOptions;
  return { name: options.name, options, ...describeController(options) };
}

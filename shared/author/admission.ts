// The two hooks that judge a primary as it is written. Each pass runs them too, so nothing depends on the webhook.
import type { AnyKind, Live } from "../kube/kind.js";
import type { LiveMetadata } from "../kube/object.js";
import type { ControllerDescription } from "../protocol/description.js";
import type { InCall } from "../runtime/checked.js";
import type { Log } from "../runtime/log.js";
import { needsConversionHook } from "../schema/versions.js";
import { isCustomResource } from "../schema/resource.js";
import type { InNamespace, ListOptions } from "./context.js";
import type { Readable } from "./declared.js";

/** A new object has no uid or version yet. In `default`, its name is empty if it was sent with `generateName`. */
type SubmittedMetadata = Pick<LiveMetadata, "name"> & Partial<LiveMetadata>;

/** An object of kind `K` on its way to being stored. */
export type Submitted<K extends AnyKind> = K extends AnyKind
  ? Omit<Live<K>, "metadata"> & { metadata: SubmittedMetadata }
  : never;

/** A Secret has the names of its `keys` in place of its data. Any other object is unchanged. */
type Withheld<T> = T extends { kind: "Secret" } ? Omit<T, "data" | "stringData"> & { readonly keys: string[] } : T;

/** What `default` and `validate` may touch. They can only read, and must give the same answer for the same reads. */
export interface AdmissionContext<
  Primary extends AnyKind = AnyKind,
  Declared extends AnyKind = AnyKind,
  Config = unknown,
> {
  /** Reads one object. In a pass this subscribes to it. A Secret comes with its `keys`, and without their values. */
  get<K extends AnyKind, Called = true>(
    kind: InCall<Called, Readable<K, Declared>, Declared>,
    name: string,
    options?: InNamespace,
  ): Promise<Withheld<Live<InCall<Called, K, Declared>>> | undefined>;
  list<K extends AnyKind, Called = true>(
    kind: InCall<Called, Readable<K, Declared>, Declared>,
    options?: ListOptions,
  ): Promise<Withheld<Live<InCall<Called, K, Declared>>>[]>;
  /** `pass` when a pass runs the hook on the stored object. */
  readonly operation: "create" | "update" | "pass";
  /** The object that an update replaces. It is `undefined` otherwise, and also if its spec fails the schema. */
  readonly old: Withheld<Live<Primary>> | undefined;
  readonly now: Date;
  readonly cluster: string;
  readonly config: Config;
  readonly log: Log;
}

export interface ValidationContext<
  Primary extends AnyKind = AnyKind,
  Declared extends AnyKind = AnyKind,
  Config = unknown,
> extends Omit<AdmissionContext<Primary, Declared, Config>, "old"> {
  /** The object that an update replaces. It is `undefined` otherwise, and also if its spec fails the schema. */
  readonly old: Live<Primary> | undefined;
  /** Refuses the object because of the field at `path`, such as `spec.ports[0]`. The hook goes on, and may refuse more. */
  refuse(path: string, message: string): void;
  /** Shows a warning to whoever writes the object. It has no effect in a pass. */
  warn(message: string): void;
}

export interface AdmissionOptions<
  Primary extends AnyKind = AnyKind,
  Declared extends AnyKind = AnyKind,
  Config = unknown,
> {
  /**
   * Fills in a primary by changing it in place: its spec, its labels or its annotations. At admission the changes are
   * stored. In a pass they are made in memory, before `validate` and `reconcile`. It may be run on its own result, so
   * it must be idempotent. It does not run on a spec that fails its schema.
   */
  default?(
    primary: NoInfer<Withheld<Submitted<Primary>>>,
    ctx: NoInfer<AdmissionContext<Primary, Declared, Config>>,
  ): void | Promise<void>;
  /**
   * Calls `ctx.refuse` for each thing that is wrong with a primary. At admission the write then fails. In a pass,
   * `invalid` runs instead of `reconcile`, until the primary or something that this hook read has changed.
   */
  validate?(
    primary: NoInfer<Submitted<Primary>>,
    ctx: NoInfer<ValidationContext<Primary, Declared, Config>>,
  ): void | Promise<void>;
}

export function describeAdmission(
  options: AdmissionOptions & { name: string; for: AnyKind },
): ControllerDescription["admission"] {
  for (const hook of ["default", "validate"] as const) {
    if (options[hook] !== undefined && typeof options[hook] !== "function")
      throw new Error(`${options.name}: "${hook}" must be a function`);
  }
  const hooks = { default: Boolean(options.default), validate: Boolean(options.validate) };
  if (!hooks.default && !hooks.validate) return undefined;
  const definition = isCustomResource(options.for) ? options.for.definition : undefined;
  if (!definition || !needsConversionHook(definition)) return hooks;
  return { ...hooks, versions: Object.keys(definition.versions ?? {}).sort() };
}

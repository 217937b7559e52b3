import type { AnyKind, Live } from "../kube/kind.js";
import type { ControllerDescription } from "../protocol/description.js";
import type { Context } from "./context.js";

type AdmissionContext<Primary extends AnyKind, Declared extends AnyKind, Config> = Pick<
  Context<Primary, Declared, Config>,
  "get" | "list" | "config"
>;

export interface AdmissionOptions<
  Primary extends AnyKind = AnyKind,
  Declared extends AnyKind = AnyKind,
  Config = unknown,
> {
  default?(primary: NoInfer<Live<Primary>>, ctx: NoInfer<AdmissionContext<Primary, Declared, Config>>): unknown;
  validate?(primary: NoInfer<Live<Primary>>, ctx: NoInfer<AdmissionContext<Primary, Declared, Config>>): unknown;
}

export function describeAdmission(
  options: AdmissionOptions & { name: string; for: AnyKind },
): ControllerDescription["admission"] {
  const hooks = { default: Boolean(options.default), validate: Boolean(options.validate) };
  return hooks.default || hooks.validate ? hooks : undefined;
}

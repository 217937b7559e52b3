import { objectKey } from "../../shared/kube/object.js";
import { digest } from "../../shared/protocol/fingerprint.js";
import type { Input, Receipt } from "../../shared/protocol/receipt.js";

export interface Disagreement {
  cause: "new" | "self" | "input" | "epoch";
  /** What disagrees first, for the log. */
  subject: string;
  /** Stands for the view's side of everything that disagrees. It repeats only if the view did not change. */
  signature: string;
}

/** The part of a receipt that can disagree with the view. */
export type Claims = Pick<Receipt, "self" | "epoch" | "inputs">;

export interface Viewed {
  self: string;
  epoch: string;
  /** `undefined` for a kind that is not watched, as in a receipt from other code. */
  input(input: Input): string | null | undefined;
}

export function describeInput(input: Input): string {
  if ("name" in input) return `${input.kind} ${objectKey(input)}`;
  return `${input.kind} list${input.namespace && ` in ${input.namespace}`}${input.selector && ` with ${input.selector}`}`;
}

/** The forwarder's one rule, less the clock: how a receipt differs from the view and the epoch, if it does. */
export function disagreementOf(receipt: Claims | undefined, view: Viewed): Disagreement | undefined {
  if (!receipt) return { cause: "new", subject: "no readable receipt", signature: "new" };
  const found: [Disagreement["cause"], string, unknown][] = [];
  if (receipt.self !== view.self) found.push(["self", "the primary", view.self]);
  let foreign = receipt.epoch !== view.epoch;
  for (const input of receipt.inputs) {
    const current = view.input(input);
    if (current === undefined) foreign = true;
    else if (current !== input.fingerprint) found.push(["input", describeInput(input), current]);
  }
  if (foreign) found.push(["epoch", `epoch ${receipt.epoch}, expected ${view.epoch}`, receipt.epoch]);
  const [first] = found;
  return first && { cause: first[0], subject: first[1], signature: digest(JSON.stringify(found)) };
}

// The forwarder's one rule. The scheduler, `rouse why` and the test kit all apply it through this file.
import { objectKey } from "../../shared/kube/object.js";
import { digest, type Version } from "../../shared/protocol/fingerprint.js";
import type { Input, InputName, Receipt } from "../../shared/protocol/receipt.js";

export interface Disagreement {
  cause: "new" | "self" | "input" | "epoch";
  /** What disagrees first, for the log. */
  subject: string;
  /** Stands for the view's side of everything that disagrees. It repeats only if the view did not change. */
  signature: string;
}

/** The part of a receipt that can disagree with the view. */
export type Claims = Pick<Receipt, "v" | "self" | "epoch" | "inputs">;

/** What is so now. Fingerprints are asked for in the version of the receipt that they are compared with. */
export interface Viewed {
  self(version: Version): string;
  /** `undefined` for a kind that is not watched, as in a receipt from other code. */
  input(input: Input, version: Version): string | null | undefined;
  epochs: { readonly expected: string; accepts(epoch: string): boolean };
}

export function describeInput(input: InputName): string {
  if ("name" in input) return `${input.kind} ${objectKey(input)}`;
  return `${input.kind} list${input.namespace && ` in ${input.namespace}`}${input.selector && ` with ${input.selector}`}`;
}

/** Finds how a receipt differs from the view and the epoch. Timers are checked by the caller. */
export function disagreementOf(receipt: Claims | undefined, view: Viewed): Disagreement | undefined {
  if (!receipt) return { cause: "new", subject: "no readable receipt", signature: "new" };
  const found: [Disagreement["cause"], string, unknown][] = [];
  const self = view.self(receipt.v);
  if (receipt.self !== self) found.push(["self", "the primary", self]);
  let unwatched: InputName | undefined;
  for (const input of receipt.inputs) {
    const current = view.input(input, receipt.v);
    if (current === undefined) unwatched ??= input;
    else if (current !== input.fingerprint) found.push(["input", describeInput(input), current]);
  }
  if (!view.epochs.accepts(receipt.epoch))
    found.push(["epoch", `epoch ${receipt.epoch}, expected ${view.epochs.expected}`, receipt.epoch]);
  else if (unwatched) found.push(["epoch", `${describeInput(unwatched)}, which is not watched`, receipt.epoch]);
  const [first] = found;
  return first && { cause: first[0], subject: first[1], signature: digest(JSON.stringify(found)) };
}

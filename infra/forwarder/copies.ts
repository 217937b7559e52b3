import type { KubeObject } from "../../shared/kube/object.js";
import { toJson } from "../../shared/runtime/json.js";

/** The primaries as the watch last showed them, each kept until its hint is sent, so that the pass need not read it. */
export class Copies {
  /** The length of the JSON that is kept. */
  bytes = 0;
  readonly #kept = new Map<object, string>();
  #offer: { holder: object; object: KubeObject } | undefined;

  constructor(private readonly budget: number) {}

  /**
   * Replaces the holder's copy. Most hints go out during `decide`, and take the object as it is. If `decide` says that
   * one is still to go, the object is kept as far as the budget allows.
   */
  offer(holder: object, object: KubeObject, decide: () => boolean): void {
    this.drop(holder);
    this.#offer = { holder, object };
    const text = decide() && this.bytes < this.budget ? toJson(object) : undefined;
    this.#offer = undefined;
    if (text === undefined || this.bytes + text.length > this.budget) return;
    this.bytes += text.length;
    this.#kept.set(holder, text);
  }

  get(holder: object): KubeObject | undefined {
    if (this.#offer?.holder === holder) return this.#offer.object;
    const text = this.#kept.get(holder);
    return text === undefined ? undefined : JSON.parse(text);
  }

  drop(holder: object): void {
    this.bytes -= this.#kept.get(holder)?.length ?? 0;
    this.#kept.delete(holder);
  }
}

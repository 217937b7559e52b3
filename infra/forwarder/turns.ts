/** A queue in which namespaces take turns. Within a namespace, the first to come is the first to go. */
export class Turns<Item extends { readonly namespace: string | undefined }> {
  /** In the order of their turns. */
  readonly #waiting = new Map<string | undefined, Set<Item>>();

  has(item: Item): boolean {
    return this.#waiting.get(item.namespace)?.has(item) ?? false;
  }

  countIn(namespace: string | undefined): number {
    return this.#waiting.get(namespace)?.size ?? 0;
  }

  /** An item that is already waiting keeps its place. */
  add(item: Item): void {
    this.#waiting.set(item.namespace, (this.#waiting.get(item.namespace) ?? new Set<Item>()).add(item));
  }

  delete(item: Item): void {
    const items = this.#waiting.get(item.namespace);
    if (items?.delete(item) && items.size === 0) this.#waiting.delete(item.namespace);
  }

  /** The first item of the namespace with the least `load`. Among equals, that is the one that was served longest ago. */
  next(load: (namespace: string | undefined) => number): Item | undefined {
    let best: { items: Set<Item>; load: number } | undefined;
    for (const [namespace, items] of this.#waiting) {
      const own = load(namespace);
      if (!best || own < best.load) best = { items, load: own };
      if (own === 0) break;
    }
    const [item] = best?.items ?? [];
    return item;
  }

  /** Removes an item whose turn has come, and sends its namespace to the back. */
  serve(item: Item): void {
    this.delete(item);
    const rest = this.#waiting.get(item.namespace);
    if (rest && this.#waiting.delete(item.namespace)) this.#waiting.set(item.namespace, rest);
  }

  clear(): void {
    this.#waiting.clear();
  }
}

/**
 * Works through the items, `size` at a time, so that thousands do not each take a connection. One failure stops no
 * other, and the first is thrown at the end.
 */
export async function inBatches<T>(
  items: readonly T[],
  work: (item: T) => Promise<unknown>,
  size = 100,
): Promise<void> {
  const results: PromiseSettledResult<unknown>[] = [];
  for (let start = 0; start < items.length; start += size)
    results.push(...(await Promise.allSettled(items.slice(start, start + size).map(work))));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

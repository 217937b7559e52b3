import { isTooLarge } from "./errors.js";
import type { KubeObject } from "./object.js";
import { succeeded, type Reply, type Selection, type Transport } from "./transport.js";

interface Page {
  metadata?: { resourceVersion?: string; continue?: string };
  items?: KubeObject[] | null;
}

export interface Paging {
  limit?: number;
  /** The most that a page of several objects may hold. */
  maxBytes?: number;
  signal?: AbortSignal;
}

/** After this many pages that fitted, a shrunken page is tried at twice the size. */
const REGROW_AFTER = 8;

export type Listed = { resourceVersion: string } | { failed: Reply };

/**
 * Lists one consistent snapshot, a page at a time. Items of built-in kinds come without `apiVersion` and `kind`. A page
 * that is too large to read is asked for in smaller ones, so that a few huge objects cannot hide all of their kind.
 */
export async function listPages(
  transport: Transport,
  selection: Selection,
  onItem: (item: KubeObject) => void,
  { limit: most = 500, maxBytes, signal }: Paging = {},
): Promise<Listed> {
  let next: string | undefined;
  for (let limit = most, fitted = 0; ;) {
    const bound = maxBytes && limit > 1 ? { maxBytes } : {};
    const reply = await transport.call({ verb: "list", ...selection, limit, continue: next, ...bound }, signal);
    if (isTooLarge(reply) && limit > 1) {
      limit = Math.ceil(limit / 8);
      fitted = 0;
      continue;
    }
    if (!succeeded(reply)) return { failed: reply };
    const page = reply.body as Page; // The shape of every successful list.
    for (const item of page.items ?? []) onItem(item);
    next = page.metadata?.continue || undefined;
    if (!next) return { resourceVersion: page.metadata?.resourceVersion ?? "" };
    if (maxBytes && ++fitted % REGROW_AFTER === 0) limit = Math.min(most, limit * 2);
  }
}

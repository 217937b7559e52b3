/** `clusters` and `keys` hold JSON by cluster name. `settings/<function>` holds plain values by setting name. */
export type Section = "clusters" | "keys" | `settings/${string}`;

/** The store refused a call because it gets too many, so the same call will succeed later. */
export class ThrottledError extends Error {}

export interface StoreReader {
  get(section: Section, name: string): Promise<string | undefined>;
  list(section: Section): Promise<Map<string, string>>;
}

/** Where a registry is kept. */
export interface Store extends StoreReader {
  put(section: Section, name: string, value: string): Promise<void>;
  remove(section: Section, name: string): Promise<void>;
}

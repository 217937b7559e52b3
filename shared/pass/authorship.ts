// Who set what in a primary's status. The API server records it in managedFields, except within a list of conditions
// that the CRD declares as one value. For such a list, the controller keeps a record in an annotation.
import * as z from "zod/mini";
import { statusOf, type KubeObject, type ManagedFieldsEntry } from "../kube/object.js";
import { RECEIPT_PREFIX } from "../protocol/fingerprint.js";
import { authorshipAnnotation, managerOf } from "../protocol/identity.js";
import { readPath } from "../runtime/json-path.js";
import { isRecord } from "../runtime/json.js";

const CONDITIONS = ["f:status", "f:conditions"];
const ROUSE_MANAGERS = managerOf("");

const recordSchema = z.object({ own: z.array(z.string()), others: z.array(z.string()) });

function holdersOf({ metadata }: KubeObject, path: string[]): ManagedFieldsEntry[] {
  return (metadata.managedFields ?? []).filter(({ fieldsV1 }) => readPath(fieldsV1, path) !== undefined);
}

/** Whether the primary has conditions of which the API server knows only who last wrote the whole list. */
export function hasUnattributedConditions(primary: KubeObject): boolean {
  const lists = holdersOf(primary, CONDITIONS).map(({ fieldsV1 }) => readPath(fieldsV1, CONDITIONS));
  return lists.length > 0 && !lists.some((list) => Object.keys(list ?? {}).some((key) => key.startsWith("k:")));
}

function parseRecord(text = '{"own":[],"others":[]}'): z.infer<typeof recordSchema> {
  try {
    return recordSchema.parse(JSON.parse(text));
  } catch {
    return { own: [], others: [] };
  }
}

/** One controller's share of a primary's status. What nobody is known to have set counts as the controller's own. */
export class Authorship {
  readonly #managers: readonly string[];

  constructor(
    private readonly primary: KubeObject,
    readonly controller: string,
    replaces: readonly string[] = [],
    /** The record in its Receipt object, for a primary that takes no annotation. */
    private readonly recordAside?: string,
  ) {
    this.#managers = [managerOf(controller), ...replaces];
  }

  /** Whether this controller is, or replaces, the one of that name. */
  speaksFor(controller: string): boolean {
    return this.#managers.includes(managerOf(controller));
  }

  /** Whether another of Rouse's controllers has had a pass over the primary. */
  get hasPeer(): boolean {
    const writers = holdersOf(this.primary, ["f:status"]).flatMap(({ manager = "" }) =>
      manager.startsWith(ROUSE_MANAGERS) ? manager.slice(ROUSE_MANAGERS.length) : [],
    );
    const answerers = Object.keys(this.primary.metadata.annotations ?? {}).flatMap((key) =>
      key.startsWith(RECEIPT_PREFIX) ? key.slice(RECEIPT_PREFIX.length).replace(/\..*/, "") : [],
    );
    return [...writers, ...answerers].some((name) => !this.speaksFor(name));
  }

  ownsCondition(type: string): boolean {
    if (!hasUnattributedConditions(this.primary)) return this.#owns([...CONDITIONS, `k:${JSON.stringify({ type })}`]);
    // If this controller wrote the list last, it may have died before it could record its own new conditions.
    return this.#owns(CONDITIONS) ? !this.#record.others.includes(type) : this.#record.own.includes(type);
  }

  /**
   * The record for the conditions that are about to be stored. Another's must be on it before this controller becomes
   * the last writer of the list, or it would take them for its own.
   */
  recordOf(own: string[], others: string[]): { text: string; first: boolean } {
    const known = this.#record.others;
    return { text: JSON.stringify({ own, others }), first: others.some((type) => !known.includes(type)) };
  }

  /** A merge patch for the status, less its removals of what only other writers set. */
  withoutOthersRemovals(
    patch: object,
    stored: unknown = statusOf(this.primary),
    path = ["f:status"],
  ): object | undefined {
    const kept = Object.entries(patch).flatMap(([key, change]: [string, unknown]) => {
      const [at, old] = [[...path, `f:${key}`], readPath(stored, [key])];
      const shared = holdersOf(this.primary, at).some((entry) => !this.#isOwn(entry));
      if (!shared || (change !== null && !isRecord(change))) return [[key, change]];
      if (change === null && !this.#owns(at)) return [];
      if (!isRecord(old)) return [[key, change]];
      const inner = change ?? Object.fromEntries(Object.keys(old).map((each) => [each, null]));
      const allowed = this.withoutOthersRemovals(inner, old, at);
      return allowed ? [[key, allowed]] : [];
    });
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  }

  get #record(): z.infer<typeof recordSchema> {
    return parseRecord(this.recordAside ?? this.primary.metadata.annotations?.[authorshipAnnotation(this.controller)]);
  }

  #isOwn({ manager = "" }: ManagedFieldsEntry): boolean {
    return this.#managers.includes(manager);
  }

  #owns(path: string[]): boolean {
    const holders = holdersOf(this.primary, path);
    return holders.length === 0 || holders.some((entry) => this.#isOwn(entry));
  }
}

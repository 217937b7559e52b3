// Telling what a mutating webhook made of a controller's write from what someone has changed since. The API server
// records who sets each field before it calls a webhook, so a rewritten field still belongs to the controller alone.
import { heldAt, heldBy, holdsParts, holdsWhole, namesOfItems, type Held } from "../kube/managed-fields.js";
import type { KubeObject } from "../kube/object.js";
import { CONTROLLER_LABEL, keeperOf, managerOf } from "../protocol/identity.js";
import { readPath, type Segment } from "../runtime/json-path.js";
import { isRecord } from "../runtime/json.js";

/** What the controller, and all other writers, hold of one value. */
interface Holders {
  ours: Held;
  theirs: Held;
}

function ofField({ ours, theirs }: Holders, key: string): Holders {
  // Whoever holds a map as one value holds each of its fields.
  const whole = holdsWhole(ours) && !holdsParts(theirs);
  return whole ? { ours, theirs } : { ours: heldAt(ours, `f:${key}`), theirs: heldAt(theirs, `f:${key}`) };
}

function ofItems({ ours, theirs }: Holders, items: readonly unknown[]): Holders[] {
  const [ourNames, theirNames] = [namesOfItems(ours, items), namesOfItems(theirs, items)];
  return items.map((_, i) => ({ ours: heldAt(ours, ourNames[i] ?? ""), theirs: heldAt(theirs, theirNames[i] ?? "") }));
}

function restoreItems(written: unknown[], live: unknown[], holders: Holders): unknown[] {
  const writtenNames = namesOfItems(holders.ours, written);
  const liveNames = namesOfItems(holders.ours, live);
  return ofItems(holders, live).flatMap((held, index) => {
    const at = liveNames[index] ? writtenNames.indexOf(liveNames[index]) : -1;
    if (at >= 0) return [restore(written[at], live[index], held)];
    return held.theirs ? [live[index]] : [];
  });
}

function restore(written: unknown, live: unknown, holders: Holders): unknown {
  const { ours, theirs } = holders;
  if (isRecord(written) && isRecord(live)) {
    return Object.fromEntries(
      Object.entries(live).map(([key, value]) => [
        key,
        restore(readPath(written, [key]), value, ofField(holders, key)),
      ]),
    );
  }
  if (Array.isArray(written) && Array.isArray(live) && !holdsWhole(ours) && !holdsWhole(theirs))
    return restoreItems(written, live, holders);
  return ours && !theirs && written !== undefined && live !== undefined ? written : live;
}

/**
 * The value at `path` in a child, with what webhooks did to it undone: a rewritten value is as it was `written`, and an
 * item that was added to a list is left out. What another writer changed or removed stays as it is. `written` must be
 * what the child's controller last wrote there.
 */
export function withoutRewrites(written: unknown, child: KubeObject, path: readonly Segment[]): unknown {
  const { labels, managedFields = [] } = child.metadata;
  const own = managerOf(labels?.[CONTROLLER_LABEL] ?? "");
  const ours = managedFields.filter(({ manager }) => manager === own || manager === keeperOf(own));
  if (ours.length === 0) return readPath(child, path);
  let holders: Holders = { ours: heldBy(ours), theirs: heldBy(managedFields.filter((each) => !ours.includes(each))) };
  let live: unknown = child;
  for (const segment of path) {
    const next = readPath(live, [segment]);
    const items: unknown[] = Array.isArray(live) ? live : [];
    const inner =
      typeof segment === "string" ? ofField(holders, segment) : ofItems(holders, items)[items.indexOf(next)];
    if (!inner) return undefined;
    [holders, live] = [inner, next];
  }
  return restore(written, live, holders);
}

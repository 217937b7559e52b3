// Finds out whether a write of this pass undid another writer's, from the API server's record of who holds which field.
import { objectKey, type KubeObject, type ManagedFieldsEntry } from "../kube/object.js";
import { APPLIED_ANNOTATION, keeperOf } from "../protocol/identity.js";
import { brief, MAX_OVERWROTE_LENGTH } from "../protocol/warning.js";
import { isRecord } from "../runtime/json.js";

/** The path of each field in `held` that `others` lack. `f:` starts a field's name, and `k:` or `v:` an item of a list. */
function* lacking(held: unknown, others: readonly unknown[], path = ""): Generator<string> {
  const names = isRecord(held) ? Object.keys(held).filter((name) => name !== ".") : [];
  if (names.length === 0 && others.length === 0 && path) yield path.slice(1);
  for (const name of names.sort()) {
    const at = (node: unknown): unknown[] => (isRecord(node) && name in node ? [node[name]] : []);
    const step = name.startsWith("f:") ? `.${name.slice(2)}` : `[${name.slice(2)}]`;
    yield* lacking(at(held)[0], others.flatMap(at), path + step);
  }
}

function firstLacking(entry: ManagedFieldsEntry, object: KubeObject, managers = [entry.manager]): string | undefined {
  const entries = object.metadata.managedFields?.filter(({ manager }) => managers.includes(manager)) ?? [];
  const [path] = lacking(
    entry.fieldsV1,
    entries.map(({ fieldsV1 }) => fieldsV1),
  );
  return path;
}

/** Names the first field that `manager`'s write took from another, or put back after its removal. It quotes no value. */
export function overwritten(kind: string, before: KubeObject, after: KubeObject, manager: string): string | undefined {
  const object = `${kind} ${objectKey(after.metadata)}`;
  const ours = [manager, keeperOf(manager)];
  for (const entry of before.metadata.managedFields ?? []) {
    if (entry.subresource === "status" || ours.includes(entry.manager ?? "")) continue;
    const path = firstLacking(entry, after);
    if (path)
      return brief(`what the field manager '${entry.manager}' changes in ${object}: ${path}`, MAX_OVERWROTE_LENGTH);
  }
  // Whoever removes a field leaves no record. But if the same manifest sets more than it held, someone has.
  const [was, is] = [before, after].map(({ metadata }) => metadata.annotations?.[APPLIED_ANNOTATION]);
  const own = after.metadata.managedFields?.find((entry) => entry.manager === manager && entry.operation === "Apply");
  const path = was && was === is && own && before.metadata.managedFields && firstLacking(own, before, ours);
  return path ? brief(`what another writer removes from ${object}: ${path}`, MAX_OVERWROTE_LENGTH) : undefined;
}

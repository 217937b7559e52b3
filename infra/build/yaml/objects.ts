import { isRecord } from "../../../shared/runtime/json.js";
import { YamlProblem } from "./documents.js";

/** A List's items, or the object itself. Items of a typed list, such as a PodList, may leave their kind out. */
export function objectsIn(value: unknown, line: number, what = "the document"): Record<string, unknown>[] {
  if (!isRecord(value)) throw new YamlProblem(line, `${what} is not an object with apiVersion and kind`);
  const { apiVersion, kind, items } = value;
  if (typeof kind !== "string" || !kind) throw new YamlProblem(line, `${what} has no kind`);
  if (typeof apiVersion !== "string" || !apiVersion) throw new YamlProblem(line, `${what} has no apiVersion`);
  if (!kind.endsWith("List") || (kind !== "List" && items === undefined)) return [value];
  const members = items ?? [];
  if (!Array.isArray(members)) throw new YamlProblem(line, `the items of ${what} are not a list`);
  const implied = kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -"List".length) };
  return members.flatMap((item: unknown, index) =>
    objectsIn(isRecord(item) ? { ...implied, ...item } : item, line, `item ${index + 1} of the list`),
  );
}

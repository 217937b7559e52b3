// Which writes reach an admission hook. The API server evaluates these itself, so they hold while Rouse is down.
// `shared/hooks/exempt.ts` makes the same exceptions in the function.
import { BOOKKEEPING } from "../../shared/hooks/exempt.js";
import type { Source } from "../../shared/protocol/description.js";

export interface MatchCondition {
  name: string;
  expression: string;
}

/** CEL reads a JSON string, or a list of them, as a literal. */
const literal = (value: string | string[]): string => JSON.stringify(value);

const mapOf = (object: string, field: string): string =>
  `(has(${object}.metadata.${field}) ? ${object}.metadata.${field} : {})`;

/** Whether two maps agree on every key `k` for which `ignored` is false. */
function agree(a: string, b: string, ignored: string): string {
  return `${a}.all(k, ${ignored} || (k in ${b} && ${a}[k] == ${b}[k])) && ${b}.all(k, ${ignored} || k in ${a})`;
}

const SAME_CONTENT = [
  agree("object", "oldObject", `k in ${literal(["metadata", "status"])}`),
  `${mapOf("object", "labels")} == ${mapOf("oldObject", "labels")}`,
  agree(
    mapOf("object", "annotations"),
    mapOf("oldObject", "annotations"),
    `k.startsWith(${literal(BOOKKEEPING.prefix)}) || k in ${literal(BOOKKEEPING.keys)}`,
  ),
].join(" && ");

/** Another controller may change more of a terminating object in the write that lets go of it. */
const LETS_GO = [
  "has(oldObject.metadata.deletionTimestamp)",
  "has(oldObject.metadata.finalizers)",
  "oldObject.metadata.finalizers.exists(f, !has(object.metadata.finalizers) || !(f in object.metadata.finalizers))",
].join(" && ");

/** An `objectSelector` also matches the old object, so by itself it would stop one from leaving while Rouse is down. */
function withinFilter({ name, labels = {}, annotations = {} }: Source): string[] {
  const entry = (field: string, key: string, value: string | null): string => {
    const map = `object.metadata.${field}`;
    const present = `has(${map}) && ${literal(key)} in ${map}`;
    return value === null ? present : `${present} && ${map}[${literal(key)}] == ${literal(value)}`;
  };
  return [
    ...(name ? [`has(object.metadata.name) && object.metadata.name == ${literal(name)}`] : []),
    ...Object.entries(labels).map(([key, value]) => entry("labels", key, value)),
    ...Object.entries(annotations).map(([key, value]) => entry("annotations", key, value)),
  ];
}

/**
 * A write is intercepted if its object is within the primary's filter, and is new or changes in what its author wrote.
 * That leaves out receipts, pausing, finalizers, owner references, and the empty write that migrates an object.
 */
export function matchConditionsFor(primary: Source): MatchCondition[] {
  const filter = withinFilter(primary);
  return [
    ...(filter.length > 0 ? [{ name: "within-the-filter", expression: filter.join(" && ") }] : []),
    { name: "changes-the-content", expression: `request.operation != "UPDATE" || !(${SAME_CONTENT})` },
    { name: "does-not-end-a-deletion", expression: `request.operation != "UPDATE" || !(${LETS_GO})` },
  ];
}

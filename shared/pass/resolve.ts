import { misuse, ReconcileError } from "../author/errors.js";
import type { Narrowing } from "../kube/kind.js";
import { ALL_NAMESPACES, type Source } from "../protocol/description.js";
import { reaches, type Place } from "../protocol/permission.js";
import { canonicalJson } from "../runtime/json.js";
import type { Attempt } from "./attempt.js";

const DECLARED_IN = {
  get: "reads",
  list: "reads",
  peek: "peeks",
  apply: "owns",
  patch: "patches",
  patchStatus: "patchesStatusOf",
  delete: "deletes",
  service: "services",
} as const;

type Use = keyof typeof DECLARED_IN;

export interface Resolved {
  source: Source;
  namespace: string | undefined;
}

function permits(source: Source, use: Use): boolean {
  if (use === "peek") return source.verbs.includes("get");
  return source.verbs.includes(use) && (source.tracked || use === "service");
}

/** Lower is a better match: the declaration as it was passed, then one that hides nothing. */
function distance(source: Source, { namespace, name, labels }: Narrowing): number {
  const scope = (of: Narrowing): string => canonicalJson([of.namespace, of.name, of.labels]);
  if (scope(source) === scope({ namespace, name, labels })) return 0;
  return source.labels || source.name ? 2 : 1;
}

/** Every declared source that allows this use, best first. A place with no name is a list. Throws if there is none. */
export function resolveAll(
  attempt: Attempt,
  kind: { apiVersion: string; kind: string; narrowing?: Narrowing },
  use: Use,
  place: Place,
): [Resolved, ...Resolved[]] {
  const { narrowing = {} } = kind;
  if (place.name !== undefined && !/^(?!\.\.?$)[^/%]+$/.test(place.name)) {
    throw new ReconcileError(`${JSON.stringify(place.name)} is not a valid ${kind.kind} name`, {
      reason: "InvalidName",
      permanent: true,
    });
  }
  const declared = attempt.sourcesOf(kind).filter((source) => permits(source, use));
  if (declared.length === 0) {
    const [, group = ""] = String(kind.apiVersion).split("/").reverse();
    const or = use === "apply" && attempt.controller.description.runTimeKinds ? `, or add kindsIn("${group}")` : "";
    throw misuse(`cannot ${use} ${kind.kind}: add it to the controller's "${DECLARED_IN[use]}"${or}`);
  }

  const namespaceFor = (source: Source): string | undefined => {
    if (!source.namespaced) return undefined;
    const namespace = place.namespace || (narrowing.namespace ?? source.namespace ?? attempt.namespace);
    if (namespace !== ALL_NAMESPACES) return namespace;
    return place.name === undefined ? undefined : attempt.namespace;
  };
  const [best, ...rest] = declared
    .sort((a, b) => distance(a, narrowing) - distance(b, narrowing))
    .map((source) => ({ source, namespace: namespaceFor(source) }))
    .filter(({ source, namespace }) => reaches(source, attempt.namespace, { namespace, name: place.name }));
  const what = [kind.kind, place.name, place.namespace && `in ${place.namespace}`].filter(Boolean).join(" ");
  if (!best) {
    const problem = `cannot ${use} ${what}: the controller's "${DECLARED_IN[use]}" does not reach it`;
    const elsewhere = place.namespace && place.namespace !== attempt.namespace && declared[0]?.namespaced;
    const fix = elsewhere ? `; to allow that, declare the kind with .in(namespace) or .anywhere()` : "";
    throw new ReconcileError(problem + fix, {
      reason: "OutOfScope",
      permanent: true,
    });
  }
  if (best.source.namespaced && !best.namespace && place.name !== undefined) {
    throw misuse(`cannot ${use} ${what}: give a namespace, since the primary is cluster-scoped`);
  }
  return [best, ...rest];
}

export function resolve(...request: Parameters<typeof resolveAll>): Resolved {
  return resolveAll(...request)[0];
}

import { ApiError, isAbsent } from "../../../shared/kube/errors.js";
import { resourceName, succeeded, type Call } from "../../../shared/kube/transport.js";
import { isPaused, PAUSED_ANNOTATION, POKED_ANNOTATION } from "../../../shared/protocol/identity.js";
import { UsageError } from "../usage.js";
import { isoTime } from "./output.js";
import type { Scope } from "./scope.js";
import { everyPrimary, listPrimaries, narrowed, primariesNamed, type Primary } from "./targets.js";

export type Action = "pause" | "resume" | "poke";

/** In place of names, as for kubectl. */
export interface Choice {
  all?: boolean;
  selector?: string;
  allNamespaces?: boolean;
}

export interface Annotated {
  kind: string;
  namespace?: string;
  name: string;
  result: string;
  error?: string;
}

const WRITES_AT_ONCE = 8;

function effectOf(action: Action, paused: boolean): { result: string; annotations?: object } {
  if (action === "poke") {
    const annotations = { [POKED_ANNOTATION]: isoTime(Date.now()) };
    return { result: paused ? "poked, but it is paused" : "poked", annotations };
  }
  if (action === "pause")
    return paused ? { result: "already paused" } : { result: "paused", annotations: { [PAUSED_ANNOTATION]: "true" } };
  return paused ? { result: "resumed", annotations: { [PAUSED_ANNOTATION]: null } } : { result: "not paused" };
}

async function chosen(scope: Scope, words: readonly string[], choice: Choice): Promise<Primary[]> {
  const { all, selector, allNamespaces } = choice;
  const [kind = ""] = words;
  const kindAlone = words.length === 1 && !kind.includes("/");
  // It would match everything, and is most likely a shell variable that is not set.
  if (selector?.trim() === "") throw new UsageError("-l is empty; for every resource, use --all");
  if (!all && !selector) {
    if (allNamespaces) throw new UsageError("-A goes with --all or -l; give a name its namespace with -n");
    if (kindAlone) throw new UsageError("name an object as KIND/NAME, or add --all or -l");
    return primariesNamed(scope, words);
  }
  if (!kindAlone) throw new UsageError(`--all and -l go with a kind alone, not "${words.join(" ")}"`);
  const ofKind = await narrowed(scope, kind);
  const namespace = allNamespaces ? undefined : scope.namespace;
  const primaries = await everyPrimary(ofKind, [namespace], selector);
  if (primaries.length > 0) return primaries;
  const [known] = ofKind.controllers;
  const source = known?.controller.primary;
  if (source && !(await listPrimaries(scope, known, namespace, selector)))
    throw new Error(`the CRD ${resourceName(source.resource)} is not installed in ${scope.context}`);
  const within = source?.namespaced && !allNamespaces;
  throw new Error(`no ${source?.kind ?? kind} ${within ? `in ${scope.namespace} matches; see -n and -A` : "matches"}`);
}

async function annotateOne(
  scope: Scope,
  action: Action,
  { source: { resource }, object }: Primary,
): Promise<Annotated> {
  const { namespace, name, uid } = object.metadata;
  const { result, annotations } = effectOf(action, isPaused(object));
  const call: Call = { verb: "patch", resource, namespace, name, body: { metadata: { uid, annotations } } };
  const reply = annotations && (await scope.connection.call(call));
  const place = { kind: object.kind, namespace, name };
  if (!reply || succeeded(reply)) return { ...place, result };
  if (isAbsent(reply)) return { ...place, result: "was deleted meanwhile" };
  return { ...place, result: "failed", error: new ApiError(call, reply).message };
}

/** Changes nothing unless every named primary exists. A write that fails is a result, and stops no other. */
export async function annotate(
  scope: Scope,
  action: Action,
  words: readonly string[],
  choice: Choice = {},
): Promise<Annotated[]> {
  const primaries = await chosen(scope, words, choice);
  const results: Annotated[] = [];
  for (let start = 0; start < primaries.length; start += WRITES_AT_ONCE) {
    const batch = primaries.slice(start, start + WRITES_AT_ONCE);
    results.push(...(await Promise.all(batch.map((each) => annotateOne(scope, action, each)))));
  }
  return results;
}

// A set of children: applied together in the order that they need, with what has left the set pruned.
import * as z from "zod/mini";
import type { SetOptions, SetOutcome } from "../author/context.js";
import { misuse, ReconcileError } from "../author/errors.js";
import { ApiError } from "../kube/errors.js";
import type { PlainManifest } from "../kube/kind.js";
import { objectKey, type KubeObject } from "../kube/object.js";
import { isLabelValue } from "../kube/selector.js";
import { SET_LABEL } from "../protocol/identity.js";
import { inBatches } from "../runtime/batches.js";
import { readPath } from "../runtime/json-path.js";
import { isRecord } from "../runtime/json.js";
import { invalidPaths } from "../runtime/schema-errors.js";
import { messageOf } from "../runtime/text.js";
import { targetKey, type Attempt, type Target } from "./attempt.js";
import { applyChild, targetOf, type ChildOptions } from "./children.js";
import { draftCondition } from "./conditions.js";
import { manifestAsJson } from "./json-values.js";
import { allSearches, isInView, pruneKinds, search } from "./prune.js";
import { learnKind, UNKNOWN_KIND } from "./run-time-kinds.js";
import { leaveTraces } from "./traces.js";

const CRD = "CustomResourceDefinition";
/** Each stage is applied before the next. Any other kind comes at `undefined`. */
const STAGES: readonly (readonly string[] | undefined)[] = [
  ["Namespace", CRD],
  [
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Role",
    "ClusterRole",
    "PriorityClass",
    "StorageClass",
    "ResourceQuota",
    "LimitRange",
  ],
  undefined,
  ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"],
];
const MOST_MEMBERS = 2000;
const FAILURES_TOLD = 3;
const WAITS_FOR = "KindsServed";

/** A template that renders to nothing leaves `null`, as in `annotations:`. */
const texts = z.nullish(z.record(z.string(), z.string()));
const manifestSchema = z.looseObject({
  apiVersion: z.string().check(z.regex(/^([a-z0-9][-a-z0-9.]*\/)?[-a-z0-9]+$/)),
  kind: z.string().check(z.minLength(1)),
  metadata: z.looseObject({
    name: z.string().check(z.minLength(1)),
    namespace: z.nullish(z.string().check(z.regex(/^[-a-z0-9]{0,63}$/))),
    labels: texts,
    annotations: texts,
    finalizers: z.nullish(z.array(z.string())),
  }),
});

interface Member {
  given: unknown;
  /** Its place in the set, from 1. */
  number: number;
  placed?: { manifest: PlainManifest; target: Target; retain: boolean };
  object?: KubeObject;
  error?: unknown;
  /** Its kind comes with a CRD of this set, which the cluster does not serve yet. */
  waits?: boolean;
}

function textAt({ given }: Member, ...path: string[]): string | undefined {
  const value = readPath(given, path);
  return typeof value === "string" ? value : undefined;
}

function reasonOf(error: unknown): string {
  return error instanceof ReconcileError || error instanceof ApiError
    ? error.reason.replace(/\W/g, "")
    : "ReconcileFailed";
}

function outcomeOf(member: Member): SetOutcome {
  const { placed, object, error } = member;
  return {
    kind: textAt(member, "kind") ?? "",
    namespace: placed ? placed.target.namespace : textAt(member, "metadata", "namespace"),
    name: textAt(member, "metadata", "name") ?? "",
    ...(object ? { object } : { error: { reason: reasonOf(error), message: messageOf(error) } }),
  };
}

const invalid = (message: string): Error => new ReconcileError(message, { reason: "InvalidManifest", permanent: true });

function checkManifest(given: unknown, defaultNamespace: string | undefined): PlainManifest {
  if (!isRecord(given)) throw invalid("it is not an object");
  const parsed = manifestSchema.safeParse(given);
  if (!parsed.success) throw invalid(`${invalidPaths(parsed.error, 3)} is missing or malformed`);
  const { name, namespace, labels, annotations, finalizers } = parsed.data.metadata;
  const metadata = {
    name,
    namespace: namespace || defaultNamespace,
    labels: labels ?? undefined,
    annotations: annotations ?? undefined,
    finalizers: finalizers ?? undefined,
  };
  return manifestAsJson({ ...parsed.data, metadata });
}

function defines(crd: Member, member: Member): boolean {
  const versions = readPath(crd.given, ["spec", "versions"]);
  if (textAt(crd, "kind") !== CRD || !Array.isArray(versions)) return false;
  const isIts = (version: unknown): boolean =>
    isRecord(version) &&
    version.served === true &&
    textAt(member, "apiVersion") === `${textAt(crd, "spec", "group")}/${version.name}`;
  return textAt(crd, "spec", "names", "kind") === textAt(member, "kind") && versions.some(isIts);
}

/** Finds where each member goes. One that cannot be placed gets its error instead. */
async function place(attempt: Attempt, members: Member[], options: SetOptions): Promise<void> {
  const { retain = ({ kind }) => kind === CRD } = options;
  const placing = members.map(async (member) => {
    try {
      const manifest = checkManifest(member.given, options.namespace);
      await learnKind(attempt, manifest);
      member.placed = { manifest, target: targetOf(attempt, manifest), retain: retain(manifest) };
    } catch (error) {
      member.error = error;
      member.waits = reasonOf(error) === UNKNOWN_KIND && members.some((other) => defines(other, member));
    }
  });
  await Promise.all(placing);
  const first = new Map<string, Member>();
  for (const member of members) {
    if (!member.placed) continue;
    const key = targetKey(member.placed.target);
    attempt.kept.add(key);
    if (first.has(key))
      Object.assign(member, { placed: undefined, error: invalid(`it repeats manifest ${first.get(key)?.number}`) });
    else first.set(key, member);
  }
}

async function applyInStages(attempt: Attempt, members: readonly Member[], options: ChildOptions): Promise<void> {
  const stageOf = (member: Member) => STAGES.find((kinds) => kinds?.includes(textAt(member, "kind") ?? ""));
  for (const stage of STAGES) {
    const failedNamespaces = members
      .filter((member) => member.error && textAt(member, "kind") === "Namespace")
      .map((member) => textAt(member, "metadata", "name"));
    const due = members.filter((member) => member.placed && stageOf(member) === stage);
    await inBatches(due, async (member) => {
      if (!member.placed) return;
      const { manifest, target, retain } = member.placed;
      try {
        // That Namespace may well be someone else's.
        if (target.namespace && failedNamespaces.includes(target.namespace))
          throw new ReconcileError(`its Namespace ${target.namespace} failed`, {
            reason: "NamespaceFailed",
            permanent: true,
          });
        member.object = await applyChild(attempt, manifest, { ...options, retain });
      } catch (error) {
        member.error = error;
      }
    });
  }
}

/**
 * Whether it is known what the set should hold. A manifest that the API server finds invalid may be the successor of
 * one that has left, unless an object of that kind and name was applied elsewhere: then it is the place that is at fault.
 */
function isSound(members: readonly Member[]): boolean {
  const identity = ({ placed }: Member): string => `${placed?.manifest.kind} ${placed?.target.name}`;
  const applied = new Set(members.filter(({ object }) => object).map(identity));
  const isRejected = ({ error }: Member): boolean => error instanceof ApiError && error.rejectsBody;
  return members.every((member) => member.placed && (!isRejected(member) || applied.has(identity(member))));
}

function failureOf(members: readonly Member[], pruneErrors: readonly unknown[]): Error | undefined {
  const failed = members.filter(({ object, waits }) => !object && !waits);
  const errors = [...failed.map(({ error }) => error), ...pruneErrors];
  if (errors.length === 0) return undefined;
  const told = failed.slice(0, FAILURES_TOLD).map((member) => {
    const { kind, namespace, name, error } = outcomeOf(member);
    return `manifest ${member.number}${name && ` (${kind} ${objectKey({ namespace, name })})`}: ${error?.message}`;
  });
  const summary = `${failed.length} of the set's ${members.length} manifests failed${isSound(members) ? "" : ", so nothing was pruned"}`;
  const parts = [
    ...(failed.length > 0 ? [`${summary}: ${told.join("; ")}`] : []),
    ...pruneErrors.map((error) => `pruning failed: ${messageOf(error)}`),
  ];
  const permanent = errors.every((error) => error instanceof ReconcileError && error.permanent);
  return new ReconcileError(parts.join("; "), { reason: reasonOf(errors[0]), permanent });
}

export async function applySet(attempt: Attempt, manifests: unknown, options: SetOptions = {}): Promise<SetOutcome[]> {
  const { name: set = "default", adopt } = options;
  if (!Array.isArray(manifests)) throw misuse("applySet takes an array of manifests");
  if (!set || !isLabelValue(set)) throw misuse(`the name of a set must fit a label's value: ${JSON.stringify(set)}`);
  const items = manifests.flatMap((each: unknown) => (isRecord(each) && each.kind === "List" ? each.items : [each]));
  if (items.length > MOST_MEMBERS)
    throw invalid(`a set holds at most ${MOST_MEMBERS} manifests, and this has ${items.length}`);
  const members = items.map((given, index): Member => ({ given, number: index + 1 }));

  await place(attempt, members, options);
  await leaveTraces(
    attempt,
    members.flatMap(({ placed }) => (placed && !placed.retain ? placed.target : [])),
  );
  // A list that is needed for pruning also saves a read of each member, if it comes first.
  const searches = allSearches(attempt);
  const earlier = new Map(
    searches.filter((where) => !isInView(attempt, where)).map((where) => [where, search(attempt, where)]),
  );
  await Promise.allSettled(earlier.values());

  await applyInStages(attempt, members, { set, adopt });

  const pruneErrors: unknown[] = [];
  const only = (child: KubeObject): boolean => child.metadata.labels?.[SET_LABEL] === set;
  if (isSound(members))
    await pruneKinds(attempt, searches, { only, earlier }).catch((error: unknown) => pruneErrors.push(error));
  attempt.setFailure ??= failureOf(members, pruneErrors);

  const waiting = members.find(({ waits }) => waits);
  if (waiting) {
    const message = `The CRD of ${textAt(waiting, "kind")} is not served yet`;
    attempt.conditions.set(WAITS_FOR, draftCondition(WAITS_FOR, false, "WaitingForCRD", message));
    attempt.waitingFor ??= WAITS_FOR;
    attempt.wakeAt = Math.min(attempt.wakeAt, attempt.input.now + 2000);
  }
  return members.map(outcomeOf);
}

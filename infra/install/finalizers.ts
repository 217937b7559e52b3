// Finds Rouse's finalizers from the objects alone. After a rollback, no description names the controller that added one.
import { ApiError, bodyOf, isAbsent } from "../../shared/kube/errors.js";
import { objectKey, type KubeObject, type LiveMetadata } from "../../shared/kube/object.js";
import { resourceName, type Call, type Transport } from "../../shared/kube/transport.js";
import { declaredSources, type ControllerDescription, type Source } from "../../shared/protocol/description.js";
import { childrenFinalizer, CONTROLLER_LABEL, managerOf, UID_LABEL } from "../../shared/protocol/identity.js";
import { namespacesOf, spansResource } from "../../shared/protocol/permission.js";
import { holds } from "../../shared/protocol/served.js";
import { builtinKinds, customKinds, receiptKinds, type ClusterKind } from "./kinds.js";
import type { InstallRecord } from "./record.js";
import { addersOf, listMetadata } from "./release.js";
import { withoutSecretData } from "./secret-metadata.js";

/** One finalizer of one of Rouse's controllers, on one object. */
export interface Finalizer extends Pick<ClusterKind, "kind" | "resource"> {
  namespace?: string;
  name: string;
  uid: string;
  finalizer: string;
  controller: string;
  /** When the object's deletion began, if it has. */
  deletedAt?: string;
}

const DEFAULT_PREFIX = "rouse.dev/";
/** Kubernetes removes these itself, whoever wrote them. */
const OF_KUBERNETES = /^(orphan|foregroundDeletion)$|^([^/]*\.)?(kubernetes|k8s)\.io\//;
const LISTS_AT_ONCE = 8;
const MOST_TRIES = 5;

/**
 * Rouse's finalizers on an object: those that one of its field managers added, and those with its own names. One
 * that a former operator added counts only if a controller in `known` has taken it over.
 */
export function finalizersOn(
  { kind, resource }: ClusterKind,
  metadata: LiveMetadata,
  known: readonly ControllerDescription[],
): Finalizer[] {
  const { namespace, name, uid, deletionTimestamp: deletedAt, finalizers = [] } = metadata;
  const ofKind = known.filter(({ primary }) => resourceName(primary.resource) === resourceName(resource));
  function controllerOf(finalizer: string): string | undefined {
    const manager = addersOf(metadata, finalizer).find((each) => each.startsWith(managerOf("")));
    if (manager) return manager.slice(managerOf("").length);
    const prefix = [DEFAULT_PREFIX, childrenFinalizer("")].find((each) => finalizer.startsWith(each));
    if (prefix) return finalizer.slice(prefix.length);
    return ofKind.find((each) => each.finalizer === finalizer && holds(each, metadata))?.name;
  }
  return finalizers.flatMap((finalizer) => {
    const controller = OF_KUBERNETES.test(finalizer) ? undefined : controllerOf(finalizer);
    return controller ? [{ kind, resource, namespace, name, uid, finalizer, controller, deletedAt }] : [];
  });
}

/** Whether one of this install's controllers will remove the finalizer when its time comes. */
export function isServedBy(
  { descriptions, served }: Pick<InstallRecord, "descriptions" | "served">,
  { resource, namespace, finalizer, controller: adder, deletedAt }: Finalizer,
): boolean {
  function serves(controller: ControllerDescription): boolean {
    const covers = (source: Source): boolean =>
      (resourceName(source.resource) === resourceName(resource) || spansResource(source, resource)) &&
      namespacesOf(controller, source, served).some((each) => each === undefined || each === namespace);
    // A pass takes the finalizer for far children off even if its controller no longer declares any.
    if (finalizer === childrenFinalizer(adder)) return controller.name === adder && covers(controller.primary);
    if (controller.finalizer === finalizer && covers(controller.primary)) return true;
    if (controller.name !== adder || finalizer === DEFAULT_PREFIX + adder) return false;
    // A controller's own code can keep finalizers that it does not declare. On a primary, only a deletion tells.
    if (covers(controller.primary) && !deletedAt) return true;
    return declaredSources(controller).some((source) => source.verbs.includes("patch") && covers(source));
  }
  return descriptions.some(({ controllers }) => controllers.some(serves));
}

export interface Search {
  /** Empty for the whole cluster. Otherwise cluster-scoped objects are left out, as they are in none of them. */
  namespaces: readonly string[];
  known: readonly ControllerDescription[];
  /** The install's namespace. Its Receipt objects name the kinds of the primaries of controllers that have gone. */
  installNamespace?: string;
  /** Leaves out the built-in kinds that no controller is known to have been for, as their objects can be very many. */
  onlyPrimaries?: boolean;
}

/** Lists the metadata of every kind. A kind that cannot be listed stops no other, and its error is in `unread`. */
export async function findFinalizers(
  transport: Transport,
  { namespaces, known, installNamespace, onlyPrimaries }: Search,
): Promise<{ found: Finalizer[]; unread: ApiError[] }> {
  const found: Finalizer[] = [];
  const unread: ApiError[] = [];
  const orElse =
    <T>(fallback: T[]) =>
    (error: unknown): T[] => {
      if (!(error instanceof ApiError)) throw error;
      unread.push(error);
      return fallback;
    };
  const primaries = known.map(({ primary }) => primary);
  // Of two entries for one resource, the later counts.
  const kinds = [
    ...primaries.filter(({ foreign }) => foreign),
    ...(installNamespace ? await receiptKinds(transport, installNamespace) : []),
    ...(await customKinds(transport).catch(orElse<ClusterKind>(primaries))),
    ...(onlyPrimaries ? [] : builtinKinds()),
  ];
  const lists = [...new Map(kinds.map((kind) => [resourceName(kind.resource), kind])).values()].flatMap((kind) => {
    const places = namespaces.length === 0 ? [undefined] : kind.namespaced ? namespaces : [];
    return places.map((namespace) => async () => {
      const all = await listMetadata(
        transport,
        { resource: kind.resource, namespace },
        ({ finalizers }) => !!finalizers,
      );
      return all.flatMap((metadata) => finalizersOn(kind, metadata, known));
    });
  });
  for (let start = 0; start < lists.length; start += LISTS_AT_ONCE) {
    const batch = lists.slice(start, start + LISTS_AT_ONCE).map((list) => list().catch(orElse<Finalizer>([])));
    for (const some of await Promise.all(batch)) for (const each of some) found.push(each);
  }
  return { found, unread };
}

/** Removes this one finalizer, and keeps any that others add meanwhile. Returns false if it had gone already. */
export async function removeFinalizer(
  transport: Transport,
  { resource, namespace, name, uid, finalizer }: Finalizer,
  dryRun?: boolean,
): Promise<boolean> {
  const read: Call = { verb: "get", resource, namespace, name };
  for (let tries = 1; ; tries++) {
    const stored = await withoutSecretData(transport).call(read);
    if (isAbsent(stored)) return false;
    const { uid: storedUid, resourceVersion, finalizers = [] } = bodyOf<KubeObject>(read, stored).metadata;
    if (storedUid !== uid || !finalizers.includes(finalizer)) return false;
    const metadata = { resourceVersion, finalizers: finalizers.filter((each) => each !== finalizer) };
    const write: Call = { ...read, verb: "patch", body: { metadata }, dryRun };
    const reply = await transport.call(write);
    if (isAbsent(reply)) return false;
    if (reply.code === 409 && tries < MOST_TRIES) continue;
    bodyOf(write, reply);
    return true;
  }
}

/** As an order, like the lines of `uninstall`. */
export function describeRemoval(found: Finalizer): string {
  const ending = found.deletedAt ? " (being deleted: its clean-up is skipped)" : "";
  return `remove the finalizer ${found.finalizer} from ${found.kind} ${objectKey(found)}${ending}`;
}

/** What becomes of a controller's far children once its finalizer for them is taken off, and how to find them. */
export const describeFarChildren = (controller: string): string =>
  `the children that ${controller} made outside their primary's namespace, which nothing then deletes with it; the selector ${CONTROLLER_LABEL}=${controller},${UID_LABEL} finds them`;

// Finds what belongs with a primary: its children, the claims of their StatefulSets, and what its passes read.
import { PersistentVolumeClaim } from "../../../shared/kube/builtin-kinds.js";
import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName } from "../../../shared/kube/transport.js";
import { ALL_NAMESPACES, type ControllerDescription, type Source } from "../../../shared/protocol/description.js";
import {
  APPLIED_ANNOTATION,
  CONTROLLER_LABEL,
  labelValue,
  managerOf,
  NAMESPACE_LABEL,
  PRIMARY_LABEL,
} from "../../../shared/protocol/identity.js";
import { reaches, namespacesOf, selectionOf } from "../../../shared/protocol/permission.js";
import type { InputName } from "../../../shared/protocol/receipt.js";
import { runTimeSources, sourceById, type FoundKind } from "../../../shared/protocol/run-time-sources.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { itemsAt, type Reader } from "./reader.js";

export interface Found {
  kind: FoundKind;
  object: KubeObject;
}

/** A controller's children by `familyKey`. Those that lack Rouse's labels are under their owner's uid. */
export type Families = Map<string, Found[]>;

export const familyKey = (namespace: string | undefined, name: string): string =>
  objectKey({ namespace, name: labelValue(name) });

export const controllerOwnerOf = ({ metadata }: KubeObject) =>
  metadata.ownerReferences?.find(({ controller }) => controller);

/** The namespace of the primary that a child's labels name. */
export const homeOf = ({ primary }: ControllerDescription, { metadata }: KubeObject): string | undefined =>
  primary.namespaced ? (metadata.labels?.[NAMESPACE_LABEL] ?? metadata.namespace) : undefined;

/** Kubernetes copies labels, as from a Service to its Endpoints, so those alone do not show that Rouse made it. */
function isMadeBy({ name, primary }: ControllerDescription, object: KubeObject): boolean {
  const owner = controllerOwnerOf(object);
  if (owner) return owner.kind === primary.kind;
  const { annotations, managedFields } = object.metadata;
  return Boolean(annotations?.[APPLIED_ANNOTATION] ?? managedFields?.some((each) => each.manager === managerOf(name)));
}

async function runTimeSourcesOf(reader: Reader, controller: ControllerDescription): Promise<Source[]> {
  const groups = new Set(controller.runTimeKinds?.map(({ resource }) => resource.group));
  const kinds = (await Promise.all([...groups].map((group) => reader.kindsIn(group)))).flat();
  return kinds.filter(({ kind }) => kind !== "Event").flatMap((kind) => runTimeSources(controller, kind));
}

/** The children of the controller's primaries in the `served` namespaces, or in all if there are none. */
export function familiesOf(reader: Reader, controller: ControllerDescription, served: string[]): Promise<Families> {
  return reader.once(["families", controller.name, served], async () => {
    const families: Families = new Map();
    const add = (key: string, found: Found): void => {
      const family = families.get(key) ?? [];
      families.set(key, family);
      family.push(found);
    };
    const declared = controller.sources.filter(({ verbs }) => verbs.includes("apply"));
    for (const kind of [...declared, ...(await runTimeSourcesOf(reader, controller))]) {
      const isDeclared = declared.includes(kind);
      for (const namespace of namespacesOf(controller, kind, served)) {
        const where = { namespace, labelSelector: `${CONTROLLER_LABEL}=${controller.name}` };
        for (const object of await (isDeclared ? reader.list(kind, where) : reader.listIfAble(kind, where))) {
          const name = object.metadata.labels?.[PRIMARY_LABEL];
          if (name && isMadeBy(controller, object)) add(familyKey(homeOf(controller, object), name), { kind, object });
        }
        if (!isDeclared) continue;
        // A child that a former operator made has no labels of Rouse's until a pass writes to it.
        const unlabelled = { namespace, labelSelector: `!${CONTROLLER_LABEL}`, metadataOnly: true };
        for (const outline of await reader.list(kind, unlabelled)) {
          const [owner, { metadata }] = [controllerOwnerOf(outline), outline];
          if (owner?.kind !== controller.primary.kind) continue;
          const object = await reader.get(kind, metadata.namespace, metadata.name);
          if (object) add(owner.uid, { kind, object });
        }
      }
    }
    return families;
  });
}

/** The claims that a StatefulSet has made, also for replicas that it no longer has. */
export async function claimsOf(reader: Reader, statefulSet: KubeObject): Promise<Found[]> {
  const { namespace, name } = statefulSet.metadata;
  const templates = itemsAt(statefulSet, "spec", "volumeClaimTemplates");
  const stems = templates.map((template) => `${String(readPath(template, ["metadata", "name"]))}-${name}`);
  const claims = stems.length > 0 ? await reader.list(PersistentVolumeClaim, { namespace }) : [];
  return claims
    .filter(({ metadata }) => stems.includes(/^(.*)-\d+$/.exec(metadata.name)?.[1] ?? ""))
    .map((object) => ({ kind: PersistentVolumeClaim, object }));
}

const holdsSettings = ({ resource }: Source): boolean => ["secrets", "configmaps"].includes(resourceName(resource));

/** The Secrets and ConfigMaps among what a receipt names. Whoever can edit the primary can forge that receipt. */
export async function inputsOf(
  reader: Reader,
  controller: ControllerDescription,
  primary: KubeObject,
  inputs: readonly InputName[],
): Promise<Found[]> {
  const found: Found[] = [];
  for (const input of inputs) {
    const kind = sourceById(controller, input.kind);
    if (!kind || !holdsSettings(kind)) continue;
    const namespace = input.namespace || undefined;
    if (!reaches(kind, primary.metadata.namespace, { ...input, namespace })) continue;
    const objects =
      "name" in input
        ? [await reader.get(kind, namespace, input.name)]
        : await reader.list(kind, selectionOf(kind, namespace, input.selector));
    for (const object of objects) if (object) found.push({ kind, object });
  }
  return found;
}

/** Stands in for a receipt: all Secrets and ConfigMaps that a pass may read, in the namespaces that are known. */
export function possibleInputs({ sources }: ControllerDescription, primary: KubeObject): InputName[] {
  return sources.filter(holdsSettings).flatMap(({ id, namespace: declared, name, labels }) => {
    const everywhere = (declared ?? primary.metadata.namespace ?? ALL_NAMESPACES) === ALL_NAMESPACES;
    if (everywhere && (name ?? labels)) return { kind: id, namespace: "", selector: "" };
    const namespace = everywhere ? primary.metadata.namespace : (declared ?? primary.metadata.namespace);
    return namespace ? { kind: id, namespace, selector: "" } : [];
  });
}

// Which controllers serve an object, and what it lacks for the others.
import type { KubeObject } from "../../../shared/kube/object.js";
import { resourceName } from "../../../shared/kube/transport.js";
import { ALL_NAMESPACES, selects, type Source } from "../../../shared/protocol/description.js";
import { reaches } from "../../../shared/protocol/permission.js";
import { hasLastPass, serves } from "../../../shared/protocol/served.js";
import type { ClusterKind } from "../../install/kinds.js";
import { awaitsLastPass, readReceiptObject } from "./receipts.js";
import type { Known, Scope } from "./scope.js";

export const isFor = ({ controller }: Known, { resource }: ClusterKind): boolean =>
  resourceName(controller.primary.resource) === resourceName(resource);

/** Whether a controller defines this kind, so that Rouse may write to its objects. */
export const isOwnKind = ({ controllers }: Scope, kind: ClusterKind): boolean =>
  controllers.some((known) => isFor(known, kind) && !known.controller.primary.foreign);

/** What keeps an object out of a controller's `for`, in words. It quotes the code, and never the object. */
export function lackOf(source: Source, { metadata }: KubeObject): string {
  const { namespace = ALL_NAMESPACES, name, labels = {}, annotations = {} } = source;
  const lacks = [
    ...Object.entries(labels)
      .filter(([key, value]) => !selects({ labels: { [key]: value } }, metadata))
      .map(([key, value]) => `the label ${key}=${value}`),
    ...Object.entries(annotations)
      .filter(([key, value]) => !selects({ annotations: { [key]: value } }, metadata))
      .map(([key, value]) => `the annotation ${key}${value === null ? "" : `=${value}`}`),
  ];
  const isElsewhere = source.namespaced && ![ALL_NAMESPACES, metadata.namespace].includes(namespace);
  return [
    ...(isElsewhere ? [`is not in the namespace ${namespace}`] : []),
    ...(name !== undefined && name !== metadata.name ? [`is not named ${name}`] : []),
    ...lacks.map((each, index) => (index === 0 ? `lacks ${each}` : each)),
  ].join(" and ");
}

/** What an object that no controller selects lacks for each of those of its kind. */
export function lacksOf({ controllers }: Scope, kind: ClusterKind, object: KubeObject): string {
  return controllers
    .filter((known) => isFor(known, kind))
    .map(({ controller: { name, primary } }) => `for ${name}, it ${lackOf(primary, object)}`)
    .join("; ");
}

/** The controllers whose `for` selects this object, and those that still owe it a last pass. */
export async function controllersServing(scope: Scope, kind: ClusterKind, object: KubeObject): Promise<Known[]> {
  const { namespace, name, uid } = object.metadata;
  async function isServing({ controller }: Known): Promise<boolean> {
    if (!reaches(controller.primary, namespace, { namespace, name })) return false;
    if (serves(controller, object)) return true;
    if (!hasLastPass(controller)) return false;
    const { spec } = await readReceiptObject(scope.connection, scope.installNamespace, controller.name, uid);
    return spec !== undefined && awaitsLastPass(spec);
  }
  const ofKind = scope.controllers.filter((known) => isFor(known, kind));
  const serving = await Promise.all(ofKind.map(isServing));
  return ofKind.filter((_, index) => serving[index]);
}

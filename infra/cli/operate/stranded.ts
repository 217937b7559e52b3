// A finalizer is stranded when nothing that is installed will remove it, as after a rollback to a release that lacks its
// controller. Its object can then never be deleted, and neither can that object's namespace.
import type { ApiError } from "../../../shared/kube/errors.js";
import { objectKey } from "../../../shared/kube/object.js";
import { findFinalizers, isServedBy, type Finalizer, type Search } from "../../install/finalizers.js";
import { readInstalls, type PlacedInstall } from "../../install/record.js";
import { rouseLine } from "./advice.js";
import { counted, relative } from "./output.js";
import type { Scope } from "./scope.js";

/**
 * Every install that this account can see. A function that runs elsewhere can be rolled back with no change to the
 * install, so the scope's own has only the controllers that a current check-in also names, as the check-in has them.
 */
export async function installsOf({ connection, install, installNamespace, checkIns }: Scope): Promise<PlacedInstall[]> {
  const others = ((await readInstalls(connection)) ?? []).filter(({ namespace }) => namespace !== installNamespace);
  if (!install) return others;
  const descriptions = install.descriptions.map((installed) => {
    const deployed = checkIns.find((each) => each.function === installed.name)?.controllers;
    if (!deployed) return installed;
    const controllers = installed.controllers.flatMap((controller) =>
      deployed.filter(({ name }) => name === controller.name).map(({ finalizer }) => ({ ...controller, finalizer })),
    );
    return { ...installed, controllers };
  });
  return [{ ...install, descriptions, namespace: installNamespace }, ...others];
}

export const knownControllers = ({ install, descriptions }: Scope): Search["known"] =>
  [...(install?.descriptions ?? []), ...descriptions].flatMap(({ controllers }) => controllers);

/**
 * Nothing records what `rouse run` serves. So with no install to go by, a finalizer counts only once it has held a
 * deletion for `staleAfter`, and only if the code on this machine would not remove it.
 */
export async function strandedAmong(scope: Scope, found: Finalizer[], staleAfter: number): Promise<Finalizer[]> {
  if (found.length === 0 || scope.hidden) return [];
  const installs = await installsOf(scope);
  const isStuck = (each: Finalizer): boolean =>
    Date.now() - Date.parse(each.deletedAt ?? "") >= staleAfter &&
    !isServedBy({ descriptions: scope.descriptions, served: [] }, each);
  return found.filter(
    (each) => !installs.some((install) => isServedBy(install, each)) && (scope.install || isStuck(each)),
  );
}

/** Looks in `namespace`, or else wherever the install serves. */
export async function findStranded(
  scope: Scope,
  { namespace, staleAfter, onlyPrimaries }: { namespace?: string; staleAfter: number; onlyPrimaries?: boolean },
): Promise<{ stranded: Finalizer[]; unread: ApiError[] }> {
  if (scope.hidden) return { stranded: [], unread: [] };
  const namespaces = namespace ? [namespace] : (scope.install?.served ?? []);
  const search = {
    namespaces,
    known: knownControllers(scope),
    installNamespace: scope.installNamespace,
    onlyPrimaries,
  };
  const { found, unread } = await findFinalizers(scope.connection, search);
  return { stranded: await strandedAmong(scope, found, staleAfter), unread };
}

export const deletionOf = ({ deletedAt }: Finalizer): string =>
  deletedAt ? `whose deletion began ${relative(deletedAt, Date.now())}` : "whose deletion would never end";

export const releaseAdvice = (scope: Scope, args: string): string =>
  `deploy a release that has it, or give up its clean-up: ${rouseLine(scope, `release ${args}`)}`;

export interface StrandedGroup {
  controller: string;
  finalizers: Finalizer[];
  detail: string;
  fix: string;
}

/** One group for each controller and finalizer. Its example is an object that is being deleted, if there is one. */
export function groupStranded(scope: Scope, stranded: readonly Finalizer[]): StrandedGroup[] {
  const groups = new Map<string, [Finalizer, ...Finalizer[]]>();
  for (const each of stranded) {
    const key = `${each.controller} ${each.finalizer}`;
    if (!groups.get(key)?.push(each)) groups.set(key, [each]);
  }
  return [...groups.values()].map((finalizers) => {
    const example = finalizers.find(({ deletedAt }) => deletedAt) ?? finalizers[0];
    const { controller, finalizer, kind, namespace } = example;
    const objects = `${counted(finalizers.length, "object")}, such as ${kind} ${objectKey(example)}`;
    const namespaces = [...new Set(finalizers.map((each) => each.namespace))];
    const where = namespace && (namespaces.length === 1 || scope.install?.served.length) ? namespaces.join() : "";
    return {
      controller,
      finalizers,
      detail: `nothing that is deployed removes the finalizer ${finalizer} of the controller ${controller}. It is on ${objects}, ${deletionOf(example)}`,
      fix: releaseAdvice(scope, `--finalizer ${finalizer} ${where ? `-n ${where}` : "-A"}`),
    };
  });
}

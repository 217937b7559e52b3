import { createKind, type Kind } from "./kind.js";

/** As a group, a version, a plural or a kind's name, it stands for any, as it does in RBAC. */
export const ANY = "*";

/** Kinds that are known only at run time. It can be narrowed with `.in()` and `.anywhere()`. */
export type RunTimeKinds = Kind<typeof ANY, Record<string, unknown>>;

const wildcard = (group: string): RunTimeKinds => createKind({ group, version: ANY, plural: ANY, kind: ANY }, true);

/**
 * For `owns`: every kind of one API group, so that the controller can apply plain manifests of them. The core group,
 * with ConfigMap and Service in it, is `""`. Cluster-scoped kinds are in reach only with `.anywhere()`, or for a
 * cluster-scoped primary.
 */
export function kindsIn(group: string): RunTimeKinds {
  if (typeof group === "string" && /^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?)?$/.test(group)) return wildcard(group);
  throw new Error(`${JSON.stringify(group)} is not an API group such as "apps", "cert-manager.io", or "" for the core`);
}

/** For `owns`: every kind of every group. With `.anywhere()` the controller is a cluster administrator. */
export const allKinds = (): RunTimeKinds => wildcard(ANY);

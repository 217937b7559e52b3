import { parsePath } from "../runtime/json-path.js";
import type { FieldPaths } from "./field-path.js";
import type { Labels, LiveMetadata } from "./object.js";
import { formatSelector, isLabelKey } from "./selector.js";
import { apiVersionOf, type Resource } from "./transport.js";

/** The metadata that an author writes. The namespace defaults to the primary's. */
export interface ManifestMetadata {
  name: string;
  namespace?: string;
  labels?: Labels;
  annotations?: Record<string, string>;
  finalizers?: string[];
}

interface Addressed<Name extends string, Body> {
  apiVersion: string;
  kind: Name;
  metadata: ManifestMetadata;
  /** Carries the type that writing it returns. It has no value. */
  readonly "~body"?: Body;
}

interface Typed {
  readonly kind: string;
  readonly "~types"?: { body: unknown; draft: unknown };
}

/** `Manifest<K>` for a single kind. A compiler's error gives it by this name, and does not spell out its fields. */
type ManifestOf<K extends Typed> = NonNullable<K["~types"]>["draft"] &
  Addressed<K["kind"], NonNullable<K["~types"]>["body"]>;

/** The live object that writing manifest `M` returns. */
export type Written<M extends Manifest<AnyKind>> = (M extends { "~body"?: infer Body } ? Body : unknown) & {
  apiVersion: string;
  kind: M["kind"];
  metadata: LiveMetadata;
};

export interface Narrowing {
  namespace?: string;
  name?: string;
  labels?: Labels;
  /** `null` stands for any value. */
  annotations?: Record<string, string | null>;
  fields?: string[];
}

export interface KindIdentity<Name extends string = string> extends Resource {
  kind: Name;
  /** `Namespaced` unless given. */
  scope?: "Namespaced" | "Cluster";
}

/** A kind of object. `Body` is what is read, less its metadata; `Draft` is what is written. */
export interface Kind<Name extends string = string, Body = unknown, Draft = Omit<Body, "status">> {
  readonly kind: Name;
  readonly apiVersion: string;
  readonly resource: Resource;
  readonly namespaced: boolean;
  /** @internal */
  readonly builtin: boolean;
  /** @internal */
  readonly narrowing: Narrowing;
  /** Carries the types. It has no value. */
  readonly "~types"?: { body: Body; draft: Draft };
  /** A manifest of this kind, for `ctx.apply` and `ctx.ensure`. */
  of(draft: Draft & { metadata: ManifestMetadata }): ManifestOf<this>;
  /** Only in this namespace, rather than in the primary's. */
  in(namespace: string): this;
  /** In every namespace, rather than only the primary's. */
  anywhere(): this;
  /** Only the object of this name. RBAC is narrowed to it too. */
  named(name: string): this;
  /** Only objects with these labels. Any other reads as absent. */
  labelled(labels: Labels): this;
  /** In `for`: only objects with these annotations, or with this one whatever its value. */
  annotated(annotations: string | Record<string, string>): this;
  /**
   * Only a change to these paths (or a creation or deletion) wakes a pass, so a pass should depend on no others.
   * A path is like `spec`, `metadata.labels["example.com/tier"]` or `status.conditions[type=Ready].status`.
   * One that the kind's type does not have does not compile.
   */
  fields<Paths extends [string, ...string[]]>(...paths: FieldPaths<Body, Paths>): this;
}

export type AnyKind = Kind<string, unknown, unknown>;

/** An object of kind `K` as the API server returns it. */
export type Live<K extends AnyKind> = K extends AnyKind
  ? NonNullable<K["~types"]>["body"] & { apiVersion: string; kind: K["kind"]; metadata: LiveMetadata }
  : never;

/** An object of kind `K` as an author writes it. */
export type Manifest<K extends AnyKind> = K extends AnyKind ? ManifestOf<K> : never;

/** A manifest whose kind is known only at run time, such as one of a Helm chart's. */
export interface PlainManifest {
  apiVersion: string;
  kind: string;
  metadata: ManifestMetadata;
  [field: string]: unknown;
}

export function createKind<Name extends string, Body, Draft = Omit<Body, "status">>(
  { group, version, plural, kind, scope }: KindIdentity<Name>,
  builtin: boolean,
): Kind<Name, Body, Draft> {
  type Self = Kind<Name, Body, Draft>;
  const apiVersion = apiVersionOf({ group, version });
  const narrow = (self: Self, by: Narrowing): Self => {
    if (by.namespace !== undefined && !self.namespaced)
      throw new Error(`${kind} is cluster-scoped: it has no namespace`);
    return { ...self, narrowing: { ...self.narrowing, ...by } };
  };
  return {
    kind,
    apiVersion,
    resource: { group, version, plural },
    namespaced: scope !== "Cluster",
    builtin,
    narrowing: {},
    of: (draft) => ({ apiVersion, kind, ...draft }),
    in(namespace) {
      if (!/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(namespace)) {
        throw new Error(`${JSON.stringify(namespace)} is not a namespace name`);
      }
      return narrow(this, { namespace });
    },
    anywhere() {
      return narrow(this, { namespace: "*" });
    },
    named(name) {
      return narrow(this, { name });
    },
    labelled(labels) {
      formatSelector({ matchLabels: labels });
      return narrow(this, { labels: { ...this.narrowing.labels, ...labels } });
    },
    annotated(given) {
      const annotations = typeof given === "string" ? { [given]: null } : given;
      for (const [key, value] of Object.entries(annotations)) {
        if (!isLabelKey(key) || (value !== null && typeof value !== "string"))
          throw new Error(`${kind}.annotated needs keys such as "example.com/enabled", and text values: see ${key}`);
      }
      return narrow(this, { annotations: { ...this.narrowing.annotations, ...annotations } });
    },
    fields(...paths: string[]) {
      if (group === "" && kind === "Secret") {
        throw new Error("Secret cannot declare fields: the forwarder would have to read its data");
      }
      paths.forEach(parsePath);
      return narrow(this, { fields: paths });
    },
  };
}

/**
 * Another project's kind, which Rouse reads or writes but whose CRD it does not install.
 *
 * @example
 * const Certificate = defineKind<{ spec: { secretName: string } }>()({
 *   group: "cert-manager.io", version: "v1", kind: "Certificate", plural: "certificates",
 * });
 */
export function defineKind<Body = Record<string, unknown>>(): <const Name extends string>(
  identity: KindIdentity<Name>,
) => Kind<Name, Body> {
  return (identity) => createKind(identity, !identity.group.includes("."));
}

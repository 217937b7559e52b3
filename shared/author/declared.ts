// The parameters of `ctx` that must agree with what the controller declares. Each mistake gets a sentence with its fix.
import type { AnyKind, Manifest } from "../kube/kind.js";
import type { ANY } from "../kube/run-time-kinds.js";
import type { Checked } from "../runtime/checked.js";

interface Named {
  readonly kind: string;
}

/** The names of the kinds in `Given` that are not among `Declared`. */
type Missing<Given extends Named, Declared extends Named> = Exclude<Given["kind"], Declared["kind"]>;

/** What `kindsIn` and `allKinds` give is for writing. */
type NoWildcard<Given extends Named> = Given["kind"] extends typeof ANY
  ? "kindsIn() and allKinds() cannot be read: name one kind, and add it to reads"
  : never;

/** An argument that is no kind at all is taken for an `AnyKind`, whose name is any string. */
type AddTo<List extends string, Name extends string> = Name extends unknown
  ? string extends Name
    ? `pass a kind that is in ${List}: the kind itself, such as Secret, and not its name`
    : `add ${Name extends typeof ANY ? "that kindsIn() or allKinds()" : Name} to ${List} in defineController`
  : never;

type NotRead<Name extends string, Peeked extends Named> = Name extends Peeked["kind"]
  ? `${Name} is only in peeks: use ctx.peek, or move it to reads`
  : AddTo<"reads", Name>;

/** A kind for `ctx.get` and `ctx.list`. */
export type Readable<K extends AnyKind, Declared extends AnyKind, Peeked extends AnyKind = never> = Checked<
  K,
  Declared,
  NoWildcard<K> | NotRead<Exclude<Missing<K, Declared>, typeof ANY>, Peeked>
>;

/** A kind for `ctx.peek`. */
export type Peekable<K extends AnyKind, Declared extends AnyKind> = Checked<
  K,
  Declared,
  NoWildcard<K> | AddTo<"peeks", Exclude<Missing<K, Declared>, typeof ANY>>
>;

/** A wildcard in `owns` admits any kind here, as a type does not tell its group. The pass checks that. */
export type OrAny<Owned extends AnyKind> = Owned extends { kind: typeof ANY } ? AnyKind : never;

export type OwnManifest<Owned extends AnyKind> = Manifest<Owned> | Manifest<OrAny<Owned>>;

type NotOwned<M, Name extends string> = string extends Name
  ? string extends keyof M
    ? "the kind of a plain manifest is known only at run time: add kindsIn(group) or allKinds() to owns"
    : "pass one manifest of a kind in owns, as Service.of({ metadata }) makes it; ctx.applySet takes a list"
  : AddTo<"owns", Name>;

/** A kind for `ctx.prune`. */
export type Prunable<K extends AnyKind, Owned extends AnyKind> = Checked<
  K,
  Owned | OrAny<Owned>,
  AddTo<"owns", Missing<K, Owned | OrAny<Owned>>>
>;

/** A manifest for `ctx.apply` and `ctx.ensure`. */
export type Child<M extends Named, Owned extends AnyKind> = Checked<
  M,
  OwnManifest<Owned>,
  NotOwned<M, Missing<M, Owned | OrAny<Owned>>>
>;

/** The kinds of a set's plain manifests are checked by the pass, so any may be in `owns`, provided that one is. */
type NotInSet<M extends Named, Owned extends AnyKind> = M extends unknown
  ? string extends M["kind"]
    ? [Owned] extends [never]
      ? "add the kinds of these manifests to owns in defineController, or kindsIn(group) for a whole group"
      : never
    : NotOwned<M, Missing<M, Owned | OrAny<Owned>>>
  : never;

/** The manifests for `ctx.applySet`. */
export type Members<List extends readonly Named[], Owned extends AnyKind> = Checked<
  List,
  unknown,
  NotInSet<List[number], Owned>
>;

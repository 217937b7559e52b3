// Checks a path for `.fields()` at compile time. `parsePath` in ../runtime/json-path.ts reads the same syntax.
import type { Checked } from "../runtime/checked.js";
import type { LiveMetadata } from "./object.js";

/** The fields of `T`, or of any member if it is a union. An `object` that names none may have any. */
type FieldsOf<T> = T extends readonly unknown[]
  ? never
  : T extends object
    ? [keyof T] extends [never]
      ? string
      : `${keyof T & (string | number)}`
    : never;

type ValueAt<T, Name> = T extends object
  ? Name extends keyof T
    ? T[Name]
    : string extends FieldsOf<T>
      ? unknown
      : never
  : never;
type ItemOf<T> = T extends readonly (infer Item)[] ? Item : never;

/** Splits `name.rest` or `name[rest` after the name. */
type SplitName<Text extends string> = Text extends `${infer Head}.${infer Tail}`
  ? Head extends `${infer Name}[${infer Bracketed}`
    ? [Name, `[${Bracketed}.${Tail}`]
    : [Head, `.${Tail}`]
  : Text extends `${infer Name}[${infer Bracketed}`
    ? [Name, `[${Bracketed}`]
    : [Text, ""];

type Joined<Seen extends string, Name extends string> = Seen extends "" ? Name : `${Seen}.${Name}`;

/** Why `T`, which lies at the path `Seen`, has no field `Name`. */
type NoField<T, Name extends string, Seen extends string> = [ItemOf<T>] extends [never]
  ? Seen extends `metadata.${"labels" | "annotations"}.${string}`
    ? `a key with a dot in it needs brackets and double quotes: ${Seen} has no field ${Name}`
    : `${Seen extends "" ? "this kind" : Seen} has no field ${Name}`
  : `${Seen} is a list: choose an item before ${Name}, as in [type=Ready]`;

type InField<T, Name extends string, Rest extends string, Seen extends string> = Name extends ""
  ? `a name is missing after ${Seen extends "" ? "the start" : Seen}`
  : Name extends FieldsOf<T>
    ? ProblemIn<ValueAt<T, Name>, Rest, Joined<Seen, Name>>
    : NoField<T, Name, Seen>;

type InItem<T, Key extends string, Rest extends string, Seen extends string> = [ItemOf<T>] extends [never]
  ? `${Seen} is not a list, so it has no item to choose by ${Key}`
  : unknown extends ItemOf<T>
    ? never
    : Key extends FieldsOf<ItemOf<T>>
      ? ProblemIn<ItemOf<T>, Rest, `${Seen}[]`>
      : `the items of ${Seen} have no field ${Key}`;

/** What is wrong with the `Rest` of a path that has led to a `T`, or `never`. */
type ProblemIn<T, Rest extends string, Seen extends string> = Rest extends ""
  ? never
  : unknown extends T
    ? never
    : Rest extends `["${infer Name}"]${infer Tail}`
      ? InField<T, Name, Tail, Seen>
      : Rest extends `[${infer Key}=${string}]${infer Tail}`
        ? InItem<T, Key, Tail, Seen>
        : Rest extends `.${infer Text}`
          ? InName<T, SplitName<Text>, Seen>
          : `${Rest} is no part of a path: choose a list's item as in [type=Ready], and put a map's key in double quotes`;

type InName<T, Parts extends [string, string], Seen extends string> = InField<T, Parts[0], Parts[1], Seen>;

type Whole<Body> = Body & { apiVersion: string; kind: string; metadata: LiveMetadata & { generateName?: string } };

/** Neither an untyped body can be checked, nor a path that is put together at run time. */
type PathProblem<Body, Path extends string> = unknown extends Body
  ? never
  : string extends FieldsOf<Body>
    ? never
    : Path extends unknown
      ? Record<never, never> extends Record<Path, true>
        ? never
        : ProblemIn<Whole<Body>, Path extends `[${string}` ? Path : `.${Path}`, "">
      : never;

/** The arguments of `.fields()`. One that leads nowhere in `Body` is refused with the name of its bad segment. */
export type FieldPaths<Body, Paths extends readonly string[]> = {
  [Index in keyof Paths]: Checked<Paths[Index], string, PathProblem<Body, Paths[Index]>>;
};

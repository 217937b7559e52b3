// What a controller hands to Rouse must be JSON. An error here names the field, and never quotes a value.
import { misuse, ReconcileError } from "../author/errors.js";

type Judge = (value: unknown) => string | undefined;

/** What JSON cannot write at all, or writes as `null`. */
const unwritable: Judge = (value) => {
  if (typeof value === "bigint") return "a BigInt";
  return typeof value === "number" && !Number.isFinite(value) ? String(value) : undefined;
};

/** Also what it drops, or writes as `{}`. */
const unwritableOrLost: Judge = (value) => {
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  const type = [Map, Set, Promise].find((each) => value instanceof each);
  return type ? `a ${type.name}` : unwritable(value);
};

function pathOf(steps: readonly { holder: unknown; key: string }[]): string {
  const parts = steps.map(({ holder, key }) => {
    if (Array.isArray(holder)) return `[${key}]`;
    return /^[\w-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  });
  return parts.join("").replace(/^\./, "");
}

/** `value` after a trip through JSON. If `judge` objects to a part of it, this throws what `fail` makes of that. */
function throughJson<T extends object>(value: T, judge: Judge, fail: (problem: string) => Error): T {
  /** The way from the root to the value that is being written. */
  const trail: { holder: unknown; key: string }[] = [];
  const depths = new Map<unknown, number>();
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, each: unknown) {
    trail.length = depths.get(this) ?? 0;
    trail.push({ holder: this, key });
    const isObject = typeof each === "object" && each !== null;
    const circular = isObject && trail[depths.get(each) ?? trail.length]?.holder === each;
    const invalidDate = each === null && this[key] instanceof Date;
    const what = circular ? "a circular reference" : invalidDate ? "an invalid Date" : judge(each);
    if (what) throw fail(`${pathOf(trail.slice(1)) || "it"} is ${what}, which JSON cannot hold`);
    if (isObject) depths.set(each, trail.length);
    return each;
  });
  return JSON.parse(text) as T; // What JSON would change has been refused, apart from dates and `undefined`.
}

/** `value` as it will cross the wire. `subject` names it in the error. */
export function checkedJson<T extends object>(value: T, subject: string): T {
  return throughJson(value, unwritableOrLost, (problem) => misuse(`${subject}: ${problem}`));
}

export function manifestAsJson<M extends { kind: string; metadata: { name: string } }>(manifest: M): M {
  return checkedJson(manifest, `${manifest.kind} ${manifest.metadata?.name}`);
}

/**
 * An effect often returns what a library gave it, which nobody reads, so methods and Maps are lost in silence. The failure
 * is not permanent, since the next result may differ.
 */
export function stepResultAsJson(name: string, result: unknown): unknown {
  const fail = (problem: string): Error =>
    new ReconcileError(`the step ${JSON.stringify(name)}: ${problem}`, { reason: "ControllerBug" });
  return throughJson({ result }, unwritable, fail).result;
}

/** The status as the controller left it, except that a field which is no JSON keeps its `stored` value. */
export function statusAsJson(
  edited: Record<string, unknown>,
  stored: () => Record<string, unknown>,
): { status: object; problem: unknown } {
  let problem: unknown;
  const fields = Object.keys(edited).map((key) => {
    try {
      return [key, throughJson({ status: { [key]: edited[key] } }, unwritableOrLost, misuse).status[key]];
    } catch (error) {
      problem ??= error;
      return [key, stored()[key]];
    }
  });
  return { status: Object.fromEntries(fields), problem };
}

export function checkText(subject: string, fields: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(fields))
    if (typeof value !== "string") throw misuse(`the ${name} of ${subject} must be text`);
}

import { z } from "zod";
import { DURATION_PATTERN, MAX_DURATION_LENGTH, parseDuration } from "../kube/duration.js";
import { MAX_QUANTITY_LENGTH, parseQuantity, QUANTITY_PATTERN } from "../kube/quantity.js";
import { canonicalKey } from "./defaults.js";
import { mark, ownRefinement } from "./marks.js";

/**
 * Schemas and marks for what Kubernetes has and zod lacks. Each returns an ordinary zod schema that can be chained.
 *
 * @example
 * z.object({
 *   storageClass: field.immutable(z.string()).default("standard"),
 *   ports: field.listMap(z.object({ name: z.string(), port: z.int() }), "name").max(16),
 *   timeout: field.duration().default("30s"),
 * });
 */
export const field = {
  /**
   * Adds a CEL rule, which the API server enforces and a pass does not. A `refine` beside it is allowed, and is taken
   * to check the same in the pass. The API server prices a rule by its largest input: bound lists and strings.
   */
  rule<T extends z.ZodType>(schema: T, rule: string, message: string): T {
    if (!rule.trim() || !message.trim() || /[\r\n]/.test(message)) {
      throw new Error("field.rule needs a CEL expression and a message of one line");
    }
    return mark(schema, { rules: [{ rule, message }] });
  },

  /** The API server refuses to change, add or remove this field for as long as the object that holds it exists. */
  immutable<T extends z.ZodType>(schema: T): T {
    return mark(schema, { immutable: true });
  },

  /** A list whose items are told apart by `keys`, so that several managers can each apply their own items. */
  listMap<T extends z.ZodType<object>>(
    item: T,
    ...keys: [keyof z.output<T> & string, ...(keyof z.output<T> & string)[]]
  ): z.ZodArray<T> {
    const list = z
      .array(item)
      .refine(
        (items) => areDistinct(items.map((each) => keys.map((key) => each[key]))),
        ownRefinement(`Two items have the same ${keys.join(" and ")}`),
      );
    return mark(list, { listMapKeys: keys });
  },

  /** A list of distinct strings or numbers, so that several managers can each apply their own items. */
  set<T extends z.ZodType>(item: T): z.ZodArray<T> {
    return mark(z.array(item).refine(areDistinct, ownRefinement("Two items are the same")), { set: true });
  },

  /** An object that is typed as `T` but passed through unchecked, such as a Container or an Affinity. */
  opaque<T extends object>(): z.ZodType<T, T> {
    // The cast is the point: the API server checks the content when it arrives in a child.
    return z.looseObject({}) as unknown as z.ZodType<T, T>;
  },

  /**
   * Allows checks on this field that a CRD cannot hold, such as a `refine` or a lookahead. The API server then accepts
   * a bad value, and the pass reports it in a condition. Fields within need their own mark.
   */
  checkedInPass<T extends z.ZodType>(schema: T): T {
    return mark(schema, { checkedInPass: true });
  },

  /** An integer or a string, such as a port or `"25%"`. */
  intOrString() {
    return z.union([z.int(), z.string()]);
  },

  /** A quantity such as `"512Mi"` or `2`, which `parseQuantity` is sure to read. A fraction is a string: `"0.5"`. */
  quantity() {
    const error = 'Expected a quantity such as "250m" or "512Mi"';
    const text = z
      .string()
      .max(MAX_QUANTITY_LENGTH, { abort: true })
      .regex(QUANTITY_PATTERN, { error, abort: true })
      .refine(isReadBy(parseQuantity), ownRefinement("The quantity is too large"));
    return z.union([z.int(), text], { error });
  },

  /** A Go duration such as `"1h30m"`, which `parseDuration` is sure to read. */
  duration() {
    return z
      .string()
      .max(MAX_DURATION_LENGTH, { abort: true })
      .regex(DURATION_PATTERN, { error: 'Expected a duration such as "90s" or "1h30m"', abort: true })
      .refine(isReadBy(parseDuration), ownRefinement("The duration is longer than 292 years"));
  },

  /** An RFC 3339 time such as `"2026-01-31T12:00:00Z"`. It stays a string. */
  timestamp() {
    return z.iso.datetime({ offset: true });
  },
} as const;

function areDistinct(values: readonly unknown[]): boolean {
  return new Set(values.map(canonicalKey)).size === values.length;
}

function isReadBy(parse: (text: string) => number): (text: string) => boolean {
  return (text) => {
    try {
      parse(text);
      return true;
    } catch {
      return false;
    }
  };
}

// Keeps a Secret's data out of a hook's reply, which goes to an anonymous caller and into audit logs, and out of a
// failed pass's message.
import { misuse, ReconcileError, type ReconcileErrorOptions } from "../author/errors.js";
import { isKubeObject, type KubeObject } from "../kube/object.js";
import { isRecord } from "../runtime/json.js";
import { messageOf } from "../runtime/text.js";

/** kubectl keeps the whole manifest here, data included. */
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
/** A shorter value is hidden only where it stands as a word, or little of a message would be left. */
const SHORTEST_ANYWHERE = 6;
const SHORTEST_IN_PROSE = 12;
const LONGEST_ERROR = 1000;

export const isSecret = ({ apiVersion, kind }: KubeObject): boolean => apiVersion === "v1" && kind === "Secret";

const dataOf = (secret: KubeObject): Record<string, unknown> =>
  "data" in secret && isRecord(secret.data) ? secret.data : {};

/**
 * Takes the data out of a hook's own copy of a Secret, and leaves any other object as it is. What a hook never sees, it
 * can neither quote in any encoding nor let a caller guess at.
 */
export function withhold(object: KubeObject): KubeObject {
  if (!isSecret(object)) return object;
  const refuse = (): never => {
    throw misuse("this hook cannot read or set a Secret's data: look at its `keys`, or do that in reconcile");
  };
  const barred = { enumerable: false, get: refuse, set: refuse };
  delete object.metadata.annotations?.[LAST_APPLIED];
  const keys = { enumerable: false, value: Object.keys(dataOf(object)).sort() };
  return Object.defineProperties(object, { keys, data: barred, stringData: barred });
}

/** A Secret as the API server returned it, with each value made empty. */
export function blanked(secret: unknown): unknown {
  if (!isKubeObject(secret)) return secret;
  const { [LAST_APPLIED]: _manifest, ...kept } = secret.metadata.annotations ?? {};
  const annotations = secret.metadata.annotations && kept;
  const data = Object.fromEntries(Object.keys(dataOf(secret)).map((key) => [key, ""]));
  return { ...secret, metadata: { ...secret.metadata, annotations }, data };
}

const textsIn = (object: unknown, field: string): string[] =>
  isRecord(object) && isRecord(object[field])
    ? Object.values(object[field]).filter((each) => typeof each === "string")
    : [];

/** The values of these Secrets, lists of Secrets and patches for Secrets, as text and in base64. */
export function valuesOfSecrets(bodies: readonly unknown[]): string[] {
  const secrets = bodies.flatMap((body) => (isRecord(body) && Array.isArray(body.items) ? body.items : [body]));
  const encoded = secrets.flatMap((secret) => textsIn(secret, "data"));
  const decoded = encoded.map((value) => Buffer.from(value, "base64").toString());
  return [...encoded, ...decoded, ...secrets.flatMap((secret) => textsIn(secret, "stringData"))];
}

const valuesAmong = (objects: readonly (KubeObject | undefined)[]): string[] =>
  valuesOfSecrets(objects.filter((object) => object && isSecret(object)));

/** Each value in the forms in which a message of this length might quote it. The longest come first. */
function formsOf(values: readonly string[], longest = Infinity): string[] {
  const lines = values.flatMap((text) => text.split("\n")).map((line) => line.trim());
  const quoted = values.flatMap((text) => (text.length <= longest ? JSON.stringify(text).slice(1, -1) : []));
  const forms = new Set([...values, ...lines, ...quoted].filter(({ length }) => length <= longest));
  return [...forms].filter((form) => form.trim()).sort((a, b) => b.length - a.length);
}

function hide(longestFirst: readonly string[], text: string): string {
  const asWord = (form: string): RegExp =>
    new RegExp(`(?<![A-Za-z0-9])${form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![A-Za-z0-9])`, "g");
  return longestFirst.reduce(
    (rest, form) => rest.replaceAll(form.length < SHORTEST_ANYWHERE ? asWord(form) : form, "***"),
    text,
  );
}

/** For a message that an author wrote. It spares short values, such as a user's name, which may be words of the message. */
export function hideWhole(values: readonly string[], text: string): string {
  return hide(
    formsOf(values, text.length).filter(({ length }) => length >= SHORTEST_IN_PROSE),
    text,
  );
}

/** Those short runs of the text's characters that are in any value. It reads each value once, as they may be megabytes. */
function sharedRuns(values: readonly string[], text: string): Set<string> {
  const runAt = (within: string, at: number): string => within.slice(at, at + SHORTEST_ANYWHERE);
  const pairAt = (within: string, at: number): number =>
    ((within.charCodeAt(at) << 8) ^ within.charCodeAt(at + 1)) & 0xffff;
  const [runs, shared, pairs] = [new Set<string>(), new Set<string>(), new Uint8Array(0x10000)];
  for (let at = 0; at + SHORTEST_ANYWHERE <= text.length; at++) {
    runs.add(runAt(text, at));
    pairs[pairAt(text, at)] = 1;
  }
  for (const value of values)
    for (let at = 0; at + SHORTEST_ANYWHERE <= value.length; at++)
      if (pairs[pairAt(value, at)] && runs.has(runAt(value, at))) shared.add(runAt(value, at));
  return shared;
}

/** For a message that may quote only a part of a value, as that of `JSON.parse` does. */
export function hideParts(values: readonly string[], message: string): string {
  if (values.length === 0) return message;
  const text = hide(formsOf(values, message.length), message).slice(0, LONGEST_ERROR);
  const [shared, kept] = [sharedRuns(values, text), text.split("")];
  for (let start = 0, end = SHORTEST_ANYWHERE; end <= text.length; start++, end++)
    if (shared.has(text.slice(start, end))) kept.fill("\0", start, end);
  return kept.join("").replace(/\0+/g, "***");
}

/** `validate` does see the Secret that it judges. This hides that Secret's values where a message quotes them. */
export function redactor(objects: readonly (KubeObject | undefined)[]): (text: string) => string {
  const forms = formsOf(valuesAmong(objects));
  return (text) => hide(forms, text);
}

/** For an error. It hides more than `redactor`. */
export function redactError(objects: readonly (KubeObject | undefined)[], error: unknown): unknown {
  const values = valuesAmong(objects);
  if (formsOf(values).length === 0) return error;
  // The error is made anew, because its stack and its cause repeat the message.
  const { reason, permanent, retryAfterMs }: ReconcileErrorOptions = error instanceof ReconcileError ? error : {};
  const redacted = new ReconcileError(hideParts(values, messageOf(error)), { reason, permanent, retryAfterMs });
  return Object.assign(redacted, { stack: `${redacted.message}${framesOf(error)}` });
}

/** The lines of an error's stack that follow its message. */
export function framesOf(error: unknown): string {
  const stack = error instanceof Error ? error.stack?.replace(error.message, "") : undefined;
  return (stack?.match(/\n +at .*/g) ?? []).join("");
}

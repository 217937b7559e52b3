// Keeps a Secret's data out of a hook's reply, which goes to an anonymous caller and into audit logs.
import { misuse, ReconcileError, type ReconcileErrorOptions } from "../author/errors.js";
import { isKubeObject, type KubeObject } from "../kube/object.js";
import { isRecord } from "../runtime/json.js";
import { messageOf } from "../runtime/text.js";

/** kubectl keeps the whole manifest here, data included. */
export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
/** A shorter value is hidden only where it stands as a word, or little of a message would be left. */
const SHORTEST_ANYWHERE = 6;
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

/** Each value of the Secrets among `objects`, in the forms in which a message might quote it. The longest come first. */
function formsIn(objects: readonly (KubeObject | undefined)[]): string[] {
  const values = objects.flatMap((object) => (object && isSecret(object) ? Object.values(dataOf(object)) : []));
  const encoded = values.filter((value) => typeof value === "string");
  const texts = encoded.map((value) => Buffer.from(value, "base64").toString());
  const lines = texts.flatMap((text) => text.split("\n")).map((line) => line.trim());
  const quoted = texts.map((text) => JSON.stringify(text).slice(1, -1));
  const forms = new Set([...encoded, ...texts, ...lines, ...quoted]);
  return [...forms].filter((form) => form.trim()).sort((a, b) => b.length - a.length);
}

/** `validate` does see the Secret that it judges. This hides that Secret's values where a message quotes them. */
export function redactor(objects: readonly (KubeObject | undefined)[]): (text: string) => string {
  const longestFirst = formsIn(objects);
  const asWord = (form: string): RegExp =>
    new RegExp(`(?<![A-Za-z0-9])${form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![A-Za-z0-9])`, "g");
  return (text) =>
    longestFirst.reduce(
      (rest, form) => rest.replaceAll(form.length < SHORTEST_ANYWHERE ? asWord(form) : form, "***"),
      text,
    );
}

/** For an error, which may quote only a part of a value, as `JSON.parse` does. It hides more than `redactor`. */
export function redactError(objects: readonly (KubeObject | undefined)[], error: unknown): unknown {
  const all = formsIn(objects).join("\0");
  if (all === "") return error;
  const text = redactor(objects)(messageOf(error)).slice(0, LONGEST_ERROR);
  const kept = text.split("");
  for (let start = 0, end = SHORTEST_ANYWHERE; end <= text.length; start++, end++)
    if (all.includes(text.slice(start, end))) kept.fill("\0", start, end);
  // The error is made anew, because its stack and its cause repeat the message.
  const { reason, permanent, retryAfterMs }: ReconcileErrorOptions = error instanceof ReconcileError ? error : {};
  return new ReconcileError(kept.join("").replace(/\0+/g, "***"), { reason, permanent, retryAfterMs });
}

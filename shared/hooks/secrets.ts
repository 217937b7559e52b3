// Keeps a Secret's data out of a hook's reply, which goes to an anonymous caller and into audit logs.
import { misuse } from "../author/errors.js";
import type { KubeObject } from "../kube/object.js";
import { isRecord } from "../runtime/json.js";

/** kubectl keeps the whole manifest here, data included. */
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
/** A shorter value is hidden only where it stands as a word, or little of a message would be left. */
const SHORTEST_ANYWHERE = 6;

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

function formsOf(secret: KubeObject): string[] {
  const encoded = Object.values(dataOf(secret)).filter((value) => typeof value === "string");
  const texts = encoded.map((value) => Buffer.from(value, "base64").toString());
  const lines = texts.flatMap((text) => text.split("\n")).map((line) => line.trim());
  const quoted = texts.map((text) => JSON.stringify(text).slice(1, -1));
  return [...encoded, ...texts, ...lines, ...quoted, secret.metadata.annotations?.[LAST_APPLIED] ?? ""];
}

/** `validate` does see the Secret that it judges. This hides that Secret's values where a message quotes them. */
export function redactor(objects: readonly (KubeObject | undefined)[]): (text: string) => string {
  const forms = objects.flatMap((object) => (object && isSecret(object) ? formsOf(object) : []));
  const longestFirst = [...new Set(forms)].filter((form) => form.trim()).sort((a, b) => b.length - a.length);
  const asWord = (form: string): RegExp =>
    new RegExp(`(?<![A-Za-z0-9])${form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(?![A-Za-z0-9])`, "g");
  return (text) =>
    longestFirst.reduce(
      (rest, form) => rest.replaceAll(form.length < SHORTEST_ANYWHERE ? asWord(form) : form, "***"),
      text,
    );
}

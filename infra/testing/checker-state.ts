import type { KubeObject } from "../../shared/kube/object.js";
import { withoutStatusReceipts } from "../../shared/protocol/fingerprint.js";
import { CONTROLLER_LABEL, managerOf } from "../../shared/protocol/identity.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { isRecord } from "../../shared/runtime/json.js";

/** What two runs must agree on: a value for each `Kind/name path.to.field`. */
export type State = Map<string, string>;

const MOST_DIFFERENCES = 12;
const UID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
const ALLOCATED = /^Service\/\S+ spec\.(clusterIPs?|healthCheckNodePort|ports\.\d+\.nodePort)\b/;
/** What Kubernetes notes on an object about its own work. */
const BOOKKEEPING = /^((deployment|pv|volume(\.beta)?)\.kubernetes\.io\/|controller-revision-hash$)/;
/** Rouse's own notes. They are digests of what is compared anyway, mixed with uids and the namespace. */
const DIGESTS = /^(receipt\.rouse\.dev\/|rouse\.dev\/(applied|inputs|released|rollout-fence|run-key)$)/;
const TOKEN_VOLUME = /^kube-api-access-\w{5}$/;

const isBuiltin = ({ apiVersion }: { apiVersion: string }): boolean => /^[^.]*$|\.k8s\.io\//.test(apiVersion);

function meaningful(entries: Record<string, string> = {}): Record<string, string> {
  const noise = (key: string): boolean => DIGESTS.test(key) || BOOKKEEPING.test(key);
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !noise(key)));
}

/** The part of an object that a controller answers for; `undefined` for one that Kubernetes made and named. */
function essenceOf(object: KubeObject): object | undefined {
  const { labels, annotations, finalizers = [], ownerReferences = [], deletionTimestamp } = object.metadata;
  const metadata = {
    labels: meaningful(labels),
    annotations: meaningful(annotations),
    finalizers: [...finalizers].sort().join() || undefined,
    ownerReferences: ownerReferences.map(({ kind, name }) => `${kind}/${name}`).sort(),
    deletionTimestamp,
  };
  const manager = managerOf(labels?.[CONTROLLER_LABEL] ?? "");
  const isChild = object.metadata.managedFields?.some((entry) => entry.manager === manager);
  const maker = !isChild && ownerReferences.find((owner) => owner.controller && isBuiltin(owner));
  if (maker) return maker.kind === "StatefulSet" ? { metadata } : undefined;
  const whole = { ...withoutStatusReceipts(object), apiVersion: undefined, kind: undefined, metadata };
  if (!isBuiltin(object)) return whole;
  const data = readPath(object, ["data"]);
  if (object.kind !== "Secret" || !isRecord(data)) return { ...whole, status: undefined };
  const decoded = Object.entries(data).map(([key, value]) => [key, atob(String(value))]);
  return { ...whole, data: Object.fromEntries(decoded) };
}

function* leaves(value: unknown, path: string[] = []): Iterable<[string, unknown]> {
  if (typeof value !== "object" || value === null) {
    if (value !== undefined) yield [path.join("."), value];
    return;
  }
  for (const [key, inner] of Object.entries(value)) {
    const type = path.at(-1) === "conditions" ? readPath(inner, ["type"]) : undefined;
    yield* leaves(inner, [...path, typeof type === "string" ? type : key]);
  }
}

/** Names that differ only in a uid or a time come to share a key, and each of them must still count. */
function stateFrom(fields: readonly (readonly [string, string])[]): State {
  const values = new Map<string, string[]>();
  for (const [key, text] of fields) values.set(key, [...(values.get(key) ?? []), text]);
  const together = (texts: string[]): string =>
    texts.length > 1 && new Set(texts).size === 1 ? `${texts[0]} ${texts.length} times` : texts.sort().join(" and ");
  return new Map([...values].map(([key, texts]) => [key, together(texts)]));
}

/** Turns one run's objects into states that another run's can be compared with. */
export class Normaliser {
  /** Each random value of the steps that are over, and where it was first seen. */
  #origins = new Map<string, string>();
  #latest = this.#origins;

  constructor(
    readonly namespace: string,
    readonly random: readonly RegExp[],
  ) {}

  /** The last state was the one in which its step ended. */
  endStep(): void {
    this.#origins = this.#latest;
  }

  /** A random value is replaced by where it first appeared, so runs must still agree on when it is copied or changes. */
  stateOf(step: number, objects: readonly KubeObject[], outside: unknown): State {
    const plain = (text: string): string =>
      text.replaceAll(this.namespace, "<namespace>").replace(UID, "<uid>").replace(TIME, "<time>");
    const fields: [string, string][] = [...leaves(outside)].map(([path, value]) => [`outside ${path}`, String(value)]);
    for (const object of objects) {
      const essence = essenceOf(object);
      const { namespace = this.namespace, name } = object.metadata;
      const id = `${object.kind}/${namespace === this.namespace ? "" : `${namespace}/`}${name}`;
      if (essence) fields.push([id, "present"]);
      for (const [path, value] of leaves(essence)) {
        const relative = path.endsWith("observedGeneration");
        const text = relative ? (value === object.metadata.generation ? "<current>" : "<behind>") : String(value);
        fields.push([`${id} ${path}`, text]);
      }
    }
    const origins = (this.#latest = new Map(this.#origins));
    const sorted = fields.map(([key, text]) => [plain(key), text] as const).sort(([a], [b]) => (a < b ? -1 : 1));
    return stateFrom(
      sorted.map(([key, text]) => {
        if ((ALLOCATED.test(key) && text !== "None") || TOKEN_VOLUME.test(text)) return [key, "<allocated>"];
        if (!this.random.some((pattern) => key.search(pattern) >= 0)) return [key, plain(text)];
        const origin = origins.get(text) ?? `<random, first in step ${step + 1} at ${key}>`;
        origins.set(text, origin);
        return [key, origin];
      }),
    );
  }
}

/** A line for each field that differs. An object that only one side has gets one line, and a Secret's data is not shown. */
export function differences(expected: State, actual: State): string[] {
  const lines = [...new Set([...expected.keys(), ...actual.keys()])].sort().flatMap((key) => {
    const [want, got] = [expected.get(key), actual.get(key)];
    const [id = "", path] = key.split(" ");
    if (want === got || (path !== undefined && expected.has(id) !== actual.has(id))) return [];
    const secret = id.startsWith("Secret/") && path?.startsWith("data.");
    const show = (text: string | undefined): string =>
      text === undefined ? "absent" : secret ? "<secret>" : path ? JSON.stringify(text.slice(0, 200)) : text;
    return [`${key}: ${show(got)}, but ${show(want)} in the clean run`];
  });
  const more = lines.length - MOST_DIFFERENCES;
  return more > 0 ? [...lines.slice(0, MOST_DIFFERENCES), `and ${more} more`] : lines;
}

/** Whether Kubernetes seems to have more to do: collect an orphan, finish a deletion, run a Job or roll out. */
export function isInMotion(object: KubeObject, all: readonly KubeObject[], kinds: ReadonlySet<string>): boolean {
  const { ownerReferences = [], deletionTimestamp, generation } = object.metadata;
  const orphan = ownerReferences.some(({ kind, uid }) => kinds.has(kind) && !all.some((o) => o.metadata.uid === uid));
  if (orphan || !isBuiltin(object)) return orphan;
  const status = (field: string): unknown => readPath(object, ["status", field]);
  if (deletionTimestamp || status("phase") === "Pending") return true;
  if (object.kind === "Job") return !status("conditions") && !readPath(object, ["spec", "suspend"]);
  const replicas = readPath(object, ["spec", "replicas"]);
  if (replicas === undefined) return false;
  const counts = ["replicas", "readyReplicas", "updatedReplicas"].map((field) => status(field) ?? 0);
  return status("observedGeneration") !== generation || counts.some((count) => count !== replicas);
}

import { isDeepStrictEqual } from "node:util";
import { appliedEntry } from "../../../shared/kube/object.js";
import { matches, parseSelector } from "../../../shared/kube/selector.js";
import { admission } from "./admission.js";

/** The same as a trip through JSON, at a fraction of its cost. */
export function copy(value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy);
  const result = {};
  for (const key in value) if (value[key] !== undefined) result[key] = copy(value[key]);
  return result;
}

const refuse = (code, reason, name) => ({ code, body: { reason, message: reason, details: { name } } });

function merged(target, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

const fieldsOf = (map = {}) => Object.fromEntries(Object.keys(map).map((key) => [`f:${key}`, {}]));
const without = (map = {}, drop) => Object.fromEntries(Object.entries(map).filter(([key]) => !drop(key)));

/** With its last key a manager loses the map, since to hold an empty node is to hold that value whole. */
function losing(entry, isLost) {
  const { "f:data": held, ...others } = entry.fieldsV1;
  const left = without(held, isLost);
  return { ...entry, fieldsV1: Object.keys(left).length > 0 ? { ...others, "f:data": left } : others };
}

/** Managers are recorded only for ConfigMaps. An apply removes the data that only its manager held, and no longer names. */
function applied(live, body, manager) {
  const metadata = { ...live?.metadata, ...body.metadata };
  if (!body.data) return { ...body, metadata };
  const held = (live && appliedEntry(live, manager)?.fieldsV1["f:data"]) ?? {};
  const fieldsV1 = {
    "f:data": fieldsOf(body.data),
    "f:metadata": { "f:labels": fieldsOf(metadata.labels), "f:annotations": fieldsOf(metadata.annotations) },
  };
  const others = metadata.managedFields?.filter((entry) => entry.manager !== manager) ?? [];
  const isDropped = (key) => `f:${key}` in held && !others.some((entry) => entry.fieldsV1["f:data"]?.[`f:${key}`]);
  const isTaken = (field) => field in fieldsV1["f:data"] && body.data[field.slice(2)] !== live.data[field.slice(2)];
  metadata.managedFields = [
    { manager, operation: "Apply", fieldsV1 },
    ...others.map((entry) => losing(entry, isTaken)),
  ];
  return { ...live, ...body, metadata, data: { ...without(live?.data, isDropped), ...body.data } };
}

/** Whoever changes a value takes it from its manager. */
function patched(live, patch, manager = "kubectl-patch") {
  const next = merged(live, patch);
  if (!patch.data || !live.metadata.managedFields) return next;
  const changed = (field) => next.data[field.slice(2)] !== live.data[field.slice(2)];
  const managedFields = live.metadata.managedFields.flatMap((entry) =>
    entry.manager === manager ? [] : losing(entry, changed),
  );
  const held = live.metadata.managedFields.find((entry) => entry.manager === manager)?.fieldsV1["f:data"];
  const taken = without(fieldsOf(patch.data), (field) => !changed(field));
  managedFields.push({ manager, operation: "Update", fieldsV1: { "f:data": { ...held, ...taken } } });
  return merged(next, { metadata: { managedFields } });
}

/** Only what a pass sends: tests of metadata, and a new value for a field of it. Gives nothing if a test fails. */
function jsonPatched(live, operations) {
  const metadata = { ...live.metadata };
  for (const { op, path, value } of operations) {
    const field = path.split("/")[2];
    if (op === "add") metadata[field] = value;
    else if (op !== "test") throw new Error(`the model server has no JSON patch operation ${op}`);
    else if (!isDeepStrictEqual(metadata[field], value)) return undefined;
  }
  return { ...live, metadata };
}

/**
 * The API server's rules on versions, uids, finalizers and garbage collection, in memory, for one namespace. A real
 * one cannot run on a virtual clock; test/cluster holds the same code to the real rules.
 */
export function modelServer(clock) {
  const objects = new Map();
  const history = [];
  const listeners = new Set();
  const compactedTo = {};
  const absent = new Set();
  /** By uid, when an object last got a Warning Event. Of all Events, only notices are kept. */
  const warnedAt = new Map();
  const { policies, admit } = admission();
  let version = 1;

  const all = (plural) => [...objects].filter(([key]) => key.startsWith(`${plural}/`)).map(([, object]) => object);

  function collectGarbage() {
    const uids = new Set([...objects.values()].map(({ metadata }) => metadata.uid));
    for (const { metadata } of all("configmaps")) {
      if (metadata.ownerReferences?.every(({ uid }) => !uids.has(uid))) remove("configmaps", metadata.name);
    }
  }

  function store(plural, next, gone = next.metadata.deletionTimestamp && !next.metadata.finalizers?.length) {
    const key = `${plural}/${next.metadata.name}`;
    const old = objects.get(key);
    if (!gone && isDeepStrictEqual(old, next)) return { code: 200, body: copy(old) };
    const object = copy(next);
    const respecified =
      !isDeepStrictEqual(old?.spec, object.spec) ||
      old?.metadata.deletionTimestamp !== object.metadata.deletionTimestamp;
    object.metadata.resourceVersion = String(++version);
    object.metadata.uid ??= `uid-${version}`;
    if (object.spec && respecified) object.metadata.generation = (old?.metadata.generation ?? 0) + 1;
    if (gone) objects.delete(key);
    else objects.set(key, object);
    history.push({ plural, version, type: gone ? "DELETED" : old ? "MODIFIED" : "ADDED", object });
    for (const listener of listeners) listener(history.at(-1));
    if (gone || !old) clock.after(50, collectGarbage);
    return { code: 200, body: copy(object) };
  }

  function remove(plural, name) {
    const live = objects.get(`${plural}/${name}`);
    if (!live.metadata.finalizers?.length) return store(plural, live, true);
    return store(
      plural,
      merged(live, { metadata: { deletionTimestamp: "2030-01-01T00:00:00Z", deletionGracePeriodSeconds: 0 } }),
    );
  }

  function call({ verb, resource: { plural }, name, ...rest }) {
    if (plural === "events" && verb === "create") {
      if (rest.body.type === "Warning") warnedAt.set(rest.body.involvedObject.uid, clock.now());
      return { code: 201, body: {} };
    }
    if (absent.has(plural)) return refuse(404, "NotFound");
    if (verb === "list") {
      const items = all(plural).filter(({ metadata }) =>
        matches(parseSelector(rest.labelSelector ?? ""), metadata.labels),
      );
      return { code: 200, body: copy({ metadata: { resourceVersion: String(version) }, items }) };
    }
    const live = objects.get(`${plural}/${name}`);
    const body = rest.body && copy(rest.body);
    const { uid, resourceVersion } = verb === "delete" ? rest : (body?.metadata ?? {});
    if (!live && verb !== "create" && verb !== "apply") return refuse(404, "NotFound", name);
    if (verb === "get") return { code: 200, body: copy(live) };
    if (verb === "create" && live) return refuse(409, "AlreadyExists", name);
    if (uid && uid !== live?.metadata.uid && !rest.subresource)
      return refuse(
        verb === "patch" ? 422 : 409,
        verb === "patch" ? "metadata.uid: Invalid value" : "UID in precondition",
        name,
      );
    if (live && resourceVersion && resourceVersion !== live.metadata.resourceVersion)
      return refuse(409, "Conflict", name);
    if (verb === "delete") return remove(plural, name);
    if (verb === "create") return store(plural, body);
    if (verb === "apply") return store(plural, applied(live, body, rest.manager));
    if (Array.isArray(body)) {
      const next = jsonPatched(live, body);
      return next ? store(plural, next) : refuse(422, "Invalid", name);
    }
    const next = admit(
      plural,
      rest,
      live,
      patched(live, rest.subresource ? { status: body.status } : body, rest.manager),
    );
    return next ? store(plural, next) : refuse(403, "Forbidden", name);
  }

  function subscribe(plural, after, listener) {
    const filtered = (event) => event.plural === plural && event.version > Number(after) && listener(event);
    history.forEach(filtered);
    listeners.add(filtered);
    return () => listeners.delete(filtered);
  }

  return {
    call,
    subscribe,
    all,
    policies,
    absent,
    warnedAt,
    /** Installs or deletes a kind's CRD. Its objects go with it. */
    install(plural, installed) {
      if (installed) return absent.delete(plural);
      for (const { metadata } of all(plural)) remove(plural, metadata.name);
      absent.add(plural);
    },
    find: (plural, name) => objects.get(`${plural}/${name}`),
    /** No watch can be told of a change up to this version any more. */
    compact: (plural, upTo) => (compactedTo[plural] = Math.max(upTo, compactedTo[plural] ?? 0)),
    compacted: (plural, change) => change <= compactedTo[plural],
  };
}

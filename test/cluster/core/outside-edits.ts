// What someone else may do to a child. Each edit is small, since a large one would hide a change that goes unnoticed.
import { once } from "node:events";
import { request } from "node:https";
import fc from "fast-check";
import { inject } from "vitest";
import { requestFor } from "../../../shared/kube/request.js";
import { withMergePatch } from "../../../shared/runtime/json.js";

const valueAt = (root, path) => path.reduce((value, key) => value?.[key], root);
const pointer = (path) => path.map((key) => `/${String(key).replaceAll("/", "~1")}`).join("");

function pathsIn(value, path = []) {
  const entries = value && typeof value === "object" ? Object.entries(value) : [];
  return entries.flatMap(([key, inner]) => {
    const longer = [...path, Array.isArray(value) ? Number(key) : key];
    return [longer, ...pathsIn(inner, longer)];
  });
}

/** One of the paths that meet `test`, or the path given. */
function pick(object, at, test = () => true) {
  if (Array.isArray(at)) return at;
  const { apiVersion: _version, kind: _kind, status: _status, metadata = {}, ...content } = object;
  const { labels = {}, annotations = {}, finalizers = [] } = metadata;
  const paths = [...pathsIn(content), ...pathsIn({ labels, annotations, finalizers }, ["metadata"])].filter(test);
  return paths[at % paths.length] ?? ["metadata", "labels"];
}

/** An object with only one of the values of `other`. */
function partOf(other, at) {
  const path = pick(other, at, (each) => each.every((key) => typeof key === "string"));
  return path.reduceRight((value, key) => ({ [key]: value }), valueAt(other, path) ?? null);
}

/** The client has no verb for a PUT. */
async function put(target, object) {
  const { server, caData, adminToken } = inject("cluster");
  const headers = { authorization: `Bearer ${adminToken}`, "content-type": "application/json" };
  const outgoing = request(server + requestFor({ verb: "get", ...target }).path, {
    method: "PUT",
    ca: caData,
    headers,
  });
  const [response] = await once(outgoing.end(JSON.stringify(object)), "response");
  await once(response.resume(), "end");
}

/** Makes an edit. The API server may refuse it, as it may any edit. */
export function editFromOutside(admin, target, live, { how, at, other }) {
  const patch = (body) => admin.call({ verb: "patch", ...target, manager: "someone", body });
  const { apiVersion, kind } = live;
  const apply = (part) => {
    const body = { apiVersion, kind, ...part, metadata: { ...part.metadata, name: target.name } };
    return admin.call({ verb: "apply", ...target, manager: "applier", body });
  };
  const changeList = (change) => {
    const path = pick(live, at, (each) => Array.isArray(valueAt(live, each)));
    return patch([{ op: "replace", path: pointer(path), value: change([valueAt(live, path)].flat()) }]);
  };
  const edits = {
    merge: () => patch(partOf(other, at)),
    update: () => put(target, withMergePatch(live, partOf(other, at))),
    apply: () => apply(partOf(other, at)),
    applyAndRelease: () => apply(partOf(other, at)).then(() => apply({})),
    add: () => patch([{ op: "add", path: pointer(pick(other, at)), value: valueAt(other, pick(other, at)) }]),
    remove: () => patch([{ op: "remove", path: pointer(pick(live, at)) }]),
    reverse: () => changeList((items) => items.toReversed()),
    repeat: () => changeList((items) => [...items, ...items.slice(0, 1)]),
    forgetManagers: () => patch({ metadata: { managedFields: [{}] } }),
  };
  return edits[how]();
}

const HOW = ["merge", "update", "apply", "applyAndRelease", "add", "add", "remove", "remove", "reverse", "repeat"];

export const outsideEdit = (manifest) =>
  fc.record({ how: fc.constantFrom(...HOW, "forgetManagers"), at: fc.noBias(fc.nat(500)), other: manifest });

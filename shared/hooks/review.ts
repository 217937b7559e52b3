// Reads the API server's AdmissionReview, and writes the one that answers it.
import type { JsonPatchOperation } from "../author/context.js";
import type { KubeObject } from "../kube/object.js";
import { apiVersionOf } from "../kube/transport.js";
import type { Source } from "../protocol/description.js";
import { readPath } from "../runtime/json-path.js";
import { isRecord, toJson } from "../runtime/json.js";

export interface Admission {
  uid: string;
  operation: string;
  /** Left out if the request has no object, as for a deletion, or is for a subresource, such as the status. */
  object?: KubeObject;
  old?: KubeObject;
}

/** One reason to refuse an object. */
export interface Problem {
  path: string;
  message: string;
}

const MAX_PROBLEMS = 10;

/** The caller of a hook is anonymous, so this trusts nothing but the shape that it has checked. */
function objectOf(json: unknown, primary: Source, others: readonly string[], namespace: unknown): KubeObject {
  const { kind, resource, namespaced } = primary;
  const apiVersions = [resource.version, ...others].map((version) => apiVersionOf({ ...resource, version }));
  const apiVersion = apiVersions.find((each) => isRecord(json) && each === json.apiVersion);
  if (!isRecord(json) || json.kind !== kind || !apiVersion || !isRecord(json.metadata))
    throw new Error(`the AdmissionReview is not for a ${kind} of ${apiVersions.join(" or ")}`);
  const name = typeof json.metadata.name === "string" ? json.metadata.name : "";
  const home = namespaced && typeof namespace === "string" ? namespace : undefined;
  // With no namespace, the hook's reads would reach all of them.
  if (namespaced && !home) throw new Error(`the AdmissionReview of a ${kind} names no namespace`);
  // A new object lacks its uid and version, which `Submitted` tells the author.
  const metadata = { ...json.metadata, name, namespace: home } as KubeObject["metadata"];
  return { ...json, apiVersion, kind, metadata };
}

/**
 * Throws unless `review` is about the kind of `primary`, in its version or one of the `others`. No error quotes the
 * review, which may hold a Secret.
 */
export function readAdmission(review: unknown, primary: Source, others: readonly string[] = []): Admission {
  const request = isRecord(review) ? review.request : undefined;
  if (!isRecord(request) || typeof request.uid !== "string" || typeof request.operation !== "string")
    throw new Error("not an AdmissionReview: it needs request.uid and request.operation");
  const { uid, operation, namespace } = request;
  if (request.subResource || (operation !== "CREATE" && operation !== "UPDATE")) return { uid, operation };
  const old = operation === "UPDATE" ? objectOf(request.oldObject, primary, others, namespace) : undefined;
  return { uid, operation, object: objectOf(request.object, primary, others, namespace), old };
}

export function listProblems(problems: readonly Problem[]): string {
  const shown = problems.slice(0, MAX_PROBLEMS).map(({ path, message }) => `${path}: ${message}`);
  const more = problems.length - shown.length;
  return shown.join("; ") + (more > 0 ? `; and ${more} more` : "");
}

/** An answer needs nothing of its question but the uid. */
type Asked = Pick<Admission, "uid">;

function answer({ uid }: Asked, response: object): object {
  return { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid, ...response } };
}

export function allowed(
  admission: Asked,
  { patch = [], warnings = [] }: { patch?: JsonPatchOperation[]; warnings?: string[] } = {},
): object {
  return answer(admission, {
    allowed: true,
    ...(patch.length > 0 && { patchType: "JSONPatch", patch: Buffer.from(toJson(patch)).toString("base64") }),
    ...(warnings.length > 0 && { warnings }),
  });
}

/** The patch in an answer that `allowed` made. */
export function patchIn(review: object): JsonPatchOperation[] {
  const patch = readPath(review, ["response", "patch"]);
  // `allowed` wrote it from such a list.
  return typeof patch === "string" ? (JSON.parse(Buffer.from(patch, "base64").toString()) as JsonPatchOperation[]) : [];
}

/** It has the form of the API server's own refusals, so that clients show each field's path. */
export function refused(admission: Admission, problems: readonly Problem[], warnings: string[]): object {
  const { kind, metadata } = admission.object ?? {};
  const causes = problems
    .slice(0, MAX_PROBLEMS)
    .map(({ path, message }) => ({ reason: "FieldValueInvalid", field: path, message }));
  const details = { kind, name: metadata?.name, causes };
  return answer(admission, {
    allowed: false,
    status: { code: 422, reason: "Invalid", message: listProblems(problems), details },
    ...(warnings.length > 0 && { warnings }),
  });
}

/** Turns away a request that is for no hook, as the probe of a URL is. */
export function turnedAway(admission: Asked, message: string): object {
  return answer(admission, { allowed: false, status: { code: 400, message } });
}

/** The hook gave no verdict, so the write does not go through. Clients send a request again after some other codes. */
export function failed(admission: Asked, message: string): object {
  return answer(admission, { allowed: false, status: { code: 500, reason: "InternalError", message } });
}

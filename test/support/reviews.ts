/** An AdmissionReview as the API server sends it. With `old`, it is for an update. */
export const reviewOf = (object, old, request = {}) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: {
    uid: "review-1",
    operation: old ? "UPDATE" : "CREATE",
    namespace: object.metadata.namespace,
    object,
    oldObject: old ?? null,
    ...request,
  },
});

/** The response in a hook's answer, with its patch decoded. */
export function responseOf({ response }) {
  return {
    ...response,
    ...(response.patch && { patch: JSON.parse(Buffer.from(response.patch, "base64").toString()) }),
  };
}

export const ALLOWED = { uid: "review-1", allowed: true };

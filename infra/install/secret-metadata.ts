import { Secret } from "../../shared/kube/builtin-kinds.js";
import { isKubeObject } from "../../shared/kube/object.js";
import { formatFieldSelector } from "../../shared/kube/selector.js";
import { apiVersionOf, succeeded, type Transport } from "../../shared/kube/transport.js";
import { sameResource } from "../../shared/protocol/permission.js";
import { readPath } from "../../shared/runtime/json-path.js";

/**
 * Answers a `get` of a Secret with its metadata alone, which takes a list by name. An account that may not list gets
 * the whole Secret. The annotations must not be shown either way, since `kubectl apply` keeps the data in one.
 */
export function withoutSecretData(transport: Transport): Transport {
  return {
    async call(call, signal) {
      if (call.verb !== "get" || !sameResource(call.resource, Secret.resource)) return transport.call(call, signal);
      const { resource, namespace, name } = call;
      const fieldSelector = formatFieldSelector({ "metadata.name": name });
      const listed = await transport.call(
        { verb: "list", resource, namespace, fieldSelector, metadataOnly: true },
        signal,
      );
      if (listed.code === 403) return transport.call(call, signal);
      if (!succeeded(listed)) return listed;
      const [item] = [readPath(listed.body, ["items"])].flat();
      if (!isKubeObject(item)) return { code: 404, body: { reason: "NotFound", details: { name } } };
      return { code: 200, body: { apiVersion: apiVersionOf(resource), kind: Secret.kind, metadata: item.metadata } };
    },
  };
}

import { createSecureContext } from "node:tls";
import { Secret } from "../../shared/kube/builtin-kinds.js";
import { bodyOf, causeOf, isAbsent } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import type { Call, Transport } from "../../shared/kube/transport.js";
import { INSTALL } from "../install/names.js";
import { keySetsOf, keysSchema, type Keys } from "./keys.js";

const FIELD = "keys.json";
/** No controller's name has a dot in it, so no controller's manager is called this. */
export const MANAGER = "rouse.webhook";

export interface StoredKeys {
  /** Left out if there are none yet, or they are mangled. */
  keys?: Keys;
  /** Resolves to false if another replica has written since this read. */
  replace(keys: Keys): Promise<boolean>;
}

export type KeyStore = () => Promise<StoredKeys>;

/** For a process that shares its address with no other. Its keys end with it. */
export function memoryStore(): KeyStore {
  let keys: Keys | undefined;
  return async () => ({ keys, replace: async (next) => Boolean((keys = next)) });
}

/** An error here could quote a key, so what cannot be used counts as missing. */
function parseKeys(base64 = ""): Keys | undefined {
  try {
    const keys = keysSchema.parse(JSON.parse(atob(base64)));
    for (const { certificate, key } of keySetsOf(keys)) createSecureContext({ cert: certificate, key });
    return keys;
  } catch {
    return undefined;
  }
}

/** Keeps the keys in a Secret, which all replicas share. */
export function secretStore(transport: Transport, namespace: string, name: string, signal?: AbortSignal): KeyStore {
  const target = { resource: Secret.resource, namespace, name };
  async function write(keys: Keys, resourceVersion: string | undefined): Promise<boolean> {
    const data = { [FIELD]: btoa(JSON.stringify(keys)) };
    const metadata = resourceVersion ? { resourceVersion } : { name, labels: { [INSTALL.label]: namespace } };
    const verb = resourceVersion ? "patch" : "create";
    const call: Call = { verb, ...target, manager: MANAGER, body: { metadata, data } };
    const reply = await transport.call(call, signal);
    if (verb === "create" && [403, 404].includes(reply.code)) {
      const fix = 'apply "rouse render" again, or outside a cluster use "rouse run --install-crds"';
      throw new Error(`cannot create the Secret ${namespace}/${name} for the hooks' keys: ${causeOf(reply)}; ${fix}`);
    }
    if (reply.code !== 409) bodyOf(call, reply);
    return reply.code !== 409;
  }
  return async () => {
    const call: Call = { verb: "get", ...target };
    const reply = await transport.call(call, signal);
    const secret = isAbsent(reply) ? undefined : bodyOf<KubeObject & { data?: Record<string, string> }>(call, reply);
    return { keys: parseKeys(secret?.data?.[FIELD]), replace: (keys) => write(keys, secret?.metadata.resourceVersion) };
  };
}

import { Secret } from "../../../shared/kube/builtin-kinds.js";
import { bodyOf, isAbsent } from "../../../shared/kube/errors.js";
import type { Call, Transport } from "../../../shared/kube/transport.js";
import type { Scope } from "./scope.js";

/** A Secret of the install, decoded: empty if it is absent, and `undefined` if this account may not read it. */
export async function secretData(
  transport: Transport,
  { installNamespace: namespace }: Scope,
  name: string,
): Promise<Record<string, string> | undefined> {
  const call: Call = { verb: "get", resource: Secret.resource, namespace, name };
  const reply = await transport.call(call);
  if (reply.code === 403) return undefined;
  const { data = {} } = isAbsent(reply) ? {} : bodyOf<{ data?: Record<string, string> }>(call, reply);
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, Buffer.from(text, "base64").toString()]));
}

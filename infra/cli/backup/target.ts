// The cluster that is being restored: the calls that a restore makes, and its check that every kind is there.
import { ApiError, bodyOf, isAbsent, isNotInstalled } from "../../../shared/kube/errors.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import {
  apiVersionOf,
  resourceName,
  succeeded,
  type Call,
  type Resource,
  type Transport,
} from "../../../shared/kube/transport.js";
import { RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { resourceOf, typeOf, type Entry } from "./file.js";
import { itemsAt } from "./reader.js";
import { CRD_TYPE } from "./selection.js";

/** It does not begin with `rouse-`, which would make it a controller's. */
export const MANAGER = "rouse.restore";

export interface Place {
  resource: Resource;
  namespace?: string;
  name: string;
}

export function placeOf(entry: Entry): Place {
  const { namespace, name } = entry.object.metadata;
  return { resource: resourceOf(entry), namespace, name };
}

export const send = async (transport: Transport, call: Call): Promise<KubeObject> =>
  bodyOf<KubeObject>(call, await transport.call(call));

export async function find(transport: Transport, place: Place): Promise<KubeObject | undefined> {
  const call: Call = { verb: "get", ...place };
  const reply = await transport.call(call);
  return isAbsent(reply) ? undefined : bodyOf<KubeObject>(call, reply);
}

export const isRefusal = (error: unknown, code: number): boolean => error instanceof ApiError && error.code === code;

/** Throws, naming every such kind, if the cluster lacks one and the backup does not bring its CRD. */
export async function checkKinds(transport: Transport, entries: readonly Entry[]): Promise<void> {
  const brought = entries.filter((entry) => typeOf(entry) === CRD_TYPE).map(({ object }) => object.metadata.name);
  const resources = entries.flatMap((entry) => [resourceOf(entry), ...(entry.states ? [RECEIPTS] : [])]);
  const problems: string[] = [];
  for (const resource of new Map(resources.map((each) => [resourceName(each), each])).values()) {
    const call: Call = { verb: "discover", group: resource.group, version: resource.version };
    const reply = await transport.call(call);
    if (!succeeded(reply) && reply.code !== 404) throw new ApiError(call, reply);
    if (itemsAt(reply.body, "resources").some((each) => readPath(each, ["name"]) === resource.plural)) continue;
    const name = resourceName(resource);
    if (!isNotInstalled(await transport.call({ verb: "list", resource, limit: 1, metadataOnly: true })))
      problems.push(`${name} is not served as ${apiVersionOf(resource)}, in which it was saved`);
    else if (!brought.includes(name)) problems.push(`the CRD ${name} is not installed`);
  }
  if (problems.length > 0)
    throw new Error(`nothing was restored: ${problems.join("; ")}. Install the CRDs that the old cluster had`);
}

// Gets a saved claim's volume ready, so that the restored claim is bound to its old data and is not given an empty one.
import { PersistentVolume } from "../../../shared/kube/builtin-kinds.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import type { Transport } from "../../../shared/kube/transport.js";
import { readPath, withPath } from "../../../shared/runtime/json-path.js";
import { bodyFor } from "./bodies.js";
import type { Entry } from "./file.js";
import { find, isRefusal, MANAGER, send } from "./target.js";

const POLICY = ["spec", "persistentVolumeReclaimPolicy"];
const NEW_VOLUMES = "or pass --new-volumes for an empty one";

export function volumeNameOf({ object }: Entry): string | undefined {
  const name = readPath(object, ["spec", "volumeName"]);
  return typeof name === "string" ? name : undefined;
}

async function create(transport: Transport, saved: Entry, dryRun: boolean): Promise<string> {
  const { name } = saved.object.metadata;
  // The old cluster may still use the disk, and deleting the restored claim must not delete it.
  const body = Object(withPath(bodyFor(saved), POLICY, "Retain"));
  if (!dryRun)
    await send(transport, { verb: "create", resource: PersistentVolume.resource, name, manager: MANAGER, body });
  const made = `with its old volume ${name}, which is registered again with the reclaim policy Retain`;
  if (readPath(saved.object, POLICY) !== "Delete") return made;
  return `${made}; the policy was Delete, so the disk is gone if the old claim was deleted`;
}

/** Call this before the claim is created. It says what becomes of the volume, and throws if the claim cannot have it. */
export async function prepareVolume(
  transport: Transport,
  claim: Entry,
  saved: Entry | undefined,
  dryRun = false,
): Promise<string | undefined> {
  const name = volumeNameOf(claim);
  if (!name) return undefined;
  const place = { resource: PersistentVolume.resource, name };
  let live: KubeObject | undefined;
  try {
    live = await find(transport, place);
  } catch (error) {
    if (!isRefusal(error, 403)) throw error;
    return `it stays Pending until an administrator makes the volume ${name} available to it`;
  }
  if (!live) return saved ? create(transport, saved, dryRun) : `it stays Pending until there is a volume ${name}`;

  const holder = (key: string): unknown => readPath(live, ["spec", "claimRef", key]);
  const { metadata } = claim.object;
  if (holder("name") && (holder("name") !== metadata.name || holder("namespace") !== metadata.namespace))
    throw new Error(
      `its volume ${name} belongs to the claim ${holder("namespace")}/${holder("name")}; free it, ${NEW_VOLUMES}`,
    );
  if (live.metadata.deletionTimestamp || (holder("uid") && readPath(live, POLICY) === "Delete"))
    throw new Error(`Kubernetes is deleting its volume ${name}; wait until that has gone, ${NEW_VOLUMES}`);
  if (holder("uid") && !dryRun) {
    // A released volume waits for the uid of a claim that has gone. It stays reserved for a claim of that name.
    const { resourceVersion } = live.metadata;
    const body = { metadata: { resourceVersion }, spec: { claimRef: { uid: null, resourceVersion: null } } };
    await send(transport, { verb: "patch", ...place, manager: MANAGER, body });
  }
  return `with its old volume ${name}`;
}

// The CRD's part in a migration: whether one is safe to start, and the retiring of old versions at its end.
import { hash } from "node:crypto";
import { bodyOf } from "../../../shared/kube/errors.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import type { Call, Transport } from "../../../shared/kube/transport.js";
import { pause, systemClock } from "../../../shared/runtime/clock.js";
import { needsConversionHook } from "../../../shared/schema/versions.js";
import { crdFor, type CustomResourceDefinition } from "../../../shared/schema/crd.js";
import type { ResourceDefinition } from "../../../shared/schema/definition.js";
import { isSame } from "../../../shared/schema/losses.js";
import { CRDS } from "../../install/crds.js";

export type LiveCrd = KubeObject & Pick<CustomResourceDefinition, "spec"> & { status: { storedVersions: string[] } };

const STORAGE_WITHIN_MS = 30_000;
const RETIRE_TRIES = 5;

export const crdNameOf = ({ plural, group }: ResourceDefinition): string => `${plural}.${group}`;
export const storedVersionOf = ({ storedVersion, version }: ResourceDefinition): string => storedVersion ?? version;

export async function readCrd(transport: Transport, definition: ResourceDefinition): Promise<LiveCrd | undefined> {
  const call: Call = { verb: "get", resource: CRDS, name: crdNameOf(definition) };
  const reply = await transport.call(call);
  return reply.code === 404 ? undefined : bodyOf<LiveCrd>(call, reply);
}

function describeVersions({ spec }: Pick<CustomResourceDefinition, "spec">): string {
  const described = spec.versions.map(({ name, served, storage }) => {
    const notes = [storage && "stored", !served && "not served"].filter(Boolean);
    return notes.length > 0 ? `${name} (${notes.join(", ")})` : name;
  });
  return described.sort().join(", ");
}

/** Why the objects cannot safely be rewritten with this code, if they cannot. */
export function refusalOf(definition: ResourceDefinition, live: LiveCrd): string | undefined {
  if (live.metadata.deletionTimestamp) return "its CRD is being deleted";
  const wanted = crdFor(definition);
  const fix = "install this code and its CRD first, or run the command from the code that is installed";
  const [here, there] = [wanted, live].map(describeVersions);
  if (here !== there) return `the cluster has ${there}, and the code here has ${here}; ${fix}`;
  if (!needsConversionHook(definition)) return undefined;
  if (live.spec.conversion?.strategy !== "Webhook")
    return "its CRD has no conversion webhook, so objects would be stored in the new version with their old fields; install the CRD together with the function";
  const differing = wanted.spec.versions.find(
    ({ name, schema }) => !isSame(schema, live.spec.versions.find((each) => each.name === name)?.schema),
  );
  return differing && `the cluster's schema of ${differing.name} is not that of the code here; ${fix}`;
}

/** An API server learns of a new stored version a moment after the CRD has changed. Its discovery says when it has. */
export async function untilStoring(transport: Transport, definition: ResourceDefinition): Promise<void> {
  const { group, version, kind, plural } = definition;
  const stored = storedVersionOf(definition);
  const expected = hash("sha256", `${group}/${stored}/${kind}`, "buffer").toString("base64", 0, 8);
  const call: Call = { verb: "discover", group, version };
  for (const ends = Date.now() + STORAGE_WITHIN_MS; Date.now() < ends; await pause(systemClock, 100)) {
    const reply = await transport.call(call);
    if (reply.code === 404) continue;
    const { resources } = bodyOf<{ resources: { name: string; storageVersionHash?: string }[] }>(call, reply);
    const found = resources.find(({ name }) => name === plural);
    if (found && (found.storageVersionHash ?? expected) === expected) return;
  }
  throw new Error(`the API server does not yet store ${stored}; check the conditions of the CRD, and run this again`);
}

/** Says that no object is stored in another version. That holds only if the CRD is as it was when the rewriting began. */
export async function retireOthers(
  transport: Transport,
  definition: ResourceDefinition,
  began: LiveCrd,
): Promise<void> {
  for (let tries = 1; ; tries++) {
    const live = await readCrd(transport, definition);
    if (live?.metadata.uid !== began.metadata.uid || live.metadata.generation !== began.metadata.generation)
      throw new Error("its CRD changed during the migration; run this again");
    const { name, resourceVersion } = live.metadata;
    const body = { metadata: { resourceVersion }, status: { storedVersions: [storedVersionOf(definition)] } };
    const call: Call = { verb: "patch", resource: CRDS, name, subresource: "status", body };
    const reply = await transport.call(call);
    if (reply.code !== 409 || tries === RETIRE_TRIES) return void bodyOf(call, reply);
  }
}

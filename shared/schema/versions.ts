// The rules for a resource's versions.
import { readPath } from "../runtime/json-path.js";
import type { OtherVersion, ResourceDefinition } from "./definition.js";

/** The field of a status that keeps what only other versions' statuses have. */
export const KEPT_IN_STATUS = "otherVersions";

const SETTINGS = ["spec", "status", "served", "deprecated", "columns", "scale", "selectableFields"];
const MAX_WARNING_BYTES = 256;

/** Gives `undefined` for the main version, and for a name that the resource does not have. */
export function otherVersion({ versions = {} }: ResourceDefinition, name: string): OtherVersion | undefined {
  return Object.hasOwn(versions, name) ? versions[name] : undefined;
}

export const hasVersion = (definition: ResourceDefinition, name: string): boolean =>
  name === definition.version || otherVersion(definition, name) !== undefined;

/** Whether the author's schema of a status has a field `receipts`, which is then not Rouse's. */
export const ownsReceipts = (status: unknown): boolean =>
  readPath(status, ["_zod", "def", "shape", "receipts"]) !== undefined;

/** Throws on the first thing that is wrong with `versions` or `storedVersion`, saying what is expected. */
export function checkVersions(definition: ResourceDefinition): void {
  const { kind, version, versions = {}, storedVersion = version } = definition;
  const refuse = (problem: string): never => {
    throw new Error(`Resource ${kind}: ${problem}.`);
  };
  if (Array.isArray(versions))
    refuse("versions must be an object with a key for each version, such as { v1beta1: {} }");
  for (const [name, other] of Object.entries(versions)) {
    const at = `versions.${name}`;
    if (name === version) refuse(`${name} is the main version, so leave it out of versions`);
    if (typeof other !== "object" || !other) refuse(`${at} must be an object, which is {} if only the name differs`);
    const unknown = Object.keys(other).find((key) => !SETTINGS.includes(key));
    if (unknown) refuse(`${at} has no option ${unknown}. It takes ${SETTINGS.join(", ")}`);
    for (const part of ["spec", "status"] as const) {
      const given = other[part];
      if (given && !(given.schema && typeof given.toMain === "function" && typeof given.fromMain === "function"))
        refuse(`${at}.${part} must be { schema, toMain, fromMain }. Leave it out if it is the same as in ${version}`);
    }
    if (other.status && ownsReceipts(other.status.schema) !== ownsReceipts(definition.status))
      refuse(`only one of ${name} and ${version} has a status field named receipts. Give it to both, or to neither`);
    const { deprecated } = other;
    if (
      typeof deprecated === "string" &&
      (!/^\P{C}+$/u.test(deprecated) || Buffer.byteLength(deprecated) > MAX_WARNING_BYTES)
    )
      refuse(`${at}.deprecated must be true, or one line of 1 to ${MAX_WARNING_BYTES} bytes`);
  }
  if (!hasVersion(definition, storedVersion)) {
    const names = [version, ...Object.keys(versions)].join(", ");
    refuse(`the storedVersion ${JSON.stringify(storedVersion)} must be one of its versions: ${names}`);
  }
}

/** Whether the API server must call the function to convert. It need not if the versions differ only in name. */
export function needsConversionHook({ versions = {} }: ResourceDefinition): boolean {
  return Object.values(versions).some((other) => Boolean(other?.spec ?? other?.status));
}

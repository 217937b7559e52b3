import { defineKind, defineResource, z } from "rouse";
import { RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { crdFor } from "../../../shared/schema/crd.js";

/** A kind under another project's CRD, which has no field for receipts and treats the conditions as one value. */
export const Alien = defineResource({
  group: "test.rouse.dev",
  version: "v1",
  kind: "Alien",
  spec: z.object({ value: z.string().default("one") }),
  status: z.object({ value: z.string(), count: z.int() }),
});

export const Receipt = defineKind()({ ...RECEIPTS, kind: "Receipt" });

/** A kind whose CRD keeps receipts, and prunes any other field of the status that it does not know. */
export const Strict = defineResource({ ...Alien.definition, kind: "Strict", plural: "stricts" });

/** The shared sandbox installs them at its start, as the API server takes 30 s to accept a new kind as an owner. */
export function alienCrds() {
  const crds = [Alien, Strict].map(({ definition }) => crdFor(definition));
  const statuses = crds.map(({ spec }) => spec.versions[0].schema.openAPIV3Schema.properties.status);
  for (const status of statuses) delete status["x-kubernetes-preserve-unknown-fields"];
  const { properties } = statuses[0];
  delete properties.receipts;
  delete properties.conditions["x-kubernetes-list-type"];
  delete properties.conditions["x-kubernetes-list-map-keys"];
  return crds;
}

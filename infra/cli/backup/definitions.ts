// Puts back one of Rouse's CRDs as `rouse crds` would print it, so that the install can be applied over it later.
import type { KubeObject } from "../../../shared/kube/object.js";
import { ONLY_IF_ABSENT, type Transport } from "../../../shared/kube/transport.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import type { CustomResourceDefinition } from "../../../shared/schema/crd.js";
import { applyCrd } from "../../install/apply-crd.js";
import { conversionAddressOf, convertedAt, CRDS, untilDiscovered } from "../../install/crds.js";
import { serviceAddress } from "../../install/hooks.js";
import { itemsAt } from "./reader.js";

/** The saved address of a conversion webhook is the old cluster's. Objects in the stored version need no conversion. */
export async function createCrd(transport: Transport, saved: KubeObject, installNamespace: string): Promise<void> {
  const { name, labels, annotations } = saved.metadata;
  const metadata = { name, labels, annotations, resourceVersion: ONLY_IF_ABSENT };
  const crd: CustomResourceDefinition = Object({ ...saved, metadata, status: undefined });
  const body = conversionAddressOf(crd) ? convertedAt(crd, serviceAddress(installNamespace)) : crd;
  await applyCrd(transport, { verb: "apply", resource: CRDS, name, body });
}

export async function untilCrdServed(transport: Transport, saved: KubeObject): Promise<void> {
  const text = (...path: string[]): string => String(readPath(saved, ["spec", ...path]));
  const served = itemsAt(saved, "spec", "versions").filter((each) => readPath(each, ["served"]));
  const stored = served.find((each) => readPath(each, ["storage"])) ?? served[0];
  if (!stored) return;
  const version = String(readPath(stored, ["name"]));
  await untilDiscovered(transport, { group: text("group"), version, plural: text("names", "plural") });
}

import { randomBytes } from "node:crypto";
import { defineController, defineResource, z } from "rouse";
import { CONFIGURATIONS } from "../../../infra/install/hooks.js";
import { readObject } from "../../../infra/webhook/targets.js";

/** A CRD has one address for its conversion, so each test defines its own, in a group of its own. */
export function defineDial({ versioned = true } = {}) {
  const v1alpha1 = {
    spec: {
      schema: z.object({ amount: z.int() }),
      toMain: ({ amount }) => ({ level: amount }),
      fromMain: ({ level }) => ({ amount: level }),
    },
  };
  const group = `g${randomBytes(4).toString("hex")}.webhook.test`;
  const spec = z.object({ level: z.int(), unit: z.string().optional() });
  const base = { group, version: "v1", kind: "Dial", spec, status: z.object({ level: z.int() }) };
  const Dial = defineResource({ ...base, ...(versioned && { versions: { v1alpha1 } }) });
  const resource = { ...Dial.resource, version: "v1alpha1" };
  return {
    Dial,
    OldDial: { kind: "Dial", apiVersion: `${group}/v1alpha1`, namespaced: true, resource },
    /** The resource after its old version has been retired. */
    RetiredDial: defineResource(base),
    crd: `dials.${group}`,
  };
}

export const dialController = (Dial, options) =>
  defineController({
    name: "dial",
    for: Dial,
    default(dial) {
      dial.spec.unit ??= "volts";
    },
    validate(dial, ctx) {
      if (dial.spec.level > 1000) ctx.refuse("spec.level", "is too high");
    },
    reconcile(dial, ctx) {
      ctx.status.level = dial.spec.level;
    },
    ...options,
  });

export const readConfiguration = (transport, type, name) => readObject(transport, CONFIGURATIONS[type].resource, name);

/** A resource at the first step of a version change: it is still stored as v1alpha1, and v1 has a field with a default. */
export function defineChangingDial() {
  const { Dial, OldDial, crd } = defineDial();
  const spec = Dial.definition.spec.extend({ tier: z.string().default("basic") });
  return { Dial: defineResource({ ...Dial.definition, spec, storedVersion: "v1alpha1" }), OldDial, crd };
}

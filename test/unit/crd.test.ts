import { describe, expect, it } from "vitest";
import { z } from "zod";
import { crdFor } from "../../shared/schema/crd.js";
import type { ResourceDefinition } from "../../shared/schema/definition.js";
import { field } from "../../shared/schema/field.js";

const website: ResourceDefinition = {
  group: "example.com",
  version: "v1",
  kind: "Website",
  plural: "websites",
  scope: "Namespaced",
  spec: z.object({ image: z.string() }),
};

const versionOf = (changes: Partial<ResourceDefinition>) => crdFor({ ...website, ...changes }).spec.versions[0];
const rootOf = (changes: Partial<ResourceDefinition>) => versionOf(changes).schema.openAPIV3Schema;

describe("crdFor", () => {
  it("gives a labelled CRD with a status subresource, as plain JSON", () => {
    const crd = crdFor({ ...website, shortNames: ["ws"], categories: ["all"] });
    expect(crd).toStrictEqual(JSON.parse(JSON.stringify(crd)));
    expect(crd).toMatchObject({
      metadata: { name: "websites.example.com", labels: { "app.kubernetes.io/managed-by": "rouse" } },
      spec: {
        names: {
          kind: "Website",
          listKind: "WebsiteList",
          singular: "website",
          shortNames: ["ws"],
          categories: ["all"],
        },
        versions: [{ name: "v1", served: true, storage: true, subresources: { status: {} } }],
      },
    });
  });

  it("adds conditions, observedGeneration and receipts to a status, and requires none of its fields", () => {
    const status = rootOf({ status: z.object({ url: z.string() }) }).properties?.status;
    expect(Object.keys(status?.properties ?? {})).toEqual(["url", "conditions", "observedGeneration", "receipts"]);
    expect(status?.required).toBeUndefined();
    expect(rootOf({}).properties?.status?.properties?.conditions).toMatchObject({
      "x-kubernetes-list-map-keys": ["type"],
      items: { required: ["type", "status"], "x-kubernetes-preserve-unknown-fields": true },
    });
  });

  it("defaults the spec where an empty one is valid, and requires it otherwise", () => {
    const spec = z.object({ image: z.string().optional() });
    expect(rootOf({ spec }).properties?.spec?.default).toEqual({});
    expect(rootOf({ spec }).required).toBeUndefined();
    expect(rootOf({}).required).toEqual(["spec"]);
    expect(rootOf({ spec: field.rule(spec, "has(self.image)", "needs an image") }).required).toEqual(["spec"]);
  });

  it("shows Ready, Reason and Age unless columns are given", () => {
    expect(versionOf({}).additionalPrinterColumns.map(({ name }) => name)).toEqual(["Ready", "Reason", "Age"]);
    const url = { name: "URL", jsonPath: ".status.url" };
    expect(versionOf({ columns: [url] }).additionalPrinterColumns).toEqual([{ ...url, type: "string" }]);
  });

  it.each<[Partial<ResourceDefinition>, string]>([
    [{ group: "example" }, 'the group "example" must be a lower-case domain with at least one dot'],
    [{ group: "web.k8s.io" }, "which Kubernetes reserves"],
    [{ group: `${"a".repeat(250)}.com` }, "at most 253 characters"],
    [{ kind: "website" }, 'the kind "website" must be'],
    [{ plural: "Websites" }, 'the plural "Websites" must be'],
    [{ version: "1.0" }, 'the version "1.0" must be'],
    [{ shortNames: ["w_s"] }, 'the short name "w_s" must be'],
    [{ columns: [{ name: "URL", jsonPath: "status.url" }] }, "the jsonPath of column URL"],
    [{ spec: z.string() }, "Website.spec: must be an object"],
    [{ status: z.object({ at: z.date() }) }, "Website.status.at: a CRD cannot express z.date()"],
  ])("says what is wrong with a bad definition (%#)", (changes, message) => {
    expect(() => crdFor({ ...website, ...changes })).toThrow(message);
  });
});

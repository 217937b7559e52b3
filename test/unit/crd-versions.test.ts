import { defineController, defineResource, field, z } from "rouse";
import { describe, expect, test } from "vitest";
import { entryMover } from "../../infra/cli/migrate/managed-fields.js";
import { preflight } from "../../infra/cli/preflight.js";
import { applyCrd } from "../../infra/install/apply-crd.js";
import { CRDS } from "../../infra/install/crds.js";
import { converterFor } from "../../shared/schema/converter.js";
import { crdFor } from "../../shared/schema/crd.js";
import { compile } from "./types-compiler.js";

const base = {
  group: "example.com",
  version: "v1",
  kind: "App",
  spec: z.object({ replicas: z.int(), tier: z.string(), ports: z.array(z.object({ port: z.int() })) }),
  status: z.object({ replicas: z.int(), selector: z.string() }),
};
const definitionWith = (changes) => defineResource({ ...base, ...changes }).definition;
const versionsOf = (changes) => crdFor(definitionWith(changes)).spec.versions;
const same = (value) => value;
const resized = { schema: z.object({ size: z.int() }), toMain: same, fromMain: same };
const scale = { spec: ".spec.replicas", status: ".status.replicas" };

describe("the CRD", () => {
  test("has each version, the stored one first unless it is not served", () => {
    const versions = { v1alpha1: { served: false }, v1beta1: { deprecated: "Use v1" }, v1beta2: { deprecated: true } };
    const all = versionsOf({ versions, storedVersion: "v1beta1" });
    expect(all.map(({ schema, subresources, additionalPrinterColumns, ...rest }) => rest)).toEqual([
      { name: "v1beta1", served: true, storage: true, deprecated: true, deprecationWarning: "Use v1" },
      { name: "v1", served: true, storage: false },
      { name: "v1alpha1", served: false, storage: false },
      { name: "v1beta2", served: true, storage: false, deprecated: true },
    ]);
    expect(versionsOf({ versions, storedVersion: "v1alpha1" })[0].name).toBe("v1");
  });

  test("gives another version the main one's scale and selectable fields, unless it says otherwise", () => {
    const versions = { v1beta1: {}, v1alpha1: { spec: resized, scale: false, selectableFields: [] } };
    const [, beta, alpha] = versionsOf({ scale, selectableFields: ["spec.tier"], versions });
    expect([beta.subresources.scale, beta.selectableFields]).toEqual([
      { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" },
      [{ jsonPath: ".spec.tier" }],
    ]);
    expect([alpha.subresources, alpha.selectableFields]).toEqual([{ status: {} }, undefined]);
  });

  const nine = [..."abcdefghi"];
  const withStatus = (shape) => ({ versions: { v2: { status: { ...resized, schema: z.object(shape) } } } });
  test.each([
    [{ versions: ["v2"] }, "versions must be an object with a key for each version"],
    [{ versions: { v1: {} } }, "v1 is the main version, so leave it out of versions"],
    [{ versions: { V2: {} } }, 'the version "V2" must be'],
    [{ versions: { v2: true } }, "versions.v2 must be an object"],
    [{ versions: { v2: { storage: true } } }, "versions.v2 has no option storage"],
    [{ versions: { v2: { spec: z.object({}) } } }, "versions.v2.spec must be { schema, toMain, fromMain }"],
    [{ versions: { v2: { deprecated: "a\nb" } } }, "versions.v2.deprecated must be true, or one line"],
    [withStatus({ at: z.date() }), "App.versions.v2.status.at: a CRD cannot express"],
    [withStatus({ receipts: z.int() }), "only one of v2 and v1 has a status field named receipts"],
    [withStatus({ otherVersions: z.int() }), "status.otherVersions: Rouse needs this name"],
    [{ storedVersion: "v2" }, 'the storedVersion "v2" must be one of its versions: v1'],
    [{ scale: { spec: ".spec.replicas" } }, "in scale, two paths are needed"],
    [{ scale: { ...scale, spec: ".spec.size" } }, ".spec.size is not in the schema: .spec has replicas, tier, ports"],
    [{ scale: { ...scale, spec: ".status.replicas" } }, "must be a path of field names under .spec,"],
    [{ scale: { ...scale, selector: ".status.replicas" } }, "must be of type string, and is of type integer"],
    [{ scale, versions: { v2: { spec: resized } } }, "Give versions.v2 its own scale, or false"],
    [{ selectableFields: [".metadata.name"] }, "under .spec or .status"],
    [{ selectableFields: [".spec.ports.port"] }, "leads through the list .spec.ports"],
    [{ selectableFields: [".spec.ports"] }, "must be of type string or integer or boolean"],
    [
      { spec: z.record(z.string(), z.string()), selectableFields: nine.map((name) => `.spec.${name}`) },
      "there are 9 fields, and Kubernetes allows 8",
    ],
  ])("is refused with its cause (%#)", (changes, message) => {
    expect(() => versionsOf(changes)).toThrow(message);
  });

  test("is installed without its selectable fields where the API server does not know them", async () => {
    const stored = [];
    const message = ".spec.versions[0].selectableFields: field not declared in schema";
    const call = async ({ body }) =>
      body.spec.versions[0].selectableFields ? { code: 500, body: { message } } : (stored.push(body), { code: 200 });
    const body = crdFor(definitionWith({ selectableFields: [".spec.tier"] }));
    await applyCrd({ call }, { verb: "apply", resource: CRDS, name: body.metadata.name, body });
    expect(stored).toEqual([crdFor(definitionWith({}))]);
  });
});

test("a start at a version that the cluster does not serve says how to change a version", async () => {
  const message = "the cluster serves apps.example.com at v1alpha1, and not at v1";
  const call = async () => ({ code: 404, body: { reason: "NotServed", message } });
  const { description } = defineController({ name: "app", for: defineResource(base), reconcile() {} });
  await expect(preflight({ call }, [{ name: "app", controllers: [description] }], ["forwarder"])).rejects.toThrow(
    `${message}; if the version has changed, keep the old one under "versions"`,
  );
});

describe("managedFields that are moved to another version", () => {
  const definition = definitionWith({
    spec: z.object({ scaling: z.object({ replicas: z.int(), mode: z.string() }), tags: field.set(z.string()) }),
    versions: {
      v0: {
        spec: {
          schema: z.object({ size: z.int(), legacy: z.string(), tags: field.set(z.string()) }),
          toMain: ({ size, tags }) => ({ scaling: { replicas: size, mode: "fixed" }, tags }),
          fromMain: ({ scaling, tags }) => ({ size: scaling?.replicas, tags }),
        },
      },
    },
  });
  const entry = (manager, version, spec, more) => ({
    manager,
    operation: "Update",
    apiVersion: `example.com/${version}`,
    fieldsV1: { "f:spec": spec, ...more },
  });
  function moved(...managedFields) {
    const spec = { size: 1, legacy: "x", tags: ["a", "b"] };
    const old = { apiVersion: "example.com/v0", metadata: { managedFields }, spec };
    return entryMover(definition, "v1")(converterFor(definition)(old, "v1"));
  }

  test("hold what their own fields convert to, and nothing that is another's or made up", () => {
    const tagged = { "f:tags": { 'v:"b"': {} } };
    const kept = { "f:metadata": { "f:annotations": { "f:kept.rouse.dev/v0.legacy": {} } } };
    expect(moved(entry("a", "v0", { "f:size": {} }), entry("b", "v0", { ...tagged, "f:legacy": {} }))).toEqual([
      entry("a", "v1", { "f:scaling": { "f:replicas": {} } }),
      entry("b", "v1", tagged, kept),
    ]);
  });

  test("join the same writer's entry of that version", () => {
    expect(moved(entry("a", "v0", { "f:size": {} }), entry("a", "v1", { "f:scaling": { "f:mode": {} } }))).toEqual([
      entry("a", "v1", { "f:scaling": { "f:replicas": {}, "f:mode": {} } }),
    ]);
  });

  test("keep the fields of the same name if their version has left the code", () => {
    const tagged = { "f:tags": { 'v:"a"': {} } };
    expect(moved(entry("a", "v9", { ...tagged, "f:count": {} }))).toEqual([entry("a", "v1", tagged)]);
  });
});

test("the types of conversions flow from the schemas, and a wrong conversion does not compile", () => {
  const program = (toMain, more = "") => `
    import { defineResource, z } from "rouse";
    export const App = defineResource({
      group: "example.com", version: "v1", kind: "App",
      spec: z.object({ replicas: z.int(), limits: z.object({ cpu: z.string() }).optional() }),
      status: z.object({ ready: z.boolean() }),
      versions: {
        v1beta1: { deprecated: true },
        v1alpha2: { status: { schema: z.object({ phase: z.string() }), toMain: ({ phase }) => ({ ready: phase === "Up" }),
          fromMain: ({ ready }) => ({ phase: ready ? "Up" : "Down" }) } },
        v1alpha1: { ${more} spec: { schema: z.object({ size: z.int(), box: z.object({ cpu: z.string() }) }), toMain: ${toMain},
          fromMain: ({ replicas, limits }) => ({ size: replicas, box: limits }) } },
      },
    });`;
  const right = "({ size, box }) => ({ replicas: size, limits: { cpu: box?.cpu } })";
  const sources = {
    right: program(right),
    forgotten: program("() => ({})"),
    mistyped: program("({ size }) => ({ replicas: String(size) })"),
    unknown: program("({ count }) => ({ replicas: count })"),
    unguarded: program("({ size, box }) => ({ replicas: size, limits: { cpu: box.cpu } })"),
    misspelt: program(right, "serve: false,"),
  };
  const { errorsIn } = compile(sources);
  const errors = Object.fromEntries(Object.keys(sources).map((name) => [name, errorsIn(name).join("\n")]));
  expect(errors).toEqual({
    right: "",
    forgotten: expect.stringContaining("Property 'replicas' is missing"),
    mistyped: expect.stringContaining("'string' is not assignable to type 'number'"),
    unknown: expect.stringContaining("Property 'count' does not exist"),
    unguarded: "'box' is possibly 'undefined'.",
    misspelt: expect.stringContaining("'serve' does not exist"),
  });
  expect(Object.values(errors).filter((text) => text.length > 400)).toEqual([]);
});

import { ConfigMap, defineController, defineResource, Deployment, field, Namespace, Secret, z } from "rouse";
import { describe, expect, test } from "vitest";
import { localDelivery } from "../../shared/delivery/local/send.js";
import { hostFunction } from "../../shared/pass/hosted.js";
import { logTo } from "../../shared/runtime/log.js";
import { ALLOWED, responseOf, reviewOf } from "../support/reviews.js";

const Site = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Site",
  spec: z.object({
    image: z.string().optional(),
    replicas: z.int().default(1),
    host: field.checkedInPass(z.string().refine((host) => !host.includes("_"), "no underscores")).optional(),
    ports: z.array(z.object({ port: z.int(), name: z.string().optional() })).optional(),
  }),
});

const objectOf = (kind, body = {}, metadata = {}) =>
  kind.of({ ...body, metadata: { name: "a", namespace: kind.namespaced ? "home" : undefined, ...metadata } });
const site = (spec = {}, metadata = {}) => objectOf(Site, { spec }, metadata);

/** A controller's hooks on `local`. Each read gets `found`. */
function hooksOf(options, found) {
  const [calls, logs] = [[], []];
  const controller = defineController({ name: "site", for: Site, reconcile() {}, ...options });
  const call = async (made) => (
    calls.push(made),
    { code: 200, body: made.verb === "list" ? { items: [found] } : found }
  );
  const log = logTo((level, message, fields) => logs.push({ level, message, fields }));
  const { hook } = localDelivery(hostFunction("test", controller, "one"), { transport: { call }, settings: {}, log });
  const send = (type, review) => hook({ type, controller: "site", cluster: "edge", review }, AbortSignal.timeout(9000));
  const asking = (type) => (object, old, request) => send(type, reviewOf(object, old, request)).then(responseOf);
  return { calls, logs, send, default: asking("default"), validate: asking("validate") };
}

describe("default", () => {
  test("patches only what the hook changed, and keeps what the schema does not know", async () => {
    const hooks = hooksOf({
      default({ spec, metadata }) {
        spec.image ??= "nginx";
        spec.ports[1].name ??= "tls";
        (metadata.labels ??= {}).tier ??= "web";
        metadata.annotations["example.com/a~b"] = "set";
        delete metadata.annotations.old;
      },
    });
    const ports = [{ port: 80 }, { port: 443, unknown: true }];
    expect((await hooks.default(site({ ports, unknown: 1 }, { annotations: { old: "1", kept: "2" } }))).patch).toEqual([
      { op: "add", path: "/spec/ports/1/name", value: "tls" },
      { op: "add", path: "/spec/image", value: "nginx" },
      { op: "remove", path: "/metadata/annotations/old" },
      { op: "add", path: "/metadata/annotations/example.com~1a~0b", value: "set" },
      { op: "add", path: "/metadata/labels", value: { tier: "web" } },
    ]);
  });

  test("keeps an item's unknown fields when another is put before it", async () => {
    const hooks = hooksOf({ default: ({ spec }) => void spec.ports.unshift({ port: 1 }) });
    expect((await hooks.default(site({ ports: [{ port: 80, unknown: true }] }))).patch).toEqual([
      { op: "replace", path: "/spec/ports", value: [{ port: 1 }, { port: 80, unknown: true }] },
    ]);
  });

  test("leaves a spec that fails its schema to the checks that follow", async () => {
    const hooks = hooksOf({ default: ({ spec }) => void (spec.image = "nginx") });
    expect(await hooks.default(site({ replicas: "two" }))).toEqual(ALLOWED);
  });

  test.each([
    ["renames the object", ({ metadata }) => void (metadata.name = "b"), "default changed /metadata/name"],
    ["sets the status", (object) => void (object.status = {}), "default changed /status"],
    ["breaks the schema", ({ spec }) => void (spec.replicas = 0.5), "default made the spec invalid: spec.replicas"],
    ["sets what is no JSON", ({ spec }) => void (spec.replicas = 1n), "spec.replicas is a BigInt"],
    ["returns its changes", () => ({ spec: { image: "nginx" } }), "must change its argument in place"],
  ])("fails with the cause when it %s", async (_, hook, cause) => {
    const { allowed, status } = await hooksOf({ default: hook }).default(site());
    expect([allowed, status.code, status.message]).toEqual([false, 500, expect.stringContaining(cause)]);
  });
});

describe("validate", () => {
  test("refuses with each field's path, warns, and sees the operation, the old object and the defaults", async () => {
    const hooks = hooksOf({
      default: ({ spec }) => void (spec.image ??= "nginx"),
      validate({ spec }, ctx) {
        ctx.warn(`${ctx.operation} of\n${spec.image} in ${ctx.cluster}`);
        if (spec.replicas >= (ctx.old?.spec.replicas ?? 0)) return;
        ctx.refuse("spec.replicas", "cannot shrink");
        ctx.refuse("spec.image", "is wrong too");
      },
    });
    expect(await hooks.validate(site())).toEqual({ ...ALLOWED, warnings: ["create of nginx in edge"] });
    const { allowed, status, warnings } = await hooks.validate(site({ replicas: 0 }), site());
    expect([allowed, status.code, warnings]).toEqual([false, 422, ["update of nginx in edge"]]);
    expect(status.message).toBe("spec.replicas: cannot shrink; spec.image: is wrong too");
    expect(status.details.causes.map((cause) => cause.field)).toEqual(["spec.replicas", "spec.image"]);
  });

  test("refuses what only the pass's schema would catch, and only warns if the stored object has that fault", async () => {
    const hooks = hooksOf({ validate() {} });
    const message = "spec.host: no underscores";
    expect((await hooks.validate(site({ host: "a_b" }), site())).status.message).toBe(message);
    const edited = await hooks.validate(site({ host: "a_b", replicas: 0 }), site({ host: "a_b" }));
    expect(edited).toEqual({ ...ALLOWED, warnings: [message] });
  });

  test.each([
    ["returns false", () => false, "validate must call ctx.refuse(path, message)"],
    ["refuses with no path", (_, ctx) => ctx.refuse("too many"), "ctx.refuse(path, message) must be text"],
    ["reads an undeclared kind", (_, ctx) => ctx.get(Secret, "a"), 'add it to the controller\'s "reads"'],
    ["reads another namespace", (_, ctx) => ctx.get(ConfigMap, "a", { namespace: "b" }), "does not reach it"],
    ["tries to write", (_, ctx) => ctx.apply(ConfigMap.of({ metadata: { name: "a" } })), "apply is not a function"],
  ])("fails with the cause, and calls nothing, when it %s", async (_, validate, cause) => {
    const hooks = hooksOf({ owns: [ConfigMap], validate });
    expect((await hooks.validate(site())).status).toMatchObject({ code: 500, message: expect.stringContaining(cause) });
    expect(hooks.calls).toEqual([]);
  });

  test.each([
    ["is no review", { kind: "Pod" }, "not an AdmissionReview"],
    ["is for another kind", reviewOf(objectOf(ConfigMap)), "is not for a Site of example.com/v1"],
    ["names no namespace", reviewOf(site(), undefined, { namespace: "" }), "names no namespace"],
  ])("rejects a request that %s", async (_, review, cause) => {
    await expect(hooksOf({ validate() {} }).send("validate", review)).rejects.toThrow(cause);
  });
});

describe("a hook that objects to everything", () => {
  const objecting = (kind = Site) =>
    hooksOf({
      for: kind,
      default: ({ metadata }) => void (metadata.labels = { ...metadata.labels, seen: "yes" }),
      validate: (_, ctx) => ctx.refuse("spec", "no"),
    });
  const stored = { resourceVersion: "1", finalizers: ["rouse.dev/site", "example.com/other"] };
  const going = { ...stored, deletionTimestamp: "2026-01-01T00:00:00Z" };
  const annotated = (key) => site({}, { ...stored, annotations: { [key]: "true" } });

  test.each([
    ["a receipt in an annotation", annotated("receipt.rouse.dev/site")],
    ["a write of the status", site({ image: "b" }, stored), site({}, stored), { subResource: "status" }],
    ["a status that is no subresource", { ...site({}, stored), status: { ready: true } }],
    ["a pause", annotated("rouse.dev/paused")],
    ["a resume", site({}, stored), annotated("rouse.dev/paused")],
    ["a poke", annotated("rouse.dev/poked")],
    ["a rewrite that changes nothing", site({}, { ...stored, managedFields: [{ manager: "migration" }] })],
    ["the addition of a finalizer", site({}, stored), site()],
    ["the removal of a finalizer", site({}, { finalizers: ["example.com/other"] })],
    ["the last write to a terminating object", site({ image: "b" }, { ...going, finalizers: [] }), site({}, going)],
    ["an orphaning", site({}, stored), site({}, { ...stored, ownerReferences: [{ uid: "u" }] })],
    ["a deletion", site(), site(), { operation: "DELETE", object: null }],
  ])("lets through %s", async (...[, object, old = site({}, stored), request]) => {
    const hooks = objecting();
    expect([await hooks.default(object, old, request), await hooks.validate(object, old, request)]).toEqual([
      ALLOWED,
      ALLOWED,
    ]);
  });

  test.each([
    ["another annotation", annotated("example.com/note"), site({}, stored)],
    ["an edit that also pauses", { ...annotated("rouse.dev/paused"), spec: { image: "b" } }, site({}, stored)],
    ["an edit that also takes a finalizer from a living object", site({ image: "b" }), site({}, stored)],
  ])("still judges %s", async (_, object, old) => {
    expect((await objecting().validate(object, old)).status.message).toBe("spec: no");
  });

  test.each([
    ["labels", Deployment.labelled({ on: "1" }), { labels: { on: "1" } }, { labels: { on: "0" } }],
    ["any value of an annotation", Deployment.annotated("on"), { annotations: { on: "" } }, {}],
    ["an annotation", Deployment.annotated({ on: "1" }), { annotations: { on: "1" } }, { annotations: { on: "0" } }],
    ["a name", Namespace.named("b"), { name: "b" }, {}],
    ["a namespace", Deployment.in("b"), { namespace: "b" }, {}],
  ])("judges only the objects of a built-in kind that it selects by %s", async (_, kind, inside, outside) => {
    const { validate } = objecting(kind);
    expect((await validate(objectOf(kind, {}, inside))).status.message).toBe("spec: no");
    expect(await validate(objectOf(kind, {}, outside))).toEqual(ALLOWED);
  });
});

describe("a Secret's data is in no reply or log line", () => {
  const PASSWORD = 'hunter2 is "quoted" only in part by JSON.parse';
  const data = { password: btoa(PASSWORD), pin: btoa("42") };
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify({ data }) };
  const secret = objectOf(Secret, { data }, { annotations });
  const expectNoData = (...seen) => expect(JSON.stringify(seen)).not.toMatch(new RegExp(`hunter2|${data.password}`));

  test("when validate quotes all that it read of one", async () => {
    async function validate(_, ctx) {
      const [got, [listed]] = await Promise.all([ctx.get(Secret, "a"), ctx.list(Secret)]);
      ctx.refuse("spec", `${got.keys} ${listed.keys} ${JSON.stringify([got, listed])}`);
    }
    const response = await hooksOf({ reads: [Secret], validate }, secret).validate(site());
    expect(response.status.message).toMatch(/^spec: password,pin password,pin .*"name":"a"/);
    expectNoData(response);
  });

  test.each([
    [
      "copies from one that it read",
      Site,
      site(),
      async ({ spec }, ctx) => void (spec.image = (await ctx.get(Secret, "a")).data.password),
    ],
    ["copies from the primary", Secret, secret, (own) => void (own.metadata.labels = own.data)],
    ["adds to the primary's data", Secret, secret, (own) => void (own.data = { more: "eA==" })],
  ])("when default %s", async (_, kind, object, hook) => {
    const response = await hooksOf({ for: kind, reads: [Secret], default: hook }, secret).default(object);
    expect(response.status.message).toContain("cannot read or set a Secret's data");
    expectNoData(response);
  });

  test("when default annotates one", async () => {
    const hook = ({ metadata, keys }) => void (metadata.annotations = { ...metadata.annotations, keys: keys.join() });
    expect((await hooksOf({ for: Secret, default: hook }).default(secret)).patch).toEqual([
      { op: "add", path: "/metadata/annotations/keys", value: "password,pin" },
    ]);
  });

  test("when validate quotes the one that it judges, or the one that it replaces", async () => {
    function validate(own, ctx) {
      ctx.refuse("data.password", `${atob(own.data.password)} is weak, as is ${atob(own.data.pin)}, unlike 1429`);
      ctx.warn(`${JSON.stringify(atob(own.data.password))} ${JSON.stringify(own)} was ${atob(ctx.old.data.password)}`);
    }
    const old = objectOf(Secret, { data: { password: btoa("the-old-one") } });
    const response = await hooksOf({ for: Secret, validate }).validate(secret, old);
    expect(response.status.message).toBe("data.password: *** is weak, as is ***, unlike 1429");
    expect(response.warnings[0]).toMatch(/^"\*\*\*" .* was \*\*\*$/);
    expectNoData(response);
  });

  test("when validate throws an error that quotes the one that it judges", async () => {
    const hooks = hooksOf({ for: Secret, validate: (own) => JSON.parse(atob(own.data.password)) });
    const response = await hooks.validate(secret);
    expect([response.status.message, hooks.logs[0].fields.error]).toEqual(
      Array(2).fill(expect.stringContaining("not valid JSON")),
    );
    expectNoData(response, hooks.logs);
  });
});

test("a change to nothing but kubectl's record of the manifest is not judged", async () => {
  const hooks = hooksOf({ validate: (_, ctx) => ctx.refuse("spec", "is wrong") });
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "{}" };
  expect(await hooks.validate(site({}, { annotations }), site())).toEqual(ALLOWED);
});

describe("a write in another version", () => {
  const ports = z.array(z.object({ port: z.int(), name: z.string().optional() }));
  const Moved = defineResource({
    ...Site.definition,
    versions: {
      v1alpha1: {
        spec: {
          schema: z.object({ picture: z.string().optional(), ports }),
          toMain: ({ picture, ports }) => ({ image: picture, ports: ports.slice() }),
          fromMain: ({ image, ports }) => ({ picture: image, ports }),
        },
      },
    },
  });
  const older = (spec, metadata) => ({ ...site(spec, metadata), apiVersion: "example.com/v1alpha1" });

  test("is judged in the main version, and patched in its own", async () => {
    const hooks = hooksOf({
      for: Moved,
      default({ spec, metadata }) {
        spec.image ??= "nginx";
        spec.ports[0].name ??= "web";
        delete metadata.annotations?.["example.com/a~b"];
      },
      validate: ({ spec }, ctx) => ctx.warn(`${ctx.old.spec.image} to ${spec.image}`),
    });
    const ports = [{ port: 80 }];
    expect((await hooks.default(older({ ports }, { annotations: { "example.com/a~b": "1" } }))).patch).toEqual([
      { op: "add", path: "/spec/ports/0/name", value: "web" },
      { op: "add", path: "/spec/picture", value: "nginx" },
      { op: "remove", path: "/metadata/annotations/example.com~1a~0b" },
    ]);
    const { warnings } = await hooks.validate(older({ ports, picture: "b" }), older({ ports, picture: "a" }));
    expect(warnings).toEqual(["a to b"]);
  });

  test("is refused with the cause if it cannot be converted, unless it is exempt", async () => {
    const hooks = hooksOf({ for: Moved, validate() {} });
    const { allowed, status } = await hooks.validate(older({}));
    expect([allowed, status.message]).toEqual([false, expect.stringContaining("spec.toMain threw TypeError")]);
    expect(hooks.logs).toMatchObject([{ message: "a hook failed", fields: { error: status.message } }]);
    expect(await hooks.validate(older({}), older({}, { finalizers: ["example.com/a"] }))).toEqual(ALLOWED);
  });
});

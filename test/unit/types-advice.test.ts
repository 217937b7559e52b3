import { expect, test } from "vitest";
import { compile } from "./types-compiler.js";

const USUAL = "for: Site, owns: [Service], reads: [ConfigMap], peeks: [Pod]";
const WILD = 'for: Site, owns: [kindsIn("apps"), allKinds(), Service]';

const controllerThat = (statement, declarations = USUAL) => `
  import * as rouse from "rouse";
  import { allKinds, ConfigMap, defineController, Deployment, Job, kindsIn, Namespace, Pod, Secret, Service } from "rouse";
  import type { AnyKind, Context, Live, Manifest } from "rouse";
  import { Certificate, metadata, Site, Untyped } from "./kinds.js";
  import chart from "./chart.yaml";
  export default defineController({ name: "site", ${declarations}, async reconcile(primary, ctx) { ${statement} } });`;

const KINDS = `
  import { defineKind, defineResource, z } from "rouse";
  const identity = { group: "example.com", version: "v1", plural: "things" };
  export const Site = defineResource({ ...identity, kind: "Site", spec: z.object({ mode: z.enum(["a", "b"]) }) });
  export const Certificate = defineKind<{ spec: { secretName: string; more?: object } }>()({ ...identity, kind: "Certificate" });
  export const Untyped = defineKind()({ ...identity, kind: "Untyped" });
  export const metadata = { name: "a" };`;

/** A mistake, what the compiler says of it, and the controller's declarations if they are not the usual ones. */
const MISTAKES = [
  ["await ctx.apply(Deployment.of({ metadata }))", "add Deployment to owns in defineController"],
  ["await ctx.apply(Service.of({ metadata }))", "add Service to owns in defineController", "for: Site"],
  ["await ctx.ensure(ConfigMap.of({ metadata }))", "add ConfigMap to owns in defineController"],
  ["await ctx.apply(chart[0]!)", "add kindsIn(group) or allKinds() to owns"],
  ["await ctx.apply(Service)", "pass one manifest of a kind in owns, as Service.of({ metadata }) makes it"],
  ["await ctx.apply([Service.of({ metadata })])", "ctx.applySet takes a list"],
  ["await ctx.applySet([...chart, Secret.of({ metadata })])", "add Secret to owns in defineController"],
  ["await ctx.applySet(chart)", "add the kinds of these manifests to owns in defineController", "for: Site"],
  ["await ctx.prune(ConfigMap)", "add ConfigMap to owns in defineController"],
  ["await ctx.prune(allKinds())", "add that kindsIn() or allKinds() to owns in defineController"],
  ['await ctx.get(Secret, "a")', "add Secret to reads in defineController"],
  ["await ctx.list(Deployment)", "add Deployment to reads in defineController"],
  ['await ctx.get(Pod, "a")', "Pod is only in peeks: use ctx.peek, or move it to reads"],
  ['await ctx.get("ConfigMap", "a")', "the kind itself, such as Secret, and not its name"],
  ["await ctx.peek(Secret)", "add Secret to peeks in defineController"],
  ['await ctx.get(allKinds(), "a")', "kindsIn() and allKinds() cannot be read", WILD],
  ['await ctx.list(kindsIn("apps"))', "kindsIn() and allKinds() cannot be read", WILD],
  ['await ctx.get(Deployment, "a")', "add Deployment to reads in defineController", WILD],
  ["void ctx", "kindsIn() and allKinds() go only in owns", "for: Site, reads: [allKinds()]"],
  ["return ctx.apply(Service.of({ metadata }))", "reconcile returns nothing, or ctx.wait(): await the last call"],
  ["return { requeue: true }", "use ctx.wakeIn or ctx.again for another pass"],
  ['Pod.fields("sepc")', "this kind has no field sepc"],
  ['Site.fields("spec.mdoe")', "spec has no field mdoe"],
  ['Pod.fields("spec", "status.conditions[type=Ready].staus")', "status.conditions[] has no field staus"],
  ['Pod.fields("status.conditions[typ=Ready].status")', "the items of status.conditions have no field typ"],
  ['Pod.fields("status.conditions.status")', "status.conditions is a list: choose an item before status"],
  ['Pod.fields("status.conditions[0]")', "[0] is no part of a path"],
  ['Pod.fields("spec[name=a]")', "spec is not a list"],
  ['Pod.fields("spec.")', "a name is missing after spec"],
  [`Pod.fields('metadata.lables["example.com/tier"]')`, "metadata has no field lables"],
  ['Pod.fields("metadata.labels.example.com/tier")', "a key with a dot in it needs brackets and double quotes"],
];
const PEEK_BY_NAME = 'await ctx.peek(Secret, "a")';

const patterns = `
  await rouse.runOnce(ctx, Job.of({ metadata }), { key: "a", done: undefined });
  await rouse.syncReferences(ctx, { kind: ConfigMap, users: Pod, userFinalizer: "a", prefix: "b", claim: () => ({ suffix: "", names: [] }) });
  rouse.reportSpec(ctx, {});
  const any: Context<AnyKind> = ctx;`;
const anyKind = (kind) => `for: ${kind}, owns: [Job], patches: [ConfigMap], peeks: [Pod]`;

const CORRECT = {
  "a Deployment as the primary": [`primary.spec?.replicas?.toFixed(); ${patterns}`, anyKind("Deployment")],
  "a labelled Namespace as the primary": [
    `primary.status?.phase; ${patterns}`,
    anyKind('Namespace.labelled({ a: "b" })'),
  ],
  "an annotated Secret as the primary": [
    "primary.data?.a?.trim(); ctx.status.copies = 1",
    'for: Secret.annotated("a")',
  ],
  "another project's kind as the primary": ["primary.spec.secretName.trim()", "for: Certificate"],
  "any manifest under a wildcard": [
    `(await ctx.apply(chart[0]!)).metadata.uid.trim();
     (await ctx.apply(Deployment.of({ metadata }))).status?.replicas?.toFixed();
     await ctx.apply({ apiVersion: "v1", kind: "Other", metadata, spec: {} });
     await ctx.applySet([...chart, Secret.of({ metadata })]);
     await Promise.all([ctx.prune(kindsIn("apps")), ctx.prune(Deployment), ctx.get(Service, "a")]);`,
    WILD,
  ],
  "a manifest that is written out": [
    'await ctx.apply({ apiVersion: "example.com/v1", kind: "Site", metadata, spec: { mode: "a" } }); await ctx.applySet(chart)',
    "for: Site, owns: [Site]",
  ],
  "a choice of kinds, and a wait": [
    'if (!(await ctx.get(Math.random() ? Service : ConfigMap, "a"))) return ctx.wait("A", "B", ""); await ctx.peek(Service)',
  ],
  "a helper for any kind": [
    `function use<K extends AnyKind>(given: Context<typeof Site, K, unknown, K>, kind: K, child: Manifest<K>): Promise<Live<K>[]> {
       void [given.get(kind, "a"), given.peek(kind), given.prune(kind), given.apply(child), given.applySet([child])];
       defineController({ name: "a", for: kind, reads: [kind.fields("spec")], reconcile: async (_, c) => void c.list(kind) });
       return given.list(kind);
     }
     const whole: Context = ctx;`,
  ],
  "a helper that takes its types from the methods of a context": [
    `type Ctx = Context<typeof Site, typeof Service | typeof ConfigMap, unknown, typeof Service>;
     const put = (c: Ctx, child: Parameters<Ctx["apply"]>[0]) => [c.apply(child), c.ensure(child), child.spec?.ports];
     const once = (c: Ctx, ...call: Parameters<Ctx["ensure"]>) => c.ensure(...call);
     const all = (c: Ctx, ...call: Parameters<Ctx["applySet"]>) => c.applySet(...call);
     const get = (c: Ctx, ...call: Parameters<Ctx["get"]>): ReturnType<Ctx["get"]> => c.get(...call);
     const read = (c: Ctx, kind: Parameters<Ctx["list"]>[0] & Parameters<Ctx["peek"]>[0]) => [c.list(kind), c.peek(kind)];
     const prune = (c: Ctx, kind: Parameters<Ctx["prune"]>[0]) => c.prune(kind);
     const paths: Parameters<typeof Pod.fields> = ["spec"];
     const child = Service.of({ metadata });
     void [put(ctx, child), once(ctx, child), all(ctx, [child]), read(ctx, Service), prune(ctx, Service)];
     const found: "Service" | "ConfigMap" | undefined = (await get(ctx, ConfigMap, "a"))?.kind;
     const made = (service: Awaited<ReturnType<Ctx["apply"]>>) => service.spec?.ports;
     // @ts-expect-error The parameter is no wider than what the context owns.
     prune(ctx, ConfigMap);`,
  ],
  "each form of path": [
    `Pod.fields("spec", 'metadata.labels["example.com/tier"]', "status.conditions[type=Ready].status", "metadata.labels.app");
     Pod.fields("spec.containers[name=a.b].resources.limits.cpu", String(1), \`metadata.labels["\${String(1)}"]\`);
     Site.fields("status.conditions[type=Ready]"); Certificate.fields("spec.more.any.thing"); Untyped.fields("a.b[c=d].e");`,
  ],
};

const { errorsIn } = compile({
  kinds: KINDS,
  peek: controllerThat(PEEK_BY_NAME),
  custom: controllerThat("await ctx.list(Certificate)"),
  choice: controllerThat("await ctx.list(Math.random() ? Service : Certificate)"),
  ...Object.fromEntries(
    MISTAKES.map(([statement, , declared], index) => [`wrong ${index}`, controllerThat(statement, declared)]),
  ),
  ...Object.fromEntries(Object.entries(CORRECT).map(([name, program]) => [name, controllerThat(...program)])),
});

test.each(MISTAKES.map(([statement, advice], index) => [statement, advice, index]))(
  "%s gets one short error that says: %s",
  (_statement, advice, index) => {
    const errors = errorsIn(`wrong ${index}`);
    expect(errors).toEqual([expect.stringContaining(advice)]);
    expect(errors[0].length).toBeLessThan(250);
  },
);

test("a peek by name, whose error quotes two signatures, has the fix near its start", () => {
  const [error] = errorsIn("peek");
  expect(error.slice(0, 120)).toContain("add Secret to peeks in defineController");
  expect(error.length).toBeLessThan(700);
});

test.each(["custom", "choice"])("an error that spells out a custom kind's fields names it too: %s", (name) => {
  const [error] = errorsIn(name);
  expect(error).toContain("add Certificate to reads in defineController");
  expect(error.length).toBeLessThan(500);
});

test.each(Object.keys(CORRECT))("%s compiles", (name) => expect(errorsIn(name)).toEqual([]));

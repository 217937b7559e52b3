import { defineController, Namespace, Secret } from "rouse";

/** On a Secret, it names an audience. On a Namespace, the label of the same name says which audience it is in. */
const AUDIENCE = "mirror.example.com/audience";

export default defineController({
  name: "mirror",
  // Whoever can annotate a Secret here can put it into other namespaces, so only one namespace is trusted with that.
  for: Secret.in("shared-secrets").annotated(AUDIENCE),
  owns: [Secret.anywhere()],
  reads: [Namespace.fields("metadata.labels")],
  async reconcile({ metadata, type, data }, ctx) {
    const audience = await ctx.list(Namespace, { labels: { [AUDIENCE]: metadata.annotations?.[AUDIENCE] ?? "" } });
    const copies = audience
      .filter((each) => each.metadata.name !== metadata.namespace && !each.metadata.deletionTimestamp)
      .map((each) => Secret.of({ metadata: { namespace: each.metadata.name, name: metadata.name }, type, data }));
    const outcomes = await ctx.applySet(copies);
    ctx.status.copies = outcomes.filter(({ object }) => object).length;
  },
});

import { defineController, defineResource, field, kindsIn, Namespace, parseDuration, timestamp, z } from "rouse";
// Made by `helm template shop chart > rendered.yaml`.
import rendered from "./rendered.yaml";

export const Preview = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Preview",
  spec: z.object({ image: z.string().min(1), lifetime: field.duration().default("24h") }),
  status: z.object({ namespace: z.string(), expiresAt: field.timestamp() }),
});

const withImage = (image: string): typeof rendered =>
  JSON.parse(JSON.stringify(rendered), (key, value) => (key === "image" ? image : value));

export default defineController({
  name: "preview",
  for: Preview,
  owns: [kindsIn("").anywhere(), kindsIn("apps").anywhere()],
  deletes: [Preview],
  async reconcile(preview, ctx) {
    const { metadata, spec } = preview;
    const expiresAt = new Date(Date.parse(metadata.creationTimestamp) + parseDuration(spec.lifetime));
    if (ctx.now >= expiresAt) return ctx.delete(preview);
    ctx.wakeAt(expiresAt);

    const namespace = `preview-${metadata.namespace}-${metadata.name}`;
    Object.assign(ctx.status, { namespace, expiresAt: timestamp(expiresAt) });
    await ctx.applySet([Namespace.of({ metadata: { name: namespace } }), ...withImage(spec.image)], { namespace });
  },
});

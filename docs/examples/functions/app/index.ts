import { defineController, defineResource, Deployment, isRolledOut, labelValue, z } from "rouse";

const image = z.string().min(1);
const count = z.int().min(0).default(1);

/** An App was first released as v1alpha1, in which `replicas` was called `size`. Manifests of both versions apply. */
export const App = defineResource({
  group: "example.com",
  version: "v1",
  kind: "App",
  spec: z.object({ image, replicas: count }),
  status: z.object({ replicas: z.int(), selector: z.string() }),
  scale: { spec: ".spec.replicas", status: ".status.replicas", selector: ".status.selector" },
  versions: {
    v1alpha1: {
      deprecated: "example.com/v1alpha1 App is deprecated: use example.com/v1, where size is called replicas",
      spec: {
        schema: z.object({ image, size: count }),
        toMain: ({ size, ...rest }) => ({ ...rest, replicas: size }),
        fromMain: ({ replicas, ...rest }) => ({ ...rest, size: replicas }),
      },
      scale: { spec: ".spec.size", status: ".status.replicas", selector: ".status.selector" },
    },
  },
});

export default defineController({
  name: "app",
  for: App,
  owns: [Deployment],
  async reconcile({ metadata: { name }, spec: { image, replicas } }, ctx) {
    const labels = { "example.com/app": labelValue(name) };
    const template = { metadata: { labels }, spec: { containers: [{ name: "app", image }] } };
    const spec = { replicas, selector: { matchLabels: labels }, template };
    const deployment = await ctx.apply(Deployment.of({ metadata: { name }, spec }));
    ctx.status.replicas = deployment.status?.replicas ?? 0;
    ctx.status.selector = `example.com/app=${labelValue(name)}`;
    ctx.condition("Available", isRolledOut(deployment));
  },
});

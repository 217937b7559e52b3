import { ConfigMap, defineController, defineResource, z } from "rouse";

const Wide = defineResource({
  group: "bench.rouse.dev",
  version: "v1",
  kind: "Wide",
  spec: z.object({ value: z.string(), children: z.int() }),
  status: z.object({ value: z.string() }),
});

/** Awaits each child in turn, as a first draft would. An edit to `value` changes none of them. */
export default defineController({
  name: "wide",
  for: Wide,
  owns: [ConfigMap],
  async reconcile({ metadata, spec }, ctx) {
    for (let index = 0; index < spec.children; index++) {
      await ctx.apply(ConfigMap.of({ metadata: { name: `${metadata.name}-${index}` }, data: { index: `${index}` } }));
    }
    ctx.status.value = spec.value;
  },
});

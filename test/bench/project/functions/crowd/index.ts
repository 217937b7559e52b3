import { once } from "node:events";
import { ConfigMap, defineController, defineResource, field, Pod, z, type LabelSelector } from "rouse";

const Member = defineResource({
  group: "bench.rouse.dev",
  version: "v1",
  kind: "Member",
  spec: z.object({
    value: z.string().default(""),
    /** Takes its value from this ConfigMap instead. */
    shared: z.string().optional(),
    /** Takes the number of these Pods as its value instead. */
    selector: field.opaque<LabelSelector>().optional(),
    /** Waits in a step until the pass runs out of time. */
    hang: z.boolean().optional(),
    /** Only makes the object large. */
    payload: z.string().optional(),
  }),
  status: z.object({ value: z.string() }),
});

/** One controller serves both a load and its bystanders, so that only the forwarder can keep them apart. */
export default defineController({
  name: "crowd",
  for: Member,
  owns: [ConfigMap],
  reads: [Pod],
  async reconcile({ metadata, spec }, ctx) {
    if (spec.hang) {
      await ctx.step("hang", async () => {
        ctx.log.info("a step hangs");
        await once(ctx.signal, "abort");
        ctx.log.info("a step was stopped");
      });
    }
    let { value } = spec;
    if (spec.shared) value = (await ctx.get(ConfigMap, spec.shared))?.data?.value ?? "";
    if (spec.selector) value = String((await ctx.list(Pod, { selector: spec.selector })).length);
    await ctx.apply(ConfigMap.of({ metadata: { name: metadata.name }, data: { value } }));
    await ctx.prune(ConfigMap);
    ctx.status.value = value;
  },
});

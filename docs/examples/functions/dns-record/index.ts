import { defineController, defineResource, z, type KubeObject } from "rouse";
import { callProvider, readRecord, Settings } from "./provider.js";

export const DnsRecord = defineResource({
  group: "example.com",
  version: "v1",
  kind: "DnsRecord",
  spec: z.object({ hostname: z.string().max(253), address: z.string(), ttl: z.int().min(30).default(300) }),
});

/** The same in every pass, so that a repeated call changes nothing. */
const idOf = (cluster: string, { metadata }: KubeObject) => `${cluster}:${metadata.namespace}:${metadata.name}`;

export default defineController({
  name: "dns-record",
  for: DnsRecord,
  config: Settings,
  resyncMs: 60 * 60_000, // Nothing watches the provider, so this is how long an edit made there can last.
  async reconcile(record, ctx) {
    const id = idOf(ctx.cluster, record);
    const found = await ctx.readStep("look up", () => readRecord(ctx, id));
    const { hostname, address, ttl } = record.spec;
    if (found?.hostname !== hostname || found.address !== address || found.ttl !== ttl)
      await ctx.step("publish", () => callProvider(ctx, "PUT", id, record.spec));
    ctx.condition("Published", true);
  },
  async finalize(record, ctx) {
    await ctx.step("withdraw", () => callProvider(ctx, "DELETE", idOf(ctx.cluster, record)));
  },
});

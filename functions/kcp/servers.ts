import { ConfigMap, defineController } from "rouse";
import { reportAvailability } from "./availability.js";
import { mergedBundle } from "./ca-bundle.js";
import { deploy } from "./deploy.js";
import { CHILDREN, ISSUERS, type ServerContext } from "./plan.js";
import { frontProxyPlan } from "./front-proxy-plan.js";
import { reportObstacle } from "./obstacle.js";
import { follow } from "./references.js";
import { FrontProxy, RootShard, Shard } from "./resources.js";
import { rootShardPlan } from "./root-shard-plan.js";
import { shardPlan } from "./shard-plan.js";

/** Garbage collection does the work. The phase shows while it, or another's finalizer, holds the resource. */
const deletion = {
  finalizer: false,
  finalize(_server: unknown, ctx: { status: { phase?: string } }): void {
    ctx.status.phase = "Deleting";
  },
} as const;

/** Sets the `RootShard` condition. Without a RootShard no child is touched, and its creation wakes the next pass. */
async function rootShardOf(server: Shard | FrontProxy, ctx: ServerContext): Promise<RootShard | undefined> {
  const root = await follow(ctx, RootShard, server.spec.rootShard.ref);
  if (!("problem" in root)) {
    ctx.condition("RootShard", true, "Valid", `RootShard ${root.metadata.name} exists`);
    return root;
  }
  reportObstacle(ctx, "RootShard", "InvalidReference", root.problem);
  await reportAvailability(server, ctx);
  return undefined;
}

export const rootShardController = defineController({
  name: "kcp-root-shard",
  for: RootShard,
  replaces: ["manager"],
  owns: [...CHILDREN, ISSUERS],
  ...deletion,
  reconcile: (root, ctx) => deploy(root, rootShardPlan(root), ctx),
});

export const shardController = defineController({
  name: "kcp-shard",
  for: Shard,
  replaces: ["manager"],
  owns: CHILDREN,
  reads: [RootShard.fields("spec")],
  ...deletion,
  async reconcile(shard, ctx) {
    const [root, namesake] = await Promise.all([rootShardOf(shard, ctx), ctx.get(RootShard, shard.metadata.name)]);
    if (root) await deploy(shard, shardPlan(shard, root, { namesake: namesake !== undefined }), ctx);
  },
});

export const frontProxyController = defineController({
  name: "kcp-front-proxy",
  for: FrontProxy,
  replaces: ["manager"],
  owns: [...CHILDREN, ConfigMap],
  reads: [RootShard.fields("spec")],
  ...deletion,
  async reconcile(proxy, ctx) {
    const root = await rootShardOf(proxy, ctx);
    if (root) await deploy(proxy, frontProxyPlan(proxy, root, await mergedBundle(proxy, root, ctx)), ctx);
  },
});

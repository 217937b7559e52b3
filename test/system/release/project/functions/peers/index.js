// Both versions build this file, so it may use only what the release exports.
import { ConfigMap, defineController, defineResource, Deployment, isRolledOut, z } from "rouse";
import { STAMP } from "./stamp.js";

export const Peer = defineResource({
  group: "release.rouse.dev",
  version: "v1",
  kind: "Peer",
  spec: z.object({ word: z.string(), listensTo: z.string().optional(), image: z.string().optional() }),
  status: z.object({ said: z.string(), heard: z.string(), by: z.string() }),
});

export default defineController({
  name: "peers",
  for: Peer,
  owns: [ConfigMap, Deployment],
  reads: [Peer],
  async reconcile({ metadata: { name }, spec: { word, listensTo, image } }, ctx) {
    await ctx.apply(ConfigMap.of({ metadata: { name }, data: { word } }));
    await ctx.prune(ConfigMap);
    if (image) {
      const labels = { app: name };
      const template = { metadata: { labels }, spec: { containers: [{ name: "main", image }] } };
      const spec = { replicas: 1, selector: { matchLabels: labels }, template };
      ctx.condition("Available", isRolledOut(await ctx.apply(Deployment.of({ metadata: { name }, spec }))));
    }
    if (listensTo) ctx.status.heard = (await ctx.get(Peer, listensTo))?.status?.said ?? "";
    ctx.status.said = word;
    ctx.status.by = STAMP;
    // Each edit sets a condition of another type, so one version has to remove what the other one set.
    ctx.condition(`Said${word}`, true);
  },
  finalize() {},
});

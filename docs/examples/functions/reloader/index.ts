import { ConfigMap, defineController, Deployment, readPodInputs, Secret, z } from "rouse";

const RESTARTED_FOR = "reloader.example.com/inputs";
const Digests = z.record(z.string(), z.string()).catch({});

export default defineController({
  name: "reloader",
  for: Deployment.annotated({ "reloader.example.com/enabled": "true" }),
  reads: [ConfigMap, Secret],
  async reconcile(deployment, ctx) {
    const template = deployment.spec?.template;
    const { digests, missing } = await readPodInputs(ctx, template?.spec);
    if (missing[0]) return ctx.wait("InputsFound", "NotFound", `${missing[0].kind} ${missing[0].name} is missing`);

    // Until the first restart, what the pods began with is noted only in the status, so opting in restarts nothing.
    const stamped = new URLSearchParams(template?.metadata?.annotations?.[RESTARTED_FOR]);
    const seen = { ...Digests.parse(ctx.status.digests), ...Object.fromEntries(stamped) };
    const changed = Object.keys(digests).filter((input) => input in seen && seen[input] !== digests[input]);
    if (changed.length > 0) {
      const annotations = { [RESTARTED_FOR]: String(new URLSearchParams(digests)) };
      await ctx.patch(deployment, { spec: { template: { metadata: { annotations } } } });
      ctx.event("Restarted", `${changed.join(", ")} changed`);
    }
    ctx.status.digests = digests;
  },
});

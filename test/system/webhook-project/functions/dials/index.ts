import { defineController, defineResource, z } from "rouse";

export const Dial = defineResource({
  group: "webhook.test",
  version: "v1",
  kind: "Dial",
  spec: z.object({ level: z.int() }),
  status: z.object({ level: z.int() }),
  versions: {
    v1alpha1: {
      spec: {
        schema: z.object({ amount: z.int() }),
        toMain: ({ amount }) => ({ level: amount }),
        fromMain: ({ level }) => ({ amount: level }),
      },
    },
  },
});

export default defineController({
  name: "dial",
  for: Dial,
  validate(dial, ctx) {
    if (dial.spec.level > 11) ctx.refuse("spec.level", "is too high");
  },
  reconcile(dial, ctx) {
    ctx.status.level = dial.spec.level;
  },
  finalize() {},
});

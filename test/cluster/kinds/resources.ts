import { defineResource, z } from "rouse";

/** Its spec is the set that its controller applies. */
export const Bundle = defineResource({
  group: "test.rouse.dev",
  version: "v1",
  kind: "Bundle",
  spec: z.object({ json: z.string().default("[]") }),
  status: z.object({ outcomes: z.array(z.string()) }),
});

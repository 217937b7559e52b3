import { defineResource, z } from "rouse";
import { operationRecord } from "../../../shared/patterns/operation.js";

export const Disk = defineResource({
  group: "test.rouse.dev",
  version: "v1",
  kind: "Disk",
  spec: z.object({ size: z.int() }),
  status: z.object({ resize: operationRecord() }),
});

import type { DeliveryName } from "./names.js";

/** The forwarder's Node flags. V8 would otherwise let the young generation grow to many times what it holds. */
export const NODE_FLAGS: Record<DeliveryName, string[]> = {
  local: ["--max-semi-space-size=8"],
  sqs: ["--max-semi-space-size=1"],
  relay: ["--max-semi-space-size=1"],
};

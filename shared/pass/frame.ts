import type { Transport } from "../kube/transport.js";
import type { ControllerDescription } from "../protocol/description.js";
import type { Hint } from "../protocol/hint.js";
import type { Log } from "../runtime/log.js";

/** What the steps around the controller's code need. They run wherever the connection to the cluster is. */
export interface Frame {
  hint: Hint;
  controller: ControllerDescription;
  transport: Transport;
  log: Log;
  signal: AbortSignal;
}

// A queue has no way back, so on `sqs` a hook goes to the function's relay URL, as a signed relay request.
import { formatFieldSelector } from "../../kube/selector.js";
import { resourceName, succeeded, type Transport } from "../../kube/transport.js";
import { systemClock } from "../../runtime/clock.js";
import { isRecord } from "../../runtime/json.js";
import type { Delivery } from "../delivery.js";
import { relayClient } from "../relay/client.js";
import { hookOver, type RelayDeliveryOptions } from "../relay/send.js";

/** This forwarder may list and watch the kinds that a hook reads, but not get them. A list by name needs no more. */
function gettingByList(transport: Transport): Transport {
  return {
    async call(call, signal) {
      if (call.verb !== "get") return transport.call(call, signal);
      const { resource, namespace, name } = call;
      const fieldSelector = formatFieldSelector({ "metadata.name": name });
      const reply = await transport.call({ verb: "list", resource, namespace, fieldSelector }, signal);
      if (!succeeded(reply)) return reply;
      const [found]: unknown[] = isRecord(reply.body) && Array.isArray(reply.body.items) ? reply.body.items : [];
      const message = `${resourceName(resource)} "${name}" not found`;
      return found
        ? { code: 200, body: found }
        : { code: 404, body: { reason: "NotFound", message, details: { name } } };
    },
  };
}

/** The `hook` of an `sqs` delivery. `transport` holds the forwarder's credentials. Throws at once if the URL will not do. */
export function hookLine(options: Omit<RelayDeliveryOptions, "capacity">): NonNullable<Delivery["hook"]> {
  const { description, clock = systemClock } = options;
  const exchange = relayClient(description.name, { ...options, clock });
  return hookOver({ ...options, clock, exchange, transport: gettingByList(options.transport) });
}

// The way to the functions, and the advice that is the same for a queue and for a URL.
import type { DeliveryFlags } from "../delivery-options.js";
import { forwarderLogLine } from "../operate/advice.js";
import type { Scope } from "../operate/scope.js";

export interface Route extends DeliveryFlags {
  /** Whether the user gave the URLs, rather than the cluster. */
  given: boolean;
  timeoutMs: number;
}

export const correctUrl = ({ given }: Route, flag: string): string =>
  given ? `pass the right ${flag}` : `render the install with the right ${flag}`;

/** Silence does not tell a dead link from a stopped host or a wrong address, and says nothing of the cluster's own link. */
export function mendLink(scope: Scope, route: Route, flag: string): string {
  const here = `check this machine's link to that address (network, DNS, proxy, firewall), and that its host is up; if the address is wrong, ${correctUrl(route, flag)}`;
  return scope.install
    ? `${here}. The forwarder's log shows whether the cluster reaches it: ${forwarderLogLine(scope)}`
    : here;
}

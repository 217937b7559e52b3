import { randomBytes } from "node:crypto";
import { ConfigMap } from "../../shared/kube/builtin-kinds.js";
import { bodyOf, causeOf } from "../../shared/kube/errors.js";
import { apiVersionOf, succeeded, type Call, type Transport } from "../../shared/kube/transport.js";
import { pause, systemClock } from "../../shared/runtime/clock.js";
import { CONFIGURATIONS, type AdmissionType } from "../install/hooks.js";
import { INSTALL } from "../install/names.js";
import { PROBE } from "./server.js";

const LABEL = "rouse.dev/probe";
const IN_FORCE_WITHIN_MS = 30_000;

export interface ProbeOptions {
  url: string;
  caBundle: string;
  /** The install's. */
  namespace: string;
}

/**
 * Has the API server call `url`, through a short-lived webhook that matches one dry run and nothing else. Throws if the
 * call does not arrive. Returns why not, if this account may not ask.
 *
 * The API server takes up configurations of one type in the order in which they were written. So when this resolves,
 * those that were written before it are in force.
 */
export async function probe(
  transport: Transport,
  type: AdmissionType,
  { url, caBundle, namespace }: ProbeOptions,
): Promise<string | undefined> {
  const { kind, resource } = CONFIGURATIONS[type];
  const name = `rouse-probe-${randomBytes(6).toString("hex")}`;
  const labels = { [LABEL]: name };
  const webhook = {
    name: "probe.rouse.dev",
    clientConfig: { url: url + PROBE.path, caBundle },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
    objectSelector: { matchLabels: labels },
    timeoutSeconds: 5,
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  const metadata = { name, labels: { [INSTALL.label]: namespace } };
  const body = { apiVersion: apiVersionOf(resource), kind, metadata, webhooks: [webhook] };
  const create: Call = { verb: "create", resource, name, body };
  const created = await transport.call(create);
  if (created.code === 403) return causeOf(created);
  bodyOf(create, created);

  const target = { resource: ConfigMap.resource, namespace: "default", name };
  const dryRun: Call = { verb: "create", ...target, dryRun: true, body: { metadata: { name, labels } } };
  try {
    for (const ends = Date.now() + IN_FORCE_WITHIN_MS; Date.now() < ends; await pause(systemClock, 20)) {
      const reply = await transport.call(dryRun);
      if (succeeded(reply)) continue;
      const cause = causeOf(reply);
      if (cause.includes(PROBE.message)) return undefined;
      if (!cause.includes(webhook.name)) return cause;
      const fix =
        "pass a --webhook-url at which the control plane reaches this machine, and the --webhook-listen that it leads to";
      throw new Error(`the API server cannot reach the hooks at ${url}: ${cause}; ${fix}`);
    }
    throw new Error(`the API server does not act on a ${kind}; turn on its admission plugins for webhooks`);
  } finally {
    await transport.call({ verb: "delete", resource, name });
  }
}

import type { Agent } from "node:https";
import { defineController, Secret, secretText, type Context, type Controller, type Live, type Manifest } from "rouse";
import { Certificate, isNotInstalled, reportCertManager } from "./cert-manager.js";
import { checkFields } from "./declined.js";
import { hasProxyCa } from "./installation.js";
import { authorize, FINALIZER, release, targetName } from "./kubeconfig-authorization.js";
import {
  authorityFor,
  certificateName,
  clientCertificate,
  isIssued,
  isLeftoverCertificate,
  isLeftoverSecret,
  kubeconfigSecret,
} from "./kubeconfig-children.js";
import { Kubeconfig } from "./kubeconfig-resource.js";
import { caName } from "./names.js";
import { FOLLOWED } from "./references.js";
import { FrontProxy, RootShard, Shard } from "./resources.js";
import { refusalIn, reportBroken, reportTarget, TARGET_FIELDS, targetOf, type Target } from "./target.js";

type Child = typeof Certificate | typeof Secret;
type KubeconfigContext = Context<typeof Kubeconfig, Child, unknown, Child, typeof Kubeconfig>;

/** The reasons for which a RootShard is not ready that pass by themselves, or do not keep it from signing. */
const HARMLESS = /^(WaitingForCertificate|NotGenerated|ReplicasUnavailable|PodRefused)$/;

function unusedTargets({ spec: { target } }: Kubeconfig): string[] {
  const [first, ...rest] = TARGET_FIELDS.filter((key) => target[key]);
  return rest.map((key) => `spec.target.${key} (${first} is used)`);
}

/** Says which Certificate is awaited, and what may keep the RootShard from making its Issuer. */
function waitingFor(name: string, { metadata, status }: RootShard): string {
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  const isStuck = ready?.status === "False" && !HARMLESS.test(ready.reason);
  const cause = isStuck ? `. RootShard ${metadata.name} is not ready: ${ready.message}` : "";
  return `Secret ${name}: waiting for Certificate ${name}${cause}`;
}

/** Writes the Certificate and, once it is issued, the kubeconfig. It tells whether that is up to date. */
async function issue(
  kubeconfig: Kubeconfig,
  ctx: KubeconfigContext,
  target: Target,
  wanted: Manifest<typeof Certificate>,
): Promise<boolean> {
  const certificate = await ctx
    .apply(wanted, { adopt: (live) => isLeftoverCertificate(kubeconfig, live) })
    .catch((error: unknown) => (isNotInstalled(error) ? undefined : Promise.reject(error)));
  reportCertManager(ctx, certificate !== undefined);
  if (!certificate) return false;

  const { root, server } = target;
  const names = [certificate.metadata.name, caName(root, "server"), server.spec.caBundleSecretRef?.name] as const;
  const [client, authority, bundle, live] = await Promise.all(
    [...names, kubeconfig.spec.secretRef.name].map(async (name) => (name ? ctx.get(Secret, name) : undefined)),
  );
  const [cert, ca, more] = [client, authority, bundle].map((secret) => secretText(secret, "tls.crt"));
  const key = secretText(client, "tls.key");
  const wait = (reason: string, message: string): false => (ctx.condition("Available", false, reason, message), false);
  if (!isIssued(certificate) || !cert || !key)
    return wait("ClientCertificateSecretNotReady", waitingFor(names[0], root));
  if (!ca) return wait("ServerCASecretNotReady", waitingFor(names[1], root));
  if (names[2] && !more) return wait("SecretMissing", `Secret ${names[2]}: you must create this, with the key tls.crt`);

  const secret = kubeconfigSecret(kubeconfig, target, { cert, key, ca: more ? `${ca.trim()}\n${more}` : ca }, live);
  await ctx.apply(secret, { adopt: (each: Live<typeof Secret>) => isLeftoverSecret(kubeconfig, target, each) });
  await ctx.prune(Secret);
  ctx.condition("Available", true, "SecretsReady", `The kubeconfig is in Secret ${secret.metadata.name}`);
  return true;
}

async function reconcile(kubeconfig: Kubeconfig, ctx: KubeconfigContext, agent?: Agent): Promise<void> {
  ctx.status.phase = "Failed";
  // While there are bindings, it names the target through which they were made.
  if (!ctx.status.authorization?.provisionedCluster) ctx.status.targetName = targetName(kubeconfig.spec.target);
  const target = await targetOf(ctx, kubeconfig.spec.target);
  if ("problem" in target) {
    if (checkFields(kubeconfig, ctx, { ignored: unusedTargets(kubeconfig) })) reportBroken(ctx, target);
    return;
  }

  const { root, server } = target;
  const [live, proxyCa] = await Promise.all([
    ctx.get(Certificate, certificateName(kubeconfig)),
    server.kind === "FrontProxy" && hasProxyCa(ctx, root),
  ]);
  const { manifest, ignored } = clientCertificate(kubeconfig, {
    root,
    live,
    authority: authorityFor(target, proxyCa, live),
  });
  if (!checkFields(kubeconfig, ctx, { ignored: [...unusedTargets(kubeconfig), ...ignored] })) return;
  const refusal = refusalIn(target);
  if (refusal) reportBroken(ctx, refusal);
  else reportTarget(ctx, kubeconfig, [server, root]);
  // A refused server's pods go on running, so a kubeconfig that is in use must still follow renewals.
  if (refusal && !live) return;

  // Roles are granted and revoked whatever becomes of the kubeconfig, and the other way round.
  const [issued] = await Promise.allSettled([issue(kubeconfig, ctx, target, manifest)]);
  if (issued.status === "fulfilled" && !refusal) ctx.status.phase = "Provisioning";
  const authorized = await authorize(kubeconfig, ctx, target, agent);
  if (issued.status === "rejected") throw issued.reason;
  if (issued.value && authorized && !refusal) ctx.status.phase = "Ready";
}

/** `agent` makes the connections to kcp, in place of the network's own. */
export const kubeconfigController = (agent?: Agent): Controller =>
  defineController({
    name: "kcp-kubeconfig",
    for: Kubeconfig,
    owns: [Certificate, Secret],
    reads: [RootShard.fields(...FOLLOWED), Shard.fields(...FOLLOWED), FrontProxy.fields(...FOLLOWED)],
    peeks: [Kubeconfig],
    // The API server named upstream's field manager after its binary.
    replaces: ["manager"],
    finalizer: { name: FINALIZER, when: ({ spec }) => spec.authorization !== undefined },
    reconcile: (kubeconfig, ctx) => reconcile(kubeconfig, ctx, agent),
    finalize: (kubeconfig, ctx) => release(kubeconfig, ctx, agent),
  });

import { reportSpec, type Context } from "rouse";
import type { Kubeconfig, Server } from "./resources.js";

/** Unknown fields that may be about who gets in, whom to trust, or where data goes. */
const UNSAFE = /auth|oidc|tls|cert|secret|token|audit|encrypt|security|etcd|extraArgs|\.ca(?!che)|clientca/i;

/** Known fields that have no effect here, each with the reason. All are safe to ignore. */
function withoutEffect(resource: Server | Kubeconfig): (string | false | undefined)[] {
  switch (resource.kind) {
    case "RootShard": {
      const { cache, certificates } = resource.spec;
      return [
        cache?.embedded?.enabled === false && "spec.cache.embedded.enabled (the embedded cache is always on)",
        certificates.issuerRef && certificates.caSecretRef && "spec.certificates.issuerRef (caSecretRef is used)",
      ];
    }
    case "FrontProxy":
      return [resource.spec.auth?.oidc?.clientSecret && "spec.auth.oidc.clientSecret (the proxy needs none)"];
    case "Kubeconfig": {
      const { target } = resource.spec;
      const [first, ...rest] = (["rootShardRef", "shardRef", "frontProxyRef"] as const).filter((key) => target[key]);
      return rest.map((key) => `spec.target.${key} (${first} is used)`);
    }
    case "Shard":
      return [];
  }
}

/** Names every field that is set but not honoured, and tells whether it is safe to go on without them. */
export function checkFields(
  resource: Server | Kubeconfig,
  ctx: Pick<Context, "condition" | "wait" | "event" | "unknownFields">,
): boolean {
  const unsafe = ctx.unknownFields.filter((path) => UNSAFE.test(path));
  const ignored = [...ctx.unknownFields, ...withoutEffect(resource)].flatMap((field) => field || []);
  if (unsafe.length > 0) {
    const reason = "UnsafeToIgnore";
    const message = `Nothing is written, since ignoring ${unsafe.join(", ")} could be unsafe. Not honoured: ${ignored.join(", ")}`;
    reportSpec(ctx, { refused: { reason, message } });
    // Otherwise Ready would give the symptom, that no pod is available.
    ctx.condition("Ready", false, reason, message);
    return false;
  }
  const message = reportSpec(ctx, { ignored });
  // Upstream's Kubeconfig CRD stores no condition.
  if (message && !resource.status?.conditions) ctx.event("FieldsIgnored", message, "Warning");
  return true;
}

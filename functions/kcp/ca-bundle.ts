import { Secret, secretText, type Manifest } from "rouse";
import type { ServerContext } from "./plan.js";
import { labelsOf, rootCaSecret } from "./names.js";
import type { FrontProxy, RootShard } from "./resources.js";

export const mergedBundleName = (proxy: FrontProxy): string => `${proxy.metadata.name}-merged-ca-bundle`;

/**
 * The root CA and the user's bundle in one file, as the proxy takes only one. While either is missing there is no
 * manifest, so that no pod starts with half of it, and one that was written earlier is kept.
 */
export async function mergedBundle(
  proxy: FrontProxy,
  root: RootShard,
  ctx: ServerContext,
): Promise<Manifest<typeof Secret> | undefined> {
  const reference = proxy.spec.caBundleSecretRef;
  if (!reference) return undefined;
  const name = mergedBundleName(proxy);
  const [merged, ...sources] = await Promise.all(
    [name, rootCaSecret(root), reference.name].map((each) => ctx.get(Secret, each)),
  );
  if (merged) ctx.keep(merged);
  const parts = sources.flatMap((secret) => secretText(secret, "tls.crt") ?? []);
  if (parts.length < sources.length) return undefined;
  return Secret.of({
    metadata: { name, labels: labelsOf(proxy) },
    stringData: { "tls.crt": parts.map((pem) => `${pem.trim()}\n`).join("") },
  });
}

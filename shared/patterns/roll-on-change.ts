import type { V1PodTemplateSpec } from "@kubernetes/client-node";
import { Deployment, StatefulSet, type Wire } from "../kube/builtin-kinds.js";
import type { Live, Manifest } from "../kube/kind.js";
import { canonicalJson, isRecord } from "../runtime/json.js";
import { readPodInputs, type PodInput, type Reader } from "./pod-inputs.js";

const SEEN_ANNOTATION = "rouse.dev/inputs";
const REVISION_ANNOTATION = "rouse.dev/inputs-revision";

type WorkloadKind = typeof Deployment | typeof StatefulSet;

function parseSeen(annotation = "{}"): Record<string, unknown> {
  try {
    const seen: unknown = JSON.parse(annotation);
    return isRecord(seen) ? seen : {};
  } catch {
    return {};
  }
}

/**
 * Prepares a Deployment or StatefulSet for `ctx.apply`, so that its pods roll once when the content of a Secret or
 * ConfigMap in its volumes or environment changes. `also` names inputs that the pod template does not.
 *
 * Guarantees: the pod template stays as it is when an input first appears, when only its metadata or an unused key
 * changes, and when a workload is adopted. What was seen is kept on the workload and written with the roll, so a crash
 * neither loses nor repeats one. No digest of a Secret can be guessed from the workload.
 *
 * Assumes: the controller declares the workload's kind and those of its inputs, applies inputs that it generates
 * before this call, and applies the result. A Secret that is deleted and made again counts as changed. A change made
 * before any pass has seen all inputs present counts as their first appearance.
 *
 * Gets stuck: while an input is `missing`, new pods could not start, so a roll waits for it. Report those.
 *
 * @example
 * const { manifest, missing } = await rollOnChange(ctx, deploymentFor(site));
 * await ctx.apply(manifest);
 * ctx.condition("InputsReady", missing.length === 0);
 */
export async function rollOnChange<M extends Manifest<WorkloadKind>>(
  ctx: Reader,
  workload: M,
  { also = [] }: { also?: readonly PodInput[] } = {},
): Promise<{ manifest: M; missing: PodInput[]; live: Extract<Live<WorkloadKind>, { kind: M["kind"] }> | undefined }> {
  const { name, namespace, annotations } = workload.metadata;
  const template: Wire<V1PodTemplateSpec> = workload.spec?.template ?? {};
  // The workload first: a slow pass that paired old inputs with a newer workload would roll it back.
  const live = await ctx.get(workload.kind === "Deployment" ? Deployment : StatefulSet, name, { namespace });
  const { digests, missing } = await readPodInputs(ctx, template.spec, { namespace, also });

  const stored = live?.metadata.annotations?.[SEEN_ANNOTATION];
  const seen = parseSeen(stored);
  const complete = missing.length === 0;
  const changed = complete && Object.entries(digests).some(([id, now]) => (seen[id] ?? now) !== now);
  const before = live?.spec?.template.metadata?.annotations?.[REVISION_ANNOTATION];
  const revision = changed ? String((Number(before?.match(/^\d{1,9}$/)?.[0]) || 0) + 1) : before;
  const record = complete ? canonicalJson(digests) : stored;

  const stamped = { ...template.metadata?.annotations, [REVISION_ANNOTATION]: revision };
  const manifest: M = {
    ...workload,
    metadata: { ...workload.metadata, annotations: { ...annotations, ...(record && { [SEEN_ANNOTATION]: record }) } },
    ...(revision && {
      spec: { ...workload.spec, template: { ...template, metadata: { ...template.metadata, annotations: stamped } } },
    }),
  };
  // It was read as the manifest's own kind.
  return { manifest, missing, live: live as Extract<Live<WorkloadKind>, { kind: M["kind"] }> | undefined };
}

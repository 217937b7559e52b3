import type { ReconcileError } from "../author/errors.js";
import type { KubeObject } from "../kube/object.js";
import { ALL_NAMESPACES, type Source } from "../protocol/description.js";
import { fingerprint, UNSURE } from "../protocol/fingerprint.js";
import { failuresOf } from "../protocol/receipt-homes.js";
import { inputBytes, jitterOf, MAX_INPUT_BYTES, retryDelay, type Input, type Receipt } from "../protocol/receipt.js";
import type { Attempt } from "./attempt.js";
import { listTracked } from "./reads.js";

interface Group {
  source: Source;
  namespace: string;
  size: number;
}

/** The kind and namespace with the most entries; failing that, a kind that is spread over namespaces. */
function largestGroup(attempt: Attempt, inputs: readonly Input[]): Group | undefined {
  for (const acrossNamespaces of [false, true]) {
    const groups = new Map<string, Group>();
    for (const input of inputs) {
      const source = attempt.controller.description.sources.find(({ id }) => id === input.kind);
      if (!source) continue;
      if (acrossNamespaces && (source.namespace ?? attempt.namespace ?? ALL_NAMESPACES) !== ALL_NAMESPACES) continue;
      const namespace = acrossNamespaces ? "" : input.namespace;
      const key = `${input.kind} ${namespace}`;
      groups.set(key, { source, namespace, size: (groups.get(key)?.size ?? 0) + 1 });
    }
    const [largest] = [...groups.values()].sort((a, b) => b.size - a.size);
    if (largest && largest.size > 2) return largest;
  }
  return undefined;
}

/**
 * The pass's inputs, within the receipt's limit. The forwarder cannot recompute a digest over names that it is not
 * told, so overflow is collapsed by listing the whole kind in that namespace. `whole` is false if some had to be cut.
 */
async function boundedInputs(attempt: Attempt): Promise<{ inputs: Input[]; whole: boolean }> {
  for (let inputs = attempt.recorder.inputs(); ; inputs = attempt.recorder.inputs()) {
    if (inputBytes(inputs) <= MAX_INPUT_BYTES) return { inputs, whole: true };
    const group = largestGroup(attempt, inputs);
    const listed =
      group && (await listTracked(attempt, group.source, group.namespace || undefined, {}).catch(() => undefined));
    if (!listed) return { inputs: [], whole: false };
  }
}

function nextWake(
  attempt: Attempt,
  failure: ReconcileError | undefined,
  failures: number,
): Pick<Receipt, "wakeAt" | "wake"> {
  const { now, hint } = attempt.input;
  const resync = now + Math.round(attempt.controller.description.resyncMs * (1 - jitterOf(hint.id) / 10));
  const named = failure?.retryAfterMs;
  const delay = named !== undefined && named >= 0 ? Math.ceil(named) : retryDelay(failures, hint.id);
  const retry = failure && !failure.permanent ? now + delay : Infinity;
  const wakeAt = Math.min(attempt.wakeAt, retry, resync);
  return { wakeAt, wake: wakeAt === attempt.wakeAt ? "timer" : wakeAt === retry ? "retry" : "resync" };
}

/** The one place where a receipt is made. `primary` is as the attempt's own writes left it. */
export async function buildReceipt(
  attempt: Attempt,
  primary: KubeObject,
  epoch: Promise<string> | string,
  failure: ReconcileError | undefined,
): Promise<Receipt> {
  const { controller, input, version } = attempt;
  const { inputs, whole } = await boundedInputs(attempt);
  const peeked = attempt.peeks.map((name) => ({ ...name, fingerprint: UNSURE }));
  const peeksFit = inputBytes([...inputs, ...peeked]) <= MAX_INPUT_BYTES;
  const failures = failure ? failuresOf(input.primary, controller.name, input.receiptObject) + 1 : 0;
  return {
    v: version,
    hint: input.hint.id,
    uid: input.primary.metadata.uid,
    generation: input.primary.metadata.generation ?? 0,
    epoch: await epoch,
    self: whole ? fingerprint(controller.description.primary, primary, version) : UNSURE,
    inputs,
    at: input.now,
    ...nextWake(attempt, failure, failures),
    failures,
    error: failure?.message,
    peeks: version === 2 && peeked.length > 0 && peeksFit ? attempt.peeks : undefined,
  };
}

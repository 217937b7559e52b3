import { ALL_NAMESPACES, type Source } from "../protocol/description.js";
import { inputBytes, MAX_INPUT_BYTES, type Input } from "../protocol/receipt.js";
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
export async function boundedInputs(attempt: Attempt): Promise<{ inputs: Input[]; whole: boolean }> {
  for (let inputs = attempt.recorder.inputs(); ; inputs = attempt.recorder.inputs()) {
    if (inputBytes(inputs) <= MAX_INPUT_BYTES) return { inputs, whole: true };
    const group = largestGroup(attempt, inputs);
    const listed =
      group && (await listTracked(attempt, group.source, group.namespace || undefined, {}).catch(() => undefined));
    if (!listed) return { inputs: [], whole: false };
  }
}

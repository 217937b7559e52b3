// Fits what a pass read into its receipt.
import { childList } from "../protocol/briefing.js";
import { ALL_NAMESPACES, type Source } from "../protocol/description.js";
import { needsOnlyMetadata } from "../protocol/fingerprint.js";
import { selectionOf } from "../protocol/permission.js";
import { inputBytes, MAX_INPUT_BYTES, type Input } from "../protocol/receipt.js";
import { messageOf } from "../runtime/text.js";
import type { Attempt } from "./attempt.js";
import { listAll } from "./reads.js";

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
      const source = attempt.sources.find(({ id }) => id === input.kind);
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

/** The selectors that may stand for a group's names, narrowest first: that of the primary's children, and none. */
function selectorsFor(attempt: Attempt, { source, namespace }: Group): string[] {
  const children = attempt.version === 2 && childList(attempt.controller.name, source, attempt.primaryPlace);
  return children && children.namespace === namespace ? [children.selector, ""] : [""];
}

/**
 * The pass's inputs, within the receipt's limit. The forwarder cannot recompute a digest over names that it is not told,
 * so too many names are replaced by a list that holds them. There are no inputs if that fails, and `problem` says why.
 */
export async function boundedInputs(attempt: Attempt): Promise<{ inputs: Input[] } | { inputs: []; problem: string }> {
  const tried = new Set<string>();
  for (let inputs = attempt.recorder.inputs(); ; inputs = attempt.recorder.inputs()) {
    if (inputBytes(inputs) <= MAX_INPUT_BYTES[attempt.version]) return { inputs };
    const problem = `the pass read ${inputs.length} objects and lists, which is more than its receipt can name`;
    const group = largestGroup(attempt, inputs);
    const keyOf = (selector: string): string => [group?.source.id, group?.namespace, selector].join(" ");
    const selector = group && selectorsFor(attempt, group).find((each) => !tried.has(keyOf(each)));
    if (!group || selector === undefined) return { inputs: [], problem: `${problem}. Read them by a list` };
    tried.add(keyOf(selector));

    const { source, namespace } = group;
    const metadataOnly = (attempt.version === 2 && needsOnlyMetadata(source)) || undefined;
    try {
      const items = await listAll(attempt, { ...selectionOf(source, namespace || undefined, selector), metadataOnly });
      attempt.recorder.listed(source, namespace, selector, items);
    } catch (error) {
      const cause = messageOf(attempt.host.signal.aborted ? attempt.host.signal.reason : error);
      return {
        inputs: [],
        problem: `${problem}, and the list of ${source.kind} that would stand for them failed: ${cause}`,
      };
    }
  }
}

// All that Rouse knows of a foreign primary is in its Receipt object. A command that cannot reach those must say so, or
// it would report that no pass has run.
import { Namespace } from "../../../shared/kube/builtin-kinds.js";
import { ApiError, isAbsent, isMissingObject, isNotInstalled } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { formatFieldSelector } from "../../../shared/kube/selector.js";
import { resourceName, succeeded, type Call, type Reply } from "../../../shared/kube/transport.js";
import {
  receiptObjectName,
  RECEIPTS,
  receiptSpecOf,
  type ReceiptSpec,
} from "../../../shared/protocol/receipt-homes.js";
import { applyLine, rouseLine } from "./advice.js";
import type { Scope } from "./scope.js";

const keepsThem = (controller: string): string => `the controller ${controller} keeps its records in Receipt objects`;

/** The Receipt objects of a controller cannot be where this command looks for them. */
export class NoReceiptHome extends Error {
  constructor(controller: string, problem: string) {
    super(`${keepsThem(controller)}, ${problem}`);
  }
}

const setUp = (scope: Scope): string =>
  scope.install ? applyLine(scope, "render …") : rouseLine(scope, "run --install-crds …");

function failure(scope: Scope, controller: string, call: Call, reply: Reply): Error {
  if (isNotInstalled(reply))
    return new NoReceiptHome(
      controller,
      `but the CRD ${resourceName(RECEIPTS)} is not installed; run: ${setUp(scope)}`,
    );
  const error = new ApiError(call, reply);
  error.message = `${keepsThem(controller)}, but this command ${error.message}`;
  return error;
}

/** Nothing records which namespace `rouse run` was given, so the user may have to be told. */
async function checkNamespace(scope: Scope, controller: string, missing: readonly string[]): Promise<void> {
  const { connection, installNamespace } = scope;
  const [first = ""] = missing;
  const fieldSelector = missing.length === 1 ? formatFieldSelector({ "metadata.name": first }) : undefined;
  const wanted = new Set(missing);
  let other: string | undefined;
  await listPages(connection, { resource: RECEIPTS, fieldSelector, metadataOnly: true }, ({ metadata }) => {
    if (wanted.has(metadata.name) && metadata.namespace !== installNamespace) other = metadata.namespace;
  });
  if (other) throw new NoReceiptHome(controller, `which are in ${other}; pass --install-namespace ${other}`);
  if (!isAbsent(await connection.call({ verb: "get", resource: Namespace.resource, name: installNamespace }))) return;
  const fix = `pass --install-namespace, or run: ${setUp(scope)}`;
  throw new NoReceiptHome(controller, `but there is no namespace ${installNamespace} for them; ${fix}`);
}

/** Receipt objects by name, among them those of these primaries. Throws with the cause if they are out of reach. */
export async function foreignReceipts(
  scope: Scope,
  controller: string,
  primaries: readonly KubeObject[],
): Promise<Map<string, ReceiptSpec>> {
  const { connection, installNamespace: namespace } = scope;
  const names = primaries.map(({ metadata }) => receiptObjectName(controller, metadata.uid));
  const found = new Map<string, ReceiptSpec>();
  function add(object: unknown): void {
    const spec = receiptSpecOf(object);
    if (spec) found.set(receiptObjectName(spec.controller, spec.primary.uid), spec);
  }
  const [only] = names;
  if (only && names.length === 1) {
    const call: Call = { verb: "get", resource: RECEIPTS, namespace, name: only };
    const reply = await connection.call(call);
    if (!succeeded(reply) && !isMissingObject(reply)) throw failure(scope, controller, call, reply);
    add(reply.body);
  } else {
    const selection = { resource: RECEIPTS, namespace };
    const listed = await listPages(connection, selection, add);
    if ("failed" in listed) throw failure(scope, controller, { verb: "list", ...selection }, listed.failed);
  }
  if (!scope.install && !names.some((name) => found.has(name))) await checkNamespace(scope, controller, names);
  return found;
}

// What one run of a story has written. Runs that cannot be kept apart by namespace go one at a time, and each takes
// away what it made before the next begins.
import { Namespace } from "../../shared/kube/builtin-kinds.js";
import { bodyOf, isAbsent } from "../../shared/kube/errors.js";
import { isKubeObject, type KubeObject } from "../../shared/kube/object.js";
import {
  resourceName,
  succeeded,
  type Call,
  type Reply,
  type Resource,
  type Transport,
} from "../../shared/kube/transport.js";
import { declaredSources, type FunctionDescription, type Source } from "../../shared/protocol/description.js";
import { spansResource } from "../../shared/protocol/permission.js";
import { eventually } from "./eventually.js";

interface Written {
  kind: string;
  resource: Resource;
  namespace: string | undefined;
  name: string;
  created: boolean;
}

const WRITES = ["create", "apply", "patch", "delete"];

/** The kinds that the controllers can change. */
export function writtenKinds({ controllers }: FunctionDescription): Source[] {
  return controllers.flatMap((controller) => [
    controller.primary,
    ...declaredSources(controller).filter(({ verbs }) => verbs.some((verb) => WRITES.includes(verb))),
  ]);
}

/** Whether the controllers can write outside their primary's namespace, so that runs could meet. */
export const leavesItsNamespace = (description: FunctionDescription): boolean =>
  writtenKinds(description).some(({ namespaced, namespace }) => !namespaced || namespace !== undefined);

export class Footprint {
  readonly #written = new Map<string, Written>();

  note(call: Call, { code, body }: Reply): void {
    if (!("body" in call && "resource" in call) || !succeeded({ code, body }) || !isKubeObject(body)) return;
    // A review or a token is created, but not stored.
    if (!body.metadata.resourceVersion || ["Event", "Receipt"].includes(body.kind)) return;
    const { resource, namespace, name } = call;
    const key = [resourceName(resource), namespace, name].join("/");
    const created = code === 201 || this.#written.get(key)?.created === true;
    this.#written.set(key, { kind: body.kind, resource, namespace, name, created });
  }

  /** What was written of the kinds that the controllers can change. */
  of(description: FunctionDescription): Written[] {
    const kinds = writtenKinds(description);
    return [...this.#written.values()].filter(({ resource }) => kinds.some((kind) => spansResource(kind, resource)));
  }

  /** Deletes what was created, and waits until it has gone. Nothing may be left to run a finalizer. */
  async erase(admin: Transport, description: FunctionDescription, ownNamespace: string): Promise<void> {
    const made = [...this.#written.values()].filter(({ created }) => created);
    const sources = description.controllers.flatMap((each) => [each.primary, ...each.sources]);
    // A controller that looks at Namespaces would find one more in each run.
    if (sources.some((source) => spansResource(source, Namespace.resource)))
      made.push({
        kind: "Namespace",
        resource: Namespace.resource,
        namespace: undefined,
        name: ownNamespace,
        created: true,
      });
    const erasing = made.map(({ kind, resource, namespace, name }) =>
      eventually(`${kind} ${name} of the last run to go`, async () => {
        const read: Call = { verb: "get", resource, namespace, name };
        const reply = await admin.call(read);
        if (isAbsent(reply)) return true;
        const { finalizers, deletionTimestamp } = bodyOf<KubeObject>(read, reply).metadata;
        if (finalizers)
          await admin.call({ verb: "patch", resource, namespace, name, body: { metadata: { finalizers: null } } });
        if (!deletionTimestamp) await admin.call({ verb: "delete", resource, namespace, name });
        return false;
      }),
    );
    await Promise.all(erasing);
  }
}

// Reads a cluster for a backup. Each read is made once, and a custom kind is read in the version that its CRD stores.
import { ApiError, isAbsent } from "../../../shared/kube/errors.js";
import { listPages } from "../../../shared/kube/list.js";
import type { KubeObject } from "../../../shared/kube/object.js";
import { ANY } from "../../../shared/kube/run-time-kinds.js";
import {
  apiVersionOf,
  resourceName,
  succeeded,
  type Call,
  type Selection,
  type Transport,
} from "../../../shared/kube/transport.js";
import { BUILTIN_GROUP } from "../../../shared/pass/unchanged.js";
import type { FoundKind } from "../../../shared/protocol/run-time-sources.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { CRDS } from "../../install/crds.js";

export const CRD_KIND: FoundKind = { kind: "CustomResourceDefinition", resource: CRDS, namespaced: false };

export const itemsAt = (value: unknown, ...path: string[]): unknown[] => {
  const found = readPath(value, path);
  return Array.isArray(found) ? found : [];
};

export class Reader {
  /** What could not be read, and so may be missing from the backup. */
  readonly gaps = new Set<string>();
  readonly #reads = new Map<string, Promise<unknown>>();

  constructor(private readonly transport: Transport) {}

  once<T>(key: unknown[], read: () => Promise<T>): Promise<T> {
    const id = JSON.stringify(key);
    if (!this.#reads.has(id)) this.#reads.set(id, read());
    return this.#reads.get(id) as Promise<T>; // The first part of a key stands for one type.
  }

  /** For a read without which the backup is still of use. A refusal becomes a gap. */
  async ifAllowed<T>(read: Promise<T>, effect: string): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (!(error instanceof ApiError && error.code === 403)) throw error;
      this.gaps.add(effect);
      return undefined;
    }
  }

  async crdOf({ resource }: FoundKind): Promise<KubeObject | undefined> {
    if (BUILTIN_GROUP.test(resource.group)) return undefined;
    return this.ifAllowed(
      this.get(CRD_KIND, undefined, resourceName(resource)),
      "this account may not read CRDs, so none is saved, and resources are in the versions that their controllers use",
    );
  }

  async #stored(kind: FoundKind): Promise<FoundKind> {
    const versions = itemsAt(await this.crdOf(kind), "spec", "versions");
    const stored = versions.find((each) => readPath(each, ["storage"]) && readPath(each, ["served"]));
    const version = readPath(stored, ["name"]);
    return typeof version === "string" ? { ...kind, resource: { ...kind.resource, version } } : kind;
  }

  get(kind: FoundKind, namespace: string | undefined, name: string): Promise<KubeObject | undefined> {
    return this.once(["get", resourceName(kind.resource), namespace, name], async () => {
      const call: Call = { verb: "get", resource: (await this.#stored(kind)).resource, namespace, name };
      const reply = await this.transport.call(call);
      if (isAbsent(reply)) return undefined;
      if (!succeeded(reply)) throw new ApiError(call, reply);
      return reply.body as KubeObject; // A successful get returns the object.
    });
  }

  /** A kind that is not installed has no objects. */
  list(kind: FoundKind, where: Omit<Selection, "resource">): Promise<KubeObject[]> {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = where;
    const narrowing = { namespace, labelSelector, fieldSelector, metadataOnly };
    return this.once(["list", resourceName(kind.resource), narrowing], async () => {
      const { resource } = await this.#stored(kind);
      const type = { apiVersion: apiVersionOf(resource), kind: kind.kind };
      const objects: KubeObject[] = [];
      const selection = { resource, ...narrowing };
      const listed = await listPages(this.transport, selection, (item) => objects.push({ ...item, ...type }));
      if ("failed" in listed && !isAbsent(listed.failed))
        throw new ApiError({ verb: "list", ...selection }, listed.failed);
      return objects;
    });
  }

  /** As `list`, for a kind that merely exists in the cluster. One that is broken must not stop every backup. */
  listIfAble(kind: FoundKind, where: Omit<Selection, "resource">): Promise<KubeObject[]> {
    return this.list(kind, where).catch((error: unknown) => {
      if (!(error instanceof ApiError) || error.code === 0) throw error;
      this.gaps.add(`children of one kind may be missing: ${messageOf(error)}`);
      return [];
    });
  }

  /** The kinds that a child can be of, which excludes those that are only requests or only computed. */
  async #kindsAt(group: string, version: string): Promise<FoundKind[]> {
    const call: Call = { verb: "discover", group, version };
    const reply = await this.transport.call(call);
    if (!succeeded(reply)) this.gaps.add(`some children may be missing: ${new ApiError(call, reply).message}`);
    return itemsAt(reply.body, "resources")
      .filter((each) => ["create", "list"].every((verb) => itemsAt(each, "verbs").includes(verb)))
      .map((each) => ({
        kind: String(readPath(each, ["kind"])),
        resource: { group, version, plural: String(readPath(each, ["name"])) },
        namespaced: readPath(each, ["namespaced"]) === true,
      }));
  }

  /** Every kind that the cluster has in a group, or with `ANY` in all. */
  kindsIn(group: string): Promise<FoundKind[]> {
    return this.once(["kinds", group], async () => {
      const call: Call = { verb: "discover", group: ANY };
      const reply = await this.transport.call(call);
      if (!succeeded(reply)) throw new ApiError(call, reply);
      const groups = [{ name: "", versions: [{ version: "v1" }] }, ...itemsAt(reply.body, "groups")];
      const kinds = new Map<string, FoundKind>();
      for (const each of groups) {
        const name = String(readPath(each, ["name"]));
        for (const served of group === ANY || group === name ? itemsAt(each, "versions") : []) {
          const found = await this.#kindsAt(name, String(readPath(served, ["version"])));
          // The preferred version comes first.
          for (const kind of found)
            if (!kinds.has(resourceName(kind.resource))) kinds.set(resourceName(kind.resource), kind);
        }
      }
      return [...kinds.values()];
    });
  }
}

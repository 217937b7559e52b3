// Decides what goes into a backup: the primaries in scope, and all that they need, down to their children's children.
import { Namespace, PersistentVolume } from "../../../shared/kube/builtin-kinds.js";
import { storedConditions } from "../../../shared/kube/conditions.js";
import { statusOf, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName } from "../../../shared/kube/transport.js";
import type { ControllerDescription } from "../../../shared/protocol/description.js";
import { UID_LABEL } from "../../../shared/protocol/identity.js";
import { namespacesOf, reaches, selectionOf } from "../../../shared/protocol/permission.js";
import {
  isPausedWith,
  receiptObjectName,
  receiptOf,
  RECEIPTS,
  receiptSpecOf,
  type ReceiptSpec,
} from "../../../shared/protocol/receipt-homes.js";
import type { FoundKind } from "../../../shared/protocol/run-time-sources.js";
import { candidatesOf, serves } from "../../../shared/protocol/served.js";
import { inBatches } from "../../../shared/runtime/batches.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import { isRousesCrd } from "../../install/crds.js";
import { namespacesFor } from "../../link/parcel-function.js";
import { foreignReceipts } from "../operate/foreign-receipts.js";
import { someOf } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { describe, resourceOf, typeOf, type Backup, type Entry } from "./file.js";
import { CRD_KIND, Reader } from "./reader.js";
import {
  claimsOf,
  controllerOwnerOf,
  familiesOf,
  familyKey,
  homeOf,
  inputsOf,
  possibleInputs,
  type Found,
} from "./relatives.js";

export interface Collected {
  backup: Backup;
  notes: string[];
  /** What could not be read, and so may be missing. */
  gaps: string[];
}

interface Serving {
  function: string;
  controller: ControllerDescription;
}

const RECEIPT_KIND: FoundKind = { kind: "Receipt", resource: RECEIPTS, namespaced: true };
const AT_ONCE = 8;
/** These hold no state, and passes make them again. A webhook that came back before its server would block the rest. */
const REMADE = [
  "pods",
  "mutatingwebhookconfigurations.admissionregistration.k8s.io",
  "validatingwebhookconfigurations.admissionregistration.k8s.io",
  "apiservices.apiregistration.k8s.io",
];

const hasEnded = (job: KubeObject): boolean =>
  storedConditions(statusOf(job)).some(
    ({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True",
  );

/** Whether a copy of it would do harm, or be of no use, in a cluster that is being restored. */
function isRemade({ kind, object }: Found): boolean {
  const type = resourceName(kind.resource);
  // Only its controller knows whether a Job that had not ended should run again.
  if (type === "jobs.batch") return !hasEnded(object);
  if (type === "secrets") return readPath(object, ["type"]) === "kubernetes.io/service-account-token";
  if (type === "configmaps") return object.metadata.name === "kube-root-ca.crt";
  return REMADE.includes(type) || type === "nodes";
}

class Collector {
  readonly reader: Reader;
  /** By uid. */
  readonly entries = new Map<string, Entry>();
  readonly deleting = new Set<string>();
  /** The primaries whose receipts do not say what they read. */
  readonly unsure = new Set<string>();
  /** A child may be a primary of an installed function that was not asked for. It needs its own children too. */
  readonly #controllers: Serving[];

  constructor(
    private readonly scope: Scope,
    private readonly only: string | undefined,
  ) {
    this.reader = new Reader(scope.connection);
    const others = scope.install?.descriptions.filter(({ name }) => !scope.descriptions.some((d) => d.name === name));
    this.#controllers = [...scope.descriptions, ...(others ?? [])].flatMap(({ name, controllers }) =>
      controllers.map((controller) => ({ function: name, controller })),
    );
  }

  /** The namespaces in which a function is served. There are none if that is all of them. */
  #served(fn: string): string[] {
    return [...namespacesFor({ name: fn }, this.scope.install?.served ?? [])];
  }

  #serves({ function: fn, controller }: Serving, { kind, object }: Found): boolean {
    const { primary } = controller;
    if (resourceName(primary.resource) !== resourceName(kind.resource) || !serves(controller, object)) return false;
    const namespaces = namespacesOf(controller, primary, this.#served(fn));
    const isIts = (namespace: string | undefined): boolean => !namespace || namespace === object.metadata.namespace;
    return namespaces.some(isIts) && reaches(primary, undefined, object.metadata);
  }

  /** Saves an object, and all that it needs in turn. `why` is the primary that needs it, or else a function. */
  async add(found: Found, role: Entry["role"], why?: Entry | string): Promise<void> {
    const { kind, object } = found;
    const { uid, deletionTimestamp } = object.metadata;
    const known = this.entries.get(uid);
    const serving = known ? [] : this.#controllers.filter((each) => this.#serves(each, found));
    if (!known && serving.length === 0 && isRemade(found)) return;
    // A claim stays for as long as a pod uses it, however long ago it was deleted.
    if (deletionTimestamp && !["PersistentVolumeClaim", "PersistentVolume", "Namespace"].includes(kind.kind))
      return void this.deleting.add(describe(object));

    const entry = known ?? { role, plural: kind.resource.plural, functions: [], neededBy: [], object };
    this.entries.set(uid, entry);
    if (typeof why === "object" && why !== entry) entry.neededBy.push(why.object.metadata.uid);
    if (typeof why === "string") entry.functions.push(why);
    if (role === "child" && entry.role !== "primary") entry.role = role;
    if (known) return;

    if (serving.length > 0) entry.role = "primary";
    if (isRemade(found)) entry.madeElsewhere = true;
    entry.functions.push(...serving.map((each) => each.function));
    for (const each of serving) await this.#addFamily(each, entry);
    if (typeOf(entry) === "statefulsets.apps")
      for (const claim of await claimsOf(this.reader, object)) await this.add(claim, "child", entry);
    if (typeOf(entry) === "persistentvolumeclaims") await this.#addVolume(entry);
  }

  async #addVolume(claim: Entry): Promise<void> {
    const name = readPath(claim.object, ["spec", "volumeName"]);
    if (typeof name !== "string") return;
    const object = await this.reader.ifAllowed(
      this.reader.get(PersistentVolume, undefined, name),
      "this account may not read PersistentVolumes, so only the claims are saved, with the names of their volumes",
    );
    if (object) await this.add({ kind: PersistentVolume, object }, "volume", claim);
  }

  async #receiptObjectOf(
    { name, primary }: ControllerDescription,
    object: KubeObject,
  ): Promise<ReceiptSpec | undefined> {
    const all = await this.reader.once(["receipts", primary.foreign], async () => {
      const listing = this.reader.list(RECEIPT_KIND, { namespace: this.scope.installNamespace });
      // For a kind of the function's own, a Receipt object holds no state.
      const objects = await (primary.foreign ? listing : listing.catch(() => []));
      return new Map(objects.map((each) => [each.metadata.name, each]));
    });
    return receiptSpecOf(all.get(receiptObjectName(name, object.metadata.uid)));
  }

  async #addFamily({ function: fn, controller }: Serving, entry: Entry): Promise<void> {
    const { object } = entry;
    const { namespace, name, uid } = object.metadata;
    const served = this.only && namespace ? [namespace] : this.#served(fn);
    const families = await familiesOf(this.reader, controller, served);
    for (const child of [familyKey(namespace, name), uid].flatMap((key) => families.get(key) ?? []))
      if ((controllerOwnerOf(child.object)?.uid ?? uid) === uid) await this.add(child, "child", entry);

    const aside = await this.#receiptObjectOf(controller, object);
    if (controller.primary.foreign && aside?.live) {
      const { metadata, status } = aside.live;
      (entry.states ??= []).push({ controller: controller.name, annotations: metadata.annotations, status });
    }
    const receipt = receiptOf(object, controller.name, aside);
    // A paused pass reads nothing, and one that failed may have stopped short.
    const isWhole = receipt?.failures === 0 && !isPausedWith(object, aside);
    const possible = isWhole ? [] : possibleInputs(controller, object);
    if (possible.length > 0) this.unsure.add(describe(object));
    const read = [...(receipt?.inputs ?? []), ...(receipt?.peeks ?? []), ...possible];
    for (const input of await inputsOf(this.reader, controller, object, read)) await this.add(input, "input", entry);
  }

  async addController({ function: fn, controller }: Serving): Promise<void> {
    const { primary, sources } = controller;
    const all = this.#served(fn);
    if (this.only && (!primary.namespaced || (all.length > 0 && !all.includes(this.only)))) return;
    const served = this.only ? [this.only] : all;
    for (const namespace of namespacesOf(controller, primary, served)) {
      const listed = await this.reader.list(primary, selectionOf(candidatesOf(controller), namespace));
      const objects = listed.filter((object) => serves(controller, object));
      // This throws if the Receipt objects are somewhere else, so that their state is not silently left out.
      if (primary.foreign && objects.length > 0) await foreignReceipts(this.scope, controller.name, objects);
      await inBatches(objects, (object) => this.add({ kind: primary, object }, "primary", fn), AT_ONCE);
    }
    // A retained child outlives its primary, and the next primary of that name takes it over.
    for (const child of [...(await familiesOf(this.reader, controller, served)).values()].flat()) {
      const { uid, ownerReferences, labels } = child.object.metadata;
      const isInScope = served.length === 0 || served.includes(homeOf(controller, child.object) ?? served[0] ?? "");
      const stays = !ownerReferences?.length && !labels?.[UID_LABEL];
      if (isInScope && stays && !this.entries.has(uid)) await this.add(child, "child", fn);
    }
    // A function may define a resource that its controllers only read.
    for (const kind of sources.filter(({ verbs }) => !verbs.includes("apply"))) {
      const crd = await this.reader.crdOf(kind);
      if (!crd || !isRousesCrd(crd) || kind.resource.group === RECEIPTS.group) continue;
      for (const namespace of namespacesOf(controller, kind, served)) {
        if (this.only && namespace !== this.only) continue;
        for (const object of await this.reader.list(kind, selectionOf(kind, namespace)))
          await this.add({ kind, object }, "input", fn);
      }
    }
  }

  /** Adds the Namespaces and Rouse's CRDs, and drops each status that belongs to the cluster or to another operator. */
  async finish(): Promise<void> {
    const entries = [...this.entries.values()];
    const hasStates = entries.some(({ states }) => states);
    const namespaces = new Set(entries.flatMap(({ object }) => object.metadata.namespace ?? []));
    if (hasStates) namespaces.add(this.scope.installNamespace);
    const crds = hasStates ? [await this.reader.crdOf(RECEIPT_KIND)] : [];
    for (const entry of entries) {
      const { object } = entry;
      const resource = resourceOf(entry);
      const crd = await this.reader.crdOf({ kind: object.kind, resource, namespaced: true });
      crds.push(crd);
      const writesStatus = ({ controller: { primary } }: Serving): boolean =>
        resourceName(primary.resource) === typeOf(entry) && (!primary.foreign || primary.patchesStatus === true);
      const keepsStatus = typeOf(entry) === "jobs.batch" || this.#controllers.some(writesStatus);
      if (!keepsStatus && !(crd && isRousesCrd(crd))) entry.object = Object.assign({}, object, { status: undefined });
      const owner = controllerOwnerOf(object);
      const isForeign = this.#controllers.some(
        ({ controller }) => controller.primary.foreign && controller.primary.kind === object.kind,
      );
      if (entry.role === "primary" && isForeign && owner && !this.entries.has(owner.uid)) entry.madeElsewhere = true;
      entry.functions = [...new Set(entry.functions)];
      entry.neededBy = [...new Set(entry.neededBy)];
    }
    const define = (plural: string, object: KubeObject | undefined): void => {
      if (!object || this.entries.has(object.metadata.uid)) return;
      const bare = Object.assign({}, object, { status: undefined });
      this.entries.set(object.metadata.uid, { role: "definition", plural, functions: [], neededBy: [], object: bare });
    };
    for (const crd of new Set(crds)) if (crd && isRousesCrd(crd)) define(CRD_KIND.resource.plural, crd);
    const effect = "this account may not read Namespaces, so their labels are not saved; create them before a restore";
    await inBatches(
      [...namespaces],
      async (name) =>
        define("namespaces", await this.reader.ifAllowed(this.reader.get(Namespace, undefined, name), effect)),
      AT_ONCE,
    );
  }
}

/** Reads the cluster, and changes nothing. With `namespace`, it starts only from the primaries that are there. */
export async function collectBackup(scope: Scope, namespace?: string): Promise<Collected> {
  const createdAt = new Date().toISOString();
  const collector = new Collector(scope, namespace);
  for (const known of scope.controllers) await collector.addController(known);
  await collector.finish();

  const { deleting, unsure, reader } = collector;
  const keyOf = ({ object }: Entry): string => describe(object);
  const entries = [...collector.entries.values()].sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  const wide = namespace ? scope.controllers.filter(({ controller }) => !controller.primary.namespaced) : [];
  const wideKinds = [...new Set(wide.map(({ controller }) => controller.primary.kind))];
  const notes = [
    scope.guessed &&
      `${scope.absence}, so this is for the functions ${someOf(scope.descriptions.map(({ name }) => name))}`,
    wideKinds.length > 0 && `-n leaves out the cluster-scoped kinds ${someOf(wideKinds)}`,
    deleting.size > 0 && `left out, as they are being deleted: ${someOf([...deleting])}`,
    unsure.size > 0 &&
      `saved every Secret and ConfigMap that these may read, as they are paused, failing or new: ${someOf([...unsure])}`,
  ].filter((note) => typeof note === "string");
  return { backup: { createdAt, installNamespace: scope.installNamespace, entries }, notes, gaps: [...reader.gaps] };
}

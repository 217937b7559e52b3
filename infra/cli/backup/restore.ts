// Restores a backup in three rounds: create what is missing, with each primary paused; give back the owners; release.
// Until its release an object bears an annotation, by which a later run knows that it is unfinished.
import { isDeepStrictEqual } from "node:util";
import { ApiError } from "../../../shared/kube/errors.js";
import { statusOf, type KubeObject } from "../../../shared/kube/object.js";
import type { Transport } from "../../../shared/kube/transport.js";
import { withoutStatusReceipts } from "../../../shared/protocol/fingerprint.js";
import { isPaused, keepingOriginalUid, originalUid, UID_LABEL } from "../../../shared/protocol/identity.js";
import { inBatches } from "../../../shared/runtime/batches.js";
import { readPath, withPath } from "../../../shared/runtime/json-path.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { bodyFor, managedFieldsFor, releaseOf, RESTORING, savedStatus, withoutNodePorts } from "./bodies.js";
import { createCrd, untilCrdServed } from "./definitions.js";
import { describe, typeOf, type Backup, type Entry } from "./file.js";
import { controllerOwnerOf } from "./relatives.js";
import { acts, CRD_TYPE, inStages, lineages, select, type Filter } from "./selection.js";
import { restoreState } from "./states.js";
import { checkKinds, find, isRefusal, MANAGER, placeOf, send } from "./target.js";
import { prepareVolume, volumeNameOf } from "./volumes.js";

export interface RestoreOptions extends Filter {
  /** Where Receipt objects go. Left out: where they were. */
  installNamespace?: string;
  dryRun?: boolean;
  newVolumes?: boolean;
}

export interface Result {
  kind: string;
  namespace?: string;
  name: string;
  /**
   * `completed` is for one that existed and lacked something, as after an interrupted restore. `differs` and `skipped`
   * leave the cluster without something that was saved. One that is `held` waits for another that has `failed`.
   */
  outcome: "created" | "completed" | "exists" | "differs" | "skipped" | "held" | "failed";
  detail?: string;
}

const AT_ONCE = 8;
const MOST_TRIES = 8;

/** The parts that hold data, which a user would miss if the saved object is not the one in the cluster. */
const DATA: Record<string, string[][]> = {
  secrets: [["data"]],
  configmaps: [["data"], ["binaryData"]],
  persistentvolumeclaims: [["spec", "volumeName"]],
};

const uidOf = ({ object }: Entry): string => object.metadata.uid;
const isUnfinished = (entry: Entry, live: KubeObject): boolean =>
  live.metadata.annotations?.[RESTORING] === uidOf(entry);
const hasStatus = (live: KubeObject): boolean => Object.keys(statusOf(withoutStatusReceipts(live))).length > 0;

class Restore {
  readonly results = new Map<Entry, Result>();
  readonly #live = new Map<Entry, KubeObject>();
  /** From each saved uid to that of the object in the cluster. */
  readonly #uids = new Map<string, string>();
  readonly #lineages: Map<Entry, Entry[]>;
  readonly #byUid: Map<string, Entry>;
  readonly #volumes: Map<string, Entry>;
  /** Each entry that needs one that has failed, with that one. */
  readonly #blocked = new Map<Entry, Entry>();

  constructor(
    private readonly transport: Transport,
    private readonly entries: readonly Entry[],
    private readonly options: RestoreOptions & { installNamespace: string },
  ) {
    this.#lineages = lineages(entries);
    this.#byUid = new Map(entries.map((entry) => [uidOf(entry), entry]));
    const volumes = entries.filter(({ role }) => role === "volume");
    this.#volumes = new Map(volumes.map((entry) => [entry.object.metadata.name, entry]));
  }

  #report(entry: Entry, outcome: Result["outcome"], detail?: string): void {
    const { kind, metadata } = entry.object;
    this.results.set(entry, { kind, namespace: metadata.namespace, name: metadata.name, outcome, detail });
  }

  #saw(entry: Entry, live: KubeObject): KubeObject {
    this.#live.set(entry, live);
    this.#uids.set(uidOf(entry), live.metadata.uid);
    return live;
  }

  #block(entry: Entry, cause: Entry): void {
    for (const each of this.#lineages.get(entry) ?? []) if (!this.#blocked.has(each)) this.#blocked.set(each, cause);
  }

  /** Does a step for each entry that has not failed, except one that could act while something of its own is missing. */
  #each(entries: readonly Entry[], step: (entry: Entry) => Promise<void>): Promise<void> {
    const one = async (entry: Entry): Promise<void> => {
      if (["failed", "held", "skipped"].includes(this.results.get(entry)?.outcome ?? "")) return;
      const lineage = acts(entry) && this.#blocked.size > 0 ? this.#lineages.get(entry) : undefined;
      const cause = lineage?.map((each) => this.#blocked.get(each)).find(Boolean);
      try {
        if (!cause) return await step(entry);
        const live = this.#live.get(entry) ?? (await find(this.transport, placeOf(entry)));
        if (live && !isUnfinished(entry, live)) return this.#reportExisting(entry, this.#saw(entry, live));
        this.#report(entry, "held", `until ${describe(cause.object)} is restored`);
        this.#block(entry, cause);
      } catch (error) {
        this.#report(entry, "failed", messageOf(error));
        this.#block(entry, entry);
        // Without the API server, each of the remaining calls would wait out its time.
        if (error instanceof ApiError && [0, 401].includes(error.code)) throw error;
      }
    };
    return inTurns(entries, one);
  }

  #reportExisting(entry: Entry, live: KubeObject): void {
    const { object, role } = entry;
    const isSame = (path: string[]): boolean => isDeepStrictEqual(readPath(live, path), readPath(object, path));
    const compared = this.options.newVolumes && volumeNameOf(entry) ? [] : (DATA[typeOf(entry)] ?? []);
    if (!compared.every((path) => readPath(object, path) === undefined || isSame(path)))
      this.#report(entry, "differs", volumeNameOf(entry) ? "it has another volume" : "it has other data");
    else if (role === "primary" && savedStatus(entry) && originalUid(live) !== originalUid(object))
      this.#report(entry, "differs", "it was made anew, and keeps its own status");
    else this.#report(entry, "exists");
  }

  /** Patches what is in the cluster now. `patchFor` gives `undefined` if there is nothing left to do. */
  async #patch(entry: Entry, patchFor: (live: KubeObject) => object | undefined, subresource?: string): Promise<void> {
    const place = placeOf(entry);
    for (let live = this.#live.get(entry), tries = 1; live; tries++) {
      const patch = patchFor(live);
      if (!patch || this.options.dryRun) return;
      const body = Object(withPath(patch, ["metadata", "resourceVersion"], live.metadata.resourceVersion));
      try {
        const patched = await send(this.transport, { verb: "patch", ...place, subresource, manager: MANAGER, body });
        return void this.#saw(entry, patched);
      } catch (error) {
        if (tries === MOST_TRIES || !(isRefusal(error, 409) || isRefusal(error, 404))) throw error;
        live = await find(this.transport, place);
        if (live) this.#saw(entry, live);
        // A kind with no status subresource takes its status in the object itself.
        if (live && isRefusal(error, 404)) subresource = undefined;
      }
    }
    // Kubernetes deletes a Job that ended longer ago than its `ttlSecondsAfterFinished`.
    if (!this.options.dryRun && typeOf(entry) !== "jobs.batch") throw new Error("it was deleted during the restore");
  }

  async #create(entry: Entry): Promise<string | undefined> {
    const { transport, options } = this;
    const type = typeOf(entry);
    let body = bodyFor(entry);
    let detail: string | undefined;
    if (type === "persistentvolumeclaims" && options.newVolumes) {
      body = Object(withPath(body, ["spec", "volumeName"], undefined));
      detail = "with a new volume";
    } else if (type === "persistentvolumeclaims") {
      detail = await prepareVolume(transport, entry, this.#volumes.get(volumeNameOf(entry) ?? ""), options.dryRun);
    }
    if (options.dryRun) return detail;
    if (type === CRD_TYPE && entry.role === "definition")
      return void (await createCrd(transport, entry.object, options.installNamespace));
    const create = async (given: object): Promise<KubeObject> =>
      this.#saw(entry, await send(transport, { verb: "create", ...placeOf(entry), manager: MANAGER, body: given }));
    await create(body).catch(async (error: unknown) => {
      if (type !== "services" || !isRefusal(error, 422) || !/nodePort/i.test(messageOf(error))) throw error;
      detail = "with other node ports, as its own are not free";
      await create(withoutNodePorts(body));
    });
    return detail;
  }

  /** An object that is about to go would be replaced by whatever a pass generates. */
  async #checkStays(live: KubeObject): Promise<void> {
    const owner = this.#byUid.get(controllerOwnerOf(live)?.uid ?? "");
    const isOrphan = owner && (await find(this.transport, placeOf(owner)))?.metadata.uid !== uidOf(owner);
    if (live.metadata.deletionTimestamp || isOrphan) throw new Error("it is being deleted; wait until it has gone");
  }

  async #bringBack(entry: Entry): Promise<void> {
    let found: KubeObject | undefined;
    try {
      found = await find(this.transport, placeOf(entry));
    } catch (error) {
      // Someone who may restore only their own namespace finds that it and the CRDs are there, or fails on the rest.
      if (entry.role === "definition" && isRefusal(error, 403)) return;
      throw error;
    }
    if (found) await this.#checkStays(this.#saw(entry, found));
    else if (entry.madeElsewhere)
      return this.#report(entry, "skipped", "Rouse does not make it; restore again once it exists");

    if (!found) this.#report(entry, "created", await this.#create(entry));
    else if (isUnfinished(entry, found)) this.#report(entry, "completed", "an earlier restore had begun it");
    else this.#reportExisting(entry, found);
    if (typeOf(entry) === CRD_TYPE && !this.options.dryRun) await untilCrdServed(this.transport, entry.object);
    await this.#giveStatus(entry);
  }

  /** A primary that was applied again, as from Git, has no status until its first pass. It gets the saved one too. */
  async #giveStatus(entry: Entry): Promise<void> {
    const [status, live] = [savedStatus(entry), this.#live.get(entry)];
    if (!status || !live) return;
    const isPrimary = entry.role === "primary";
    const isBlank = (now: KubeObject): boolean => isPrimary && !hasStatus(now);
    // Whoever resumed an unfinished primary has let passes write a newer status.
    const isHeld = (now: KubeObject): boolean => isUnfinished(entry, now) && (!isPrimary || isPaused(now));
    if (!isUnfinished(entry, live) && isBlank(live)) {
      this.#report(entry, "completed", "it had no status, and got the saved one");
      await this.#patch(entry, () => ({ metadata: { annotations: keepingOriginalUid(entry.object) } }));
    }
    await this.#patch(entry, (now) => (isHeld(now) || isBlank(now) ? { status } : undefined), "status");
  }

  async #giveStates(entry: Entry): Promise<void> {
    const { installNamespace, dryRun } = this.options;
    const live = this.#live.get(entry);
    for (const state of live ? (entry.states ?? []) : []) {
      const wrote = live && (await restoreState(this.transport, installNamespace, live, state, dryRun));
      if (!live || isUnfinished(entry, live) || this.results.get(entry)?.outcome === "completed") continue;
      if (wrote) this.#report(entry, "completed", `it got the saved state of the controller ${state.controller}`);
      else if (originalUid(live) !== originalUid(entry.object))
        this.#report(
          entry,
          "differs",
          `it was made anew, and the controller ${state.controller} keeps the state that it has`,
        );
    }
  }

  /** An owner that is not in the backup is left out. */
  #ownersFor({ object }: Entry, live: KubeObject): object | undefined {
    const present = live.metadata.ownerReferences ?? [];
    const added = (object.metadata.ownerReferences ?? []).flatMap((owner) => {
      const uid = this.#uids.get(owner.uid);
      const isTaken = present.some((each) => each.uid === uid || (each.controller && owner.controller));
      return uid && !isTaken ? { ...owner, uid } : [];
    });
    const farOwner = this.#uids.get(live.metadata.labels?.[UID_LABEL] ?? "");
    if (added.length === 0 && !farOwner) return undefined;
    return { metadata: { ownerReferences: [...present, ...added], labels: farOwner && { [UID_LABEL]: farOwner } } };
  }

  async #finish(entry: Entry, patchFor: (live: KubeObject) => object | undefined): Promise<void> {
    if (this.#live.has(entry))
      await this.#patch(entry, (live) => (isUnfinished(entry, live) ? patchFor(live) : undefined));
  }

  /** An object whose owner is held back stays unfinished, so that a later run gives it that owner. */
  #lacksOwner({ object: { metadata } }: Entry): boolean {
    const uids = [...(metadata.ownerReferences ?? []).map(({ uid }) => uid), metadata.labels?.[UID_LABEL] ?? ""];
    return uids.some((uid) => this.#byUid.has(uid) && !this.#uids.has(uid));
  }

  async #link(entry: Entry): Promise<void> {
    if (entry.role !== "primary" && this.#lacksOwner(entry)) return;
    await this.#finish(entry, (live) => this.#ownersFor(entry, live));
    const patch = entry.role === "primary" ? {} : releaseOf(entry);
    const managedFields = managedFieldsFor(entry, this.#uids);
    await this.#finish(entry, () => Object(withPath(patch, ["metadata", "managedFields"], managedFields)));
  }

  async run(): Promise<void> {
    const entries = this.entries.filter(({ role }) => role !== "volume");
    const primaries = entries.filter(({ role }) => role === "primary");
    for (const stage of inStages(entries)) await this.#each(stage, (entry) => this.#bringBack(entry));
    await this.#each(primaries, (entry) => this.#giveStates(entry));
    await this.#each(entries, (entry) => this.#link(entry));
    await this.#each(primaries, async (entry) => {
      // A forwarder deletes a Receipt object if it hears of it before it has heard of the primary.
      await this.#giveStates(entry);
      await this.#finish(entry, () => releaseOf(entry));
    });
  }
}

/** Unlike `inBatches` alone, this stops after the first batch in which something throws. */
async function inTurns<T>(items: readonly T[], work: (item: T) => Promise<void>): Promise<void> {
  for (let start = 0; start < items.length; start += AT_ONCE)
    await inBatches(items.slice(start, start + AT_ONCE), work);
}

/** Throws before any write if a kind is missing. If it throws later, or an object fails, it is safe to run it again. */
export async function restore(transport: Transport, backup: Backup, options: RestoreOptions = {}): Promise<Result[]> {
  const { installNamespace = backup.installNamespace } = options;
  const entries = select(backup.entries, options, installNamespace);
  await checkKinds(transport, entries);
  const run = new Restore(transport, entries, { ...options, installNamespace });
  await run.run().catch((cause: unknown) => {
    throw new Error(`${messageOf(cause)}; the restore is unfinished, so run this command again`, { cause });
  });
  return inStages(entries).flatMap((stage) => stage.flatMap((entry) => run.results.get(entry) ?? []));
}

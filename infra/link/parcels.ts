// Copies Parcels and their carriers down, and each Parcel's status up.
import { CARRIER_LABEL, LINK_MANAGER, PARCELS, PARCELS_NAMESPACE, TOKEN_SECRET } from "../../shared/fleet/names.js";
import { ApiError, isMissingObject } from "../../shared/kube/errors.js";
import type { KubeObject } from "../../shared/kube/object.js";
import { apiVersionOf, type Call } from "../../shared/kube/transport.js";
import { backoff } from "../../shared/runtime/clock.js";
import { canonicalJson } from "../../shared/runtime/json.js";
import { messageOf } from "../../shared/runtime/text.js";
import { isTombstone, statusForHub, verdictOn, type LiveParcel } from "./lineage.js";
import type { Mirror } from "./mirror.js";
import { HubError, SECRETS, type Runtime } from "./runtime.js";

export interface ParcelMirrors {
  sent: Mirror<LiveParcel>;
  local: Mirror<LiveParcel>;
  /** Their metadata, in the member. */
  carriers: Mirror<KubeObject>;
}

const carriersOf = ({ spec }: LiveParcel): string[] => spec.secrets.map(({ carrier }) => carrier);

/** Replaces a whole part of a Parcel, unless that has changed since. A merge patch would drop each null in a manifest. */
function replacing({ metadata }: LiveParcel, part: "spec" | "status", value: object): Call {
  const { namespace, name, resourceVersion } = metadata;
  const body = [
    { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
    { op: "add", path: `/${part}`, value },
  ];
  const subresource = part === "status" ? part : undefined;
  return { verb: "patch", resource: PARCELS, namespace, name, subresource, manager: LINK_MANAGER, body };
}

/** A box whose disk was cloned has the same id, and the two would overwrite each other's status without a pause. */
const REWRITE = { firstMs: 500, longestMs: 60_000, calmMs: 5 * 60_000, warnAfter: 4 };

export class Parcels {
  /** By name, why a Parcel cannot be copied. */
  readonly failures = new Map<string, string>();
  /** By name, the status that was last sent up, and how often in a row it had to be. */
  readonly #sentUp = new Map<string, { text: string; times: number; at: number }>();

  constructor(
    private readonly runtime: Runtime,
    private readonly mirrors: ParcelMirrors,
    /** Whether the hub's report takes this cluster for the member. */
    private readonly isAccepted: () => boolean,
  ) {}

  /** Only now does a Parcel that the mirror of the hub lacks count as missing. */
  get #seesHub(): boolean {
    return this.mirrors.sent.current && this.isAccepted();
  }

  /** The Parcels that only the member has, or `undefined` while that cannot be told. */
  orphans(): string[] | undefined {
    const { sent, local } = this.mirrors;
    if (!this.#seesHub || !local.current) return undefined;
    const names = local.all().flatMap((parcel) => (isTombstone(parcel) ? [] : parcel.metadata.name));
    return names.filter((name) => !sent.get(name)).sort();
  }

  /** It may give the time after which it should be called again. */
  async sync(name: string): Promise<number | undefined> {
    const { sent, local, carriers } = this.mirrors;
    if (!this.#seesHub || !local.current || !carriers.current) return undefined;
    try {
      const [theirs, ours] = [sent.get(name), local.get(name)];
      if (theirs) await this.#copyDown(theirs, ours);
      else if (ours) await this.#keep(ours);
      if (theirs || !ours) this.runtime.complaints.end(`orphan ${name}`);
      this.failures.delete(name);
    } catch (error) {
      if (!(error instanceof ApiError && error.code === 409)) this.failures.set(name, messageOf(error));
      await this.#copyUp(name);
      throw error;
    }
    return this.#copyUp(name);
  }

  /** Deletes the carriers that no Parcel needs. While the hub is out of sight, only a confirmed removal frees any. */
  async removeUnusedSecrets(): Promise<void> {
    const { sent, local, carriers } = this.mirrors;
    for (const { metadata } of carriers.all()) {
      const { name, namespace, uid } = metadata;
      const naming = local.all().filter((parcel) => carriersOf(parcel).includes(name));
      const isComing = (parcel: LiveParcel): boolean =>
        !parcel.spec.remove &&
        carriersOf(parcel).includes(name) &&
        verdictOn(parcel, local.get(parcel.metadata.name)) === "copy";
      if (!local.current || !naming.every(isTombstone) || sent.all().some(isComing)) continue;
      if (naming.length === 0 && !this.#seesHub) continue;
      const call: Call = { verb: "delete", resource: SECRETS, namespace, name, uid };
      const reply = await this.runtime.member.call(call);
      if (reply.code !== 200 && !isMissingObject(reply)) throw new ApiError(call, reply);
    }
  }

  async #copyDown(theirs: LiveParcel, ours: LiveParcel | undefined): Promise<void> {
    const { member, log, complaints } = this.runtime;
    const { spec } = theirs;
    const { name } = theirs.metadata;
    const verdict = verdictOn(theirs, ours);
    if (verdict !== "refuse") complaints.end(`diverged ${name}`);
    else {
      const fields = { name, refused: spec.revision, applied: ours?.spec.revision, fix: 'see "rouse fleet why"' };
      complaints.raise(`diverged ${name}`, "refused a Parcel that does not descend from the applied one", fields);
    }
    if (verdict !== "copy") return ours && this.#copyCarriers(ours);

    await this.#copyCarriers(theirs);
    // The hub may have taken this revision back in the meantime. If so, the change brings another run.
    if (this.mirrors.sent.get(name) !== theirs || !this.#seesHub) return;
    const metadata = { name, namespace: PARCELS_NAMESPACE };
    const body = { apiVersion: apiVersionOf(PARCELS), kind: "Parcel", metadata, spec };
    const create: Call = { verb: "create", resource: PARCELS, ...metadata, manager: LINK_MANAGER, body };
    const written = await member.ask<LiveParcel>(ours ? replacing(ours, "spec", spec) : create);
    this.mirrors.local.wrote(ours, written);
    // A CRD that is older than the hub's drops the fields that it lacks, and then the two never compare as equal.
    if (written.metadata.generation !== ours?.metadata.generation)
      log.info("copied a Parcel", { name, revision: spec.revision, remove: spec.remove });
  }

  async #copyCarriers(parcel: LiveParcel): Promise<void> {
    const { hub, member, namespace } = this.runtime;
    for (const name of parcel.spec.remove ? [] : new Set(carriersOf(parcel))) {
      if (this.mirrors.carriers.get(name)) continue;
      if (name === TOKEN_SECRET) throw new Error(`a carrier cannot be called ${name}, which is the link's own Secret`);
      const read: Call = { verb: "get", resource: SECRETS, namespace, name };
      const source = await hub.ask<KubeObject & { data?: object }>(read);
      const labels = { [CARRIER_LABEL]: source.metadata.labels?.[CARRIER_LABEL] ?? "" };
      const target = { name, namespace: PARCELS_NAMESPACE };
      const body = { apiVersion: "v1", kind: "Secret", metadata: { ...target, labels }, immutable: true };
      const write = { ...target, manager: LINK_MANAGER, body: { ...body, data: source.data } };
      await member.ask({ verb: "apply", resource: SECRETS, ...write });
    }
  }

  /** The hub has no such Parcel. That may be a mistake, so only a tombstone is touched, to free its manifests. */
  async #keep(ours: LiveParcel): Promise<void> {
    const { member, complaints } = this.runtime;
    const { name } = ours.metadata;
    if (!isTombstone(ours))
      return complaints.raise(`orphan ${name}`, "the hub no longer has a Parcel; it and its workloads stay", { name });
    if (ours.spec.manifests.length + ours.spec.secrets.length === 0) return;
    const emptied = replacing(ours, "spec", { ...ours.spec, manifests: [], secrets: [] });
    this.mirrors.local.wrote(ours, await member.ask(emptied));
  }

  async #copyUp(name: string): Promise<number | undefined> {
    const { hub, clock, complaints } = this.runtime;
    const { sent, local } = this.mirrors;
    const theirs = sent.get(name);
    if (!theirs) this.#sentUp.delete(name);
    if (!theirs || !this.#seesHub || !local.current) return undefined;
    const status = statusForHub(theirs, local.get(name));
    const text = canonicalJson(status);
    if (text === canonicalJson(theirs.status ?? {})) return undefined;

    const last = this.#sentUp.get(name);
    const elapsed = Math.abs(clock.now() - (last?.at ?? 0));
    const times = last?.text === text && elapsed < REWRITE.calmMs ? last.times : 0;
    const waitMs = times > 0 ? backoff(times, REWRITE.firstMs, REWRITE.longestMs, 0) - elapsed : 0;
    if (waitMs > 0) return waitMs;
    try {
      const written = await hub.ask<LiveParcel>(replacing(theirs, "status", status));
      this.#sentUp.set(name, { text, times: times + 1, at: clock.now() });
      // A hub whose CRD is older drops the fields that it lacks. Such a write changes nothing, and is no fight.
      if (times >= REWRITE.warnAfter && written.metadata.resourceVersion !== theirs.metadata.resourceVersion) {
        const fix = "if this machine is a clone of another, give it a new cluster and join it under a name of its own";
        complaints.raise("clone", "another writer keeps changing a Parcel's status at the hub", { name, fix });
      }
      sent.wrote(theirs, written);
    } catch (error) {
      // The hub deletes a Parcel as soon as it has seen the removal confirmed.
      if (!(error instanceof HubError && error.reason === "NotFound")) throw error;
    }
    return undefined;
  }
}

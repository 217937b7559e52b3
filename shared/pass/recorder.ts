import { objectKey, type KubeObject, type Labels } from "../kube/object.js";
import { hasLabels, matches, parseSelector, type Requirement } from "../kube/selector.js";
import type { Source } from "../protocol/description.js";
import { fingerprint, listDigest, UNSURE, type Version } from "../protocol/fingerprint.js";
import type { Input } from "../protocol/receipt.js";

interface Address {
  namespace: string;
  name: string;
}

interface Sighting extends Address {
  fingerprint: string | null;
  labels?: Labels;
}

interface Listing {
  namespace: string;
  selector: string;
  requirements: Requirement[];
  members: Map<string, string>;
}

interface Track {
  source: Source;
  /** Every object seen, by name or in a list. */
  seen: Map<string, Sighting>;
  /** Those that were read or written by name. */
  named: Set<string>;
  listings: Map<string, Listing>;
}

const spans = (listing: Listing, namespace: string): boolean =>
  listing.namespace === "" || listing.namespace === namespace;

/** What a listing should hold for this sighting. */
function expectedIn(listing: Listing, sighting: Sighting): string | undefined {
  return sighting.fingerprint !== null && matches(listing.requirements, sighting.labels)
    ? sighting.fingerprint
    : undefined;
}

/** Everything that one pass read or wrote, as the forwarder's view should show it once the pass is over. */
export class Recorder {
  readonly #tracks = new Map<string, Track>();
  readonly #primaryUid: string;
  /** An object that was seen at two versions which this pass's own writes do not explain. */
  #torn: Input | undefined;

  /** The primary is left out of every input, as the receipt's `self` stands for it. */
  constructor(
    primaryUid: string,
    private readonly version: Version,
  ) {
    this.#primaryUid = primaryUid;
  }

  read(source: Source, address: Address, object: KubeObject | undefined): void {
    if (object?.metadata.uid === this.#primaryUid) return;
    const track = this.#track(source);
    this.#see(track, this.#sighting(source, address, object));
    track.named.add(objectKey(address));
  }

  listed(source: Source, namespace: string, selector: string, objects: readonly KubeObject[]): void {
    const track = this.#track(source);
    const listing: Listing = { namespace, selector, requirements: parseSelector(selector), members: new Map() };
    for (const object of objects) {
      if (object.metadata.uid === this.#primaryUid) continue;
      const { namespace = "", name } = object.metadata;
      const sighting = this.#sighting(source, { namespace, name }, object);
      this.#see(track, sighting);
      if (sighting.fingerprint !== null) listing.members.set(objectKey(sighting), sighting.fingerprint);
    }
    for (const [key, sighting] of track.seen) {
      if (spans(listing, sighting.namespace) && expectedIn(listing, sighting) !== listing.members.get(key)) {
        this.#tear(track, sighting);
      }
    }
    track.listings.set(`${namespace}/${selector}`, listing);
  }

  /** The objects that a list would return if it held nothing but what this pass has seen through `source`. */
  seenIn(source: Source, namespace: string, selector: string): Address[] {
    const listing: Listing = { namespace, selector, requirements: parseSelector(selector), members: new Map() };
    const seen = [...this.#track(source).seen.values()];
    return seen.filter((each) => spans(listing, each.namespace) && expectedIn(listing, each) !== undefined);
  }

  /** Records a list that was not made, as if it had returned `seenIn`. If there was more, the receipt disagrees. */
  assumeListed(source: Source, namespace: string, selector: string): void {
    const track = this.#track(source);
    const members = this.seenIn(source, namespace, selector).map(objectKey);
    track.listings.set(`${namespace}/${selector}`, {
      namespace,
      selector,
      requirements: parseSelector(selector),
      members: new Map(members.map((key) => [key, track.seen.get(key)?.fingerprint ?? ""])),
    });
  }

  /** Folds in a write of this pass. `through` made it; `others` are the sources that also reach the object. */
  wrote(through: Source, others: readonly Source[], address: Address, object: KubeObject | undefined): void {
    const key = objectKey(address);
    if (through.tracked) this.#track(through).named.add(key);
    for (const source of [through, ...others]) {
      const track = this.#tracks.get(source.id);
      if (!track) continue;
      const sighting = this.#sighting(source, address, object);
      track.seen.set(key, sighting);
      for (const listing of track.listings.values()) {
        if (!spans(listing, address.namespace)) continue;
        const member = expectedIn(listing, sighting);
        if (member === undefined) listing.members.delete(key);
        else listing.members.set(key, member);
      }
    }
  }

  /** The receipt's inputs, less those that a list already covers. */
  inputs(): Input[] {
    const inputs: Input[] = [];
    for (const { source, seen, named, listings } of this.#tracks.values()) {
      const lists = [...listings.values()];
      const whole = lists.filter(({ selector }) => selector === "");
      for (const listing of lists) {
        if (whole.some((other) => other !== listing && spans(other, listing.namespace))) continue;
        const { namespace, selector, members } = listing;
        inputs.push({ kind: source.id, namespace, selector, fingerprint: listDigest(members.values()) });
      }
      for (const [key, { namespace, name, fingerprint }] of seen) {
        const covered = whole.some((list) => spans(list, namespace)) || lists.some(({ members }) => members.has(key));
        if (named.has(key) && !covered) inputs.push({ kind: source.id, namespace, name, fingerprint });
      }
    }
    const order = (input: Input): string =>
      `${input.kind} ${input.namespace} ${"name" in input ? input.name : input.selector}`;
    inputs.sort((a, b) => (order(a) < order(b) ? -1 : 1));
    return this.#torn ? [this.#torn, ...inputs] : inputs;
  }

  #track(source: Source): Track {
    const track = this.#tracks.get(source.id) ?? { source, seen: new Map(), named: new Set(), listings: new Map() };
    this.#tracks.set(source.id, track);
    return track;
  }

  /** An object outside the source's labels is absent, because the forwarder does not watch it. */
  #sighting(source: Source, address: Address, object: KubeObject | undefined): Sighting {
    if (!object || !hasLabels(object.metadata.labels, source.labels)) return { ...address, fingerprint: null };
    return {
      ...address,
      fingerprint: fingerprint(source, object, this.version),
      labels: { ...object.metadata.labels },
    };
  }

  #see(track: Track, sighting: Sighting): void {
    const key = objectKey(sighting);
    const earlier = track.seen.get(key);
    if (earlier && earlier.fingerprint !== sighting.fingerprint) this.#tear(track, sighting);
    for (const listing of track.listings.values()) {
      if (spans(listing, sighting.namespace) && expectedIn(listing, sighting) !== listing.members.get(key)) {
        this.#tear(track, sighting);
      }
    }
    track.seen.set(key, sighting);
  }

  #tear(track: Track, { namespace, name }: Address): void {
    this.#torn ??= { kind: track.source.id, namespace, name, fingerprint: UNSURE };
  }
}

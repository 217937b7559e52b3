import { setTimeout as delay } from "node:timers/promises";
import { ConfigMap } from "rouse";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { patiently } from "./pod.js";
import { Palette, Tile } from "./project/resources.js";

const WRITERS = 4;
const CHURN_EVERY_MS = 500;

/** A user who writes Tiles straight to the API server, and remembers what each should come to. */
export class Workload {
  #client;
  #size;
  #tiles = new Map();
  #colour;
  changes = 0;

  constructor(client, size) {
    this.#client = client;
    this.#size = size;
  }

  /** New each time, with characters of two, three and four bytes. */
  #value() {
    return `é€🦉 ${this.changes++}`;
  }

  #apply(kind, name, spec) {
    return patiently(`${name} to be written`, () => this.#client.apply(kind, { metadata: { name }, spec }));
  }

  paint() {
    this.#colour = this.#value();
    return this.#apply(Palette, "palette", { value: this.#colour });
  }

  async set(name, more) {
    const spec = { ...this.#tiles.get(name), ...more, value: this.#value() };
    await this.#apply(Tile, name, spec);
    this.#tiles.set(name, spec);
  }

  /** One Tile in twenty reads the Palette, and has a finalizer. */
  #add(index) {
    return this.set(`tile-${index}`, index % 20 === 0 ? { palette: "palette" } : {});
  }

  async fill() {
    const indexes = Array(this.#size).keys();
    await this.paint();
    await Promise.all(
      Array.from({ length: WRITERS }, async () => {
        for (const index of indexes) await this.#add(index);
      }),
    );
  }

  async #ifPresent(kind, name, change) {
    await patiently(`${name} to be changed`, async () => {
      if (await this.#client.find(kind, name)) await change();
      return true;
    });
  }

  /** Until `signal` aborts: edits Tiles, replaces them with new ones, and spoils or deletes their children. */
  async churn(signal) {
    const client = this.#client;
    for (let turn = 0, next = this.#size; !signal.aborted; turn++, await delay(CHURN_EVERY_MS)) {
      const names = [...this.#tiles.keys()].filter((name) => name.startsWith("tile-"));
      const name = names[(turn * 7919) % names.length];
      if (!name) continue;
      if (turn % 7 === 1) {
        await this.#ifPresent(ConfigMap, name, () => client.patch(ConfigMap, name, { data: { value: "spoilt" } }));
      } else if (turn % 7 === 3) {
        await this.#ifPresent(ConfigMap, name, () => client.delete(ConfigMap, name));
      } else if (turn % 7 === 5) {
        this.#tiles.delete(name);
        await this.#ifPresent(Tile, name, () => client.delete(Tile, name));
        await this.#add(next++);
      } else await this.set(name);
    }
  }

  get size() {
    return this.#tiles.size;
  }

  /** Names every object that is missing, left over, or not what a run without faults would leave. */
  async wrong() {
    const byName = async (kind) => new Map((await this.#client.list(kind)).map((each) => [each.metadata.name, each]));
    const [tiles, children, palettes] = await Promise.all([Tile, ConfigMap, Palette].map(byName));
    children.delete("kube-root-ca.crt");
    const settled = (object, controller, value) =>
      object?.status?.value === value &&
      object.status.conditions.every(({ status }) => status === "True") &&
      receiptOf(object, controller)?.failures === 0;
    const right = (name) => {
      const [spec, tile, child] = [this.#tiles, tiles, children].map((each) => each.get(name));
      return (
        spec &&
        settled(tile, "tile", spec.value) &&
        (tile.metadata.finalizers ?? []).length === (spec.palette ? 1 : 0) &&
        child?.metadata.ownerReferences[0].uid === tile.metadata.uid &&
        child.data.value === spec.value &&
        child.data.colour === (spec.palette ? this.#colour : "none")
      );
    };
    const names = new Set([...this.#tiles.keys(), ...tiles.keys(), ...children.keys()]);
    const wrong = [...names].filter((name) => !right(name));
    return settled(palettes.get("palette"), "palette", this.#colour) ? wrong : [...wrong, "palette"];
  }
}

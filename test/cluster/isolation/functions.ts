import { hostFunction } from "../../../shared/pass/hosted.js";
import { story as akri } from "../akri/story.js";
import { story as amalthea } from "../amalthea/story.js";
import { story as glance } from "../glance/story.js";
import { story as kcp } from "../kcp/story.js";
import { story as m3db } from "../m3db/story.js";

/** Each bundled function, with the steps of its story after which all of its children exist. */
export const FUNCTIONS = Object.entries({ akri, amalthea, glance, kcp, m3db }).map(([name, story]) => ({
  name,
  options: { controllers: story.controllers, settings: story.settings, clusterWide: true },
  description: hostFunction(name, story.controllers, "test").description,
  async bringUp(rouse) {
    for (const step of story.steps.slice(0, name === "kcp" ? 2 : 1)) await step(rouse);
    await rouse.settle();
  },
}));

/** Every object of these kinds, each with its kind. */
export async function objectsOf(rouse, kinds) {
  const lists = kinds.map(async (kind) => (await rouse.list(kind)).map((object) => ({ kind, ...object.metadata })));
  return (await Promise.all(lists)).flat();
}

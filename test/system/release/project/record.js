// Prints the transcript of one pass, and the status that it stored. The argument is a sandbox's address, as JSON.
import { recordPass, startHarness } from "rouse/testing";
import peers, { Peer } from "./functions/peers/index.js";

const rouse = await startHarness({ cluster: JSON.parse(process.argv[2]), controllers: peers, start: false });
await rouse.create(Peer, { metadata: { name: "a" }, spec: { word: "Hello", listensTo: "b", image: "peer:1" } });
const transcript = await recordPass(rouse, peers, "a");
console.log(JSON.stringify({ transcript, status: (await rouse.get(Peer, "a")).status }));
await rouse.close();

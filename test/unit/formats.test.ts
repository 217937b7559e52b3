// The files in fixtures/v1 are what version 1 wrote. Never edit one to make this pass: change the reader.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { parseRelayKey } from "../../shared/delivery/relay/key.js";
import { checkCall } from "../../shared/delivery/relay/calls.js";
import { checkReply, checkRequest } from "../../shared/delivery/relay/messages.js";
import { readClaim, signReply, signRequest } from "../../shared/delivery/relay/signature.js";
import { unpack } from "../../shared/delivery/relay/wire.js";
import { parseDescription } from "../../shared/protocol/description.js";
import { fingerprint, listDigest } from "../../shared/protocol/fingerprint.js";
import { parseHint } from "../../shared/protocol/hint.js";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { formatReceipt, parseReceipt } from "../../shared/protocol/receipt.js";
import { parseClusterEntry } from "../../shared/registry/entries.js";
import { openRegistry } from "../../shared/registry/registry.js";

const pathOf = (name) => fileURLToPath(new URL(`fixtures/v1/${name}.json`, import.meta.url));
const fixture = (name) => JSON.parse(readFileSync(pathOf(name), "utf8"));

const [head, start, ...rounds] = fixture("relay-request");
const receipt = fixture("receipt");

/** Each gives back what it understood, in the stored form. */
const READERS = {
  hint: [fixture("hints"), (json) => parseHint(JSON.stringify(json))],
  receipt: [[receipt], (json) => JSON.parse(formatReceipt(parseReceipt(JSON.stringify(json), json.uid)))],
  description: [[fixture("description")], parseDescription],
  "relay request": [[head], (json) => checkRequest([json, start, ...rounds]).head],
  "relay reply": [fixture("relay-replies"), (json) => checkReply([json])],
  "cluster entry": [
    Object.values(fixture("registry").clusters),
    (json) => parseClusterEntry("a", JSON.stringify(json)),
  ],
};

test.for(Object.keys(READERS))("a version 1 %s reads whole, and a field from a later release is ignored", (format) => {
  const [samples, read] = READERS[format];
  expect(samples.map(read)).toEqual(samples);
  expect(samples.map((json) => read({ ...json, later: true }))).toEqual(samples);
});

test.for(Object.keys(READERS))("a %s of a version that does not exist yet is refused", (format) => {
  const [samples, read] = READERS[format];
  for (const json of samples)
    expect(() => read({ ...json, v: ["receipt", "description"].includes(format) ? 3 : 2 })).toThrow();
});

test("a version 1 receipt is found under its annotation, and means what it did", () => {
  const metadata = { uid: receipt.uid, annotations: { "receipt.rouse.dev/site": JSON.stringify(receipt) } };
  const [self, page] = fixture("fingerprints");
  const { inputs, ...rest } = receiptOf({ metadata }, "site");
  expect(rest).toMatchObject({ self: self.fingerprint, at: start.now, wake: "retry", failures: 1 });
  expect(new Set(inputs)).toEqual(
    new Set([
      { kind: "ConfigMap", namespace: "shop", name: "page", fingerprint: page.fingerprint },
      { kind: "ConfigMap", namespace: "shop", selector: "app=site", fingerprint: listDigest([]) },
      { kind: "Secret", namespace: "platform", name: "registry", fingerprint: null },
    ]),
  );
});

test("fingerprints stay the same, as a forwarder and a function of different releases compare them", () => {
  const samples = fixture("fingerprints");
  expect(samples.map((each) => ({ ...each, fingerprint: fingerprint(each.source, each.object) }))).toEqual(samples);
  expect(listDigest(["b", "a"])).toBe("HrfFTVKDG7_olCrw");
});

test("the calls in a version 1 relay reply read whole", () => {
  const calls = fixture("relay-replies")[0].rounds[0].map(({ call }) => call);
  expect(calls).toHaveLength(3);
  expect(calls.map(checkCall)).toEqual(calls);
});

test("a version 1 relay exchange, as sent, unpacks and bears good signatures", () => {
  const { key, request, reply } = fixture("relay-wire");
  const [asked, answered] = [request, reply].map(({ base64 }) => Buffer.from(base64, "base64"));
  const { id, secret } = parseRelayKey(key);
  const claim = readClaim((name) => request.headers[name]);
  expect(claim).toMatchObject({ keyId: id, signature: signRequest(secret, claim, asked) });
  expect(signReply(secret, claim.signature, answered)).toBe(reply.signature);
  expect(checkRequest(unpack(asked))).toEqual({ head, start, rounds });
  expect(checkReply(unpack(answered))).toEqual(fixture("relay-replies")[1]);
});

test("a version 1 registry file gives its clusters, keys and settings", async ({ onTestFinished }) => {
  const registry = openRegistry(pathOf("registry"));
  onTestFinished(registry.close);
  const { allows } = await registry.findCluster("eks");
  expect(["AROAEXAMPLE:any", "AROAOTHER:any"].map((sender) => allows(sender))).toEqual([true, false]);
  expect(await registry.findKey("edge", "first")).toBe(parseRelayKey(fixture("relay-wire").key).secret);
  expect((await registry.settingsOf("site")()).GREETING).toBe("héllo");
});

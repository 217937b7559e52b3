// Each process here has a capped heap, and each refusal a capped time.
import { randomUUID } from "node:crypto";
import { SendMessageCommand } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { eventually } from "../../infra/testing/eventually.js";
import { claimHeaders, signRequest } from "../../shared/delivery/relay/signature.js";
import { pack } from "../../shared/delivery/relay/wire.js";
import { receiptOf } from "../../shared/protocol/receipt-homes.js";
import { receiptAnnotation } from "../../shared/protocol/receipt.js";
import { DELIVERIES, useLab } from "./lab.js";
import { patiently } from "./pod.js";
import { Tile } from "./project/resources.js";
import { startSite } from "./site.js";

const CAPPED = { NODE_OPTIONS: "--max-old-space-size=128" };
const REFUSED_WITHIN_MS = 30_000;
const MIB = 1024 * 1024;

const lab = useLab();

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const crowded = `[${"{},".repeat(5 * MIB)}{}]`;

const logged = (pod, text) => eventually(`"${text}"`, () => pod.output().includes(text), REFUSED_WITHIN_MS);

/** A new Tile is reconciled, and by the very processes that met the bad input. */
async function stillServes({ client, pods }) {
  const name = `well-${randomUUID()}`;
  await client.create(Tile, { metadata: { name }, spec: { value: "well" } });
  await client.until(Tile, name, ({ status }) => status.value === "well");
  expect(pods.flatMap(({ crashes }) => crashes)).toEqual([]);
}

test.concurrent.for(DELIVERIES)(
  "poisonous objects and receipts stop no other object on %s",
  async (delivery, context) => {
    const site = await startSite(context, lab, delivery, CAPPED);
    const create = (name, spec, receipt) =>
      site.client.create(Tile, {
        metadata: { name, annotations: receipt && { [receiptAnnotation("tile")]: receipt } },
        spec: { value: name, ...spec },
      });
    const answerTo = (name) => patiently(name, async () => receiptOf(await site.client.get(Tile, name), "tile"));
    const survivors = {
      "long-receipt": [{}, `"${"x".repeat(200_000)}"`],
      "deep-receipt": [{}, nested(8000)],
      "deep-spec": [{ extra: JSON.parse(nested(2000)) }],
      "large-spec": [{ extra: "x".repeat(MIB) }],
    };
    const failures = {
      throws: [{ trap: "throws" }, "this Tile is poisonous"],
      "large-child": [{ value: "x".repeat(MIB + 1) }, "Too long"],
      stuck: [{ trap: "never returns" }, "the pass ran out of time"],
    };
    for (const [name, [spec]] of Object.entries(failures)) await create(name, spec);
    for (const [name, [spec, receipt]] of Object.entries(survivors)) await create(name, spec, receipt);
    await stillServes(site);

    for (const name of Object.keys(survivors))
      await site.client.until(Tile, name, ({ status }) => status.value === name);
    for (const [name, [, cause]] of Object.entries(failures)) expect((await answerTo(name)).error).toContain(cause);
    await stillServes(site);
  },
);

test("oversized, nested and unreadable messages are refused, and stop no other", async (context) => {
  const site = await startSite(context, lab, "sqs", CAPPED);
  const refusals = [
    [nested(100_000), "a hint holds at most 4096 bytes"],
    [nested(2000), "not a version 1 hint: see the top level"],
    ["{", "not a hint: it is not JSON"],
  ];
  for (const [MessageBody, refusal] of refusals) {
    const ids = { MessageGroupId: randomUUID(), MessageDeduplicationId: randomUUID() };
    await lab.sqs.client.send(new SendMessageCommand({ QueueUrl: site.QueueUrl, MessageBody, ...ids }));
    await logged(site.host, refusal);
    await stillServes(site);
  }
});

test("oversized and nested relay bodies are refused, even with a good signature", async (context) => {
  const site = await startSite(context, lab, "relay", CAPPED);
  const refusals = [
    [Buffer.alloc(4 * MIB + 1), 413, "4 MiB once compressed"],
    [Buffer.concat(Array(500).fill(pack(" ".repeat(MIB)).bytes)), 413, "16 MiB of JSON"],
    [pack(nested(7 * MIB)).bytes, 413, "nests deeper than 10100 levels"],
    [pack(crowded).bytes, 413, "more than 2000000 objects and arrays"],
    [pack(nested(10_000)).bytes, 400, "not a version 1 relay request"],
  ];
  for (const [body, status, refusal] of refusals) {
    const claim = { function: "soak", cluster: "default", keyId: site.key.id, time: Date.now() };
    const headers = claimHeaders(claim, signRequest(site.key.secret, claim, body));
    const signal = AbortSignal.timeout(REFUSED_WITHIN_MS);
    const reply = await fetch(`${site.host.line("serving").url}/soak`, { method: "POST", headers, body, signal });
    expect([reply.status, (await reply.json()).error]).toEqual([status, expect.stringContaining(refusal)]);
  }
  await stillServes(site);
});

test("oversized and nested watch lines are refused, and the watch goes on", async (context) => {
  const site = await startSite(context, lab, "local", CAPPED);
  const refusals = [
    ["x".repeat(32 * MIB), "a watch line is longer than 16777216 bytes"],
    [nested(7 * MIB), "a watch line nests deeper than 10100 levels"],
    [crowded, "a watch line holds more than 2000000 objects and arrays"],
    [nested(10_000), "a watch line is not an event"],
  ];
  for (const [line, refusal] of refusals) {
    site.api.inject.push(`${line}\n`);
    await stillServes(site);
    await logged(site.forwarder, refusal);
  }
});

import { DeleteMessageCommand, ReceiveMessageCommand } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { visibilitySeconds } from "../../shared/delivery/sqs/receive.js";
import { groupIdOf, sqsDelivery } from "../../shared/delivery/sqs/send.js";
import { DEFAULT_PASS_TIMEOUT_MS } from "../../shared/pass/run.js";
import { hintFor, recordedQueue } from "./sqs-fixtures.js";

const ONE_BATCH = {};
const namesIn = ({ Entries }) => Entries.map(({ MessageBody }) => JSON.parse(MessageBody).name);

function sendAll(queue, hints, { signal }, batchOf = () => ONE_BATCH) {
  const delivery = sqsDelivery(queue);
  return Promise.all(
    hints.map((hint, index) =>
      delivery.send(hint, signal, { batch: batchOf(index) }).then(
        () => "sent",
        ({ message }) => message,
      ),
    ),
  );
}

test("the hints of a batch travel in one call, and in a message group that no other batch has", async (context) => {
  const queue = await recordedQueue(context);
  const hints = Array.from({ length: 23 }, (_, index) => hintFor(`w${index}`));
  const batches = [{}, {}, {}];
  expect(await sendAll(queue, hints, context, (i) => batches[Math.floor(i / 10)])).toEqual(hints.map(() => "sent"));
  const groups = queue.sent.map(({ Entries }) => [...new Set(Entries.map(({ MessageGroupId }) => MessageGroupId))]);
  expect(groups.map(({ length }) => length)).toEqual([1, 1, 1]);
  expect(new Set([...groups.flat(), groupIdOf(hints[0])]).size).toBe(4);
  expect(queue.sent.map(({ Entries }) => Entries.length)).toEqual([10, 10, 3]);
  expect(queue.sent.flatMap(namesIn)).toEqual(hints.map(({ name }) => name));
});

test("a second hint for a primary is not swallowed as a duplicate, and keeps its order", async (context) => {
  const queue = await recordedQueue(context);
  const hints = [hintFor("w"), hintFor("w")];
  for (const hint of hints) await sendAll(queue, [hint], context);
  const QueueUrl = queue.queueUrl;
  for (const hint of hints) {
    const { Messages } = await queue.direct.send(new ReceiveMessageCommand({ QueueUrl }));
    expect(Messages?.map(({ Body }) => JSON.parse(Body))).toEqual([hint]);
    await queue.direct.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle: Messages[0].ReceiptHandle }));
  }
});

test("the group of a lone hint is one primary of one controller in one cluster, and its id fits SQS", () => {
  const others = [{ cluster: "west" }, { controller: "gadget" }, { uid: "replaced" }].map((more) => hintFor("w", more));
  expect(new Set([hintFor("w"), hintFor("w"), ...others].map((hint) => groupIdOf(hint))).size).toBe(4);
  expect(groupIdOf(hintFor("w".repeat(253), { cluster: "c".repeat(63) }))).toMatch(/^[!-~]{1,128}$/);
});

test("entries that fail inside a successful reply are sent again, unless that cannot help", async (context) => {
  const failures = { once: 1, always: Infinity, invalid: Infinity };
  const queue = await recordedQueue(context, async ({ input }) => ({
    Failed: namesIn(input).flatMap((name, index) =>
      failures[name]-- > 0 ? [{ Id: input.Entries[index].Id, Code: name, SenderFault: name === "invalid" }] : [],
    ),
  }));
  const hints = ["fine", "once", "invalid", "always"].map((name) => hintFor(name));
  const refused = (code) => `SQS refused the hint: ${code}`;
  expect(await sendAll(queue, hints, context)).toEqual(["sent", "sent", refused("invalid"), refused("always")]);
  expect(queue.sent.map(namesIn)).toEqual([["fine", "once", "invalid", "always"], ["once", "always"], ["always"]]);
});

test("when a batch fails, each of its hints is known to be unsent", async (context) => {
  const queue = await recordedQueue(context, () => Promise.reject(new Error("access denied")));
  expect(await sendAll(queue, [hintFor("a"), hintFor("b")], context)).toEqual(["access denied", "access denied"]);
});

test("the forwarder waits for a crashed function's message to come back before it sends another", () => {
  expect(sqsDelivery({}).patienceMs).toBeGreaterThan(visibilitySeconds(DEFAULT_PASS_TIMEOUT_MS) * 1000);
});

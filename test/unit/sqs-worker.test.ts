import { GetQueueAttributesCommand } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { eventually } from "../../infra/testing/eventually.js";
import { pollQueue } from "../../shared/delivery/sqs/poll.js";
import { sqsDelivery } from "../../shared/delivery/sqs/send.js";
import { hintFor, recordedQueue, recordingLog } from "./sqs-fixtures.js";

const DONE = { batchItemFailures: [] };

async function startWorker(context, handler, options = {}, alter = undefined) {
  const queue = await recordedQueue(context, alter);
  const stopping = new AbortController();
  context.onTestFinished(() => stopping.abort());
  const log = recordingLog();
  const polling = pollQueue({ ...queue, handler, log, signal: stopping.signal, timeoutMs: 600_000, ...options });
  const delivery = sqsDelivery({ client: queue.direct, queueUrl: queue.queueUrl });
  return {
    log,
    sent: queue.sent,
    send: (...names) => Promise.all(names.map((name) => delivery.send(hintFor(name), context.signal))),
    stop() {
      stopping.abort();
      return polling;
    },
    async left() {
      const command = new GetQueueAttributesCommand({ QueueUrl: queue.queueUrl, AttributeNames: ["All"] });
      const { Attributes } = await queue.direct.send(command);
      return [Attributes.ApproximateNumberOfMessages, Attributes.ApproximateNumberOfMessagesNotVisible].map(Number);
    },
  };
}

test("messages are hidden for just longer than the handler is given", async (context) => {
  let remaining;
  const handler = async (_event, { getRemainingTimeInMillis }) => ((remaining = getRemainingTimeInMillis()), DONE);
  const worker = await startWorker(context, handler, { timeoutMs: 29_500 });
  await worker.send("a");
  expect(await eventually("the batch", () => remaining)).toBeLessThanOrEqual(29_500);
  expect(worker.sent[0].VisibilityTimeout).toBe(35);
});

test("only messages that the handler did not fail are deleted", async (context) => {
  const seen = [];
  const worker = await startWorker(context, async ({ Records }) => {
    seen.push(...Records);
    const failed = Records.filter(({ body }) => JSON.parse(body).name === "bad");
    return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  });
  await worker.send("a", "bad", "b");
  await eventually("three messages", () => seen.length === 3);
  await worker.stop();
  expect(await worker.left()).toEqual([0, 1]);
  expect(new Set(seen.map(({ attributes }) => attributes.MessageGroupId)).size).toBe(3);
});

test("a batch whose handler crashes stays on the queue, and polling goes on", async (context) => {
  let batches = 0;
  const worker = await startWorker(context, async () => (++batches === 1 ? Promise.reject(new Error("crash")) : DONE));
  await worker.send("a");
  await eventually("the crash", () => worker.log.lines.some(({ error }) => error === "crash"));
  await worker.send("b");
  await eventually("the next batch", () => batches === 2);
  await worker.stop();
  expect(await worker.left()).toEqual([0, 1]);
});

test("it takes no more than its concurrency, and a stop lets those batches finish", async (context) => {
  const running = [];
  const worker = await startWorker(context, () => new Promise((resolve) => running.push(resolve)), { concurrency: 2 });
  for (const [index, name] of ["a", "b"].entries()) {
    await worker.send(name);
    await eventually("its batch", () => running.length > index);
  }
  await worker.send("c");
  expect(worker.sent).toHaveLength(2);
  const stopped = worker.stop();
  for (const finish of running) finish(DONE);
  await stopped;
  expect(await worker.left()).toEqual([1, 0]);
});

test("a queue that cannot be polled is tried again", async (context) => {
  let [failures, handled] = [2, false];
  const flaky = (_command, proceed) => (failures-- > 0 ? Promise.reject(new Error("unavailable")) : proceed());
  const worker = await startWorker(context, async () => ((handled = true), DONE), {}, flaky);
  await worker.send("a");
  await eventually("the batch", () => handled);
  expect(worker.log.lines.map(({ error }) => error)).toEqual(["unavailable", "unavailable"]);
});

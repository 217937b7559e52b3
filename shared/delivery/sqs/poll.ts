import { DeleteMessageBatchCommand, ReceiveMessageCommand, type Message, type SQSClient } from "@aws-sdk/client-sqs";
import { DEFAULT_PASS_TIMEOUT_MS } from "../../pass/run.js";
import { backoff, deadline, pause, systemClock } from "../../runtime/clock.js";
import type { Log } from "../../runtime/log.js";
import { messageOf } from "../../runtime/text.js";
import { visibilitySeconds, type SqsHandler } from "./receive.js";

export interface WorkerOptions {
  client: SQSClient;
  queueUrl: string;
  handler: SqsHandler;
  log: Log;
  /** Stops polling. Batches under way finish first. */
  signal: AbortSignal;
  /** Batches handled at once. */
  concurrency?: number;
  timeoutMs?: number;
}

const LONG_POLL_SECONDS = 20;
const SILENCE_MS = 10_000;

/** Does what Lambda's event source mapping does: polls a queue, calls the handler, deletes what it did not fail. */
export async function pollQueue(options: WorkerOptions): Promise<void> {
  const { client, queueUrl, handler, log, signal, concurrency = 16, timeoutMs = DEFAULT_PASS_TIMEOUT_MS } = options;

  async function receive(): Promise<Message[]> {
    const limit = deadline(systemClock, LONG_POLL_SECONDS * 1000 + SILENCE_MS, "SQS went silent", signal);
    const command = new ReceiveMessageCommand({
      QueueUrl: queueUrl,
      MaxNumberOfMessages: 10,
      WaitTimeSeconds: LONG_POLL_SECONDS,
      VisibilityTimeout: visibilitySeconds(timeoutMs),
      MessageSystemAttributeNames: ["SenderId", "MessageGroupId"],
    });
    const { Messages = [] } = await client.send(command, { abortSignal: limit.signal }).finally(limit.release);
    return Messages;
  }

  async function handle(messages: Message[]): Promise<void> {
    const ends = Date.now() + timeoutMs;
    const Records = messages.map(({ MessageId = "", Body = "", Attributes = {} }) => ({
      messageId: MessageId,
      body: Body,
      attributes: Attributes,
    }));
    const { batchItemFailures } = await handler({ Records }, { getRemainingTimeInMillis: () => ends - Date.now() });
    const done = messages.filter(
      ({ MessageId }) => !batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === MessageId),
    );
    if (done.length === 0) return;
    const Entries = done.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
    const command = new DeleteMessageBatchCommand({ QueueUrl: queueUrl, Entries });
    const { Failed = [] } = await client.send(command, { abortSignal: AbortSignal.timeout(SILENCE_MS) });
    if (Failed.length > 0) throw new Error(`${Failed.length} messages were not deleted: ${Failed[0]?.Code}`);
  }

  const batches = new Set<Promise<unknown>>();
  for (let failures = 0; !signal.aborted;) {
    try {
      const messages = await receive();
      failures = 0;
      if (messages.length === 0) continue;
      const batch: Promise<unknown> = handle(messages)
        .catch((error: unknown) => log.warn("a batch will be delivered again", { error: messageOf(error) }))
        .finally(() => batches.delete(batch));
      batches.add(batch);
      if (batches.size >= concurrency) await Promise.race(batches);
    } catch (error) {
      if (signal.aborted) break;
      log.warn("cannot poll the queue, and will try again", { queue: queueUrl, error: messageOf(error) });
      await pause(systemClock, backoff(++failures, 250, 20_000, Math.random()), signal);
    }
  }
  await Promise.all(batches);
}

import { hash } from "node:crypto";
import { SendMessageBatchCommand, type SQSClient } from "@aws-sdk/client-sqs";
import type { Hint } from "../../protocol/hint.js";
import { backoff, deadline, pause, systemClock } from "../../runtime/clock.js";
import type { Delivery } from "../delivery.js";
import { messageFor } from "./message.js";

export interface SqsDeliveryOptions {
  client: SQSClient;
  queueUrl: string;
  /** How many instances of the function this cluster may keep busy. */
  capacity?: number;
  /** Above the queue's visibility timeout, so that a message whose function died gets its own second try first. */
  patienceMs?: number;
  /** From `hookLine`. Without it, the delivery carries no hooks. */
  hook?: Delivery["hook"];
}

interface Entry {
  hint: Hint;
  message: string;
  batch: object | undefined;
  resolve(): void;
  reject(error: unknown): void;
}

const BATCH_SIZE = 10;
const MAX_TRIES = 3;
const SILENCE_MS = 15_000;

/** A hint that travels alone is in its primary's group. A batch gets a new one, so that it waits behind no older pass. */
export function groupIdOf({ cluster, controller, uid, id }: Hint, alone = true): string {
  return hash("sha256", `${cluster}/${controller}/${alone ? uid : id}`);
}

/**
 * Sends hints to a FIFO queue. A batch is one message group, which SQS hands to one instance of the function at a time.
 * So a cluster keeps no more instances busy than it has batches under way.
 */
export function sqsDelivery({
  client,
  queueUrl,
  capacity = 6,
  patienceMs = 50_000,
  hook,
}: SqsDeliveryOptions): Delivery {
  const waiting: Entry[] = [];

  /** SQS can answer 200 and still have failed some entries. */
  async function sendBatch(entries: Entry[], group: string, signal: AbortSignal, attempt = 1): Promise<void> {
    const Entries = entries.map(({ hint, message }, index) => ({
      Id: String(index),
      MessageBody: message,
      MessageGroupId: group,
      // SQS swallows a repeated id for five minutes, so it must be new for each send, as the hint's id is.
      MessageDeduplicationId: hint.id,
    }));
    const limit = deadline(systemClock, SILENCE_MS, "SQS went silent", signal);
    const command = new SendMessageBatchCommand({ QueueUrl: queueUrl, Entries });
    const { Failed = [] } = await client.send(command, { abortSignal: limit.signal }).finally(limit.release);
    const again = entries.filter((entry, index) => {
      const failure = Failed.find(({ Id }) => Id === String(index));
      if (!failure) entry.resolve();
      else if (failure.SenderFault || attempt >= MAX_TRIES)
        entry.reject(new Error(`SQS refused the hint: ${failure.Code}`));
      else return true;
      return false;
    });
    if (again.length === 0) return;
    await pause(systemClock, backoff(attempt, 100, 1000, Math.random()), signal);
    await sendBatch(again, group, signal, attempt + 1);
  }

  function flush(signal: AbortSignal): void {
    const batches = new Map<object, [Entry, ...Entry[]]>();
    for (const entry of waiting.splice(0)) {
      const key = entry.batch ?? entry;
      if (!batches.get(key)?.push(entry)) batches.set(key, [entry]);
    }
    for (const batch of batches.values()) {
      const rejectAll = (error: unknown): void => batch.forEach((entry) => entry.reject(error));
      sendBatch(batch, groupIdOf(batch[0].hint, batch.length === 1), signal).catch(rejectAll);
    }
  }

  const send: Delivery["send"] = (hint, signal, briefing) =>
    new Promise((resolve, reject) => {
      const message = messageFor(hint, briefing);
      if (waiting.push({ hint, message, batch: briefing?.batch, resolve, reject }) === 1) setImmediate(flush, signal);
    });

  return {
    capacity,
    batchSize: BATCH_SIZE,
    patienceMs,
    namesOnly: true,
    oneWay: true,
    send,
    checkIn: (hint, signal) => send(hint, signal).then(() => "queued"),
    hook,
  };
}

import { hash } from "node:crypto";
import { SendMessageBatchCommand, type SQSClient } from "@aws-sdk/client-sqs";
import type { Hint } from "../../protocol/hint.js";
import { backoff, deadline, pause, systemClock } from "../../runtime/clock.js";
import type { Delivery } from "../delivery.js";
import { messageFor } from "./message.js";

export interface SqsDeliveryOptions {
  client: SQSClient;
  queueUrl: string;
  capacity?: number;
  /** Above the queue's visibility timeout, so that a message whose function died gets its own second try first. */
  patienceMs?: number;
}

interface Entry {
  hint: Hint;
  message: string;
  resolve(): void;
  reject(error: unknown): void;
}

const BATCH_SIZE = 10;
const MAX_TRIES = 3;
const SILENCE_MS = 15_000;

export function groupIdOf({ cluster, controller, uid }: Hint): string {
  return hash("sha256", `${cluster}/${controller}/${uid}`);
}

/** Sends hints to a FIFO queue. Those that become due in the same turn of the event loop travel in one batch. */
export function sqsDelivery({ client, queueUrl, capacity = 64, patienceMs = 50_000 }: SqsDeliveryOptions): Delivery {
  const waiting: Entry[] = [];

  /** SQS can answer 200 and still have failed some entries. */
  async function sendBatch(entries: Entry[], signal: AbortSignal, attempt = 1): Promise<void> {
    const Entries = entries.map(({ hint, message }, index) => ({
      Id: String(index),
      MessageBody: message,
      MessageGroupId: groupIdOf(hint),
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
    await sendBatch(again, signal, attempt + 1);
  }

  function flush(signal: AbortSignal): void {
    while (waiting.length > 0) {
      const batch = waiting.splice(0, BATCH_SIZE);
      sendBatch(batch, signal).catch((error: unknown) => batch.forEach((entry) => entry.reject(error)));
    }
  }

  const send: Delivery["send"] = (hint, signal, briefing) =>
    new Promise((resolve, reject) => {
      const message = messageFor(hint, briefing);
      if (waiting.push({ hint, message, resolve, reject }) === 1) setImmediate(flush, signal);
    });

  return {
    capacity,
    patienceMs,
    namesOnly: true,
    send,
    checkIn: (hint, signal) => send(hint, signal).then(() => "queued"),
  };
}

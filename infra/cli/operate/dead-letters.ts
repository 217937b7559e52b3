import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
  type Message,
} from "@aws-sdk/client-sqs";
import { objectKey } from "../../../shared/kube/object.js";
import { parseHint, type Hint } from "../../../shared/protocol/hint.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { openCluster } from "./cluster.js";
import type { OperateFlags } from "./flags.js";
import { readForwarder } from "./forwarder.js";
import { counted, isoTime, relative, table, type Line } from "./output.js";
import { isSafeToAsk, openQueue, queueFacts, type Queue } from "./queue.js";

export interface DlqFlags extends OperateFlags {
  queueUrl?: string;
  cluster?: string;
}

/** An unreadable message could hold anything, so its body is never shown. */
export interface DeadLetter {
  id?: string;
  sentAt?: string;
  hint?: Hint;
  unreadable?: string;
}

export interface DeadLetters {
  queueUrl: string;
  letters: DeadLetter[];
  /** Behind others of their group, held by another reader, or beyond what one run reads. */
  unseen: number;
}

const BATCH = 10;
const MOST_READ = 5000;
const HIDDEN_SECONDS = 120;

async function installedQueueUrl(flags: DlqFlags): Promise<string> {
  const forwarder = await readForwarder(await openCluster(flags), flags.installNamespace);
  const url = forwarder?.queueUrl?.[0]?.replace(/^[-\w]+=/, "");
  if (!url) throw new Error(`no forwarder in ${flags.installNamespace} delivers by sqs; pass --queue-url`);
  if (!isSafeToAsk(url)) throw new Error("the forwarder's queue is not at AWS; if you trust it, pass --queue-url");
  return url;
}

/** Takes a function's queue too, and follows its redrive policy rather than clear live hints. */
export async function deadLetterQueue(flags: DlqFlags): Promise<Queue> {
  const queue = openQueue(flags.queueUrl ?? (await installedQueueUrl(flags)), flags.requestTimeout);
  const { deadLetterUrl } = await queueFacts(queue);
  if (!deadLetterUrl && !flags.queueUrl) throw new Error(`the queue ${queue.url} has no dead-letter queue`);
  return { ...queue, url: deadLetterUrl ?? queue.url };
}

function letterOf({ MessageId: id, Body = "", Attributes }: Message): DeadLetter {
  const sentAt = Attributes?.SentTimestamp && isoTime(Number(Attributes.SentTimestamp));
  try {
    return { id, sentAt, hint: parseHint(Body) };
  } catch (error) {
    return { id, sentAt, unreadable: `${messageOf(error)} (${counted(Buffer.byteLength(Body), "byte")})` };
  }
}

/** SQS has no way to look without receiving, so what is not cleared is made visible again at the end. */
export async function readDeadLetters(
  queue: Queue,
  { clear, cluster, namespace }: { clear: boolean; cluster?: string; namespace?: string },
): Promise<DeadLetters> {
  const { client, url: QueueUrl, limit } = queue;
  const { held } = await queueFacts(queue);
  const chosen = ({ hint }: DeadLetter): boolean =>
    (!cluster || hint?.cluster === cluster) && (!namespace || hint?.namespace === namespace);
  const entries = (batch: Message[]) => batch.map(({ ReceiptHandle }, i) => ({ Id: String(i), ReceiptHandle }));
  const receive = {
    QueueUrl,
    MaxNumberOfMessages: BATCH,
    VisibilityTimeout: HIDDEN_SECONDS,
    // A short poll asks only some of the servers, and can come back empty from a queue that is not.
    WaitTimeSeconds: 1,
  };
  const seen = new Map<string | undefined, DeadLetter>();
  const kept: Message[] = [];
  try {
    while (seen.size < MOST_READ) {
      const command = new ReceiveMessageCommand({ ...receive, MessageSystemAttributeNames: ["SentTimestamp"] });
      const { Messages = [] } = await client.send(command, limit());
      const before = seen.size;
      for (const message of Messages) seen.set(message.MessageId, letterOf(message));
      const doomed = Messages.filter((message) => clear && chosen(letterOf(message)));
      kept.push(...Messages.filter((message) => !doomed.includes(message)));
      if (seen.size === before) break;
      if (doomed.length === 0) continue;
      const reply = await client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries: entries(doomed) }), limit());
      if (reply.Failed?.[0]) throw new Error(`SQS refused to delete a dead letter: ${reply.Failed[0].Code}`);
    }
  } finally {
    while (kept.length > 0) {
      const Entries = entries(kept.splice(0, BATCH)).map((entry) => ({ ...entry, VisibilityTimeout: 0 }));
      await client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl, Entries }), limit());
    }
  }
  return { queueUrl: QueueUrl, letters: [...seen.values()].filter(chosen), unseen: Math.max(0, held - seen.size) };
}

export function deadLetterLines({ queueUrl, letters, unseen }: DeadLetters, cleared: boolean, now: number): Line[] {
  const rows = letters.map(({ sentAt, hint, unreadable = "" }) => [
    sentAt ? relative(sentAt, now) : "-",
    ...(hint ? [hint.cluster, hint.controller, objectKey(hint)] : ["-", "-", unreadable]),
  ]);
  return [
    ...(rows.length > 0 ? [...table([["SENT", "CLUSTER", "CONTROLLER", "PRIMARY"], ...rows]), ""] : []),
    `${counted(letters.length, "dead letter")} ${cleared ? "cleared from" : "in"} ${queueUrl}`,
    ...(unseen > 0 ? [`About ${unseen} more could not be seen yet: SQS shows one batch of a group at a time.`] : []),
    ...(rows.length > 0 && !cleared
      ? ["Clearing loses nothing: a forwarder repeats a hint until it is answered."]
      : []),
  ];
}

import { GetQueueAttributesCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { messageOf } from "../../../shared/runtime/text.js";
import { queueFor } from "../queue.js";
import { UsageError } from "../usage.js";

export interface Queue {
  client: SQSClient;
  url: string;
  /** The options of one request. */
  limit(): { abortSignal: AbortSignal };
}

const AWS_QUEUE = /^https:\/\/sqs(-fips)?\.[-\w]+\.amazonaws\.com(\.cn)?\//;

/** A URL that a cluster supplied must not get requests signed with this user's credentials, unless it is AWS's. */
export function isSafeToAsk(url: string): boolean {
  return AWS_QUEUE.test(url) || Boolean(process.env.AWS_ENDPOINT_URL_SQS || process.env.AWS_ENDPOINT_URL);
}

export function openQueue(url: string, timeoutMs: number): Queue {
  if (!/^https?:/.test(url) || !URL.canParse(url) || !url.endsWith(".fifo"))
    throw new UsageError("--queue-url must be the URL of a FIFO queue, which ends in .fifo");
  return { client: queueFor(url).client, url, limit: () => ({ abortSignal: AbortSignal.timeout(timeoutMs) }) };
}

export async function queueFacts({ client, url, limit }: Queue): Promise<{ held: number; deadLetterUrl?: string }> {
  const command = new GetQueueAttributesCommand({ QueueUrl: url, AttributeNames: ["All"] });
  const { Attributes = {} } = await client.send(command, limit()).catch((cause: unknown) => {
    throw new Error(`cannot read the queue ${url}: ${messageOf(cause)}`, { cause });
  });
  const { ApproximateNumberOfMessages: visible = 0, ApproximateNumberOfMessagesNotVisible: hidden = 0 } = Attributes;
  const { deadLetterTargetArn }: { deadLetterTargetArn?: string } = JSON.parse(Attributes.RedrivePolicy || "{}");
  // A dead-letter queue is in its source's account and region, so only the name differs.
  const name = deadLetterTargetArn?.split(":").at(-1);
  return { held: Number(visible) + Number(hidden), deadLetterUrl: name && new URL(name, url).href };
}

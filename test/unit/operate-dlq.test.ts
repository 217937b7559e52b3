import { once } from "node:events";
import { createServer } from "node:net";
import { CreateQueueCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
import { expect, test } from "vitest";
import { queueVerdicts } from "../../infra/cli/doctor/queue.js";
import { deadLetterLines, deadLetterQueue, readDeadLetters } from "../../infra/cli/operate/dead-letters.js";
import { isSafeToAsk, queueFacts } from "../../infra/cli/operate/queue.js";
import { startLocalSqs } from "../../infra/sandbox/local-sqs.js";

const hint = (cluster, name) =>
  JSON.stringify({ v: 1, id: name, cluster, controller: "c", namespace: "ns", name, uid: name, cause: "new" });

async function queues({ onTestFinished }) {
  const sqs = await startLocalSqs();
  const env = process.env;
  process.env = { ...env, ...sqs.env };
  onTestFinished(() => ((process.env = env), sqs.stop()));
  const dead = await sqs.createQueue("dead");
  const policy = { deadLetterTargetArn: "arn:aws:sqs:us-east-1:000000000000:dead.fifo", maxReceiveCount: 5 };
  const Attributes = { FifoQueue: "true", RedrivePolicy: JSON.stringify(policy) };
  const { QueueUrl: live } = await sqs.client.send(new CreateQueueCommand({ QueueName: "live.fifo", Attributes }));
  const send = (QueueUrl, MessageBody, id) =>
    sqs.client.send(new SendMessageCommand({ QueueUrl, MessageBody, MessageGroupId: id, MessageDeduplicationId: id }));
  await send(live, hint("a", "alive"), "alive");
  await send(dead, "password=hunter2", "junk");
  for (let n = 0; n < 12; n++) await send(dead, hint(n < 11 ? "a" : "b", `w${n}`), `w${n}`);
  return { live, dead };
}

test("listing keeps the dead letters, and clearing takes only those chosen, never a live hint", async (context) => {
  const { live, dead } = await queues(context);
  const queue = await deadLetterQueue({ queueUrl: live, requestTimeout: 30_000 });
  const listed = await readDeadLetters(queue, { clear: false });
  expect([listed.queueUrl, listed.letters.length, listed.unseen]).toEqual([dead, 13, 0]);
  const printed = deadLetterLines(listed, false, Date.now()).join("\n");
  expect(printed).toMatch(/ago +b +c +ns\/w11\n/);
  expect(printed).toContain("it is not JSON (16 bytes)");
  expect(printed + JSON.stringify(listed)).not.toContain("hunter2");

  expect((await readDeadLetters(queue, { clear: true, cluster: "a" })).letters).toHaveLength(11);
  expect((await readDeadLetters(queue, { clear: true })).letters).toHaveLength(2);
  expect([(await queueFacts(queue)).held, (await queueFacts({ ...queue, url: live })).held]).toEqual([0, 1]);
});

test("doctor finds a missing queue and dead letters", async (context) => {
  const { live, dead } = await queues(context);
  const route = { queueUrl: [live.replace("live", "{function}")], given: true, timeoutMs: 30_000 };
  expect(await queueVerdicts({ descriptions: [{ name: "live" }, { name: "typo" }] }, route)).toMatchObject([
    { result: "ok", detail: "the queue of live holds 1 hint" },
    {
      result: "fail",
      detail: expect.stringContaining("typo.fifo"),
      fix: expect.stringMatching(/^deploy the function/),
    },
    { result: "warn", detail: "13 dead letters", fix: `rouse dlq --queue-url ${dead}` },
  ]);
});

test("doctor blames the link, and not the deploy, when SQS does not answer", async (context) => {
  const { live } = await queues(context);
  const dead = createServer((socket) => socket.resetAndDestroy());
  await once(dead.listen(0, "127.0.0.1"), "listening");
  context.onTestFinished(() => void dead.close());
  process.env.AWS_ENDPOINT_URL = process.env.AWS_ENDPOINT_URL_SQS = `http://127.0.0.1:${dead.address().port}`;
  const route = { queueUrl: [live], given: true, timeoutMs: 30_000 };
  expect(await queueVerdicts({ descriptions: [{ name: "live" }] }, route)).toMatchObject([
    { result: "fail", fix: expect.stringMatching(/^check this machine's link/) },
  ]);
});

test("a queue that a cluster names is asked only if it is at AWS", () => {
  const hosts = ["sqs.eu-west-1.amazonaws.com", "sqs.eu-west-1.amazonaws.com.example.test"];
  expect(hosts.map((host) => isSafeToAsk(`https://${host}/1/q.fifo`))).toEqual([true, false]);
});

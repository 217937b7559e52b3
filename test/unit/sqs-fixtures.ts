import { randomUUID } from "node:crypto";
import { startLocalSqs } from "../../infra/sandbox/local-sqs.js";
import { logTo } from "../../shared/runtime/log.js";

export const hintFor = (name, more = {}) => ({
  v: 1,
  id: randomUUID(),
  cluster: "east",
  controller: "widget",
  namespace: "default",
  name,
  uid: `uid-${name}`,
  cause: "self",
  ...more,
});

export function recordingLog() {
  const lines = [];
  return Object.assign(
    logTo((level, message, fields) => lines.push({ level, message, ...fields })),
    { lines },
  );
}

/** A queue on the SQS stand-in. Its client records what it sends, and `alter` may answer in the queue's place. */
export async function recordedQueue({ onTestFinished }, alter = (_command, proceed) => proceed()) {
  const sqs = await startLocalSqs();
  onTestFinished(() => sqs.stop());
  const sent = [];
  const send = (command, options) => {
    sent.push(command.input);
    return alter(command, () => sqs.client.send(command, options));
  };
  return { client: { send }, queueUrl: await sqs.createQueue("hints"), sent, direct: sqs.client };
}

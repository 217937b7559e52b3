// What pages assume that their reader has: clusters, an install whose pods run, and a queue.
import { CreateQueueCommand, GetQueueAttributesCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
import { startSandbox } from "../../../infra/sandbox/index.js";
import { startLocalSqs } from "../../../infra/sandbox/local-sqs.js";
import { TestClient } from "../../../infra/testing/client.js";
import { connectAs } from "../../../infra/testing/cluster.js";
import { runPods } from "../../fleet/pod-runner.js";
import { execute } from "../install-cluster.js";
import { LOOPBACK_ONLY } from "./terminal.js";

export const APPLY = "kubectl apply --server-side --field-manager=rouse -f -";
export const WATCHING = /"watching"/;

/** Values for a cloud that is never called. Nothing listens at these URLs, since port 1 is privileged. */
export const CLOUD = {
  ACCOUNT: "shop@example.iam.gserviceaccount.com",
  CANARY_URL: "https://127.0.0.1:1/canary",
  FORWARDER_ROLE_ARN: "arn:aws:iam::123456789012:role/rouse-forwarder",
  FORWARDER_ROLE_ID: "AROAEXAMPLEROLEID1234",
  FUNCTION_ROLE_ARN: "arn:aws:iam::123456789012:role/website-sqs",
  FUNCTION_URL: "https://127.0.0.1:1/",
  GKE_ROLE_ARN: "arn:aws:iam::123456789012:role/rouse-forwarder-gke",
  IDENTITY: "/subscriptions/0/resourceGroups/shop/providers/Microsoft.ManagedIdentity/userAssignedIdentities/shop",
  IMAGE: "example.test/shop:1",
  NUDGE_URL: "https://127.0.0.1:1/",
  QUEUE_URL: "https://127.0.0.1:1/123456789012/shop-prod-website.fifo",
  REGISTRY: "registry.json",
  SWEEP_ROLE_ARN: "arn:aws:iam::123456789012:role/sweep",
};

/** The note for a `rouse dev` block: the reader pastes the `export` lines that it prints. */
export const DEV = {
  keepsRunning: WATCHING,
  async after(reader, job) {
    reader.dev = job;
    await reader.run(job.output.match(/^ *export .*/gm).join("\n"));
  },
};

export async function newCluster({ context }) {
  const sandbox = await startSandbox();
  const admin = connectAs(sandbox, sandbox.adminToken);
  context.onTestFinished(() => (admin.close(), sandbox.stop()));
  return { sandbox, admin, in: (namespace) => new TestClient(admin, namespace) };
}

/** Points kubectl at the walk's cluster, as the page before has left it. */
export async function sameCluster(reader) {
  reader.cluster ??= await newCluster(reader);
  reader.env.KUBECONFIG = reader.cluster.sandbox.kubeconfig;
}

/** Points kubectl at a cluster that has nothing of Rouse's. Emptying one takes far less CPU time than starting one. */
export async function emptyCluster(reader) {
  const used = reader.cluster;
  await sameCluster(reader);
  if (!used) return;
  await reader.run(`
    kubectl delete mutatingwebhookconfigurations,validatingwebhookconfigurations,crds --all
    kubectl delete clusterroles,clusterrolebindings -l '!kubernetes.io/bootstrapping'
    kubectl delete namespace rouse-system --ignore-not-found`);
}

/** Runs each of Rouse's pods in this cluster as a process. `stop` ends them. */
export function runPodsOf({ context, env: { PATH, HOME } }, cluster) {
  const endings = [];
  runPods(
    { onTestFailed: context.onTestFailed, onTestFinished: (end) => (endings.push(end), context.onTestFinished(end)) },
    {
      ...cluster,
      kubectl: (args) => execute("kubectl", args, { env: { PATH, HOME, KUBECONFIG: cluster.sandbox.kubeconfig } }),
    },
    "rouse-system",
    { "24-slim": { env: { NODE_OPTIONS: `--require=${JSON.stringify(LOOPBACK_ONLY)}` } } },
  );
  return {
    async stop() {
      for (const end of endings) await end();
    },
  };
}

/** Sets `QUEUE_URL` to a queue on loopback that has a dead-letter queue, and returns a way to add a dead letter. */
export async function provideQueue({ context, env }) {
  const sqs = await startLocalSqs();
  context.onTestFinished(() => sqs.stop());
  const QueueUrl = await sqs.createQueue("dead-letters");
  const { Attributes } = await sqs.client.send(new GetQueueAttributesCommand({ QueueUrl, AttributeNames: ["All"] }));
  const RedrivePolicy = JSON.stringify({ deadLetterTargetArn: Attributes.QueueArn, maxReceiveCount: 5 });
  const queue = await sqs.client.send(
    new CreateQueueCommand({ QueueName: "hints.fifo", Attributes: { FifoQueue: "true", RedrivePolicy } }),
  );
  Object.assign(env, sqs.env, { QUEUE_URL: queue.QueueUrl });
  const ids = { MessageGroupId: "a", MessageDeduplicationId: "a" };
  return (MessageBody) => sqs.client.send(new SendMessageCommand({ QueueUrl, MessageBody, ...ids }));
}

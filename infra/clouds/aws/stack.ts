import { hash } from "node:crypto";
import { visibilitySeconds } from "../../../shared/delivery/sqs/receive.js";
import { noteParameter } from "../../../shared/registry/ssm-store.js";
import * as alarms from "./alarms.js";
import { artifactPath, HANDLER } from "./artifacts.js";
import { canaryQueues, canaryRelays, canaryResources } from "./canary.js";
import { workersOf, type Deployment } from "./deployment.js";
import * as cfn from "./resources.js";
import { nudgeTrigger, sweepTrigger } from "./podless.js";
import { roleFor, type Uses } from "./role.js";
import { hasCode, type Lambda, type LambdaSettings } from "./settings.js";
import { silenceResources } from "./silence.js";

/** What is added to the service. `functions` is in the terms of serverless.yml; the rest is CloudFormation. */
export interface Stack {
  functions: Record<string, object>;
  Resources: Record<string, cfn.Resource>;
  Outputs: Record<string, { Description: string; Value: object }>;
}

const DEAD_LETTERS = "DeadLetterQueue";

const queueId = ({ idOf }: Deployment, { source }: Lambda): string => `${idOf(source.name)}Queue`;
const queueArn = (deployment: Deployment, lambda: Lambda): object => cfn.attribute(queueId(deployment, lambda), "Arn");
const metricNamespace = ({ name }: Deployment): string => `Rouse/${name}`;

/** A batch beyond a function's reservation would be throttled, and each such try brings it nearer the dead letters. */
function pollingFor({ sqsConcurrency }: Deployment, { key, own }: Lambda): object {
  const reserved = own.reservedConcurrency;
  if (typeof reserved !== "number" || hasCode(own)) return { maximumConcurrency: sqsConcurrency };
  if (reserved === 0) return { enabled: false };
  if (reserved > 1) return { maximumConcurrency: Math.min(sqsConcurrency, reserved) };
  throw new Error(`functions.${key}.reservedConcurrency cannot be 1, as Lambda takes at least 2 batches at once`);
}

function triggerFor(deployment: Deployment, lambda: Lambda): object {
  // By default the URL is open to all, because a cluster behind NAT has no AWS identity. The function checks each signature.
  if (lambda.delivery === "relay") {
    return {
      url: deployment.relayAuth === "iam" ? { authorizer: "aws_iam" } : true,
      events: [],
      reservedConcurrency: lambda.own.reservedConcurrency ?? deployment.relayConcurrency,
    };
  }
  const sqs = { arn: queueArn(deployment, lambda), batchSize: 10, functionResponseType: "ReportBatchItemFailures" };
  return { events: [{ sqs: { ...sqs, ...pollingFor(deployment, lambda) } }] };
}

/** Adds a Lambda and its role, and gives the start of their logical ids. */
function addLambda(
  stack: Stack,
  deployment: Deployment,
  lambda: LambdaSettings,
  trigger: { environment?: object },
  uses: Uses,
): string {
  const { key, own } = lambda;
  const id = deployment.idOf(key);
  const role = `${id}Role`;
  stack.functions[key] = {
    role,
    ...own,
    name: lambda.name,
    handler: HANDLER,
    // Without `individually`, a deploy looks for a zip of the whole service.
    package: { individually: true, artifact: artifactPath(lambda) },
    timeout: lambda.timeoutSeconds,
    ...trigger,
    environment: {
      ROUSE_METRICS_NAMESPACE: lambda.metricsNamespace ?? metricNamespace(deployment),
      ...own.environment,
      ...trigger.environment,
    },
  };
  // A function that takes this one's place may name the role that is made here.
  if (!own.role || hasCode(own)) {
    stack.Resources[role] = roleFor(lambda, { ...uses, registryKey: deployment.registryKey });
    if (uses.sections.includes("clusters"))
      stack.Outputs[`${role}Arn`] = { Description: "For an EKS access entry", Value: cfn.attribute(role, "Arn") };
  }
  stack.Resources[`${id}Counters`] = alarms.counterFilter(`${id}LogGroup`, metricNamespace(deployment), key);
  return id;
}

function addFunction(stack: Stack, deployment: Deployment, lambda: Lambda): void {
  const { delivery, source } = lambda;
  const id = addLambda(stack, deployment, lambda, triggerFor(deployment, lambda), {
    sections: [delivery === "sqs" ? "clusters" : "keys", `settings/${source.name}`],
    queue: delivery === "sqs" ? queueArn(deployment, lambda) : undefined,
  });
  const [namespace, topic] = [metricNamespace(deployment), deployment.alarmTopic];
  stack.Resources[`${id}Dropped`] = alarms.droppedFilter(`${id}LogGroup`, namespace, delivery);
  stack.Resources[`${id}ErrorsAlarm`] = alarms.errorsAlarm(`${id}LambdaFunction`, topic);
  stack.Resources[`${id}ThrottlesAlarm`] = alarms.throttlesAlarm(`${id}LambdaFunction`, delivery, topic);
}

/** The Lambda that has a URL can log in to no cluster. It has no alarm, as the schedule makes up for a lost nudge. */
function addSweeps(stack: Stack, deployment: Deployment, sweep: LambdaSettings): void {
  const { nudge, alarmTopic, sweepMinutes: minutes } = deployment;
  // The ARN is built from the name, since a role that referred to its own Lambda would make a circle.
  const invokes = cfn.lambdaArn(sweep.name);
  const sections = ["podless", "clusters", "settings"];
  const id = addLambda(stack, deployment, sweep, sweepTrigger(deployment, sweep), { sections, invokes });
  const lambda = `${id}LambdaFunction`;
  const metrics = { lambda, Namespace: metricNamespace(deployment), MetricName: sweep.key, minutes };
  Object.assign(stack.Resources, alarms.sweepAlarms(metrics, alarmTopic));
  stack.Resources[`${id}ErrorsAlarm`] = alarms.errorsAlarm(lambda, alarmTopic);
  if (nudge)
    addLambda(stack, deployment, nudge, nudgeTrigger(deployment, nudge, sweep), { sections: ["podless"], invokes });
}

function addQueues({ Resources, Outputs }: Stack, deployment: Deployment, lambdas: Lambda[]): void {
  const { name, alarmTopic } = deployment;
  // No function's name holds an underscore, so this is no function's queue.
  Resources[DEAD_LETTERS] = cfn.deadLetterQueue(`${name}_dead-letters`);
  Resources.DeadLettersAlarm = alarms.deadLettersAlarm(DEAD_LETTERS, alarmTopic);
  for (const lambda of lambdas) {
    const queue = queueId(deployment, lambda);
    const visibility = visibilitySeconds(lambda.timeoutSeconds * 1000);
    Resources[queue] = cfn.hintQueue(`${name}-${lambda.source.name}`, visibility, cfn.attribute(DEAD_LETTERS, "Arn"));
    Resources[`${queue}Alarm`] = alarms.oldestMessageAlarm(queue, Math.max(300, 3 * visibility), alarmTopic);
    Outputs[`${queue}Url`] = { Description: "For --queue-url", Value: { Ref: queue } };
  }
}

function addForwarderPolicy({ Resources, Outputs }: Stack, deployment: Deployment, queued: Lambda[]): void {
  const relays = deployment.lambdas.filter(({ delivery }) => delivery === "relay" && deployment.relayAuth === "iam");
  if (queued.length + relays.length === 0) return;
  Resources.ForwarderPolicy = cfn.senderPolicy(
    [...queued.map((lambda) => queueArn(deployment, lambda)), ...canaryQueues(deployment, queued)],
    [...relays.map(({ name }) => cfn.lambdaArn(name)), ...canaryRelays(deployment, relays)],
  );
  Outputs.ForwarderPolicyArn = { Description: "Attach to each forwarder's role", Value: { Ref: "ForwarderPolicy" } };
}

/** Each registry names its key, so that no command that writes an entry needs a flag that someone could forget. */
function addRegistryKey({ Resources }: Stack, deployment: Deployment, key: string | object): void {
  for (const { prefix } of workersOf(deployment)) {
    const id = `RegistryKey${hash("sha256", prefix).slice(0, 8)}`;
    Resources[id] = cfn.plainParameter(
      noteParameter(prefix, "kms-key"),
      key,
      "The KMS key of this Rouse registry's entries",
    );
  }
}

export function stackFor(deployment: Deployment): Stack {
  const stack: Stack = { functions: {}, Resources: {}, Outputs: {} };
  for (const lambda of deployment.lambdas) addFunction(stack, deployment, lambda);
  if (deployment.sweep) addSweeps(stack, deployment, deployment.sweep);
  if (deployment.lambdas.length > 0)
    stack.Resources.DroppedAlarm = alarms.droppedAlarm(metricNamespace(deployment), deployment.alarmTopic);
  const queued = deployment.lambdas.filter(({ delivery }) => delivery === "sqs");
  if (queued.length > 0) addQueues(stack, deployment, queued);
  addForwarderPolicy(stack, deployment, queued);
  Object.assign(stack.Resources, silenceResources(deployment));
  if (deployment.mainStage) Object.assign(stack.Resources, canaryResources(deployment));
  else if (deployment.registryKey) addRegistryKey(stack, deployment, deployment.registryKey);
  return stack;
}

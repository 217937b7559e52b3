import { visibilitySeconds } from "../../../shared/delivery/sqs/receive.js";
import { artifactPath, HANDLER } from "./artifacts.js";
import type { Choices, Unit } from "./choices.js";
import * as cfn from "./resources.js";

export interface Deployment extends Choices {
  /** `<service>-<stage>`. */
  name: string;
  /** The registry's path in Parameter Store. */
  prefix: string;
  timeoutSeconds: number;
  inVpc: boolean;
  /** How osls begins the logical ids of a function's resources. */
  idOf(key: string): string;
}

/** What is added to the service. `functions` is in the terms of serverless.yml; the rest is CloudFormation. */
export interface Stack {
  functions: Record<string, object>;
  Resources: Record<string, cfn.Resource>;
  Outputs: Record<string, { Description: string; Value: object }>;
}

const DEAD_LETTERS = "DeadLetterQueue";
const LONGEST_LAMBDA_NAME = 64;

const queueId = ({ idOf }: Deployment, { source }: Unit): string => `${idOf(source.name)}Queue`;

function statementsFor(deployment: Deployment, unit: Unit): cfn.Statement[] {
  const { name, prefix } = deployment;
  const sections = [unit.delivery === "sqs" ? "clusters" : "keys", `settings/${unit.source.name}`];
  const statements = [
    {
      Action: ["logs:CreateLogStream", "logs:PutLogEvents"],
      Resource: [cfn.ownArn("logs", `log-group:/aws/lambda/${name}-${unit.key}:*`)],
    },
    {
      Action: ["ssm:GetParameter", "ssm:GetParametersByPath"],
      Resource: sections
        .flatMap((section) => [section, `${section}/*`])
        .map((path) => cfn.ownArn("ssm", `parameter${prefix}/${path}`)),
    },
  ];
  if (unit.delivery === "relay") return statements;
  const Action = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"];
  return [...statements, { Action, Resource: [cfn.attribute(queueId(deployment, unit), "Arn")] }];
}

function triggerFor(deployment: Deployment, unit: Unit): object {
  // The URL is open to all, because a cluster behind NAT has no AWS identity. The function checks each signature.
  if (unit.delivery === "relay") return { url: true, events: [], reservedConcurrency: deployment.relayConcurrency };
  const sqs = {
    arn: cfn.attribute(queueId(deployment, unit), "Arn"),
    batchSize: 10,
    functionResponseType: "ReportBatchItemFailures",
    maximumConcurrency: deployment.sqsConcurrency,
  };
  return { events: [{ sqs }] };
}

function addFunction(stack: Stack, deployment: Deployment, unit: Unit): void {
  const id = deployment.idOf(unit.key);
  const name = `${deployment.name}-${unit.key}`;
  if (name.length > LONGEST_LAMBDA_NAME) {
    throw new Error(`${name} is over Lambda's ${LONGEST_LAMBDA_NAME} characters; shorten the service or the stage`);
  }
  stack.functions[unit.key] = {
    name,
    handler: HANDLER,
    // Without `individually`, a deploy looks for a zip of the whole service.
    package: { individually: true, artifact: artifactPath(unit) },
    role: `${id}Role`,
    timeout: deployment.timeoutSeconds,
    ...triggerFor(deployment, unit),
  };
  stack.Resources[`${id}Role`] = cfn.lambdaRole(statementsFor(deployment, unit), deployment.inVpc);
  stack.Resources[`${id}Counters`] = cfn.counterFilter(`${id}LogGroup`, `Rouse/${deployment.name}`, unit.key);
  stack.Resources[`${id}ErrorsAlarm`] = cfn.errorsAlarm(`${id}LambdaFunction`, deployment.alarmTopic);
}

function addQueues({ Resources, Outputs }: Stack, deployment: Deployment, units: Unit[]): void {
  const { name, alarmTopic, idOf } = deployment;
  const visibility = visibilitySeconds(deployment.timeoutSeconds * 1000);
  // No function's name holds an underscore, so this is no function's queue.
  Resources[DEAD_LETTERS] = cfn.deadLetterQueue(`${name}_dead-letters`);
  Resources.DeadLettersAlarm = cfn.deadLettersAlarm(DEAD_LETTERS, alarmTopic);
  for (const unit of units) {
    const queue = queueId(deployment, unit);
    Resources[queue] = cfn.hintQueue(`${name}-${unit.source.name}`, visibility, cfn.attribute(DEAD_LETTERS, "Arn"));
    Resources[`${queue}Alarm`] = cfn.oldestMessageAlarm(queue, Math.max(300, 3 * visibility), alarmTopic);
    Outputs[`${queue}Url`] = { Description: "For --queue-url", Value: { Ref: queue } };
    const role = `${idOf(unit.key)}Role`;
    Outputs[`${role}Arn`] = { Description: "For an EKS access entry", Value: cfn.attribute(role, "Arn") };
  }
  Resources.ForwarderPolicy = cfn.senderPolicy(units.map((unit) => cfn.attribute(queueId(deployment, unit), "Arn")));
  Outputs.ForwarderPolicyArn = { Description: "Attach to each forwarder's role", Value: { Ref: "ForwarderPolicy" } };
}

export function stackFor(deployment: Deployment): Stack {
  const stack: Stack = { functions: {}, Resources: {}, Outputs: {} };
  for (const unit of deployment.units) addFunction(stack, deployment, unit);
  const queued = deployment.units.filter(({ delivery }) => delivery === "sqs");
  if (queued.length > 0) addQueues(stack, deployment, queued);
  return stack;
}

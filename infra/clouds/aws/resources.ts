// CloudFormation resources, one builder each. stack.ts decides which there are.

export interface Resource {
  Type: string;
  Properties: object;
}

export interface Statement {
  Action: string[];
  Resource: object[];
}

const HOUR_SECONDS = 3600;

export const attribute = (id: string, name: string): object => ({ "Fn::GetAtt": [id, name] });

export const ownArn = (service: string, resource: string): object => ({
  "Fn::Sub": `arn:\${AWS::Partition}:${service}:\${AWS::Region}:\${AWS::AccountId}:${resource}`,
});

const allowing = (statements: object[]): object => ({
  Version: "2012-10-17",
  Statement: statements.map((statement) => ({ Effect: "Allow", ...statement })),
});

function fifoQueue(name: string, properties: object): Resource {
  return {
    Type: "AWS::SQS::Queue",
    Properties: { QueueName: `${name}.fifo`, FifoQueue: true, SqsManagedSseEnabled: true, ...properties },
  };
}

export const deadLetterQueue = (name: string): Resource =>
  fifoQueue(name, { MessageRetentionPeriod: 14 * 24 * HOUR_SECONDS });

export function hintQueue(name: string, visibilitySeconds: number, deadLetters: object): Resource {
  return fifoQueue(name, {
    VisibilityTimeout: visibilitySeconds,
    // A hint that expires has long since been sent again.
    MessageRetentionPeriod: 6 * HOUR_SECONDS,
    DeduplicationScope: "messageGroup",
    FifoThroughputLimit: "perMessageGroupId",
    RedrivePolicy: { deadLetterTargetArn: deadLetters, maxReceiveCount: 5 },
  });
}

export function lambdaRole(statements: Statement[], inVpc: boolean): Resource {
  const vpcAccess = { "Fn::Sub": "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole" };
  return {
    Type: "AWS::IAM::Role",
    Properties: {
      AssumeRolePolicyDocument: allowing([
        { Principal: { Service: "lambda.amazonaws.com" }, Action: "sts:AssumeRole" },
      ]),
      Policies: [{ PolicyName: "rouse", PolicyDocument: allowing(statements) }],
      ...(inVpc && { ManagedPolicyArns: [vpcAccess] }),
    },
  };
}

export function senderPolicy(queues: object[]): Resource {
  return {
    Type: "AWS::IAM::ManagedPolicy",
    Properties: {
      Description: "Lets a Rouse forwarder send hints",
      PolicyDocument: allowing([{ Action: ["sqs:SendMessage"], Resource: queues }]),
    },
  };
}

/** Counts the log lines that have a `counter`, by its value. */
export function counterFilter(logGroup: string, namespace: string, metric: string): Resource {
  return {
    Type: "AWS::Logs::MetricFilter",
    Properties: {
      LogGroupName: { Ref: logGroup },
      FilterPattern: '{ $.counter = "*" }',
      MetricTransformations: [
        {
          MetricNamespace: namespace,
          MetricName: metric,
          MetricValue: "1",
          Unit: "Count",
          Dimensions: [{ Key: "Counter", Value: "$.counter" }],
        },
      ],
    },
  };
}

function alarm(description: string, threshold: number, metric: object, topic: string | undefined): Resource {
  return {
    Type: "AWS::CloudWatch::Alarm",
    Properties: {
      AlarmDescription: description,
      ...metric,
      Period: 300,
      EvaluationPeriods: 1,
      ComparisonOperator: "GreaterThanOrEqualToThreshold",
      Threshold: threshold,
      TreatMissingData: "notBreaching",
      ...(topic && { AlarmActions: [topic], OKActions: [topic] }),
    },
  };
}

const queueMetric = (MetricName: string, queue: string): object => ({
  Namespace: "AWS/SQS",
  MetricName,
  Statistic: "Maximum",
  Dimensions: [{ Name: "QueueName", Value: attribute(queue, "QueueName") }],
});

export function deadLettersAlarm(queue: string, topic: string | undefined): Resource {
  const metric = queueMetric("ApproximateNumberOfMessagesVisible", queue);
  return alarm("A message was unreadable, or crashed its function five times", 1, metric, topic);
}

export function oldestMessageAlarm(queue: string, seconds: number, topic: string | undefined): Resource {
  const metric = queueMetric("ApproximateAgeOfOldestMessage", queue);
  return alarm("Hints are waiting: the function is throttled, crashing or behind", seconds, metric, topic);
}

export function errorsAlarm(lambda: string, topic: string | undefined): Resource {
  const Dimensions = [{ Name: "FunctionName", Value: { Ref: lambda } }];
  const metric = { Namespace: "AWS/Lambda", MetricName: "Errors", Statistic: "Sum", Dimensions };
  return alarm("The function crashed or timed out; a controller's own failures do not count", 1, metric, topic);
}

import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findFunctions } from "../../infra/build/sources.js";
import { runCli } from "../support/cli.js";
import { createProject, ofType, python, ROOT, run } from "./aws-project.js";

const bundled = findFunctions(undefined, ROOT)
  .map(({ name }) => name)
  .filter((name) => name !== "parcel");
const KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab";
const namesIn = (template) => ofType(template, "Lambda::Function").map(({ FunctionName }) => FunctionName);

async function cfnLint(path) {
  const env = { AWS_EC2_METADATA_DISABLED: "true", PYTHONWARNINGS: "ignore" };
  return run(await python(), ["-c", "from cfnlint.runner import main; main()", path], { env });
}

describe("a user's function and all the bundled ones, by both deliveries", () => {
  const project = createProject();
  const all = ["all", ...bundled].join();
  let result, template;
  beforeAll(async () => {
    result = await project.package({
      sqs: all,
      relay: all,
      sweep: "none",
      alarmTopic: "arn:aws:sns:us-east-1:123456789012:pager",
    });
    expect(result.code, result.output).toBe(0);
    template = project.template();
  });
  afterAll(project.remove);

  test("packaging opens no connection", () => {
    expect(result.output).toContain("Service packaged");
    expect(result.output).not.toContain("NETWORK USED");
  });

  test("the template passes cfn-lint", async () => {
    expect(await cfnLint(project.templatePath)).toEqual({ code: 0, output: "" });
  });

  test("each function and delivery is a Lambda on Node 24 and Arm, whose logs expire and are counted", () => {
    const expected = ["my-widget", ...bundled].flatMap((name) => [`shop-prod-${name}-sqs`, `shop-prod-${name}-relay`]);
    expect(namesIn(template).sort()).toEqual(expected.sort());
    for (const fn of ofType(template, "Lambda::Function")) {
      expect(fn).toMatchObject({ Runtime: "nodejs24.x", Architectures: ["arm64"] });
      expect(fn.Environment.Variables).toEqual({
        ROUSE_REGISTRY: "ssm:/shop/prod",
        ROUSE_METRICS_NAMESPACE: "Rouse/shop-prod",
      });
    }
    const counted = ofType(template, "Logs::MetricFilter").map(({ LogGroupName, MetricTransformations }) => {
      const group = template.Resources[LogGroupName.Ref].Properties;
      return [group.LogGroupName, group.RetentionInDays, MetricTransformations[0].MetricName];
    });
    const metricsOf = (name) => ["Dropped", name.replace("shop-prod-", "")];
    expect(counted.sort()).toEqual(
      expected.flatMap((name) => metricsOf(name).map((metric) => [`/aws/lambda/${name}`, 14, metric])),
    );
  });

  test("each queue is FIFO, with dead letters, partial batches, a bound, and visibility just above the timeout", () => {
    const mappings = ofType(template, "Lambda::EventSourceMapping");
    expect(mappings).toHaveLength(bundled.length + 1);
    const target = (reference) => template.Resources[reference["Fn::GetAtt"][0]].Properties;
    for (const mapping of mappings) {
      expect(mapping.FunctionResponseTypes).toEqual(["ReportBatchItemFailures"]);
      expect(mapping.ScalingConfig).toEqual({ MaximumConcurrency: 16 });
      const [queue, fn] = [target(mapping.EventSourceArn), target(mapping.FunctionName)];
      expect(queue).toMatchObject({ FifoQueue: true, QueueName: fn.FunctionName.replace(/-sqs$/, ".fifo") });
      expect([fn.Timeout, queue.VisibilityTimeout, queue.RedrivePolicy.maxReceiveCount]).toEqual([30, 35, 5]);
      expect(target(queue.RedrivePolicy.deadLetterTargetArn).FifoQueue).toBe(true);
    }
  });

  test("each Function URL is bounded, and has both permissions that it needs", () => {
    const relays = ofType(template, "Lambda::Function").filter(({ FunctionName }) => FunctionName.endsWith("-relay"));
    expect(relays.map((fn) => fn.ReservedConcurrentExecutions)).toEqual(relays.map(() => 32));
    expect(ofType(template, "Lambda::Permission").map(({ Action }) => Action)).toEqual(
      relays.flatMap(() => ["lambda:InvokeFunctionUrl", "lambda:InvokeFunction"]),
    );
  });

  test("dead letters, errors, throttles, dropped hints and the oldest message have alarms that reach the topic", () => {
    const alarms = ofType(template, "CloudWatch::Alarm");
    const count = (metric) => alarms.filter(({ MetricName }) => MetricName === metric).length;
    const metrics = [
      "ApproximateNumberOfMessagesVisible",
      "Dropped",
      "Errors",
      "Throttles",
      "ApproximateAgeOfOldestMessage",
    ];
    const queues = bundled.length + 1;
    expect(metrics.map(count)).toEqual([1, 1, 2 * queues, 2 * queues, queues]);
    for (const { AlarmActions } of alarms) expect(AlarmActions).toEqual(["arn:aws:sns:us-east-1:123456789012:pager"]);
  });

  test("nothing is allowed by a wildcard action or on every resource, and a relay cannot read a cluster's entry", () => {
    const statements = [
      ...ofType(template, "IAM::Role").flatMap(({ Policies }) => Policies),
      ...ofType(template, "IAM::ManagedPolicy"),
    ].flatMap(({ PolicyDocument }) => PolicyDocument.Statement);
    expect(statements.length).toBeGreaterThan(bundled.length);
    for (const { Action, Resource } of statements) {
      expect(String(Action)).not.toContain("*");
      expect(Resource).not.toContain("*");
    }
    const readable = (role) => JSON.stringify(template.Resources[role]).match(/(?<=:parameter)[^"]+/g);
    const settings = ["/shop/prod/settings/my-widget", "/shop/prod/settings/my-widget/*"];
    expect(readable("MyDashwidgetDashrelayRole")).toEqual(["/shop/prod/keys", "/shop/prod/keys/*", ...settings]);
    expect(readable("MyDashwidgetDashsqsRole")).toEqual(["/shop/prod/clusters", "/shop/prod/clusters/*", ...settings]);
  });

  test("each zip holds one module with the epoch of `rouse build`, and no SDK or Kubernetes client", async (context) => {
    const functions = ["my-widget", ...bundled];
    expect((await runCli(context, ["build", "--functions", functions.join()], { cwd: project.dir })).code).toBe(0);
    expect(readdirSync(project.at(".rouse/functions")).sort()).toEqual(functions.sort());
    for (const fn of ofType(template, "Lambda::Function")) {
      const name = /^shop-prod-(.*)-\w+$/.exec(fn.FunctionName)[1];
      const { epoch } = JSON.parse(
        readFileSync(project.at(join(".rouse/functions", name, "description.json")), "utf8"),
      );
      const files = project.unzip(fn);
      expect(Object.keys(files)).toEqual(["index.mjs"]);
      const code = Buffer.from(files["index.mjs"]).toString();
      expect(code.includes(epoch), `${fn.FunctionName} bears its epoch`).toBe(true);
      expect(/smithy|KubeConfig/.exec(code)?.[0]).toBeUndefined();
    }
  });
});

describe("a serverless.yml with settings for all functions and for one", () => {
  const project = createProject();
  const allow = (Action) => ({ Effect: "Allow", Action, Resource: "arn:aws:s3:::shop/*" });
  const policy = (name) => `arn:aws:iam::123456789012:policy/${name}`;
  let result, resources;
  beforeAll(async () => {
    const role = { statements: [allow("s3:GetObject")], managedPolicies: [policy("all")] };
    project.configure({
      provider: {
        tracing: { lambda: true },
        iam: { role: { ...role, permissionsBoundary: policy("boundary"), name: "shared" } },
      },
      functions: {
        "my-widget-sqs": {
          memorySize: 1024,
          timeout: 45,
          environment: { GREETING: "hello" },
          iam: { role: { statements: [allow("s3:PutObject")], managedPolicies: [policy("one")] } },
        },
        "akri-relay": { memorySize: 256 },
      },
    });
    result = await project.package({ registryKey: KEY, relayAuth: "iam", watchedClusters: "shop-7,Shop.8" });
    expect(result.code, result.output).toBe(0);
    resources = project.template().Resources;
  });
  afterAll(project.remove);
  const both = (type) => ["sqs", "relay"].map((end) => resources[`MyDashwidgetDash${end}${type}`].Properties);

  test("one Lambda gets its own memory, timeout and environment, and its queue follows", () => {
    const Variables = { ROUSE_REGISTRY: "ssm:/shop/prod", GREETING: "hello" };
    expect(both("LambdaFunction")).toMatchObject([
      { MemorySize: 1024, Timeout: 45, Environment: { Variables }, TracingConfig: { Mode: "Active" } },
      { MemorySize: 512, Timeout: 30, ReservedConcurrentExecutions: 32, TracingConfig: { Mode: "Active" } },
    ]);
    expect(resources.MyDashwidgetQueue.Properties.VisibilityTimeout).toBe(50);
    expect(ofType(project.template(), "Lambda::EventSourceMapping")).toHaveLength(1);
  });

  test("each role gets the statements, policies and boundary that are meant for it, and may trace and decrypt", () => {
    const roles = both("Role").map(({ Policies, ManagedPolicyArns, PermissionsBoundary }) => {
      const actions = Policies.flatMap(({ PolicyDocument }) => PolicyDocument.Statement).flatMap((s) => s.Action);
      return [actions.filter((action) => /^(s3|xray|kms):/.test(action)), ManagedPolicyArns, PermissionsBoundary];
    });
    const all = ["kms:Decrypt", "xray:PutTraceSegments", "xray:PutTelemetryRecords", "s3:GetObject"];
    expect(roles).toEqual([
      [[...all, "s3:PutObject"], [policy("all"), policy("one")], policy("boundary")],
      [all, [policy("all")], policy("boundary")],
    ]);
  });

  test("what is not honoured is said, and the template passes cfn-lint", async () => {
    expect(result.output).toContain("provider.iam.role.name does not apply");
    expect(result.output).toContain("nobody is told when one of watchedClusters is silent");
    expect(ofType(project.template(), "CloudWatch::Alarm").flatMap(({ AlarmName }) => AlarmName ?? [])).toEqual([
      "shop-prod-silent-shop-7",
      "shop-prod-silent-Shop.8",
    ]);
    expect(await cfnLint(project.templatePath)).toEqual({ code: 0, output: "" });
  });
});

describe("choices", () => {
  const project = createProject();
  afterAll(project.remove);

  test("by default, the project's own functions get both deliveries and sweeps, and packaging again changes no zip", async () => {
    const keys = ["my-widget-sqs", "my-widget-relay", "sweep", "nudge"];
    const zips = async () => {
      expect(await project.package()).toMatchObject({ code: 0 });
      return keys.map((key) => readFileSync(project.at(`.rouse/lambda/${key}.zip`), "base64"));
    };
    expect(await zips()).toEqual(await zips());
    expect(namesIn(project.template())).toEqual(keys.map((key) => `shop-prod-${key}`));
  });

  test("with sqs=none there is no queue to pay for, and the stage canary has prod's registry", async () => {
    const params = { sqs: "none", relayConcurrency: "none" };
    expect(await project.package(params, "--stage", "canary")).toMatchObject({ code: 0 });
    const template = project.template();
    expect(JSON.stringify(template)).not.toMatch(/AWS::SQS|EventSourceMapping|ReservedConcurrentExecutions/);
    expect(namesIn(template)).toEqual(["shop-canary-my-widget-relay"]);
    expect(ofType(template, "Lambda::Function")[0].Environment.Variables.ROUSE_REGISTRY).toBe("ssm:/shop/prod");
    expect(await cfnLint(project.templatePath)).toEqual({ code: 0, output: "" });
  });

  /** Deploys to a stand-in for AWS that tells the quota, may lack Function URLs, and refuses all else. */
  async function deploy(context, { quota, lacksUrls }, ...flags) {
    const bodies = [];
    const aws = createServer(async (request, response) => {
      const body = await text(request);
      bodies.push(body);
      if (lacksUrls && body.includes("TypeName=AWS%3A%3ALambda%3A%3AUrl")) {
        const error = "<Error><Type>Sender</Type><Code>TypeNotFoundException</Code></Error>";
        return response.writeHead(404).end(`<ErrorResponse>${error}</ErrorResponse>`);
      }
      if (!quota || !request.url.includes("account-settings")) return response.writeHead(403).end();
      response.end(JSON.stringify({ AccountLimit: { ConcurrentExecutions: quota } }));
    });
    await once(aws.listen(0, "127.0.0.1"), "listening");
    context.onTestFinished(() => aws.close().closeAllConnections());
    const { output } = await project.osls(`http://127.0.0.1:${aws.address().port}`, "deploy", ...flags);
    return { output, began: bodies.join().includes("Action=DescribeStacks") };
  }

  test.for([
    ["a new account's", 10, "may run 10 Lambda instances at once, too few to reserve 64"],
    ["just enough", 164, undefined],
    ["unreadable", undefined, undefined],
  ])("a deploy reaches CloudFormation only if the quota may do: %s", async ([, quota, refusal], context) => {
    const { output, began } = await deploy(context, { quota });
    expect(began, output).toBe(!refusal);
    if (refusal) expect(output).toContain(refusal);
    expect(output).not.toContain("throttle");
  });

  test("in a region without Function URLs, a deploy with the relay stops before it begins", async (context) => {
    expect(await deploy(context, { lacksUrls: true }, "--region", "eu-south-2")).toEqual({
      began: false,
      output: expect.stringContaining("eu-south-2 has no Lambda Function URLs"),
    });
  });

  test("one without the relay and the nudge goes on there, and warns of a quota at which batches are throttled", async (context) => {
    const flags = ["--region", "eu-south-2", "--param", "relay=none", "--param", "nudgeConcurrency=0"];
    expect(await deploy(context, { lacksUrls: true, quota: 10 }, ...flags)).toEqual({
      began: true,
      output: expect.stringContaining(
        "the sqs functions may want 16 instances at once, and this account leaves them 10",
      ),
    });
  });

  test("a service whose registry Parameter Store would refuse is not packaged", async (context) => {
    const other = createProject();
    context.onTestFinished(other.remove);
    writeFileSync(other.at("package.json"), JSON.stringify({ name: "aws-operators", type: "module" }));
    expect(await other.package()).toMatchObject({
      code: 1,
      output: expect.stringContaining("as /aws-operators/prod does"),
    });
  });

  test.for([
    [{ sqs: "my-wodget" }, 'there is no function "my-wodget"; choose from my-widget'],
    [{ sqs: "none", relay: "none", sweep: "none" }, "nothing to deploy"],
    [{ sqsConcurrency: 1 }, "sqsConcurrency: must be a whole number from 2 to 1000"],
  ])("%j is refused with its cause", async ([params, cause]) => {
    const { code, output } = await project.package(params);
    expect(code).toBe(1);
    expect(output).toContain(cause);
    expect(output).not.toMatch(/^\s+at /m);
  });
});

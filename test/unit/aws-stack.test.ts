// What the plugin adds to a service. test/system/aws-package.test.ts gives some of the same to osls itself.
import { expect, test } from "vitest";
import { bills } from "../../infra/cli/cost/bill.js";
import { sectionOf } from "../../shared/registry/settings.js";
import { extended } from "./aws-plugin.js";

const KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd";
const ROLE = "arn:aws:iam::123456789012:role/existing";
const VPC = { subnetIds: ["subnet-1"], securityGroupIds: ["sg-1"] };
const STATEMENT = { Effect: "Deny", Action: "s3:GetObject", Resource: "*" };

test.for([
  [{ tracing: true }, "xray:PutTraceSegments", "*"],
  [{ kmsKeyArn: KEY }, "kms:Decrypt", KEY],
  [{ fileSystemConfig: { arn: "arn:files" } }, "elasticfilesystem:ClientMount", "arn:files"],
])("%j gives the right that it needs to that Lambda alone", async ([own, action, resource]) => {
  const { allowing, functions } = await extended({ functions: { "akri-sqs": own } });
  expect(functions["akri-sqs"]).toMatchObject({ ...own, handler: "index.handler" });
  expect(allowing("akri-sqs", action)).toMatchObject([{ Resource: [resource] }]);
  expect(allowing("akri-relay", action)).toEqual([]);
});

test.for([
  [{}, { vpc: VPC }, [1, undefined]],
  [{ vpc: VPC }, { vpc: false }, [undefined, 1]],
  [
    { vpc: VPC, iamManagedPolicies: ["arn:aws:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"] },
    {},
    [1, 1],
  ],
])("only a Lambda in a VPC gets the VPC policy, and once: %j, %j", async ([provider, own, counts]) => {
  const { role } = await extended({ provider, functions: { "akri-sqs": own } });
  expect(["akri-sqs", "akri-relay"].map((key) => role(key).ManagedPolicyArns?.length)).toEqual(counts);
});

test("the older spellings under provider apply too, and a function's own boundary and tags win", async () => {
  const provider = {
    iamRoleStatements: [STATEMENT],
    rolePermissionsBoundary: "arn:all",
    iam: { role: { tags: { team: "a", tier: "1" } } },
  };
  const own = { iam: { role: { permissionsBoundary: "arn:one", tags: { team: "b" }, path: "/apps/" } } };
  const { role, allowing } = await extended({ provider, functions: { "akri-sqs": own } });
  expect(allowing("akri-relay", "s3:GetObject")).toEqual([STATEMENT]);
  expect(role("akri-relay").PermissionsBoundary).toBe("arn:all");
  const Tags = [
    { Key: "team", Value: "b" },
    { Key: "tier", Value: "1" },
  ];
  expect(role("akri-sqs")).toMatchObject({ PermissionsBoundary: "arn:one", Path: "/apps/", Tags });
});

test("a Lambda's metrics go to the stack's namespace, unless the provider or the function names another", async () => {
  const namespaceWith = async (given) =>
    (await extended(given)).functions["akri-sqs"].environment.ROUSE_METRICS_NAMESPACE;
  const provider = { environment: { ROUSE_REGISTRY: "ssm:/edge", ROUSE_METRICS_NAMESPACE: "Ours" } };
  const functions = { "akri-sqs": { environment: { ROUSE_METRICS_NAMESPACE: "Mine" } } };
  const found = await Promise.all([{}, { provider }, { provider, functions }].map(namespaceWith));
  expect(found).toEqual([expect.stringMatching(/^Rouse\/.+-prod$/), "Ours", "Mine"]);
});

test("a Lambda that is given an existing role gets no other", async () => {
  const { functions, role, outputs } = await extended({ functions: { "akri-sqs": { role: ROLE } } });
  expect([functions["akri-sqs"].role, role("akri-sqs")]).toEqual([ROLE, undefined]);
  expect(outputs).toEqual(["akriQueueUrl", "ForwarderPolicyArn"]);
});

test("a Lambda may write its logs under its own name, or to the group that it is told to use", async () => {
  const functions = { "akri-sqs": { name: "devices" }, "akri-relay": { logs: { logGroup: "/central" } } };
  const { allowing, warnings } = await extended({ functions });
  const groups = Object.keys(functions).map((key) => allowing(key, "logs:PutLogEvents")[0].Resource[0]["Fn::Sub"]);
  expect(groups.map((arn) => arn.split("log-group:")[1])).toEqual(["/aws/lambda/devices:*", "/central:*"]);
  expect(warnings).toEqual([expect.stringContaining("do not see the logGroup of akri-relay")]);
});

test.for([
  [{ iam: { role: ROLE } }, "provider.iam.role does not apply"],
  [{ iam: { role: { "Fn::ImportValue": "role" } } }, "provider.iam.role does not apply"],
  [{ role: ROLE }, "provider.role does not apply"],
  [{ iam: { role: { path: "/apps/" } } }, "as functions.akri-sqs.iam.role.path"],
])("provider's %j would change the ARN that clusters know, so it only gets a warning", async ([provider, warning]) => {
  const { role, functions, warnings } = await extended({ provider });
  expect([functions["akri-sqs"].role, role("akri-sqs").Path]).toEqual(["akri-sqsRole", undefined]);
  expect(warnings).toEqual([expect.stringContaining(warning)]);
});

test("a function with code of its own is left as it is, even under the key of one of Rouse's", async () => {
  const own = { handler: "own.handler", role: "akri-sqsRole", events: [{ schedule: "rate(1 day)" }] };
  const { functions, role } = await extended({ functions: { "akri-sqs": own, "mail-relay": own } });
  expect([functions["akri-sqs"], functions["mail-relay"]]).toEqual([own, own]);
  expect(role("akri-sqs")).toBeDefined();
});

test.for([
  [4, { maximumConcurrency: 4 }],
  [100, { maximumConcurrency: 16 }],
  [0, { enabled: false }],
])("with %d instances reserved, no batch is taken that would be throttled", async ([reservedConcurrency, polling]) => {
  const own = { reservedConcurrency };
  const { functions } = await extended({ functions: { "akri-sqs": own, "akri-relay": own } });
  expect(functions).toMatchObject({ "akri-sqs": { ...own, events: [{ sqs: polling }] }, "akri-relay": own });
});

test("each registry names the key, which a role may use only on the parameters that it may read", async () => {
  const functions = { "akri-relay": { environment: { ROUSE_REGISTRY: "ssm:/edge" } } };
  const { allowing, ofType } = await extended({ registryKey: KEY, functions });
  expect(ofType("AWS::SSM::Parameter")).toMatchObject([
    { Name: "/shop/prod/kms-key", Value: KEY },
    { Name: "/edge/kms-key", Value: KEY },
  ]);
  const [{ Resource: readable }] = allowing("akri-relay", "ssm:GetParameter");
  expect(readable[0]["Fn::Sub"]).toMatch(/:parameter\/edge\/keys$/);
  const Condition = { StringLike: { "kms:EncryptionContext:PARAMETER_ARN": readable } };
  expect(allowing("akri-relay", "kms:Decrypt")).toMatchObject([{ Resource: [KEY], Condition }]);
});

test("all the functions of this repository are deployed, except parcel", async () => {
  const { functions } = await extended({ sqs: "all", relay: "all" });
  expect(Object.keys(functions).filter((key) => /^(fleet|parcel)-/.test(key))).toEqual(["fleet-sqs", "fleet-relay"]);
});

test("a role may read its function's settings for a cluster, and not another function's", async () => {
  const { allowing } = await extended();
  const covers = (key, fn) =>
    allowing(key, "ssm:GetParametersByPath")[0]
      .Resource.map((arn) => new RegExp(`^${arn["Fn::Sub"].split(":parameter")[1].replace("*", ".*")}$`))
      .some((path) => path.test(`/shop/prod/${sectionOf({ function: fn, cluster: "east" })}`));
  for (const key of ["akri-sqs", "akri-relay"])
    expect(["akri", "akri-2", "kcp"].map((fn) => covers(key, fn))).toEqual([true, false, false]);
});

test("the alarm on dropped hints reads what the filters write, and no stranger's request counts", async () => {
  const { resource } = await extended();
  const { Namespace, MetricName } = resource("DroppedAlarm");
  for (const id of ["akri-sqsDropped", "akri-relayDropped"]) {
    const metric = { MetricNamespace: Namespace, MetricName, MetricValue: "1", Unit: "Count" };
    expect(resource(id).MetricTransformations).toEqual([metric]);
  }
  expect(resource("akri-relayDropped").FilterPattern).not.toMatch(/\*|Unsigned|Stale|UnknownKey|BadSig|Oversized/);
});

test.for([
  ["sqs", "relay"],
  ["relay", "sqs"],
])("rouse cost counts the alarms that a stack on %s has", async ([delivery, other]) => {
  for (const names of [["akri"], ["akri", "kcp", "m3db"]]) {
    const watchedClusters = ["east", "west"].slice(0, names.length - 1);
    const { ofType } = await extended({ [delivery]: names, [other]: "none", watchedClusters });
    const workload = {
      passesPerDay: 0,
      clusters: 2,
      watchedClusters: watchedClusters.length,
      operators: names.length,
      replicas: 1,
      podPrice: 1,
    };
    const { usage } = bills(workload).find(({ option }) => option === delivery);
    expect(usage.alarms).toBe(ofType("AWS::CloudWatch::Alarm").length);
  }
});

test.for([
  [{ functions: { akri: { memorySize: 256 } } }, "put its settings under akri-sqs and akri-relay"],
  [{ functions: { "arki-sqs": { memorySize: 256 } } }, 'there is no function "arki"'],
  [{ functions: { "akri-sqs": { events: [{ sns: "topic" }] } } }, "functions.akri-sqs.events cannot be set"],
  [{ functions: { "akri-relay": { url: { authorizer: "aws_iam" } } } }, "functions.akri-relay.url cannot be set"],
  [{ functions: { "akri-sqs": { onError: "arn:topic" } } }, "it applies to asynchronous invocations"],
  [{ functions: { "akri-sqs": { disableLogs: true } } }, "dropped hints are counted from the logs"],
  [{ functions: { "akri-sqs": { reservedConcurrency: 1 } } }, "reservedConcurrency cannot be 1"],
  [{ functions: { "akri-sqs": { role: ROLE, iam: {} } } }, "has both role"],
  [{ functions: { own: { handler: "own.handler", iam: {} } } }, "functions.own.iam applies only to"],
  [{ functions: { "akri-sqs": { environment: { ROUSE_REGISTRY: "a.json" } } } }, "akri-sqs.environment.ROUSE_REGISTRY"],
  [{ relay: "akri,parcel" }, "parcel runs only in a member's own process"],
  [{ registryKey: "alias/rouse" }, "registryKey: must be a KMS key's ARN"],
  [{ registryKey: KEY.replace("us-east-1", "eu-west-1") }, "must be a key in us-east-1"],
])("%j is refused with its cause", async ([config, cause]) => {
  await expect(extended(config)).rejects.toThrow(cause);
});

import { ssmPrefix } from "../../../shared/registry/ssm-store.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { writeArtifacts } from "./artifacts.js";
import { parseChoices, type Unit } from "./choices.js";
import { checkReservation, concurrencyQuota } from "./quota.js";
import { stackFor } from "./stack.js";

/** The parts of osls that are used. */
interface Serverless {
  serviceDir: string;
  config: { serverlessPath: string };
  classes: { Error: new (message: string) => Error };
  service: {
    service: string;
    custom?: { rouse?: unknown };
    provider: {
      timeout?: number;
      vpc?: object;
      environment?: Record<string, unknown>;
      compiledCloudFormationTemplate: { Resources: Record<string, { Type: string; DependsOn?: string[] }> };
    };
    functions: Record<string, { reservedConcurrency?: unknown }>;
    resources?: { Resources?: object; Outputs?: object };
  };
  getProvider(name: "aws"): {
    getStage(): string;
    getRegion(): string;
    getAwsSdkV3Config(): Promise<object>;
    naming: { getNormalizedFunctionName(key: string): string };
  };
  addServiceOutputSection(title: string, content: string | string[]): void;
}

const DEFAULT_TIMEOUT_SECONDS = 30;

/** Adds the chosen functions and their resources to the service. What serverless.yml itself defines wins. */
function extend(serverless: Serverless): Unit[] {
  const { service } = serverless;
  const aws = serverless.getProvider("aws");
  const prefix = ssmPrefix(String(service.provider.environment?.ROUSE_REGISTRY));
  if (!prefix) throw new Error("provider.environment.ROUSE_REGISTRY must be a path such as ssm:/rouse/prod");
  if (/^\/(aws|ssm)/i.test(prefix)) {
    throw new Error(
      `Parameter Store reserves paths that begin with aws or ssm, as ${prefix} does; change provider.environment.ROUSE_REGISTRY`,
    );
  }
  const choices = parseChoices(service.custom?.rouse, serverless.serviceDir);
  const { functions, Resources, Outputs } = stackFor({
    ...choices,
    name: `${service.service}-${aws.getStage()}`,
    prefix,
    timeoutSeconds: service.provider.timeout ?? DEFAULT_TIMEOUT_SECONDS,
    inVpc: Boolean(service.provider.vpc),
    idOf: (key) => aws.naming.getNormalizedFunctionName(key),
  });
  service.functions = { ...functions, ...service.functions };
  service.resources = {
    ...service.resources,
    Resources: { ...Resources, ...service.resources?.Resources },
    Outputs: { ...Outputs, ...service.resources?.Outputs },
  };
  return choices.units;
}

/** osls makes a function depend on its role, which its `Role` already says. cfn-lint fails a template for that. */
function dropRoleDependencies({ service }: Serverless): void {
  for (const [id, resource] of Object.entries(service.provider.compiledCloudFormationTemplate.Resources)) {
    if (resource.Type !== "AWS::Lambda::Function") continue;
    resource.DependsOn = resource.DependsOn?.filter((other) => other !== id.replace(/LambdaFunction$/, "Role"));
  }
}

async function checkQuota(serverless: Serverless): Promise<void> {
  const reserved = Object.values(serverless.service.functions).reduce(
    (sum, fn) => sum + Number(fn.reservedConcurrency ?? 0),
    0,
  );
  // A function of the user's may reserve by a CloudFormation expression, which makes no number.
  if (!reserved) return;
  const config = await serverless.getProvider("aws").getAwsSdkV3Config();
  checkReservation(reserved, await concurrencyQuota(serverless.config.serverlessPath, config));
}

/** The osls plugin `rouse/serverless`. */
export default class RousePlugin {
  readonly hooks: Record<string, () => unknown>;

  constructor(serverless: Serverless) {
    let units: Unit[] = [];
    // osls prints its own kind of error as one line, and any other as a crash.
    const explained = (step: () => unknown) => async () => {
      try {
        await step();
      } catch (error) {
        throw new serverless.classes.Error(`rouse: ${messageOf(error)}`);
      }
    };
    const build = explained(() => writeArtifacts(units, serverless.serviceDir));
    this.hooks = {
      initialize: explained(() => (units = extend(serverless))),
      "before:package:createDeploymentArtifacts": build,
      "before:deploy:function:packageFunction": build,
      "after:package:compileEvents": () => dropRoleDependencies(serverless),
      "before:deploy:deploy": explained(() => checkQuota(serverless)),
      "after:deploy:deploy": () => {
        // Each region has its own Parameter Store, and the user's default may be another.
        const region = `AWS_REGION=${serverless.getProvider("aws").getRegion()}`;
        const registry = `--registry ${String(serverless.service.provider.environment?.ROUSE_REGISTRY)}`;
        const steps = { sqs: "rouse cluster add CLUSTER --sender ID", relay: "rouse key new CLUSTER" };
        const deliveries = [...new Set(units.map(({ delivery }) => delivery))];
        serverless.addServiceOutputSection(
          "next, for each cluster",
          deliveries.map((delivery) => `by ${delivery}: ${region} ${steps[delivery]} ${registry}`),
        );
      },
    };
  }
}

// What serverless.yml says about Rouse's Lambdas: under `provider` for all, and under `functions` for one.
// osls has checked these against its schema before they are read.
import { ssmPrefix } from "../../../shared/registry/ssm-store.js";
import { findFunctions } from "../../build/sources.js";
import type { Unit } from "./choices.js";

/** A value, or a CloudFormation expression for one. */
type Value = string | object;

/** `iam.role`, when it describes a role to make. */
export interface RoleSettings {
  name?: string;
  path?: string;
  statements?: object[];
  managedPolicies?: Value[];
  permissionsBoundary?: Value;
  /** An older spelling, which osls still takes. */
  permissionBoundary?: Value;
  tags?: Record<string, Value>;
}

interface CommonSettings {
  timeout?: number;
  environment?: Record<string, unknown>;
  vpc?: object | false | null;
  kmsKeyArn?: Value;
  /** An existing role. */
  role?: Value;
}

export interface ProviderSettings extends CommonSettings {
  iam?: { role?: RoleSettings | string };
  iamRoleStatements?: object[];
  iamManagedPolicies?: Value[];
  rolePermissionsBoundary?: Value;
  tracing?: { lambda?: boolean | string };
  logs?: { lambda?: { logGroup?: string } };
}

export interface FunctionSettings extends CommonSettings {
  name?: string;
  handler?: string;
  image?: Value;
  events?: object[];
  url?: boolean | object;
  iam?: { role?: RoleSettings };
  tracing?: boolean | string;
  logs?: { logGroup?: string };
  fileSystemConfig?: { arn: Value };
  reservedConcurrency?: number | object;
}

/** One Lambda, with the settings that osls will give it and that its role, queue and alarms must agree with. */
export interface LambdaSettings extends Pick<Unit, "key"> {
  /** Its name in AWS. */
  name: string;
  /** Its entry under `functions`, or an empty one. */
  own: FunctionSettings;
  /** The registry's path in Parameter Store. */
  prefix: string;
  timeoutSeconds: number;
  inVpc: boolean;
  traced: boolean;
  environmentKey?: Value;
  /** Set when its logs go elsewhere than to the group that the stack makes. */
  logGroup?: string;
  /** Its `ROUSE_LOG_LEVEL`. */
  logLevel?: unknown;
  /** Its `ROUSE_METRICS_NAMESPACE`, if serverless.yml gives it one. */
  metricsNamespace?: unknown;
  /** What `provider` adds to every role. */
  sharedRole: RoleSettings;
}

export type Lambda = Unit & LambdaSettings;

/** The keys of the two Lambdas for clusters with no pod. */
export const PODLESS_KEYS = ["sweep", "nudge"];

/** Teaches osls `functions.<key>.iam.role`, which has the keys of `provider.iam.role`. */
export const FUNCTION_SCHEMA = {
  properties: {
    iam: {
      type: "object",
      additionalProperties: false,
      properties: {
        role: {
          type: "object",
          additionalProperties: false,
          properties: {
            name: { type: "string" },
            path: { type: "string" },
            statements: { $ref: "#/definitions/awsIamPolicyStatements" },
            managedPolicies: { type: "array", items: { $ref: "#/definitions/awsArn" } },
            permissionsBoundary: { $ref: "#/definitions/awsArn" },
            tags: { $ref: "#/definitions/awsResourceTags" },
          },
        },
      },
    },
  },
};

const DEFAULT_TIMEOUT_SECONDS = 30;
const LONGEST_NAME = 64;

const TRIGGERED = "the delivery decides what invokes this Lambda";
const SYNCHRONOUS = "it applies to asynchronous invocations, and this Lambda gets none";

/** The keys of a function that cannot work on one of Rouse's Lambdas, and why. */
const REFUSED: Record<string, string> = {
  events: TRIGGERED,
  url: TRIGGERED,
  package: "Rouse builds this Lambda's zip",
  condition: "choose what is deployed with the params sqs, relay and sweep",
  disableLogs: "dropped hints are counted from the logs",
  durableConfig: "a pass keeps its state in the cluster, and is no durable execution",
  onError: SYNCHRONOUS,
  destinations: SYNCHRONOUS,
  maximumEventAge: SYNCHRONOUS,
  maximumRetryAttempts: SYNCHRONOUS,
};

const NO_RETRY = "the schedule's next run takes the place of a sweep that failed";
const REFUSED_FOR_SWEEP = {
  ...REFUSED,
  events: "choose its schedule with the param sweepMinutes",
  onError: NO_RETRY,
  destinations: NO_RETRY,
  maximumEventAge: NO_RETRY,
  maximumRetryAttempts: NO_RETRY,
};

/** An entry with code of its own is a whole function. It takes the place of Rouse's Lambda of the same key. */
export const hasCode = ({ handler, image }: FunctionSettings): boolean => Boolean(handler ?? image);

function checkOwn(key: string, own: FunctionSettings): void {
  if (hasCode(own)) return;
  const refused: Record<string, string> = key === "sweep" ? REFUSED_FOR_SWEEP : REFUSED;
  for (const [setting, value] of Object.entries(own)) {
    // osls gives every function an empty list of events.
    const isSet = Array.isArray(value) ? value.length > 0 : value !== undefined;
    if (isSet && refused[setting]) throw new Error(`functions.${key}.${setting} cannot be set: ${refused[setting]}`);
  }
  if (own.role && own.iam) throw new Error(`functions.${key} has both role, an existing one, and iam, which makes one`);
}

function prefixOf(where: string, location: unknown): string {
  const setting = `${where}.environment.ROUSE_REGISTRY`;
  const prefix = ssmPrefix(String(location));
  if (!prefix) throw new Error(`${setting} must be a path such as ssm:/rouse/prod`);
  if (!/^\/(aws|ssm)/i.test(prefix)) return prefix;
  throw new Error(`Parameter Store reserves paths that begin with aws or ssm, as ${prefix} does; change ${setting}`);
}

const isExisting = (role: RoleSettings | string): role is string =>
  typeof role === "string" || Object.keys(role).some((key) => key.includes("::"));

function sharedRoleOf(provider: ProviderSettings): RoleSettings {
  const given = provider.iam?.role ?? {};
  const role = isExisting(given) ? {} : given;
  return {
    ...role,
    statements: role.statements ?? provider.iamRoleStatements,
    managedPolicies: role.managedPolicies ?? provider.iamManagedPolicies,
    permissionsBoundary: role.permissionsBoundary ?? role.permissionBoundary ?? provider.rolePermissionsBoundary,
  };
}

/** Settles each setting as osls does. `stack` is `<service>-<stage>`. */
export function lambdaFor<U extends Pick<Unit, "key">>(
  unit: U,
  stack: string,
  provider: ProviderSettings,
  own: FunctionSettings = {},
): U & LambdaSettings {
  checkOwn(unit.key, own);
  const name = own.name ?? `${stack}-${unit.key}`;
  if (name.length > LONGEST_NAME) {
    throw new Error(`${name} is over Lambda's ${LONGEST_NAME} characters; shorten the service or the stage`);
  }
  const registry = own.environment?.ROUSE_REGISTRY;
  return {
    ...unit,
    name,
    own,
    prefix: prefixOf(registry ? `functions.${unit.key}` : "provider", registry ?? provider.environment?.ROUSE_REGISTRY),
    timeoutSeconds: own.timeout ?? provider.timeout ?? DEFAULT_TIMEOUT_SECONDS,
    inVpc: Boolean(own.vpc === undefined ? provider.vpc : own.vpc),
    traced: Boolean(own.tracing || provider.tracing?.lambda),
    environmentKey: own.kmsKeyArn ?? provider.kmsKeyArn,
    logGroup: (own.logs ?? provider.logs?.lambda)?.logGroup,
    logLevel: own.environment?.ROUSE_LOG_LEVEL ?? provider.environment?.ROUSE_LOG_LEVEL,
    metricsNamespace: own.environment?.ROUSE_METRICS_NAMESPACE ?? provider.environment?.ROUSE_METRICS_NAMESPACE,
    sharedRole: sharedRoleOf(provider),
  };
}

/**
 * The entries of `functions` that are the user's own functions. Settings for a Lambda that this deploy leaves out are
 * dropped, so that one file serves every stage.
 */
export function otherFunctions(
  entries: Record<string, FunctionSettings>,
  units: readonly Unit[],
  project: string,
): Record<string, FunctionSettings> {
  const others = Object.entries(entries).filter(([key, own]) => {
    if (own.iam && hasCode(own)) throw new Error(`functions.${key}.iam applies only to the Lambdas that Rouse builds`);
    if (hasCode(own)) return true;
    if (PODLESS_KEYS.includes(key)) return false;
    const meant = units.filter(({ source }) => source.name === key).map((unit) => unit.key);
    if (meant.length > 0)
      throw new Error(`functions.${key} is no Lambda; put its settings under ${meant.join(" and ")}`);
    const name = /^(.+)-(sqs|relay)$/.exec(key)?.[1];
    // This throws if the name is mistyped.
    if (name) findFunctions([name], project);
    return !name;
  });
  return Object.fromEntries(others);
}

/**
 * Names the settings that do not have their usual effect. The one role of `provider` is among them: each Lambda has its
 * own, which clusters know by its ARN.
 */
export function unheeded(provider: ProviderSettings, lambdas: readonly LambdaSettings[]): string[] {
  const role = provider.iam?.role ?? {};
  const made = lambdas.filter(({ own }) => !own.role);
  const [first] = made;
  const warnings: string[] = [];
  const notShared = (setting: string, key: string, instead: string): number =>
    warnings.push(
      `provider.${setting} does not apply to Rouse's Lambdas, which each have a role of their own; set it for each, as functions.${key}.${instead}`,
    );
  if (first && provider.role) notShared("role", first.key, "role");
  if (first && isExisting(role)) notShared("iam.role", first.key, "role");
  for (const setting of ["name", "path"] as const) {
    const lacking = made.find(({ sharedRole, own }) => sharedRole[setting] && !own.iam?.role?.[setting]);
    if (lacking) notShared(`iam.role.${setting}`, lacking.key, `iam.role.${setting}`);
  }
  const elsewhere = lambdas.filter(({ logGroup }) => logGroup).map(({ key }) => key);
  if (elsewhere.length > 0) {
    warnings.push(`the counters and the alarm on dropped hints do not see the logGroup of ${elsewhere.join(", ")}`);
  }
  return warnings;
}

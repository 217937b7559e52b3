import { z } from "zod";
import { describeIssues } from "../../../shared/runtime/schema-errors.js";
import { findFunctions, type FunctionSource } from "../../build/sources.js";

export type AwsDelivery = "sqs" | "relay";

const NONE = "none";

/** A policy cannot grant a key by its alias. A CloudFormation expression may stand for the ARN. */
const KEY_ARN = /^arn:[-\w]+:kms:[-\w]+:\d{12}:key\/[-\w]+$/;
const NOT_A_KEY = "must be a KMS key's ARN, not an alias or an id, or none";

const selection = z
  .union([z.string(), z.array(z.string())], "must be all, none, or function names")
  .transform((given) => [given].flat().flatMap((text) => text.split(/[\s,]+/).filter(Boolean)))
  .refine((names) => names.length > 0, "must be all, none, or function names");

const orNone = <T extends z.ZodType>(schema: T) =>
  z.preprocess((value) => (value === NONE ? undefined : value), schema.optional());

const between = (least: number, most: number) => {
  const problem = `must be a whole number from ${least} to ${most}`;
  return z.coerce.number(problem).int(problem).min(least, problem).max(most, problem);
};

const schema = z.strictObject({
  sqs: selection,
  relay: selection,
  sqsConcurrency: between(2, 1000),
  relayConcurrency: orNone(between(1, 100_000)),
  alarmTopic: orNone(z.string().regex(/^arn:[-\w]+:sns:[-\w]+:\d{12}:[-\w]+$/, "must be an SNS topic's ARN, or none")),
  registryKey: orNone(z.union([z.string().regex(KEY_ARN, NOT_A_KEY), z.record(z.string(), z.unknown())], NOT_A_KEY)),
});

/** One Lambda function: a Rouse function behind one delivery. */
export interface Unit {
  /** Its name in osls, as in `osls logs -f amalthea-sqs`. */
  key: string;
  source: FunctionSource;
  delivery: AwsDelivery;
}

export type Choices = Omit<z.infer<typeof schema>, AwsDelivery> & { units: Unit[] };

function sourcesFor(names: string[], project: string): FunctionSource[] {
  const named = names.filter((name) => name !== "all" && name !== NONE);
  const sources = [
    ...(names.includes("all") ? findFunctions(undefined, project) : []),
    ...(named.length > 0 ? findFunctions(named, project) : []),
  ];
  return [...new Map(sources.map((source) => [source.name, source])).values()];
}

/** Reads `custom.rouse` of serverless.yml. */
export function parseChoices(given: unknown, project: string, region: string): Choices {
  const result = schema.safeParse(given ?? {});
  if (!result.success) throw new Error(describeIssues(result.error, { root: ["custom", "rouse"] }));
  const { sqs, relay, ...rest } = result.data;
  const { registryKey } = rest;
  if (typeof registryKey === "string" && registryKey.split(":")[3] !== region) {
    throw new Error(`custom.rouse.registryKey: must be a key in ${region}, where the registry is`);
  }
  const unitsFor = (delivery: AwsDelivery, names: string[]): Unit[] =>
    sourcesFor(names, project).map((source) => ({ key: `${source.name}-${delivery}`, source, delivery }));
  const units = [...unitsFor("sqs", sqs), ...unitsFor("relay", relay)];
  if (units.length === 0) throw new Error("sqs and relay are both none, which leaves nothing to deploy");
  return { ...rest, units };
}

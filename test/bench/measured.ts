// The figures that `rouse cost` bills by, and the files of infra/cli/cost that hold them.
import { FUNCTION_MB } from "./changes.js";
import { medianOf, percentile } from "./samples.js";

const PER_PASS = { sqs: ["sqsRequests", "invocations", "gbSeconds"], relay: ["invocations", "gbSeconds"] };
const PER_INVOCATION = { gbSeconds: "slowedGbSeconds", logKb: "logKb", uploadedKb: "uploadedKb" };
/** The sort that stands for each invocation in a bill. */
const BILLED = {
  schedule: "schedule",
  idle: "idle",
  cold: "idle, cold",
  busy: "busy",
  nudge: "nudge, cold",
  nudged: "nudged",
};

const rounded = (value) => Number(value.toPrecision(2));
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** Gives `undefined` unless both deliveries were measured. */
export function perPassOf({ samples }) {
  if (!samples.sqs?.gbSeconds || !samples.relay?.gbSeconds) return undefined;
  const figure = (own, measure) =>
    rounded(
      percentile(
        own[measure].map((value, index) => value / own.passesPerChange[index]),
        50,
      ),
    );
  return mapValues(PER_PASS, (measures, who) =>
    Object.fromEntries(measures.map((measure) => [measure, figure(samples[who], measure)])),
  );
}

/** Gives `undefined` unless every sort was measured. The schedule and the nudge have no log or traffic of their own. */
export function perInvocationOf({ samples }) {
  if (!Object.values(BILLED).every((who) => samples[who])) return undefined;
  return mapValues(BILLED, (who) =>
    mapValues(PER_INVOCATION, (measure) => rounded(medianOf(samples, who, `sweep-${measure}`) ?? 0)),
  );
}

export function moduleOf(name, subject, figures) {
  const fields = (each) => Object.entries(each).map(([field, value]) => `${field}: ${value}`);
  return `/** What ${subject} uses of each billed service, with ${FUNCTION_MB} MB of Lambda memory. \`npm run bench -- --write\` writes this. */
export const ${name} = {
${Object.entries(figures)
  .map(([key, each]) => `  ${key}: { ${fields(each).join(", ")} },`)
  .join("\n")}
};
`;
}

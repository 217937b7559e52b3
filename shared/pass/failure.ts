// Turns whatever a controller threw into the failure of its pass, and finds out where that happened.
import { ReconcileError } from "../author/errors.js";
import { framesOf, hideParts, hideWhole, valuesOfSecrets } from "../hooks/secrets.js";
import { ApiError } from "../kube/errors.js";
import type { Locate } from "../runtime/line-table.js";
import { messageOf } from "../runtime/text.js";
import type { Attempt } from "./attempt.js";
import { OUT_OF_TIME, type Fault } from "./decision.js";
import type { Origin } from "./origins.js";

export interface Failure {
  /** For the primary's conditions and Events. */
  error: ReconcileError;
  fault: Fault;
}

const MOST_CAUSES = 5;
const MOST_FRAMES = 6;
const SECRET_SETTING = /TOKEN|SECRET|PASSW|CREDENTIAL|KEY$/i;
/** A shorter setting is more likely a word such as `true`. */
const SHORTEST_SECRET_SETTING = 8;

/** The error, its cause, that one's cause, and so on. A cause that is neither an error nor text, such as a response, ends it. */
export function chainOf(error: unknown): unknown[] {
  const chain = [error];
  for (let last = error; last instanceof Error && chain.length <= MOST_CAUSES; chain.push(last)) {
    last = last.cause;
    if (!(last instanceof Error) && typeof last !== "string") break;
  }
  return chain;
}

/** What the pass has seen that a message must not repeat. */
function secretsOf({ secrets, input, host, controller }: Attempt): string[] {
  // Only these values are read, because `rouse plan` masks every setting that a pass reads.
  const settings = Object.keys(controller.options.config ? host.settings : {})
    .filter((name) => SECRET_SETTING.test(name))
    .map((name) => host.settings[name] ?? "")
    .filter((value) => value.length >= SHORTEST_SECRET_SETTING);
  const prefetched = (input.prefetched ?? []).flatMap(({ call, reply }) =>
    "resource" in call && call.resource.plural === "secrets" ? [reply.body] : [],
  );
  const primary = controller.description.primary.kind === "Secret" ? input.primary : undefined;
  return [...valuesOfSecrets([primary, ...secrets, ...prefetched]), ...settings];
}

/** Joins the messages, leaving out each that an earlier one has quoted. */
function textOf(chain: readonly unknown[], secrets: readonly string[]): string {
  const said: string[] = [];
  const shown = chain.flatMap((error) => {
    const message = messageOf(error);
    if (!message || said.some((earlier) => earlier.includes(message))) return [];
    said.push(message);
    // These two are written for users, and quote a value whole if at all. Any other may quote any part of one.
    return error instanceof ReconcileError || error instanceof ApiError
      ? hideWhole(secrets, message)
      : hideParts(secrets, message);
  });
  return shown.join(": ");
}

/** The author's frames in the first of these stacks that has any. */
export function placeOf(locate: Locate | undefined, thrown: readonly unknown[]): Pick<Fault, "at" | "calledFrom"> {
  for (const each of thrown) {
    const stack = typeof each === "object" && each !== null && "stack" in each ? each.stack : undefined;
    const [at, ...callers] = new Set(typeof stack === "string" ? locate?.(stack) : []);
    if (at) return { at, calledFrom: callers.slice(0, MOST_FRAMES).join(" < ") || undefined };
  }
  return {};
}

function stopped(attempt: Attempt, why: unknown): Failure {
  const { step, site }: Partial<Origin> = attempt.origins.awaited ?? {};
  const given = why instanceof ReconcileError ? why : new ReconcileError(messageOf(why), OUT_OF_TIME);
  const inStep = step !== undefined && given.reason === OUT_OF_TIME.reason;
  const error = inStep ? new ReconcileError(`${given.message} in the step ${JSON.stringify(step)}`, given) : given;
  return { error, fault: { reason: error.reason, message: error.message, step, ...placeOf(attempt.locate, [site]) } };
}

export function failureOf(attempt: Attempt, thrown: unknown): Failure {
  const { signal, log } = attempt.host;
  if (signal.aborted) return stopped(attempt, signal.reason);

  const chain = chainOf(thrown);
  const { step, site }: Partial<Origin> = chain.map((each) => attempt.origins.of(each)).find(Boolean) ?? {};
  const secrets = secretsOf(attempt);
  const text = textOf(chain, secrets) || "the controller threw";
  const message = step === undefined ? text : `the step ${JSON.stringify(step)} failed: ${text}`;
  const place = placeOf(attempt.locate, [thrown, site, ...chain.slice(1)]);
  if (thrown instanceof ReconcileError) {
    // Its causes are for the log alone.
    const { reason, permanent, retryAfterMs } = thrown;
    const error = new ReconcileError(textOf([thrown], secrets), { reason, permanent, retryAfterMs });
    return { error, fault: { reason, message, step, ...place } };
  }
  const reason = thrown instanceof ApiError ? thrown.reason.replace(/\W/g, "") || undefined : undefined;
  if (thrown instanceof Error && !(thrown instanceof ApiError))
    log.debug("the controller threw", { stack: `${thrown.name}: ${text}${framesOf(thrown)}` });
  const error = new ReconcileError(message, { reason });
  return { error, fault: { reason: error.reason, message, step, ...place } };
}

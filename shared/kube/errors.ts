import { isRecord } from "../runtime/json.js";
import { messageOf } from "../runtime/text.js";
import { objectKey } from "./object.js";
import { resourceName, succeeded, type Call, type Reply } from "./transport.js";

/** How the API server words the refusal of a webhook or an admission policy. */
const DENIAL = /denied (the )?request/;

/**
 * The error that a method of `ctx` throws when the API server rejects a call or does not answer. If you do not catch
 * it, the pass fails and is retried.
 *
 * @example
 * try {
 *   await ctx.apply(deploymentFor(site));
 * } catch (error) {
 *   if (!(error instanceof ApiError && error.code === 403)) throw error;
 *   ctx.condition("Available", false, error.reason, error.message);
 * }
 */
export class ApiError extends Error {
  /** The name of the class. */
  override readonly name = "ApiError";
  /** The HTTP status, or 0 if no answer came. */
  readonly code: number;
  /**
   * The reason in the API server's answer, such as `Invalid` or `Forbidden`, or one of Rouse's own:
   *
   * - `NotInstalled`: the cluster does not have the kind.
   * - `NotServed`: the cluster has the kind at another version or in another scope.
   * - `UnconfirmedNotFound`: the answer was a 404 that may have come from a proxy.
   * - `Unreachable`: no answer came.
   * - `TooLarge`: the answer was over a size limit.
   */
  readonly reason: string;
  /** @internal The object that was sent is invalid in itself, and was not merely denied by a policy. */
  readonly rejectsBody: boolean;

  constructor(call: Call, reply: Reply) {
    super(`cannot ${describeCall(call)}: ${mayQuoteSecret(call, reply) ? fieldCauses(reply) : causeOf(reply)}`);
    this.code = reply.code;
    this.reason = reasonOf(reply);
    const cause = causeOf(reply);
    // Server-side apply reports a field that the schema lacks as a 500.
    const invalid = [400, 422].includes(reply.code) || cause.includes("failed to create typed patch object");
    this.rejectsBody = invalid && !DENIAL.test(cause);
  }
}

/** When it rejects a write, the API server can quote the whole object back. So can a webhook or a policy, with any code. */
function mayQuoteSecret(call: Call, reply: Reply): boolean {
  const writesSecret = "resource" in call && "body" in call && resourceName(call.resource) === "secrets";
  return writesSecret && ([400, 422, 500].includes(reply.code) || DENIAL.test(causeOf(reply)));
}

function fieldCauses({ code, body }: Reply): string {
  const causes =
    isRecord(body) && isRecord(body.details) && Array.isArray(body.details.causes) ? body.details.causes : [];
  const fields = causes.filter(isRecord).map(({ field, reason }) => `${String(field)} (${String(reason)})`);
  return `HTTP ${code}, the Secret was rejected${fields.length > 0 ? `: ${fields.join(", ")}` : ""}`;
}

export function describeCall(call: Call): string {
  if (call.verb === "service") return `${call.method} ${call.path.replace(/\?.*/s, "")} of Service ${objectKey(call)}`;
  if (call.verb === "discover") return `discover the kinds of ${[call.group, call.version].filter(Boolean).join("/")}`;
  const resource = resourceName(call.resource);
  if (call.verb === "list") return `list ${resource}${call.namespace ? ` in ${call.namespace}` : ""}`;
  return `${call.verb} ${resource}${call.subresource ? `/${call.subresource}` : ""} ${objectKey(call)}`;
}

/** The reason of a 404 for a kind that the cluster has, but not at that version or in that scope. */
export const NOT_SERVED = "NotServed";
/** The reason of a 404 that discovery does not bear out, such as a proxy's. */
export const UNCONFIRMED = "UnconfirmedNotFound";

export const isNotServed = ({ body }: Reply): boolean => isRecord(body) && body.reason === NOT_SERVED;

/** Whether the object, or its whole kind, does not exist. Use this and not the code, as a 404 can mean other things. */
export function isAbsent(reply: Reply): boolean {
  return reply.code === 404 && !isNotServed(reply) && !(isRecord(reply.body) && reply.body.reason === UNCONFIRMED);
}

/** A 404 for a missing object or namespace names it. One for a path that nothing serves does not. */
export function isMissingObject({ code, body }: Reply): boolean {
  return code === 404 && isRecord(body) && isRecord(body.details) && Boolean(body.details.name);
}

export const isNotInstalled = (reply: Reply): boolean => isAbsent(reply) && !isMissingObject(reply);

function reasonOf(reply: Reply): string {
  if (reply.code === 0) return isTooLarge(reply) ? "TooLarge" : "Unreachable";
  if (isNotInstalled(reply)) return "NotInstalled";
  return isRecord(reply.body) && typeof reply.body.reason === "string" ? reply.body.reason : "ApiError";
}

export function causeOf(reply: Reply): string {
  if (isNotInstalled(reply)) return "the cluster does not serve this kind; install its CRD";
  if (isRecord(reply.body) && typeof reply.body.message === "string") return reply.body.message;
  return `HTTP ${reply.code}`;
}

/**
 * The API server quotes a hook's address when it gets no answer, and such errors go into logs, Events and conditions.
 * With no pod, the address has the cluster's name before the secret.
 */
export const withoutHookSecrets = (text: string): string =>
  text.replace(/(\/(?:admission|conversion|nudge)\/(?:[^/\s"]+\/)?)[0-9a-f]{48}\b/g, "$1<secret>");

export function noAnswer(error: unknown): Reply {
  return { code: 0, body: { message: messageOf(error) } };
}

/** No answer, because the reply was past a limit. A smaller request may do. */
export function tooLarge(message: string): Reply {
  return { code: 0, body: { reason: "TooLarge", message } };
}

export function isTooLarge({ code, body }: Reply): boolean {
  return code === 0 && isRecord(body) && body.reason === "TooLarge";
}

/** The body of a successful reply, as the type that the API server documents for this call. */
export function bodyOf<T>(call: Call, reply: Reply): T {
  if (!succeeded(reply)) throw new ApiError(call, reply);
  return reply.body as T; // The API server is the authority on the shape of its own replies.
}
